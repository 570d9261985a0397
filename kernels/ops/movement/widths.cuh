// The widest access that a tensor allows depends on its shape. Choosing it at run time saves a compile for each shape.
#pragma once

#include "common.cuh"

template <int Bytes> using WordOfSize = typename PackBits<Bytes>::Type;

// This calls `use` with a word of this many bytes, which is a power of two from kLeast up to a pack.
template <int kLeast, int kMost = kPackBytes, typename Use>
__device__ __forceinline__ void WithWord(int bytes, Use use) {
  if constexpr (kMost > kLeast) {
    if (bytes < kMost) return WithWord<kLeast, kMost / 2>(bytes, use);
  }
  use(WordOfSize<kMost>{});
}
