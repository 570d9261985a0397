// These are the spatial axes of a convolution. spatial_axes.py fills them in.
#pragma once

#include "common.cuh"

constexpr int kMaxSpatialAxes = 16;

struct SpatialAxis {
  Extent extent, taps;
  uint64_t length, stride, dilation, pad;
  int64_t step;

  template <typename Index> __device__ __forceinline__ Source<Index> Locate(Index position, Index tap) const {
    using Unsigned = decltype(AsUnsigned(position));
    const Unsigned at = position * Index(stride) - Index(pad) + tap * Index(dilation);
    return {Index(at * Unsigned(step)), at < Unsigned(length)};
  }
};
