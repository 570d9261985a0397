// The loops that reduce a window of input elements, its taps, to each output element. windows.py fills the plan.
// A thread takes one position in several planes (of N x C), so they share its index arithmetic and bounds checks.
#pragma once

#include <address_ptx.cuh>

#include "fields.cuh"
#include "layout.cuh"

constexpr int MAX_WINDOW_AXES = 16;

// An Axis has the output's `extent`, a count of `taps`, and gives the `source` of a tap of a position.
template <class Axis> struct Windows {
  u64 count, planes, input_plane;
  Extent output_plane;
  u64 taps, outer_taps;  // of a window, and of all its axes but the two innermost
  u64 lane_bits, options[2], rank;
  Axis axes[MAX_WINDOW_AXES];  // innermost first, and at least two

  // The share of the axes from `first` outward, over which the position and the tap are both flat.
  template <class Index> __device__ __forceinline__ Source<Index> source(int first, Index position, Index tap) const {
    Source<Index> sum{0, true};
#pragma unroll 1
    for (int k = first; k < i32(rank); ++k) {
      sum = sum + axes[k].source(axes[k].extent.take(position), axes[k].taps.take(tap));
    }
    return sum;
  }
};

// A Reduction has a `Word`, a `NEUTRAL` one that stands for a tap in the padding, and can `add` a tap and `store`.
template <class Reduction, int PLANES, class Index> struct Planes {
  using Word = typename Reduction::Word;
  Index first, position;
  const Word* inputs[PLANES];
  Reduction reductions[PLANES];

  // Past the last plane it reads that one again.
  template <class Plan> __device__ __forceinline__ Planes(const Word* in, const Plan& plan, Index item) {
    position = plan.output_plane.take(item);
    first = item * PLANES;
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      inputs[p] = settled(in + min(first + p, Index(plan.planes) - 1) * Index(plan.input_plane));
    }
  }

  // Issues all the loads before it uses any.
  template <class Plan, int TAPS>
  __device__ __forceinline__ void add(const Plan& plan, const Source<Index> (&sources)[TAPS]) {
    Word words[TAPS][PLANES];
#pragma unroll
    for (int t = 0; t < TAPS; ++t) {
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        words[t][p] = sources[t].inside ? __ldg(inputs[p] + sources[t].offset) : Reduction::NEUTRAL;
      }
    }
#pragma unroll
    for (int t = 0; t < TAPS; ++t) {
#pragma unroll
      for (int p = 0; p < PLANES; ++p) reductions[p].add(plan, words[t][p], sources[t].offset);
    }
  }

  template <class Plan> __device__ __forceinline__ void store(Word* out, i64* indices, const Plan& plan) const {
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      if (first + p >= Index(plan.planes)) return;
      const Index at = (first + p) * Index(plan.output_plane.size) + position;
      __stwb(out + at, reductions[p].result(plan));
      if constexpr (Reduction::LOCATES) __stwb(indices + at, reductions[p].index(plan, first + p, position));
    }
  }
};

template <class Axis, class Index>
__device__ __forceinline__ Source<Index> tap_or_none(const Axis& axis, Index position, Index tap) {
  return axis.source(position, tap) + Source<Index>{0, tap < Index(axis.taps.size)};
}

// A thread walks its window, ROWS x COLUMNS taps at a time. A tile with several of both must cover the last two axes.
template <template <class, class> class Reduction, class Format, class Axis, int ROWS, int COLUMNS, int PLANES,
          class Index>
__global__ void reduce_windows(typename Format::Word* out, const typename Format::Word* in, i64* indices,
                               const Windows<Axis> plan) {
  // Huge tensors are rare, and unrolling for them too would double the time to compile.
  constexpr int HEIGHT = sizeof(Index) == 4 ? ROWS : 1, WIDTH = sizeof(Index) == 4 ? COLUMNS : 2;
  constexpr bool COVERS = HEIGHT > 1 && WIDTH > 1;
  const Index item = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (item >= Index(plan.count)) return;
  Planes<Reduction<Format, Index>, PLANES, Index> planes(in, plan, item);
  const Axis &across = plan.axes[0], &down = plan.axes[1];
  Index outer = planes.position;
  const Index column = across.extent.take(outer), row = down.extent.take(outer);

#pragma unroll 1
  for (Index outer_tap = 0; outer_tap < Index(plan.outer_taps); ++outer_tap) {
    const Source<Index> base = plan.source(2, outer, outer_tap);
    if (!base.inside) continue;
#pragma unroll 1
    for (Index top = 0; top < (COVERS ? HEIGHT : Index(down.taps.size)); top += HEIGHT) {
#pragma unroll 1
      for (Index left = 0; left < (COVERS ? WIDTH : Index(across.taps.size)); left += WIDTH) {
        Source<Index> sources[HEIGHT * WIDTH];
#pragma unroll
        for (int t = 0; t < HEIGHT * WIDTH; ++t) {
          sources[t] = base + tap_or_none(down, row, top + t / WIDTH) + tap_or_none(across, column, left + t % WIDTH);
        }
        planes.add(plan, sources);
      }
    }
  }
  planes.store(out, indices, plan);
}

// Neighbouring lanes share a window, which keeps the reads of a wide one together. The Reduction must `merge`.
template <template <class, class> class Reduction, class Format, class Axis, int PLANES, class Index>
__global__ void reduce_wide_windows(typename Format::Word* out, const typename Format::Word* in, i64* indices,
                                    const Windows<Axis> plan) {
  constexpr int TAPS = sizeof(Index) == 4 ? 4 : 1;
  const int lanes = 1 << plan.lane_bits, lane = threadIdx.x & (lanes - 1);
  const Index item = Index(blockIdx.x) * Index(blockDim.x >> plan.lane_bits) + Index(threadIdx.x >> plan.lane_bits);
  Planes<Reduction<Format, Index>, PLANES, Index> planes(in, plan, min(item, Index(plan.count) - 1));
  const Axis &across = plan.axes[0], &down = plan.axes[1];
  Index outer = planes.position;
  const Index column = across.extent.take(outer), row = down.extent.take(outer);

#pragma unroll 1
  for (Index first = lane; first < Index(plan.taps); first += TAPS * lanes) {
    Source<Index> sources[TAPS];
#pragma unroll
    for (int t = 0; t < TAPS; ++t) {
      Index tap = first + t * lanes;
      sources[t] = {0, tap < Index(plan.taps)};
      sources[t] = sources[t] + across.source(column, across.taps.take(tap));
      sources[t] = sources[t] + down.source(row, down.taps.take(tap));
      sources[t] = sources[t] + plan.source(2, outer, tap);
    }
    planes.add(plan, sources);
  }
#pragma unroll 1
  for (int distance = lanes / 2; distance; distance /= 2) {
#pragma unroll
    for (int p = 0; p < PLANES; ++p) planes.reductions[p].merge(plan, distance);
  }
  if (lane == 0 && item < Index(plan.count)) planes.store(out, indices, plan);
}

template <class Format> using ValueOf = decltype(Format::value(0));
