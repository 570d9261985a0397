// Where the outputs of a Resize axis lie in the input. ops/sampling.py fills this structure.
#pragma once

#include <resize_ptx.cuh>

#include "layout.cuh"

// An input coordinate, in fixed point with 64 fractional bits.
template <class Index> struct Point {
  Index whole;
  u64 fraction;
};

// Output position p lies at start + p * step.
struct Sampling {
  Extent extent;
  i64 stride, last;
  u64 start_whole, start_fraction, step_whole, step_fraction;
  i64 inside_begin, inside_end;

  __device__ __forceinline__ Point<i32> point(i32 position) const {
    const u64 x = u32(position);
    const u64 low = x * u32(step_fraction) + u32(start_fraction);
    const u64 high = x * u32(step_fraction >> 32) + u32(start_fraction >> 32) + (low >> 32);
    return {i32(start_whole + x * step_whole + (high >> 32)), high << 32 | u32(low)};
  }

  __device__ __forceinline__ Point<i64> point(i64 position) const {
    const u64 x = position, fraction = start_fraction + x * step_fraction;
    return {i64(start_whole + x * step_whole + __umul64hi(x, step_fraction) + (fraction < start_fraction)), fraction};
  }

  __device__ __forceinline__ Point<i32> next(Point<i32> at) const {
    add_with_carry(at.whole, at.fraction, i32(step_whole), step_fraction);
    return at;
  }

  __device__ __forceinline__ Point<i64> next(Point<i64> at) const {
    const u64 fraction = at.fraction + step_fraction;
    return {i64(at.whole + step_whole + (fraction < step_fraction)), fraction};
  }

  template <class Index> __device__ __forceinline__ Index clamped(Index index) const {
    return max(Index(0), min(index, Index(last)));
  }

  template <class Index> __device__ __forceinline__ Index offset(Index index) const {
    return clamped(index) * Index(stride);
  }

  // False for an output that is extrapolated.
  template <class Index> __device__ __forceinline__ bool is_inside(Index position) const {
    return position >= Index(inside_begin) && position < Index(inside_end);
  }
};
