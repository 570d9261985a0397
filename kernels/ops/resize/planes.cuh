// Each block interpolates the same band of rows in several planes, which share their weights. planes.py plans it.
//
// A block lists the taps of its rows and of all columns, blends input rows into shared memory, and blends those columns
// into the output. It walks the band as one flat run, so its stores are aligned whatever the length of a row.
#pragma once

#include "tiles.cuh"

struct Banding {
  Extent bands;
  Extent spacing;          // The planes of a block are this far apart, so that they are all aligned alike.
  Extent sources, pixels;  // A row has this many inputs and outputs.
  uint64_t rows;           // A band has this many.
};

template <int N> struct alignas(16) Taps {
  float weights[N];
  int32_t offsets[N];
};

template <typename Sample, typename Filter, int kQuads, typename Index> struct Band {
  using Word = typename Sample::Word;
  static constexpr int kTaps = Filter::kTaps, kPlanes = kQuads * kGroup;
  static constexpr int kPerSector = 32 / sizeof(Word);

  const Banding& banding;
  const Filter& filter;
  const FilteredAxis &across, &down, &planes;
  Index first_plane;
  int32_t first_row, rows, slots;
  Taps<kTaps>*row_taps, *column_taps;
  Quad<float>* blended;

  __device__ __forceinline__ Band(const Banding& banding, const Filter& filter, const Layout<FilteredAxis, 3>& layout)
      : banding(banding), filter(filter), across(layout.axes[0]), down(layout.axes[1]), planes(layout.axes[2]) {
    Index block = blockIdx.x;
    first_row = int32_t(banding.bands.Take(block)) * int32_t(banding.rows);
    first_plane = banding.spacing.Take(block);
    first_plane += block * Index(banding.spacing.size) * kPlanes;
    rows = min(int32_t(banding.rows), int32_t(down.extent.size) - first_row);
    slots = rows * int32_t(banding.sources.size);
    row_taps = reinterpret_cast<Taps<kTaps>*>(shared_memory);
    column_taps = row_taps + rows;
    blended = reinterpret_cast<Quad<float>*>(column_taps + int32_t(banding.pixels.size));
  }

  __device__ __forceinline__ Index PlaneOf(int p) const { return first_plane + p * Index(banding.spacing.size); }

  // Past the last plane it reads that one again.
  __device__ __forceinline__ const Word* InputOf(const Word* x, int p) const {
    return x + min(PlaneOf(p), Index(planes.last)) * Index(planes.stride);
  }

  __device__ __forceinline__ Taps<kTaps> TapsOf(const FilteredAxis& axis, int32_t position) const {
    const Point<int32_t> at = axis.PointAt(position);
    Taps<kTaps> taps;
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      const int32_t index = at.whole + t - (kTaps - 1) / 2;
      taps.weights[t] = filter.Weight(axis, index, at.whole, FractionOf<float>(at.fraction, position));
      taps.offsets[t] = axis.Offset(index);
    }
    return taps;
  }

  __device__ __forceinline__ void PrefetchInput(const Word* input) const {
    const int32_t first = down.PointAt(first_row).whole - (kTaps - 1) / 2;
    const int32_t last = down.PointAt(first_row + rows - 1).whole + kTaps / 2;
    PrefetchBetween(input + down.Offset(first), input + down.Offset(last) + int32_t(banding.sources.size));
  }

  __device__ __forceinline__ void BlendRows(const Word* x) const {
    const Word* inputs[kPlanes];
#pragma unroll
    for (int p = 0; p < kPlanes; ++p) inputs[p] = Opaque(InputOf(x, p));
    ForEach(slots, [&](int32_t slot) {
      Index row = slot;
      const int32_t column = int32_t(banding.sources.Take(row));
      const Taps<kTaps> taps = row_taps[row];
      Word words[kTaps][kPlanes];
#pragma unroll
      for (int i = 0; i < kTaps * kPlanes; ++i) {
        words[i / kPlanes][i % kPlanes] = __ldg(inputs[i % kPlanes] + (taps.offsets[i / kPlanes] + column));
      }
      Quad<float> sums[kQuads];
      Clear(sums);
#pragma unroll
      for (int i = 0; i < kTaps * kPlanes; ++i) {
        const int t = i / kPlanes, p = i % kPlanes;
        AddTap(sums[p / kGroup].at[p % kGroup], taps.weights[t], Sample::Decode(words[t][p]));
      }
#pragma unroll
      for (int q = 0; q < kQuads; ++q) blended[q * slots + slot] = sums[q];
    });
  }

  // This writes the block's first `count` planes.
  __device__ __forceinline__ void BlendColumns(Word* y, int32_t count) const {
    const int32_t pixels = int32_t(banding.pixels.size);
    const Index plane_size = Index(down.extent.size) * pixels, begin = first_plane * plane_size + first_row * pixels;
    const Index step = plane_size * Index(banding.spacing.size);
    const int32_t skipped = int32_t(begin & (kPerSector - 1));
    ForEach(rows * pixels + skipped, [&](int32_t item) {
      if (item < skipped) return;
      Index row = item - skipped;
      Word* output = y + (begin + row);
      const Taps<kTaps> taps = column_taps[banding.pixels.Take(row)];
      const Quad<float>* const own = blended + int32_t(row) * int32_t(banding.sources.size);
      Quad<float> sums[kQuads];
      Clear(sums);
#pragma unroll
      for (int i = 0; i < kTaps * kQuads; ++i) {
        const int t = i / kQuads, q = i % kQuads;
        const Quad<float> quad = own[q * slots + taps.offsets[t]];
#pragma unroll
        for (int r = 0; r < kGroup; ++r) AddTap(sums[q].at[r], taps.weights[t], quad.at[r]);
      }
#pragma unroll
      for (int p = 0; p < kPlanes; ++p, output += step) {
        if (p < count) __stcs(output, Sample::template Encode<Filter::kOvershoots>(sums[p / kGroup].at[p % kGroup]));
      }
    });
  }

  __device__ __forceinline__ void Run(Word* y, const Word* x) const {
    if (first_plane > Index(planes.last)) return;
    if (threadIdx.x < kPlanes) PrefetchInput(InputOf(x, threadIdx.x));
    ForEach(rows + int32_t(banding.pixels.size), [&](int32_t item) {
      row_taps[item] = item < rows ? TapsOf(down, first_row + item) : TapsOf(across, item - rows);
    });
    __syncthreads();
    BlendRows(x);
    __syncthreads();
    // A block with all its planes needs no test for each.
    if (PlaneOf(kPlanes - 1) <= Index(planes.last)) BlendColumns(y, kPlanes);
    else BlendColumns(y, int32_t(banding.spacing.Quotient(Index(planes.last) - first_plane)) + 1);
  }
};
