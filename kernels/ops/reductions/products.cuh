// A parallel scan multiplies stretches of elements that a loop never would, and such a partial product may overflow
// although every result is in range. So a float's product keeps its exponent in an integer.
#pragma once

#include "common.cuh"

// This product does not flush subnormals.
template <typename T> __device__ __forceinline__ T Times(T a, T b) { return a * b; }
template <> __device__ __forceinline__ float Times(float a, float b) { return Multiply(a, b); }

template <typename T> struct Exact {
  T product;

  __device__ static Exact One() { return {1}; }
  __device__ static Exact Of(T value) { return {value}; }
  __device__ Exact operator*(Exact other) const { return {product * other.product}; }
  __device__ Exact Normalized() const { return *this; }
  __device__ T Decode() const { return product; }
};

// This is fraction * 2^exponent. A hundred normalized ones can be multiplied before the result must be Normalized.
template <typename T, typename Bits, int FractionBits, int Bias> struct Scaled {
  T fraction;
  int exponent;

  __device__ static T Power(int exponent) { return SameBits<T>(Bits(exponent + Bias) << FractionBits); }
  __device__ static Scaled One() { return {1, 0}; }
  // Zero, infinity and NaN stay what they are.
  __device__ static Scaled Of(T value) {
    const int exponent = min(int(SameBits<Bits>(value) >> FractionBits) & (2 * Bias + 1), 2 * Bias - 1) - Bias;
    return {Times(value, Power(-exponent)), exponent};
  }
  __device__ Scaled operator*(Scaled other) const { return {fraction * other.fraction, exponent + other.exponent}; }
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

template <typename T> struct ProductOf {
  using Type = Exact<T>;
};
template <> struct ProductOf<float> {
  using Type = Scaled<float, uint32_t, 23, 127>;
};
template <> struct ProductOf<double> {
  using Type = Scaled<double, uint64_t, 52, 1023>;
};
template <typename T> using Product = typename ProductOf<ValueOf<T>>::Type;

template <typename P> constexpr int kWordsOf = sizeof(P) / sizeof(uint32_t);
template <typename P> using Words = Pack<uint32_t, kWordsOf<P>>;

template <typename P> __device__ __forceinline__ P FromLane(P product, int lane) {
  Words<P> words = SameBits<Words<P>>(product);
#pragma unroll
  for (int w = 0; w < kWordsOf<P>; ++w) words.at[w] = __shfl_sync(kAllLanes, words.at[w], lane);
  return SameBits<P>(words);
}

// Each lane multiplies its product by those of up to `reach` earlier lanes, which must reach back to the same lane.
template <typename P> __device__ __forceinline__ P ScanLanes(P product, int reach = kWarpSize) {
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    const P earlier = FromLane(product, lane - step);
    if (step <= min(lane, reach)) product = earlier * product;
  }
  return product;
}
