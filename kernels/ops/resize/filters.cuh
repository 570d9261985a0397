// The weights of linear and cubic Resize are computed where they are used, so a plan needs no table on the device.
#pragma once

#include "sampling.cuh"

struct FilteredAxis : Sampling {
  Extent taps;
  double shrink;  // Antialiasing stretches the filter by the inverse of this.

  template <typename Index> __device__ __forceinline__ Index FirstTap(Point<Index> at) const {
    return at.whole - Index((taps.size - 1) / 2);
  }
};

// Fixed point overshoots a coordinate by less than 2^-64 a step. A whole coordinate must come out whole.
template <typename Value> __device__ __forceinline__ Value FractionOf(uint64_t fraction, uint64_t position) {
  if constexpr (sizeof(Value) == 4) return float(uint32_t(fraction >> 32)) * 0x1p-32f;
  else return fraction > position ? double(fraction) * 0x1p-64 : 0;
}

// Without `Normalizes`, which antialias and exclude_outside need, the weights already add up to 1.
template <bool Cubic, bool Normalizes> struct Filter {
  static constexpr int kTaps = Cubic ? 4 : 2;
  static constexpr bool kNormalizes = Normalizes;
  static constexpr bool kOvershoots = Cubic || Normalizes;  // A long sum may overshoot by its rounding errors.

  double a;
  uint64_t excludes_outside;

  // This is the weight of the element `index`, for the output at the coordinate `whole + fraction`.
  template <typename Value, typename Index>
  __device__ __forceinline__ Value Weight(const FilteredAxis& axis, Index index, Index whole, Value fraction) const {
    Value distance = fabs(Value(index - whole) - fraction);
    if constexpr (Normalizes) {
      const bool is_excluded = (excludes_outside != 0) & (index != axis.Clamped(index));
      distance = is_excluded ? kTaps : distance * Value(axis.shrink);
    }
    const Value d = fmin(distance, Value(kTaps / 2));
    // The cubic is in factors, so that its roots are exact.
    return Cubic ? (d - 1) * (d < 1 ? ((Value(a) + 2) * d - 1) * d - 1 : Value(a) * (d - 2) * (d - 2)) : 1 - d;
  }
};

// This keeps subnormals, though CuPy compiles with -ftz.
__device__ __forceinline__ float MultiplyAdd(float a, float b, float c) { return __fmaf_ieee_rn(a, b, c); }
__device__ __forceinline__ double MultiplyAdd(double a, double b, double c) { return fma(a, b, c); }

// A tap of weight 0 is left out, so that an infinity or a NaN there does not spread.
template <typename Value> __device__ __forceinline__ void AddTap(Value& sum, Value weight, Value value) {
  if (weight != 0) sum = MultiplyAdd(weight, value, sum);
}

// A sum starts at -0, the one number that changes no other when added.
template <typename Value> constexpr Value kEmptySum = Value(-0.0);

// A Normalizer divides sums by the total of their weights, for a filter that needs it.
template <typename Filter, typename Value> struct Normalizer {
  Value factor;

  __device__ __forceinline__ explicit Normalizer(Value total) : factor(total == 0 ? 1 : 1 / total) {}
  __device__ __forceinline__ Value operator()(Value sum) const {
    return Filter::kNormalizes ? MultiplyAdd(factor, sum, kEmptySum<Value>) : sum;
  }
};
