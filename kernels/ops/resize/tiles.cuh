// Each block interpolates one tile of the output, an axis at a time. tiles.py chooses the tiles.
//
// The axes are, from the innermost: channels, which are not resized; pixels; rows; and any others. Rows go in
// groups of four, which share their loads. A block
//   1. lists the input rows that each of its groups needs, with their weights along all the outer axes,
//   2. blends those rows into shared memory, where a column of a group is one Quad,
//   3. and blends those columns into the output, if need be by way of shared memory.
// Neighbouring threads touch neighbouring elements, so no length, stride or address has to be a round number.
#pragma once

#include "filters.cuh"

constexpr int kGroup = 4;   // A group has this many rows.
constexpr int kBand = 4;    // A thread writes this many groups with one set of column weights.
constexpr int kSpread = 4;  // A thread loads this many columns with one set of row weights.
constexpr int kBatch = 4;   // A thread loads this many input rows together.

template <typename Value> struct alignas(16) Quad {
  Value at[kGroup];
};

template <typename Value, int N> __device__ __forceinline__ void Clear(Quad<Value> (&sums)[N]) {
#pragma unroll
  for (int i = 0; i < N * kGroup; ++i) sums[i / kGroup].at[i % kGroup] = kEmptySum<Value>;
}

// This deals the items among the threads of the block.
template <typename Work> __device__ __forceinline__ void ForEach(int32_t items, Work work) {
#pragma unroll 1
  for (int32_t item = threadIdx.x; item < items; item += blockDim.x) work(item);
}

// A Target says where a group starts in the output, and how many rows are left from there.
template <typename Index> struct alignas(2 * sizeof(Index)) Target {
  Index offset, rows;
};

struct Tiling {
  Extent channel_tiles, pixel_tiles;
  Extent channels, columns;  // A tile has this many. A column is one channel of one pixel.
  Extent lanes;              // This many threads load for a group.
  Extent slots;              // A group reads this many input rows.
  Extent row_slots;          // This many of those differ along the row axis alone.
  Extent run;                // This many of those are adjacent, before the next output row's taps begin.
  Extent row_groups;
  uint64_t pixels, groups;  // A tile has this many.
  uint64_t round_groups;    // A thread takes the same columns in each round of this many groups.
  uint64_t group_count, row_size;
  uint64_t sources, prefetches, prefetch_step;  // A tile reads `sources` input pixels, and prefetches some of them.
  uint64_t stages;  // A tile of whole rows can be gathered in shared memory, and then written in aligned packs.
};

template <typename Sample, typename Filter, typename Index> struct Tile {
  using Word = typename Sample::Word;
  using Value = typename Sample::Value;
  using Normalize = Normalizer<Filter, Value>;
  static constexpr int kPack = sizeof(uint4) / sizeof(Word);

  const Tiling& tiling;
  const Filter& filter;
  const Layout<FilteredAxis>& layout;
  Index first_channel, first_pixel, first_group, first_source;
  int32_t taps, pitch;
  Quad<Value>*blended, *weights;
  Target<Index>* targets;
  Index* offsets;
  Word* staged;

  __device__ __forceinline__ Tile(const Tiling& tiling, const Filter& filter, const Layout<FilteredAxis>& layout)
      : tiling(tiling), filter(filter), layout(layout) {
    Index tile = blockIdx.x;
    first_channel = tiling.channel_tiles.Take(tile) * Index(tiling.channels.size);
    first_pixel = tiling.pixel_tiles.Take(tile) * Index(tiling.pixels);
    first_group = tile * Index(tiling.groups);
    taps = Filter::kNormalizes ? int32_t(layout.axes[1].taps.size) : Filter::kTaps;
    first_source = layout.axes[1].Clamped(layout.axes[1].PointAt(first_pixel).whole - (taps - 1) / 2);
    pitch = int32_t(tiling.lanes.size) * kSpread;
    blended = reinterpret_cast<Quad<Value>*>(shared_memory);
    weights = blended + int32_t(tiling.groups) * pitch;
    targets = reinterpret_cast<Target<Index>*>(weights + int32_t(tiling.groups) * int32_t(tiling.slots.size));
    offsets = reinterpret_cast<Index*>(targets + int32_t(tiling.groups));
    staged = reinterpret_cast<Word*>(offsets + int32_t(tiling.groups) * int32_t(tiling.slots.size));
  }

  __device__ __forceinline__ Target<Index> TargetOf(Index group) const {
    const bool exists = group < Index(tiling.group_count);
    const Index row = tiling.row_groups.Take(group) * kGroup, height = Index(layout.axes[2].extent.size);
    return {(group * height + row) * Index(tiling.row_size), exists ? height - row : 0};
  }

  // Memory is slow to answer, so a row is asked for as soon as it is known.
  __device__ __forceinline__ void PrefetchRow(const Word* x, Index offset) const {
    const FilteredAxis& axis = layout.axes[1];
    const Index last = min(first_source + Index(tiling.sources) - 1, Index(axis.last));
    offset += first_channel * Index(layout.axes[0].stride);
    Index pixel = first_source;
#pragma unroll 1
    for (int32_t left = int32_t(tiling.prefetches); left > 0; --left, pixel += Index(tiling.prefetch_step)) {
      Prefetch(x + (offset + min(pixel, last) * Index(axis.stride)));
    }
  }

  __device__ __forceinline__ void ListRow(const Word* x, int32_t item) const {
    const FilteredAxis& rows = layout.axes[2];
    Index group = item;
    Index slot = tiling.slots.Take(group);
    Index outer = first_group + group;
    if (slot == 0) targets[group] = TargetOf(outer);
    const Index row = tiling.row_groups.Take(outer) * kGroup;

    Index run = tiling.row_slots.Take(slot);
    const Index tap = tiling.run.Take(run);
    Point<Index> points[kGroup] = {rows.PointAt(row)};
    Index index = rows.FirstTap(points[0]) + tap;
#pragma unroll
    for (int r = 1; r < kGroup; ++r) {
      points[r] = rows.Next(points[r - 1]);
      if (run == r) index = rows.FirstTap(points[r]) + tap;
    }

    Index offset = rows.Offset(index);
    Value weight = 1;
#pragma unroll 1
    for (int k = 3; k < int32_t(layout.rank); ++k) {
      const FilteredAxis& axis = layout.axes[k];
      const Index position = axis.extent.Take(outer);
      const Point<Index> at = axis.PointAt(position);
      const Index source = axis.FirstTap(at) + axis.taps.Take(slot);
      offset += axis.Offset(source);
      weight *= filter.Weight(axis, source, at.whole, FractionOf<Value>(at.fraction, position));
    }
    if (slot > 0) weight = 0;  // This slot only pads the list to an even length.
    PrefetchRow(x, offset);

    Quad<Value> quad;
#pragma unroll
    for (int r = 0; r < kGroup; ++r) {
      const Value fraction = FractionOf<Value>(points[r].fraction, row + r);
      quad.at[r] = weight * filter.Weight(rows, index, points[r].whole, fraction);
    }
    weights[item] = quad;
    offsets[item] = offset;
  }

  // This adds N input rows from `slot` on, with all their loads in flight together. `columns` are input offsets.
  template <int N>
  __device__ __forceinline__ void AddRows(const Word* x, Index (&columns)[kSpread], int32_t slot,
                                          Quad<Value> (&sums)[kSpread], Quad<Value>& totals) const {
    Word words[N][kSpread];
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Index offset = offsets[slot + n];
#pragma unroll
      for (int c = 0; c < kSpread; ++c) words[n][c] = __ldg(x + (columns[c] + offset));
    }
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Quad<Value> weight = weights[slot + n];
      Value values[kSpread];
#pragma unroll
      for (int c = 0; c < kSpread; ++c) values[c] = Sample::Decode(words[n][c]);
#pragma unroll
      for (int r = 0; r < kGroup; ++r) {
        totals.at[r] += weight.at[r];
#pragma unroll
        for (int c = 0; c < kSpread; ++c) AddTap(sums[c].at[r], weight.at[r], values[c]);
      }
    }
  }

  __device__ __forceinline__ void BlendGroup(const Word* x, Index (&columns)[kSpread], int32_t group,
                                             int32_t lane) const {
    Quad<Value> sums[kSpread], totals = {};
    Clear(sums);
    int32_t slot = group * int32_t(tiling.slots.size);
    const int32_t end = slot + int32_t(tiling.slots.size);
#pragma unroll 1
    for (; slot + kBatch <= end; slot += kBatch) AddRows<kBatch>(x, columns, slot, sums, totals);
#pragma unroll 1
    for (; slot < end; slot += 2) AddRows<2>(x, columns, slot, sums, totals);
#pragma unroll
    for (int r = 0; r < kGroup; ++r) {
      const Normalize normalize(totals.at[r]);
#pragma unroll
      for (int c = 0; c < kSpread; ++c) sums[c].at[r] = normalize(sums[c].at[r]);
    }
#pragma unroll
    for (int c = 0; c < kSpread; ++c) blended[group * pitch + lane + c * int32_t(tiling.lanes.size)] = sums[c];
  }

  __device__ __forceinline__ void BlendRows(const Word* x, Index item) const {
    const int32_t lane = int32_t(tiling.lanes.Take(item));
    Index columns[kSpread];
#pragma unroll
    for (int c = 0; c < kSpread; ++c) {
      Index pixel = lane + c * int32_t(tiling.lanes.size);
      const Index channel = min(first_channel + tiling.channels.Take(pixel), Index(layout.axes[0].last));
      pixel = min(first_source + pixel, Index(layout.axes[1].last));
      columns[c] = pixel * Index(layout.axes[1].stride) + channel * Index(layout.axes[0].stride);
    }
    int32_t group = int32_t(item);
#pragma unroll 1
    do BlendGroup(x, columns, group, lane);
    while ((group += int32_t(tiling.round_groups)) < int32_t(tiling.groups));
  }

  // `write` takes an output offset and its element.
  template <typename Write>
  __device__ __forceinline__ void WriteBand(Index column, int32_t group, Quad<Value> (&sums)[kBand],
                                            Normalize normalize, Write write) const {
#pragma unroll
    for (int g = 0; g < kBand; ++g) {
      const Target<Index> target = targets[group + g];
      const auto write_rows = [&](Index rows) {
#pragma unroll
        for (int r = 0; r < kGroup; ++r) {
          const Word word = Sample::template Encode<Filter::kOvershoots>(normalize(sums[g].at[r]));
          if (r < rows) write(target.offset + column + r * Index(tiling.row_size), word);
        }
      };
      // A whole group needs no test for each row.
      if (target.rows >= kGroup) write_rows(kGroup);
      else write_rows(target.rows);
    }
  }

  __device__ __forceinline__ void BlendColumns(Word* y, Index item) const {
    const FilteredAxis& axis = layout.axes[1];
    Index pixel = tiling.columns.Take(item);
    const int32_t channel = int32_t(tiling.channels.Take(pixel));
    pixel += first_pixel;
    if (pixel >= Index(axis.extent.size) || first_channel + channel > Index(layout.axes[0].last)) return;

    const Index column = pixel * Index(layout.axes[0].extent.size) + first_channel + channel;
    const Point<Index> at = axis.PointAt(pixel);
    const Value fraction = FractionOf<Value>(at.fraction, pixel);
    int32_t group = int32_t(item) * kBand;
#pragma unroll 1
    do {
      Quad<Value> sums[kBand];
      Clear(sums);
      Value total = 0;
#pragma unroll Filter::kNormalizes ? 1 : Filter::kTaps
      for (int32_t tap = 0; tap < taps; ++tap) {
        const Index index = at.whole + (tap - (taps - 1) / 2);
        const Value weight = filter.Weight(axis, index, at.whole, fraction);
        const int32_t source = int32_t(axis.Clamped(index) - first_source) * int32_t(tiling.channels.size) + channel;
        total += weight;
#pragma unroll
        for (int g = 0; g < kBand; ++g) {
          const Quad<Value> quad = blended[(group + g) * pitch + source];
#pragma unroll
          for (int r = 0; r < kGroup; ++r) AddTap(sums[g].at[r], weight, quad.at[r]);
        }
      }
      const Normalize normalize(total);
      if (tiling.stages) {
        WriteBand(column - FirstStaged(), group, sums, normalize, [&](int32_t at, Word word) { staged[at] = word; });
      } else {
        WriteBand(column, group, sums, normalize, [&](Index at, Word word) { __stcs(y + at, word); });
      }
    } while ((group += int32_t(tiling.round_groups)) < int32_t(tiling.groups));
  }

  // This is the output offset of `staged[0]`, which has the same alignment.
  __device__ __forceinline__ Index FirstStaged() const { return targets[0].offset & -kPack; }

  __device__ __forceinline__ void WriteStaged(Word* y) const {
    const Index begin = targets[0].offset, first = FirstStaged();
    const Index end = TargetOf(min(first_group + Index(tiling.groups), Index(tiling.group_count))).offset;
    const int32_t head = int32_t(begin - first), size = int32_t(end - first), tail = size & -kPack;
    y += first;
    ForEach(size / kPack, [&](int32_t pack) {
      if (pack * kPack >= head) __stcs(reinterpret_cast<uint4*>(y) + pack, reinterpret_cast<uint4*>(staged)[pack]);
    });
    // The two ends share their packs with other tiles.
    ForEach(2 * kPack, [&](int32_t item) {
      const bool is_head = item < kPack;
      const int32_t at = is_head ? item : tail + item - kPack;
      if (at >= head && at < size && (!is_head || (head > 0 && tail > 0))) __stcs(y + at, staged[at]);
    });
  }

  __device__ __forceinline__ void Run(Word* y, const Word* x) const {
    ForEach(tiling.groups * tiling.slots.size, [&](int32_t item) { ListRow(x, item); });
    __syncthreads();
    ForEach(tiling.round_groups * tiling.lanes.size, [&](int32_t item) { BlendRows(x, item); });
    __syncthreads();
    ForEach(uint32_t(tiling.round_groups) / kBand * tiling.columns.size, [&](int32_t item) { BlendColumns(y, item); });
    if (!tiling.stages) return;
    __syncthreads();
    WriteStaged(y);
  }
};
