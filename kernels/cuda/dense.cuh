// A contiguous, aligned tensor is read and written in whole chunks of 16 bytes, wherever its rows begin and end.
#pragma once

#include "words.cuh"

constexpr int WARP = 32;
constexpr u32 ALL_LANES = ~0u;

template <class Word> constexpr int PER_CHUNK = 16 / sizeof(Word);

// The elements from `first` on, which is a multiple of N. Those from `count` on are zeros.
template <int N, class T, class Index>
__device__ __forceinline__ Chunk<T, N> load_dense(const T* in, Index first, Index count) {
  if (first + N <= count) return __ldg(reinterpret_cast<const Chunk<T, N>*>(in + first));
  Elements<T, N> elements{};
#pragma unroll
  for (int j = 0; j < N - 1; ++j) {
    if (first + j < count) elements.at[j] = __ldg(in + first + j);
  }
  return bit_cast<Chunk<T, N>>(elements);
}

template <class T, int N> __device__ __forceinline__ T element(const Chunk<T, N>& chunk, int j) {
  return bit_cast<Elements<T, N>>(chunk).at[j];
}

// Combines the values of `lanes` neighbouring threads, and gives each the result. They are a power of two up to a
// warp, or else the whole block. Then `slots` holds a value for each warp, and serves one call only.
template <class T, class Combine>
__device__ __forceinline__ T across_lanes(T value, int lanes, T* slots, T neutral, Combine combine) {
#pragma unroll
  for (int step = 1; step < WARP; step *= 2) {
    if (step < lanes) value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
  }
  if (lanes <= WARP) return value;
  const int lane = threadIdx.x % WARP;
  if (lane == 0) slots[threadIdx.x / WARP] = value;
  __syncthreads();
  value = lane * WARP < lanes ? slots[lane] : neutral;
#pragma unroll
  for (int step = 1; step < WARP; step *= 2) value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}
