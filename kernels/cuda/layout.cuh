// From a position in the contiguous output to an offset in an input. layout.py fills these structures.
// Every field is 64 bits wide, so one encoding serves both index types.
#pragma once

#include "words.cuh"

constexpr int MAX_AXES = 32;

// The length of an output axis, with the constants that divide by it in one multiplication.
struct Extent {
  u64 size, magic, shift;

  __device__ i32 quotient(i32 n) const { return (__umulhi(n, u32(magic)) + u32(n)) >> u32(shift); }
  __device__ i64 quotient(i64 n) const { return (__umul64hi(n, magic) + u64(n)) >> u32(shift); }

  // Split off the position along this axis, and leave in `n` the position among the outer axes.
  template <class Index> __device__ Index take(Index& n) const {
    const Index outer = quotient(n);
    const Index position = n - outer * Index(size);
    n = outer;
    return position;
  }
};

// Where an output element comes from. The offset is valid even when the coordinate is outside the input.
template <class Index> struct Source {
  Index offset;
  bool inside;

  __device__ Source operator+(Source other) const { return {offset + other.offset, inside && other.inside}; }
};

// An Axis has an `extent`. It can `seek` a position, `advance` that cursor by one, which is cheaper than seeking,
// and give the cursor's share of the `source`.
template <class Axis, class Index>
__device__ __forceinline__ Source<Index> source_at(const Axis& axis, Index position) {
  return axis.source(axis.seek(position));
}

// Positions past the end wrap around, so reading for them is harmless.
template <class Axis> struct Layout {
  u64 rank;
  Axis axes[MAX_AXES];  // innermost first

  // The share of all axes but the innermost. The first `Unrolled` of them read their constants at fixed addresses.
  template <int Unrolled, class Index> __device__ __forceinline__ Source<Index> row_source(Index row) const {
    Source<Index> source{0, true};
#pragma unroll
    for (int k = 1; k <= Unrolled; ++k) {
      if (k >= i32(rank)) return source;
      source = source + source_at(axes[k], axes[k].extent.take(row));
    }
#pragma unroll 1
    for (int k = Unrolled + 1; k < i32(rank); ++k) source = source + source_at(axes[k], axes[k].extent.take(row));
    return source;
  }

  template <class Index> __device__ __forceinline__ Source<Index> source(Index position) const {
    const Index column = axes[0].extent.take(position);
    return source_at(axes[0], column) + row_source<0>(position);
  }

  // The sources of N consecutive outputs, the first of which is at `column` of `row`.
  template <int N, class Index>
  __device__ __forceinline__ void walk(Index row, Index column, Source<Index> base, Source<Index> (&sources)[N]) const {
    auto cursor = axes[0].seek(column);
#pragma unroll
    for (int j = 0; j < N; ++j, ++column, cursor = axes[0].advance(cursor)) {
      if (j > 0 && column == Index(axes[0].extent.size)) {
        column = 0;
        cursor = axes[0].seek(column);
        base = row_source<0>(++row);
      }
      sources[j] = base + axes[0].source(cursor);
    }
  }
};
