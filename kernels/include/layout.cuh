#pragma once

#include "words.cuh"

constexpr int kMaxAxes = 32;

// An Extent is the length of an axis, with the constants that divide by it in one multiplication.
struct Extent {
  uint64_t size, magic, shift;

  __device__ int32_t Quotient(int32_t n) const {
    return (__umulhi(n, static_cast<uint32_t>(magic)) + static_cast<uint32_t>(n)) >> static_cast<uint32_t>(shift);
  }
  __device__ int64_t Quotient(int64_t n) const { return (__umul64hi(n, magic) + n) >> static_cast<uint32_t>(shift); }

  // Take returns the position along this axis, and leaves in `n` the position among the outer axes.
  template <typename Index>
  __device__ Index Take(Index& n) const {
    const Index outer = Quotient(n), position = n - outer * static_cast<Index>(size);
    n = outer;
    return position;
  }
};

// A Source says where an output element comes from. The offset is valid even if the coordinate is outside the input.
template <typename Index>
struct Source {
  Index offset;
  bool inside;

  __device__ Source operator+(Source other) const { return {offset + other.offset, inside && other.inside}; }
};

// A Layout maps a position in the contiguous output to an offset in an input. Positions past the end wrap around,
// so reading for them is harmless. An Axis has an `extent`. It can Seek a position, Advance that cursor by one,
// which is cheaper than seeking, and Locate the cursor's share of the source.
template <typename Axis, int MaxAxes = kMaxAxes>
struct Layout {
  uint64_t rank;
  Axis axes[MaxAxes];  // The innermost comes first.

  template <typename Index>
  __device__ __forceinline__ Source<Index> Take(int k, Index& position) const {
    return axes[k].Locate(axes[k].Seek(axes[k].extent.Take(position)));
  }

  // A row is a position among all axes but the innermost. The first `Unrolled` of them have fixed addresses.
  template <int Unrolled, typename Index>
  __device__ __forceinline__ Source<Index> LocateRow(Index row) const {
    Source<Index> source{0, true};
#pragma unroll
    for (int k = 1; k <= Unrolled; ++k) {
      if (k >= static_cast<int>(rank)) return source;
      source = source + Take(k, row);
    }
#pragma unroll 1
    for (int k = Unrolled + 1; k < static_cast<int>(rank); ++k) source = source + Take(k, row);
    return source;
  }

  template <typename Index>
  __device__ __forceinline__ Source<Index> Locate(Index position) const {
    const Source<Index> column = Take(0, position);
    return column + LocateRow<0>(position);
  }

  // Walk finds the sources of N consecutive outputs, the first of which is at `column` of `row`.
  template <int N, typename Index>
  __device__ __forceinline__ void Walk(Index row, Index column, Source<Index> base, Source<Index> (&sources)[N]) const {
    auto cursor = axes[0].Seek(column);
#pragma unroll
    for (int j = 0; j < N; ++j, ++column, cursor = axes[0].Advance(cursor)) {
      if (j > 0 && column == static_cast<Index>(axes[0].extent.size)) {
        column = 0;
        cursor = axes[0].Seek(column);
        base = LocateRow<0>(++row);
      }
      sources[j] = base + axes[0].Locate(cursor);
    }
  }
};

// A step along this axis skips `stride` input elements. A broadcast axis has a stride of 0.
struct StridedAxis {
  Extent extent;
  int64_t stride;

  template <typename Index>
  __device__ Index Seek(Index position) const { return position * static_cast<Index>(stride); }
  template <typename Index>
  __device__ Index Advance(Index offset) const { return static_cast<Index>(static_cast<uint64_t>(offset) + stride); }
  template <typename Index>
  __device__ Source<Index> Locate(Index offset) const { return {offset, true}; }
};

// This loads the N input elements behind the outputs from `first` on, with one instruction if they allow it.
template <int N, typename Word, int MaxAxes, typename Index>
__device__ __forceinline__ PackWord<Word, N> LoadStrided(const Word* in, const Layout<StridedAxis, MaxAxes>& layout,
                                                         Index first) {
  const StridedAxis& inner = layout.axes[0];
  Index row = first, column = inner.extent.Take(row);
  const Source<Index> base = layout.template LocateRow<1>(row);
  const Index size = static_cast<Index>(inner.extent.size);
  Pack<Word, N> pack;
  if (column + N <= size) {
    const Index stride = static_cast<Index>(inner.stride);
    const Word* start = in + (base.offset + column * stride);
    if (stride == 1 && reinterpret_cast<size_t>(start) % sizeof(pack) == 0) {
      return __ldg(reinterpret_cast<const PackWord<Word, N>*>(start));
    }
    if (stride == 0) {
      const Word word = __ldg(start);
#pragma unroll
      for (int j = 0; j < N; ++j) pack.at[j] = word;
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) pack.at[j] = __ldg(start + j * stride);
    }
  } else if (inner.stride == 0 && size >= N) {
    // The pack has the end of one broadcast row, and the start of the next.
    const Word word = __ldg(in + base.offset), next = __ldg(in + layout.template LocateRow<1>(row + 1).offset);
#pragma unroll
    for (int j = 0; j < N; ++j) pack.at[j] = column + j < size ? word : next;
  } else {
    Source<Index> sources[N];
    layout.Walk(row, column, base, sources);
#pragma unroll
    for (int j = 0; j < N; ++j) pack.at[j] = __ldg(in + sources[j].offset);
  }
  return SameBits<PackWord<Word, N>>(pack);
}
