// These loops reduce a window of input elements, called taps, to each output.
// A thread takes one position in several planes (of N x C), so they share its index arithmetic and bounds checks.
#pragma once

#include "common.cuh"

constexpr int kMaxWindowAxes = 16;

// An Axis has the output's `extent`, a count of `taps`, and can Locate a tap of a position.
template <typename Axis>
struct WindowParams {
  uint64_t count, planes, input_plane;
  Extent output_plane;
  uint64_t taps, outer_taps;  // `outer_taps` leaves out the two innermost axes of a window.
  uint64_t lane_bits, options[2], rank;
  Axis axes[kMaxWindowAxes];  // The innermost comes first, and there are at least two.

  // This is the share of the axes from `first` outward, over which the position and the tap are both flat.
  template <typename Index>
  __device__ __forceinline__ Source<Index> Locate(int first, Index position, Index tap) const {
    Source<Index> sum{0, true};
#pragma unroll 1
    for (int k = first; k < int32_t(rank); ++k) {
      sum = sum + axes[k].Locate(axes[k].extent.Take(position), axes[k].taps.Take(tap));
    }
    return sum;
  }
};

// A Reduction has a `Word`, a `kNeutral` one that stands for a tap in the padding, and can `Add` a tap and `Store`.
template <typename Reduction, int kPlanes, typename Index>
struct PlaneGroup {
  using Word = typename Reduction::Word;
  Index first, position;
  const Word* inputs[kPlanes];
  Reduction reductions[kPlanes];

  // Past the last plane it reads that one again.
  template <typename Plan>
  __device__ __forceinline__ PlaneGroup(const Word* x, const Plan& params, Index item) {
    position = params.output_plane.Take(item);
    first = item * kPlanes;
#pragma unroll
    for (int p = 0; p < kPlanes; ++p) {
      inputs[p] = Opaque(x + min(first + p, Index(params.planes) - 1) * Index(params.input_plane));
    }
  }

  // This issues all the loads before it uses any.
  template <typename Plan, int kTaps>
  __device__ __forceinline__ void Add(const Plan& params, const Source<Index> (&sources)[kTaps]) {
    Word words[kTaps][kPlanes];
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
#pragma unroll
      for (int p = 0; p < kPlanes; ++p) {
        words[t][p] = sources[t].inside ? __ldg(inputs[p] + sources[t].offset) : Reduction::kNeutral;
      }
    }
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
#pragma unroll
      for (int p = 0; p < kPlanes; ++p) reductions[p].Add(params, words[t][p], sources[t].offset);
    }
  }

  template <typename Plan>
  __device__ __forceinline__ void Store(Word* y, int64_t* indices, const Plan& params) const {
#pragma unroll
    for (int p = 0; p < kPlanes; ++p) {
      if (first + p >= Index(params.planes)) return;
      const Index at = (first + p) * Index(params.output_plane.size) + position;
      __stwb(y + at, reductions[p].Result(params));
      if constexpr (Reduction::kLocates) __stwb(indices + at, reductions[p].FlatIndex(params, first + p, position));
    }
  }
};

template <typename Axis, typename Index>
__device__ __forceinline__ Source<Index> TapOrNone(const Axis& axis, Index position, Index tap) {
  return axis.Locate(position, tap) + Source<Index>{0, tap < Index(axis.taps.size)};
}

// A thread walks its window, kRows x kColumns taps at a time. A tile with several of both must cover the last two axes.
template <template <typename, typename> typename Reduction, typename T, typename Axis, int kRows, int kColumns,
          int kPlanes, typename Index>
__global__ void ReduceWindowsKernel(WordOf<T>* y, const WordOf<T>* x, int64_t* indices,
                                    const WindowParams<Axis> params) {
  // Huge tensors are rare, and unrolling for them too would double the time to compile.
  constexpr int kHeight = sizeof(Index) == 4 ? kRows : 1, kWidth = sizeof(Index) == 4 ? kColumns : 2;
  constexpr bool kCovers = kHeight > 1 && kWidth > 1;
  const Index item = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (item >= Index(params.count)) return;
  PlaneGroup<Reduction<T, Index>, kPlanes, Index> planes(x, params, item);
  const Axis &across = params.axes[0], &down = params.axes[1];
  Index outer = planes.position;
  const Index column = across.extent.Take(outer), row = down.extent.Take(outer);

#pragma unroll 1
  for (Index outer_tap = 0; outer_tap < Index(params.outer_taps); ++outer_tap) {
    const Source<Index> base = params.Locate(2, outer, outer_tap);
    if (!base.inside) continue;
#pragma unroll 1
    for (Index top = 0; top < (kCovers ? kHeight : Index(down.taps.size)); top += kHeight) {
#pragma unroll 1
      for (Index left = 0; left < (kCovers ? kWidth : Index(across.taps.size)); left += kWidth) {
        Source<Index> sources[kHeight * kWidth];
#pragma unroll
        for (int t = 0; t < kHeight * kWidth; ++t) {
          sources[t] = base + TapOrNone(down, row, top + t / kWidth) + TapOrNone(across, column, left + t % kWidth);
        }
        planes.Add(params, sources);
      }
    }
  }
  planes.Store(y, indices, params);
}

// Neighbouring lanes share a window, which keeps the reads of a wide one together. The Reduction must `Merge`.
template <template <typename, typename> typename Reduction, typename T, typename Axis, int kPlanes, typename Index>
__global__ void ReduceWideWindowsKernel(WordOf<T>* y, const WordOf<T>* x, int64_t* indices,
                                        const WindowParams<Axis> params) {
  constexpr int kTaps = sizeof(Index) == 4 ? 4 : 1;
  const int lanes = 1 << params.lane_bits, lane = threadIdx.x & (lanes - 1);
  const Index item = Index(blockIdx.x) * Index(blockDim.x >> params.lane_bits) + Index(threadIdx.x >> params.lane_bits);
  PlaneGroup<Reduction<T, Index>, kPlanes, Index> planes(x, params, min(item, Index(params.count) - 1));
  const Axis &across = params.axes[0], &down = params.axes[1];
  Index outer = planes.position;
  const Index column = across.extent.Take(outer), row = down.extent.Take(outer);

#pragma unroll 1
  for (Index first = lane; first < Index(params.taps); first += kTaps * lanes) {
    Source<Index> sources[kTaps];
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      Index tap = first + t * lanes;
      sources[t] = {0, tap < Index(params.taps)};
      sources[t] = sources[t] + across.Locate(column, across.taps.Take(tap));
      sources[t] = sources[t] + down.Locate(row, down.taps.Take(tap));
      sources[t] = sources[t] + params.Locate(2, outer, tap);
    }
    planes.Add(params, sources);
  }
#pragma unroll 1
  for (int distance = lanes / 2; distance; distance /= 2) {
#pragma unroll
    for (int p = 0; p < kPlanes; ++p) planes.reductions[p].Merge(params, distance);
  }
  if (lane == 0 && item < Index(params.count)) planes.Store(y, indices, params);
}
