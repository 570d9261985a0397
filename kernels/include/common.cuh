// Several families use these helpers.
#pragma once

#include "layout.cuh"

extern __shared__ uint4 shared_memory[];

constexpr int kWarpSize = 32;
constexpr uint32_t kAllLanes = ~0u;

template <typename Word>
constexpr int kPerPack = kPackBytes / sizeof(Word);

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

// This is a quicker Encode, for a value that T holds exactly.
template <typename T>
__device__ __forceinline__ WordOf<T> EncodeExact(ValueOf<T> value) {
  if constexpr (kSame<T, BFloat16>)
    return SameBits<uint32_t>(value) >> 16;
  else
    return Encode<T>(value);
}

// This reads the number that Python's `to_bits` put in the low bytes of a 64-bit member.
template <typename T>
__device__ __forceinline__ T FromBits(uint64_t bits) {
  return SameBits<Pack<T, sizeof bits / sizeof(T)>>(bits).at[0];
}

// One unsigned comparison checks both ends of a range.
__device__ __forceinline__ uint32_t AsUnsigned(int32_t index) { return index; }
__device__ __forceinline__ uint64_t AsUnsigned(int64_t index) { return index; }

template <typename T, int N>
__device__ __forceinline__ T ElementOf(const PackWord<T, N>& pack, int j) {
  return SameBits<Pack<T, N>>(pack).at[j];
}

// This combines the values of `lanes` neighbouring threads, and gives each the result. `lanes` is a power of two up to
// a warp, or else the whole block. For a block, `slots` has room for a value of each warp, and serves one call only.
template <typename T, typename Combine>
__device__ __forceinline__ T ReduceLanes(T value, int lanes, T* slots, T neutral, Combine combine) {
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    if (step < lanes) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  if (lanes <= kWarpSize) return value;
  const int lane = threadIdx.x % kWarpSize;
  if (lane == 0) slots[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = lane * kWarpSize < lanes ? slots[lane] : neutral;
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}
