#include "marks.cuh"

struct MarkNonZeroParams {
  uint64_t count;
  uint64_t bits;  // An element is zero if it has none of these, which leave out the sign of a float.
};

template <typename Word, int Parts, typename Index>
__global__ void MarkNonZeroKernel(uint32_t* marks, Index* counts, const Word* x, const MarkNonZeroParams params) {
  MarkTile<kWarpSize / Parts>(marks, counts, static_cast<Index>(params.count), [&](Index position) {
    Word word = __ldg(x + position * Parts);
    if constexpr (Parts == 2) word |= __ldg(x + position * Parts + 1);
    return (word & static_cast<Word>(params.bits)) != 0;
  });
}

struct OffsetsParams {
  uint64_t count;
};

// A block replaces each count of its row by the sum of the earlier ones.
template <typename Index>
__global__ void OffsetsKernel(Index* counts, int64_t* totals, const OffsetsParams params) {
  constexpr int kEach = 17;  // A thread's own counts lie side by side, so an odd number avoids bank conflicts.
  Index* const staged = reinterpret_cast<Index*>(shared_memory);
  Index* const own = staged + threadIdx.x * kEach;
  const Index count = static_cast<Index>(params.count);
  counts += blockIdx.x * count;
  Index carried = 0;
  for (Index start = 0; start < count; start += kTileThreads * kEach) {
    Index loaded[kEach], sum = 0, total;
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
      const Index at = start + j * kTileThreads + threadIdx.x;
      loaded[j] = at < count ? __ldcg(counts + at) : 0;
    }
#pragma unroll
    for (int j = 0; j < kEach; ++j) staged[j * kTileThreads + threadIdx.x] = loaded[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kEach; ++j) sum += loaded[j] = own[j];
    sum = carried + SumBefore(sum, staged + kTileThreads * kEach, total);
#pragma unroll
    for (int j = 0; j < kEach; sum += loaded[j++]) own[j] = sum;
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
      const int at = j * kTileThreads + threadIdx.x;
      if (start + at < count) __stwb(counts + start + at, staged[at]);
    }
    carried += total;
  }
  if (threadIdx.x == 0) __stwb(totals + blockIdx.x, static_cast<int64_t>(carried));
}

struct CoordinatesParams {
  uint64_t count, rank;
  Extent axes[kMaxAxes];
};

template <typename Index>
__global__ void CoordinatesKernel(int64_t* y, const uint32_t* marks, const Index* offsets, const int64_t* total,
                                  const CoordinatesParams params) {
  const int64_t length = __ldg(total);
  VisitTile(marks, offsets, static_cast<Index>(params.count), [&](Index position, Index rank, bool is_marked) {
    if (!is_marked) return;
#pragma unroll 1
    for (int axis = static_cast<int>(params.rank) - 1; axis > 0; --axis) {
      __stwb(y + axis * length + rank, static_cast<int64_t>(params.axes[axis].Take(position)));
    }
    __stwb(y + rank, static_cast<int64_t>(position));
  });
}
