// A Sampling says where the outputs of a Resize axis lie in the input. sampling.py fills it in.
#pragma once

#include "common.cuh"

// A Point is an input coordinate, in fixed point with 64 fractional bits.
template <typename Index> struct Point {
  Index whole;
  uint64_t fraction;
};

// Output position p lies at start + p * step.
struct Sampling {
  Extent extent;
  int64_t stride, last;
  uint64_t start_whole, start_fraction, step_whole, step_fraction;
  int64_t inside_begin, inside_end;

  __device__ __forceinline__ Point<int32_t> PointAt(int32_t position) const {
    const uint64_t x = uint32_t(position);
    const uint64_t low = x * uint32_t(step_fraction) + uint32_t(start_fraction);
    const uint64_t high = x * uint32_t(step_fraction >> 32) + uint32_t(start_fraction >> 32) + (low >> 32);
    return {int32_t(start_whole + x * step_whole + (high >> 32)), high << 32 | uint32_t(low)};
  }

  __device__ __forceinline__ Point<int64_t> PointAt(int64_t position) const {
    const uint64_t x = position, fraction = start_fraction + x * step_fraction;
    return {int64_t(start_whole + x * step_whole + __umul64hi(x, step_fraction) + (fraction < start_fraction)),
            fraction};
  }

  __device__ __forceinline__ Point<int32_t> Next(Point<int32_t> at) const {
    AddWithCarry(at.whole, at.fraction, int32_t(step_whole), step_fraction);
    return at;
  }

  __device__ __forceinline__ Point<int64_t> Next(Point<int64_t> at) const {
    const uint64_t fraction = at.fraction + step_fraction;
    return {int64_t(at.whole + step_whole + (fraction < step_fraction)), fraction};
  }

  template <typename Index> __device__ __forceinline__ Index Clamped(Index index) const {
    return max(Index(0), min(index, Index(last)));
  }

  template <typename Index> __device__ __forceinline__ Index Offset(Index index) const {
    return Clamped(index) * Index(stride);
  }

  // An output that is not inside is extrapolated.
  template <typename Index> __device__ __forceinline__ bool IsInside(Index position) const {
    return position >= Index(inside_begin) && position < Index(inside_end);
  }
};
