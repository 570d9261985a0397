// Compaction has three launches. One marks elements with a bit each, and counts the marks of each tile. One turns the
// counts into offsets. The last visits the elements, and tells each its rank: the number of marks before it.
#pragma once

#include "common.cuh"

constexpr int kTileThreads = 256;
constexpr int kTileWarps = kTileThreads / kWarpSize;

// This returns the sum of the values of the block's earlier threads. `slots` has room for a value of each warp.
template <typename T>
__device__ __forceinline__ T SumBefore(T value, T* slots, T& total) {
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  T sum = value;
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    const T earlier = __shfl_up_sync(kAllLanes, sum, step);
    if (lane >= step) sum += earlier;
  }
  if (lane == kWarpSize - 1) slots[warp] = sum;
  __syncthreads();
  total = 0;
#pragma unroll
  for (int other = 0; other < kTileWarps; ++other) {
    if (other == warp) sum += total;
    total += slots[other];
  }
  return sum - value;
}

// A tile has a word of 32 marks for each thread. A warp reads its 32 words' elements side by side.
template <typename Index>
__device__ __forceinline__ Index FirstOfLane() {
  const int lane = threadIdx.x % kWarpSize;
  return (static_cast<Index>(blockIdx.x) * kTileThreads + (threadIdx.x - lane)) * kWarpSize + lane;
}

template <int Unrolled, typename Index, typename Predicate>
__device__ __forceinline__ void MarkTile(uint32_t* marks, Index* counts, Index count, Predicate is_marked) {
  const Index first = FirstOfLane<Index>();
  uint32_t word = 0;
  if (first + kWarpSize * (kWarpSize - 1) < count) {
#pragma unroll Unrolled
    for (int j = 0; j < kWarpSize; ++j) word |= static_cast<uint32_t>(is_marked(first + j * kWarpSize)) << j;
  } else {
#pragma unroll 4
    for (int j = 0; first + j * kWarpSize < count; ++j) {
      word |= static_cast<uint32_t>(is_marked(first + j * kWarpSize)) << j;
    }
  }
  // The warp transposes its 32 by 32 bits, which gives each thread the marks of consecutive elements.
  uint32_t low = 0xffff;
#pragma unroll
  for (int step = kWarpSize / 2; step > 0; step /= 2, low ^= low << step) {
    const uint32_t other = __shfl_xor_sync(kAllLanes, word, step);
    word = threadIdx.x & step ? (word & ~low) | (other >> step & low) : (word & low) | (other & low) << step;
  }
  __stwb(marks + static_cast<Index>(blockIdx.x) * kTileThreads + threadIdx.x, word);
  int total;
  SumBefore(__popc(word), reinterpret_cast<int*>(shared_memory), total);
  if (threadIdx.x == 0) __stwb(counts + blockIdx.x, static_cast<Index>(total));
}

// `visit` gets a position, its rank, and whether it is marked.
template <typename Index, typename Visit>
__device__ __forceinline__ void VisitTile(const uint32_t* marks, const Index* offsets, Index count, Visit visit) {
  uint2* const words = reinterpret_cast<uint2*>(shared_memory);
  const uint32_t own = __ldg(marks + static_cast<Index>(blockIdx.x) * kTileThreads + threadIdx.x);
  const Index first = FirstOfLane<Index>(), offset = __ldg(offsets + blockIdx.x);
  uint32_t total;
  uint32_t* const slots = reinterpret_cast<uint32_t*>(words + kTileThreads);
  words[threadIdx.x] = {own, SumBefore<uint32_t>(__popc(own), slots, total)};
  __syncwarp();
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll 4
  for (int j = 0; j < kWarpSize; ++j) {
    const uint2 word = words[threadIdx.x - lane + j];
    const Index position = first + j * kWarpSize, rank = offset + word.y + __popc(word.x & ((1u << lane) - 1));
    if (position < count) visit(position, rank, word.x >> lane & 1);
  }
}
