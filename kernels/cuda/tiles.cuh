// Separable interpolation of one tile of the output by one block. ops/tiles.py chooses the tiles.
//
// The axes are, from the innermost: channels, which are not resized; pixels; rows; and any others. Rows go in
// groups of four, which share their loads. A block
//   1. lists the input rows that each of its groups needs, with their weights along all the outer axes,
//   2. blends those rows into shared memory, where a column of a group is one Quad,
//   3. and blends those columns into the output.
// Neighbouring threads touch neighbouring elements, so no length, stride or address has to be a round number.
#pragma once

#include "filter.cuh"

constexpr int GROUP = 4;   // rows in a group
constexpr int BAND = 4;    // groups that a thread writes with one set of column weights
constexpr int SPREAD = 4;  // columns that a thread loads with one set of row weights

extern __shared__ uint4 shared_memory[];

template <class Value> struct alignas(16) Quad {
  Value at[GROUP];
};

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
  u64 group_count, row_size;
};

template <class Sample, class Filter, class Index> struct Tile {
  using Word = typename Sample::Word;
  using Value = typename Sample::Value;
  static constexpr int BATCH = Filter::TAPS + 2;  // the slots of a group when enlarging

  const Tiling& tiling;
  const Filter& filter;
  const Layout<FilteredAxis>& layout;
  Index first_channel, first_pixel, first_group, first_source;
  i32 taps, pitch;
  Quad<Value>*blended, *weights;
  Target<Index>* targets;
  Index* offsets;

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
  }

  // Extent divides an Index, however small the number.
  __device__ static i32 take(const Extent& extent, Index& n) { return i32(extent.take(n)); }

  __device__ __forceinline__ void list_row(i32 item) const {
    const FilteredAxis& rows = layout.axes[2];
    Index group = item;
    Index slot = tiling.slots.take(group);
    Index outer = first_group + group;
    const bool exists = outer < Index(tiling.group_count);
    const Index row = tiling.row_groups.take(outer) * GROUP, height = Index(rows.extent.size);
    if (slot == 0) targets[group] = {(outer * height + row) * Index(tiling.row_size), exists ? height - row : 0};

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
    if (slot > 0) weight = 0;  // padding, up to a whole batch

    Quad<Value> quad;
#pragma unroll
    for (int r = 0; r < GROUP; ++r) {
      quad.at[r] = weight * filter.weight(rows, index, points[r].whole, fraction_of<Value>(points[r].fraction, row + r));
    }
    weights[item] = quad;
    offsets[item] = offset;
  }

  __device__ __forceinline__ void blend_rows(const Word* x, i32 item) const {
    Index rest = item;
    const i32 lane = take(tiling.lanes, rest), group = i32(rest), lanes = i32(tiling.lanes.size);
    Index columns[SPREAD];
    Quad<Value> sums[SPREAD], totals = {};
#pragma unroll
    for (int c = 0; c < SPREAD; ++c) {
      Index pixel = lane + c * lanes;
      const Index channel = min(first_channel + tiling.channels.take(pixel), Index(layout.axes[0].last));
      pixel = min(first_source + pixel, Index(layout.axes[1].last));
      columns[c] = pixel * Index(layout.axes[1].stride) + channel * Index(layout.axes[0].stride);
#pragma unroll
      for (int r = 0; r < GROUP; ++r) sums[c].at[r] = EMPTY_SUM<Value>;
    }

    i32 slot = group * i32(tiling.slots.size);
    const i32 end = slot + i32(tiling.slots.size);
#pragma unroll 1
    do {
      Word words[BATCH][SPREAD];
#pragma unroll
      for (int b = 0; b < BATCH; ++b) {
        const Index offset = offsets[slot + b];
#pragma unroll
        for (int c = 0; c < SPREAD; ++c) words[b][c] = __ldg(x + (columns[c] + offset));
      }
#pragma unroll
      for (int b = 0; b < BATCH; ++b) {
        const Quad<Value> weight = weights[slot + b];
        Value values[SPREAD];
#pragma unroll
        for (int c = 0; c < SPREAD; ++c) values[c] = Sample::value(words[b][c]);
#pragma unroll
        for (int r = 0; r < GROUP; ++r) {
          totals.at[r] += weight.at[r];
#pragma unroll
          for (int c = 0; c < SPREAD; ++c) add_tap(sums[c].at[r], weight.at[r], values[c]);
        }
      }
    } while ((slot += BATCH) < end);
#pragma unroll
    for (int c = 0; c < SPREAD; ++c) {
      if constexpr (Filter::NORMALIZES) {
#pragma unroll
        for (int r = 0; r < GROUP; ++r) sums[c].at[r] = normalized(sums[c].at[r], totals.at[r]);
      }
      blended[group * pitch + lane + c * lanes] = sums[c];
    }
  }

  __device__ __forceinline__ void blend_columns(Word* y, i32 item) const {
    const FilteredAxis& axis = layout.axes[1];
    Index band = item;
    Index pixel = tiling.columns.take(band);
    const i32 channel = take(tiling.channels, pixel), group = i32(band) * BAND;
    pixel += first_pixel;
    if (pixel >= Index(axis.extent.size) || first_channel + channel > Index(layout.axes[0].last)) return;

    const Point<Index> at = axis.point(pixel);
    const Value fraction = fraction_of<Value>(at.fraction, pixel);
    Quad<Value> sums[BAND];
#pragma unroll
    for (int g = 0; g < BAND; ++g) {
#pragma unroll
      for (int r = 0; r < GROUP; ++r) sums[g].at[r] = EMPTY_SUM<Value>;
    }
    Value total = 0;
#pragma unroll 2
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

    const Index column = pixel * Index(layout.axes[0].extent.size) + first_channel + channel;
#pragma unroll
    for (int g = 0; g < BAND; ++g) {
      const Target<Index> target = targets[group + g];
      const auto store = [&](Index rows) {
#pragma unroll
        for (int r = 0; r < GROUP; ++r) {
          const Word word = Sample::word(Filter::NORMALIZES ? normalized(sums[g].at[r], total) : sums[g].at[r]);
          if (r < rows) __stwb(y + (target.offset + column + r * Index(tiling.row_size)), word);
        }
      };
      // A whole group needs no test for each row.
      if (target.rows >= GROUP) store(GROUP);
      else store(target.rows);
    }
  }

  __device__ __forceinline__ void run(Word* y, const Word* x) const {
    const u32 groups = u32(tiling.groups);
#pragma unroll 1
    for (i32 item = threadIdx.x; item < i32(groups * tiling.slots.size); item += blockDim.x) list_row(item);
    __syncthreads();
#pragma unroll 1
    for (i32 item = threadIdx.x; item < i32(groups * tiling.lanes.size); item += blockDim.x) blend_rows(x, item);
    __syncthreads();
#pragma unroll 1
    for (i32 item = threadIdx.x; item < i32(groups / BAND * tiling.columns.size); item += blockDim.x) {
      blend_columns(y, item);
    }
  }
};
