// A struct moves between the lanes of a warp in 32-bit words.
#pragma once

#include "common.cuh"

template <typename S>
constexpr int kWordsOf = sizeof(S) / sizeof(uint32_t);
template <typename S>
using Words = Pack<uint32_t, kWordsOf<S>>;

template <typename S>
__device__ __forceinline__ S FromLane(S value, int lane) {
  Words<S> words = SameBits<Words<S>>(value);
#pragma unroll
  for (int w = 0; w < kWordsOf<S>; ++w) words.at[w] = __shfl_sync(kAllLanes, words.at[w], lane);
  return SameBits<S>(words);
}
