// Separable interpolation of one tile of the output by one block. ops/tiles.py chooses the tiles.
//
// The axes are, from the innermost: channels, which are not resized; pixels; rows; and any others. Rows go in
// groups of four, which share their loads. A block
//   1. lists the input rows that each of its groups needs, with their weights along all the outer axes,
//   2. blends those rows into shared memory, where a column of a group is one Quad,
//   3. and blends those columns into the output, if need be by way of shared memory.
// Neighbouring threads touch neighbouring elements, so no length, stride or address has to be a round number.
#pragma once

#include <ptx.cuh>

#include "filter.cuh"

constexpr int GROUP = 4;   // rows in a group
constexpr int BAND = 4;    // groups that a thread writes with one set of column weights
constexpr int SPREAD = 4;  // columns that a thread loads with one set of row weights

extern __shared__ uint4 shared_memory[];

template <class Value> struct alignas(16) Quad {
  Value at[GROUP];
};

template <class Value, int N> __device__ __forceinline__ void clear(Quad<Value> (&sums)[N]) {
#pragma unroll
  for (int i = 0; i < N * GROUP; ++i) sums[i / GROUP].at[i % GROUP] = EMPTY_SUM<Value>;
}

// Deal the items among the threads of the block.
template <class Work> __device__ __forceinline__ void for_each(i32 items, Work work) {
#pragma unroll 1
  for (i32 item = threadIdx.x; item < items; item += blockDim.x) work(item);
}

// Where a group starts in the output, and how many rows are left from there.
template <class Index> struct alignas(2 * sizeof(Index)) Target {
  Index offset, rows;
};

struct Tiling {
  Extent channel_tiles, pixel_tiles;
  Extent channels, columns;  // of a tile; a column is a channel of a pixel
  Extent lanes;              // the threads that load for a group
  Extent slots;              // the input rows of a group
  Extent row_slots;          // those of them that differ along the row axis alone
  Extent run;                // how many of those follow each other before they skip to the next output row's taps
  Extent row_groups;
  u64 pixels, groups;  // of a tile
  u64 round_groups;    // a thread takes the same columns in each round of this many groups
  u64 group_count, row_size;
  u64 sources, prefetches, prefetch_step;  // the input pixels of a tile, and which of them are prefetched
  u64 stages;  // a tile of whole rows is one run of the output, so it can be gathered and written in aligned chunks
};

// `Batch` input rows are loaded together.
template <class Sample, class Filter, int Batch, class Index> struct Tile {
  using Word = typename Sample::Word;
  using Value = typename Sample::Value;
  using Normalize = Normalizer<Filter, Value>;
  static constexpr int CHUNK = sizeof(uint4) / sizeof(Word);

  const Tiling& tiling;
  const Filter& filter;
  const Layout<FilteredAxis>& layout;
  Index first_channel, first_pixel, first_group, first_source;
  i32 taps, pitch;
  Quad<Value>*blended, *weights;
  Target<Index>* targets;
  Index* offsets;
  Word* staged;

  __device__ __forceinline__ Tile(const Tiling& tiling, const Filter& filter, const Layout<FilteredAxis>& layout)
      : tiling(tiling), filter(filter), layout(layout) {
    Index tile = blockIdx.x;
    first_channel = tiling.channel_tiles.take(tile) * Index(tiling.channels.size);
    first_pixel = tiling.pixel_tiles.take(tile) * Index(tiling.pixels);
    first_group = tile * Index(tiling.groups);
    taps = Filter::NORMALIZES ? i32(layout.axes[1].taps.size) : Filter::TAPS;
    first_source = layout.axes[1].clamped(layout.axes[1].point(first_pixel).whole - (taps - 1) / 2);
    pitch = i32(tiling.lanes.size) * SPREAD;
    blended = reinterpret_cast<Quad<Value>*>(shared_memory);
    weights = blended + i32(tiling.groups) * pitch;
    targets = reinterpret_cast<Target<Index>*>(weights + i32(tiling.groups) * i32(tiling.slots.size));
    offsets = reinterpret_cast<Index*>(targets + i32(tiling.groups));
    staged = reinterpret_cast<Word*>(offsets + i32(tiling.groups) * i32(tiling.slots.size));
  }

  __device__ __forceinline__ Target<Index> target_of(Index group) const {
    const bool exists = group < Index(tiling.group_count);
    const Index row = tiling.row_groups.take(group) * GROUP, height = Index(layout.axes[2].extent.size);
    return {(group * height + row) * Index(tiling.row_size), exists ? height - row : 0};
  }

  // Memory is slow to answer, so a row is asked for as soon as it is known.
  __device__ __forceinline__ void prefetch_row(const Word* x, Index offset) const {
    const FilteredAxis& axis = layout.axes[1];
    const Index last = min(first_source + Index(tiling.sources) - 1, Index(axis.last));
    offset += first_channel * Index(layout.axes[0].stride);
    Index pixel = first_source;
#pragma unroll 1
    for (i32 left = i32(tiling.prefetches); left > 0; --left, pixel += Index(tiling.prefetch_step)) {
      prefetch(x + (offset + min(pixel, last) * Index(axis.stride)));
    }
  }

  __device__ __forceinline__ void list_row(const Word* x, i32 item) const {
    const FilteredAxis& rows = layout.axes[2];
    Index group = item;
    Index slot = tiling.slots.take(group);
    Index outer = first_group + group;
    if (slot == 0) targets[group] = target_of(outer);
    const Index row = tiling.row_groups.take(outer) * GROUP;

    Index run = tiling.row_slots.take(slot);
    const Index tap = tiling.run.take(run);
    Point<Index> points[GROUP] = {rows.point(row)};
    Index index = rows.first_tap(points[0]) + tap;
#pragma unroll
    for (int r = 1; r < GROUP; ++r) {
      points[r] = rows.next(points[r - 1]);
      if (run == r) index = rows.first_tap(points[r]) + tap;
    }

    Index offset = rows.offset(index);
    Value weight = 1;
#pragma unroll 1
    for (int k = 3; k < i32(layout.rank); ++k) {
      const FilteredAxis& axis = layout.axes[k];
      const Index position = axis.extent.take(outer);
      const Point<Index> at = axis.point(position);
      const Index source = axis.first_tap(at) + axis.taps.take(slot);
      offset += axis.offset(source);
      weight *= filter.weight(axis, source, at.whole, fraction_of<Value>(at.fraction, position));
    }
    if (slot > 0) weight = 0;  // padding, up to an even number
    prefetch_row(x, offset);

    Quad<Value> quad;
#pragma unroll
    for (int r = 0; r < GROUP; ++r) {
      const Value fraction = fraction_of<Value>(points[r].fraction, row + r);
      quad.at[r] = weight * filter.weight(rows, index, points[r].whole, fraction);
    }
    weights[item] = quad;
    offsets[item] = offset;
  }

  // Add N input rows from `slot` on, with all their loads in flight together. `columns` are input offsets.
  template <int N>
  __device__ __forceinline__ void add_rows(const Word* x, Index (&columns)[SPREAD], i32 slot,
                                           Quad<Value> (&sums)[SPREAD], Quad<Value>& totals) const {
    Word words[N][SPREAD];
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Index offset = offsets[slot + n];
#pragma unroll
      for (int c = 0; c < SPREAD; ++c) words[n][c] = __ldg(x + (columns[c] + offset));
    }
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Quad<Value> weight = weights[slot + n];
      Value values[SPREAD];
#pragma unroll
      for (int c = 0; c < SPREAD; ++c) values[c] = Sample::value(words[n][c]);
#pragma unroll
      for (int r = 0; r < GROUP; ++r) {
        totals.at[r] += weight.at[r];
#pragma unroll
        for (int c = 0; c < SPREAD; ++c) add_tap(sums[c].at[r], weight.at[r], values[c]);
      }
    }
  }

  __device__ __forceinline__ void blend_group(const Word* x, Index (&columns)[SPREAD], i32 group, i32 lane) const {
    Quad<Value> sums[SPREAD], totals = {};
    clear(sums);
    i32 slot = group * i32(tiling.slots.size);
    const i32 end = slot + i32(tiling.slots.size);
#pragma unroll 1
    for (; slot + Batch <= end; slot += Batch) add_rows<Batch>(x, columns, slot, sums, totals);
#pragma unroll 1
    for (; slot < end; slot += 2) add_rows<2>(x, columns, slot, sums, totals);
#pragma unroll
    for (int r = 0; r < GROUP; ++r) {
      const Normalize normalize(totals.at[r]);
#pragma unroll
      for (int c = 0; c < SPREAD; ++c) sums[c].at[r] = normalize(sums[c].at[r]);
    }
#pragma unroll
    for (int c = 0; c < SPREAD; ++c) blended[group * pitch + lane + c * i32(tiling.lanes.size)] = sums[c];
  }

  __device__ __forceinline__ void blend_rows(const Word* x, Index item) const {
    const i32 lane = i32(tiling.lanes.take(item));
    Index columns[SPREAD];
#pragma unroll
    for (int c = 0; c < SPREAD; ++c) {
      Index pixel = lane + c * i32(tiling.lanes.size);
      const Index channel = min(first_channel + tiling.channels.take(pixel), Index(layout.axes[0].last));
      pixel = min(first_source + pixel, Index(layout.axes[1].last));
      columns[c] = pixel * Index(layout.axes[1].stride) + channel * Index(layout.axes[0].stride);
    }
    i32 group = i32(item);
#pragma unroll 1
    do blend_group(x, columns, group, lane);
    while ((group += i32(tiling.round_groups)) < i32(tiling.groups));
  }

  // `write` takes an output offset and its element.
  template <class Write>
  __device__ __forceinline__ void write_band(Index column, i32 group, Quad<Value> (&sums)[BAND], Normalize normalize,
                                             Write write) const {
#pragma unroll
    for (int g = 0; g < BAND; ++g) {
      const Target<Index> target = targets[group + g];
      const auto write_rows = [&](Index rows) {
#pragma unroll
        for (int r = 0; r < GROUP; ++r) {
          const Word word = Sample::template word<Filter::OVERSHOOTS>(normalize(sums[g].at[r]));
          if (r < rows) write(target.offset + column + r * Index(tiling.row_size), word);
        }
      };
      // A whole group needs no test for each row.
      if (target.rows >= GROUP) write_rows(GROUP);
      else write_rows(target.rows);
    }
  }

  __device__ __forceinline__ void blend_columns(Word* y, Index item) const {
    const FilteredAxis& axis = layout.axes[1];
    Index pixel = tiling.columns.take(item);
    const i32 channel = i32(tiling.channels.take(pixel));
    pixel += first_pixel;
    if (pixel >= Index(axis.extent.size) || first_channel + channel > Index(layout.axes[0].last)) return;

    const Index column = pixel * Index(layout.axes[0].extent.size) + first_channel + channel;
    const Point<Index> at = axis.point(pixel);
    const Value fraction = fraction_of<Value>(at.fraction, pixel);
    i32 group = i32(item) * BAND;
#pragma unroll 1
    do {
      Quad<Value> sums[BAND];
      clear(sums);
      Value total = 0;
#pragma unroll Filter::NORMALIZES ? 1 : Filter::TAPS
      for (i32 tap = 0; tap < taps; ++tap) {
        const Index index = at.whole + (tap - (taps - 1) / 2);
        const Value weight = filter.weight(axis, index, at.whole, fraction);
        const i32 source = i32(axis.clamped(index) - first_source) * i32(tiling.channels.size) + channel;
        total += weight;
#pragma unroll
        for (int g = 0; g < BAND; ++g) {
          const Quad<Value> quad = blended[(group + g) * pitch + source];
#pragma unroll
          for (int r = 0; r < GROUP; ++r) add_tap(sums[g].at[r], weight, quad.at[r]);
        }
      }
      const Normalize normalize(total);
      if (tiling.stages) {
        write_band(column - first_staged(), group, sums, normalize, [&](i32 at, Word word) { staged[at] = word; });
      } else {
        write_band(column, group, sums, normalize, [&](Index at, Word word) { __stcs(y + at, word); });
      }
    } while ((group += i32(tiling.round_groups)) < i32(tiling.groups));
  }

  // The output offset of `staged[0]`, which has the same alignment.
  __device__ __forceinline__ Index first_staged() const { return targets[0].offset & -CHUNK; }

  __device__ __forceinline__ void write_staged(Word* y) const {
    const Index begin = targets[0].offset, first = first_staged();
    const Index end = target_of(min(first_group + Index(tiling.groups), Index(tiling.group_count))).offset;
    const i32 head = i32(begin - first), size = i32(end - first), tail = size & -CHUNK;
    y += first;
    for_each(size / CHUNK, [&](i32 chunk) {
      if (chunk * CHUNK >= head) __stcs(reinterpret_cast<uint4*>(y) + chunk, reinterpret_cast<uint4*>(staged)[chunk]);
    });
    // The two ends share their chunks with other tiles.
    for_each(2 * CHUNK, [&](i32 item) {
      const bool is_head = item < CHUNK;
      const i32 at = is_head ? item : tail + item - CHUNK;
      if (at >= head && at < size && (!is_head || (head > 0 && tail > 0))) __stcs(y + at, staged[at]);
    });
  }

  __device__ __forceinline__ void run(Word* y, const Word* x) const {
    for_each(tiling.groups * tiling.slots.size, [&](i32 item) { list_row(x, item); });
    __syncthreads();
    for_each(tiling.round_groups * tiling.lanes.size, [&](i32 item) { blend_rows(x, item); });
    __syncthreads();
    for_each(u32(tiling.round_groups) / BAND * tiling.columns.size, [&](i32 item) { blend_columns(y, item); });
    if (!tiling.stages) return;
    __syncthreads();
    write_staged(y);
  }
};
