// Partial products. A parallel scan multiplies stretches that a loop never would, and such a stretch may overflow
// although every result is in range. So a float's product keeps its exponent in an integer.
#pragma once

#include <quantize_ptx.cuh>

#include "dense.cuh"
#include "floats.cuh"

// For signed integers too, which have the same low bits.
template <class T> struct Wrapping {
  using Word = T;
  __device__ static T value(T word) { return word; }
  __device__ static T word(T value) { return value; }
};

// It does not flush subnormals.
template <class T> __device__ __forceinline__ T times(T a, T b) { return a * b; }
template <> __device__ __forceinline__ float times(float a, float b) { return multiply(a, b); }

template <class T> struct Exact {
  T product;

  __device__ static Exact one() { return {1}; }
  __device__ static Exact of(T value) { return {value}; }
  __device__ Exact operator*(Exact other) const { return {product * other.product}; }
  __device__ Exact normal() const { return *this; }
  __device__ T value() const { return product; }
};

// fraction * 2^exponent. A hundred normal ones can be multiplied before the result must be made normal again.
template <class T, class Bits, int FractionBits, int Bias> struct Scaled {
  T fraction;
  int exponent;

  __device__ static T power(int exponent) { return bit_cast<T>(Bits(exponent + Bias) << FractionBits); }
  __device__ static Scaled one() { return {1, 0}; }
  // Zero, infinity and NaN stay what they are.
  __device__ static Scaled of(T value) {
    const int exponent = min(int(bit_cast<Bits>(value) >> FractionBits) & (2 * Bias + 1), 2 * Bias - 1) - Bias;
    return {times(value, power(-exponent)), exponent};
  }
  __device__ Scaled operator*(Scaled other) const { return {fraction * other.fraction, exponent + other.exponent}; }
  __device__ Scaled normal() const {
    constexpr int MOST = 1 << 24;
    const Scaled own = of(fraction);
    return {own.fraction, max(min(own.exponent + exponent, MOST), -MOST)};
  }
  __device__ T value() const {
    const Scaled own = of(fraction);
    const int bounded = max(min(own.exponent + exponent, 2 * Bias - 2), 2 - 2 * Bias), half = bounded >> 1;
    return times(times(own.fraction, power(half)), power(bounded - half));
  }
};

template <class T> struct ProductOf {
  using Type = Exact<T>;
};
template <> struct ProductOf<float> {
  using Type = Scaled<float, u32, 23, 127>;
};
template <> struct ProductOf<double> {
  using Type = Scaled<double, u64, 52, 1023>;
};
template <class Format> using Product = typename ProductOf<decltype(Format::value(0))>::Type;

template <class P> constexpr int WORDS_OF = sizeof(P) / sizeof(u32);
template <class P> using Words = Elements<u32, WORDS_OF<P>>;

template <class P> __device__ __forceinline__ P from_lane(P product, int lane) {
  Words<P> words = bit_cast<Words<P>>(product);
#pragma unroll
  for (int w = 0; w < WORDS_OF<P>; ++w) words.at[w] = __shfl_sync(ALL_LANES, words.at[w], lane);
  return bit_cast<P>(words);
}

// Each lane's product with those of up to `reach` lanes before it, which must reach back to the same lane.
template <class P> __device__ __forceinline__ P scan_lanes(P product, int reach = WARP) {
  const int lane = threadIdx.x % WARP;
#pragma unroll
  for (int step = 1; step < WARP; step *= 2) {
    const P earlier = from_lane(product, lane - step);
    if (step <= min(lane, reach)) product = earlier * product;
  }
  return product;
}
