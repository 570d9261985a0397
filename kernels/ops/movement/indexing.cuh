// A gather reads, and a scatter writes, the element of the data that a tuple of indices selects.
#pragma once

#include "common.cuh"

constexpr int kIndexedPerThread = 4;

// A thread takes kIndexedPerThread positions at once, a block apart.
template <typename Index> struct Positions {
  Index first, end;

  __device__ __forceinline__ Index operator[](int c) const { return first + c * Index(blockDim.x); }
};

// This is an axis of the gathered output or of the updates. A step along it moves through the data and the indices.
struct WalkedAxis {
  Extent extent;
  int64_t data_stride, index_stride;
};

// One index of a tuple selects a position on this axis of the data.
struct SelectedAxis {
  int64_t length, stride;
};

struct Indexing {
  uint64_t count, index_bytes;
  Layout<WalkedAxis> walked;
  Layout<SelectedAxis> selected;  // The last index of a tuple comes first.

  template <typename Index> __device__ __forceinline__ Positions<Index> OfThread() const {
    return {Index(blockIdx.x) * kIndexedPerThread * Index(blockDim.x) + Index(threadIdx.x), Index(count)};
  }

  // This finds the data of a thread's positions. It is outside for an index out of range, and past the end.
  template <typename Index>
  __device__ __forceinline__ void Locate(const uint8_t* indices, Positions<Index> positions,
                                         Source<Index> (&places)[kIndexedPerThread]) const {
    Index rest[kIndexedPerThread], tuples[kIndexedPerThread];
#pragma unroll
    for (int c = 0; c < kIndexedPerThread; ++c) {
      rest[c] = positions[c], tuples[c] = 0, places[c] = {0, rest[c] < positions.end};
    }
#pragma unroll 1
    for (int k = 0; k < int(walked.rank); ++k) {
      const WalkedAxis axis = walked.axes[k];
#pragma unroll
      for (int c = 0; c < kIndexedPerThread; ++c) {
        const Index at = axis.extent.Take(rest[c]);
        places[c].offset += at * Index(axis.data_stride), tuples[c] += at * Index(axis.index_stride);
      }
    }
    if (uint32_t(index_bytes) == sizeof(int32_t)) Select(reinterpret_cast<const int32_t*>(indices), tuples, places);
    else Select(reinterpret_cast<const int64_t*>(indices), tuples, places);
  }

  template <typename Given, typename Index>
  __device__ __forceinline__ void Select(const Given* indices, const Index (&tuples)[kIndexedPerThread],
                                         Source<Index> (&places)[kIndexedPerThread]) const {
#pragma unroll 1
    for (int k = 0; k < int(selected.rank); ++k) {
      const SelectedAxis axis = selected.axes[k];
      const Given* component = indices + (int(selected.rank) - 1 - k);
#pragma unroll
      for (int c = 0; c < kIndexedPerThread; ++c) {
        int64_t index = __ldg(component + tuples[c]);
        if (index < 0) index += axis.length;
        const bool inside = uint64_t(index) < uint64_t(axis.length);
        places[c] = places[c] + Source<Index>{inside ? Index(index) * Index(axis.stride) : 0, inside};
      }
    }
  }
};

// This calls `apply` with the offset in the data, and the update, for each of a thread's positions that is inside.
template <typename Word, typename Index, typename Apply>
__device__ __forceinline__ void ForEachUpdate(const Word* updates, const uint8_t* indices, const Indexing& indexing,
                                              Positions<Index> positions, Apply apply) {
  Word words[kIndexedPerThread];
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    words[c] = __ldg(updates + min(positions[c], positions.end - 1));
  }
  Source<Index> places[kIndexedPerThread];
  indexing.Locate(indices, positions, places);
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    if (places[c].inside) apply(places[c].offset, words[c]);
  }
}
