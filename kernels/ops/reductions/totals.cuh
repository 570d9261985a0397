// A total is the sum or the product of a stretch of elements. `Then` joins it with that of the following stretch, and
// `Step` does the same for plain values. A kernel calls `Normalized` at least once in a hundred joins.
#pragma once

#include "lanes.cuh"

// These two do not flush subnormals.
template <typename T>
__device__ __forceinline__ T Plus(T a, T b) {
  if constexpr (kSame<T, float>) {
    return Add(a, b);
  } else {
    return a + b;
  }
}
template <typename T>
__device__ __forceinline__ T Times(T a, T b) { return a * b; }
template <>
__device__ __forceinline__ float Times(float a, float b) { return Multiply(a, b); }

template <typename T, bool Multiplies>
struct Plain {
  T total;

  __device__ static T Step(T a, T b) { return Multiplies ? Times(a, b) : Plus(a, b); }
  __device__ static Plain Empty() { return {T(Multiplies)}; }
  __device__ static Plain Of(T value) { return {value}; }
  __device__ Plain Then(Plain other) const { return {Step(total, other.total)}; }
  __device__ Plain Normalized() const { return *this; }
  __device__ T Decode() const { return total; }
};

// A parallel kernel multiplies stretches of elements that a loop never would, and such a product may overflow although
// every result is in range. So a float's product is kept as fraction * 2^exponent.
template <typename T, typename Bits, int FractionBits, int Bias>
struct Scaled {
  T fraction;
  int exponent;

  __device__ static T Power(int exponent) { return SameBits<T>(Bits(exponent + Bias) << FractionBits); }
  __device__ static T Step(T a, T b) { return Times(a, b); }
  __device__ static Scaled Empty() { return {1, 0}; }
  // Zero, infinity and NaN stay what they are.
  __device__ static Scaled Of(T value) {
    const int exponent = min(int(SameBits<Bits>(value) >> FractionBits) & (2 * Bias + 1), 2 * Bias - 1) - Bias;
    return {Times(value, Power(-exponent)), exponent};
  }
  __device__ Scaled Then(Scaled other) const { return {fraction * other.fraction, exponent + other.exponent}; }
  __device__ Scaled Normalized() const {
    constexpr int kMax = 1 << 24;
    const Scaled own = Of(fraction);
    return {own.fraction, max(min(own.exponent + exponent, kMax), -kMax)};
  }
  __device__ T Decode() const {
    const Scaled own = Of(fraction);
    const int bounded = max(min(own.exponent + exponent, 2 * Bias - 2), 2 - 2 * Bias), part = bounded >> 1;
    return Times(Times(own.fraction, Power(part)), Power(bounded - part));
  }
};

template <typename T>
struct ProductOf {
  using Type = Plain<T, true>;
};
template <>
struct ProductOf<float> {
  using Type = Scaled<float, uint32_t, 23, 127>;
};
template <>
struct ProductOf<double> {
  using Type = Scaled<double, uint64_t, 52, 1023>;
};
template <typename T>
using Product = typename ProductOf<ValueOf<T>>::Type;
template <typename T>
using Sum = Plain<ValueOf<T>, false>;

// Each lane joins its total to those of up to `reach` earlier lanes, which must reach back to the same lane.
template <typename Total>
__device__ __forceinline__ Total ScanLanes(Total total, int reach = kWarpSize) {
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    const Total earlier = FromLane(total, lane - step);
    if (step <= min(lane, reach)) total = earlier.Then(total);
  }
  return total;
}
