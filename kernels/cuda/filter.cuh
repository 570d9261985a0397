// The weights of linear and cubic Resize. They are computed where they are used, so a plan owns no device memory.
#pragma once

#include "sampling.cuh"

struct FilteredAxis : Sampling {
  Extent taps;
  double shrink;  // antialiasing stretches the filter by the inverse of this

  template <class Index> __device__ __forceinline__ Index first_tap(Point<Index> at) const {
    return at.whole - Index((taps.size - 1) / 2);
  }
};

// Fixed point overshoots a coordinate by less than 2^-64 a step. A whole coordinate must come out whole.
template <class Value> __device__ __forceinline__ Value fraction_of(u64 fraction, u64 position) {
  if constexpr (sizeof(Value) == 4) return float(u32(fraction >> 32)) * 0x1p-32f;
  else return fraction > position ? double(fraction) * 0x1p-64 : 0;
}

// Without `Normalizes`, which antialias and exclude_outside need, the weights already add up to 1.
template <bool Cubic, bool Normalizes> struct Filter {
  static constexpr int TAPS = Cubic ? 4 : 2;
  static constexpr bool NORMALIZES = Normalizes;
  static constexpr bool OVERSHOOTS = Cubic || Normalizes;  // a long sum may do so by its rounding errors

  double a;
  u64 excludes_outside;

  // Of the element `index`, for the output at the coordinate `whole + fraction`.
  template <class Value, class Index>
  __device__ __forceinline__ Value weight(const FilteredAxis& axis, Index index, Index whole, Value fraction) const {
    Value distance = fabs(Value(index - whole) - fraction);
    if constexpr (Normalizes) {
      const bool is_excluded = (excludes_outside != 0) & (index != axis.clamped(index));
      distance = is_excluded ? TAPS : distance * Value(axis.shrink);
    }
    const Value d = fmin(distance, Value(TAPS / 2));
    // The cubic is in factors, so that its roots are exact.
    return Cubic ? (d - 1) * (d < 1 ? ((Value(a) + 2) * d - 1) * d - 1 : Value(a) * (d - 2) * (d - 2)) : 1 - d;
  }
};

// Keeps subnormals, though CuPy compiles with -ftz.
__device__ __forceinline__ float multiply_add(float a, float b, float c) { return __fmaf_ieee_rn(a, b, c); }
__device__ __forceinline__ double multiply_add(double a, double b, double c) { return fma(a, b, c); }

// A tap of weight 0 is left out, so that an infinity or a NaN there does not spread.
template <class Value> __device__ __forceinline__ void add_tap(Value& sum, Value weight, Value value) {
  if (weight != 0) sum = multiply_add(weight, value, sum);
}

// A sum starts at -0, the one number that changes no other when added.
template <class Value> constexpr Value EMPTY_SUM = Value(-0.0);

// Divides sums by the total of their weights, for a filter that needs it.
template <class Filter, class Value> struct Normalizer {
  Value factor;

  __device__ __forceinline__ explicit Normalizer(Value total) : factor(total == 0 ? 1 : 1 / total) {}
  __device__ __forceinline__ Value operator()(Value sum) const {
    return Filter::NORMALIZES ? multiply_add(factor, sum, EMPTY_SUM<Value>) : sum;
  }
};
