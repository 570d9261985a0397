// ConstantOfShape, Range and OneHot write much more than they read.
#include "widths.cuh"

struct FillParams {
  uint64_t bytes, pattern[2];
  uint64_t last_mask;  // This clears the spare bits of a packed tensor's last byte.
};

template <int kPacks, typename Index> __global__ void FillKernel(uint8_t* y, const FillParams params) {
  auto pattern = SameBits<Pack<uint8_t, kPackBytes>>(params.pattern);
#pragma unroll
  for (int c = 0; c < kPacks; ++c) {
    const Index first = ((Index(blockIdx.x) * kPacks + c) * Index(blockDim.x) + Index(threadIdx.x)) * kPackBytes;
    const Index left = Index(params.bytes) - first;
    if (left > kPackBytes) {
      StorePack(y + first, pattern);
    } else if (left > 0) {
#pragma unroll
      for (int j = 0; j < kPackBytes; ++j) {
        if (j < left) __stwb(y + first + j, uint8_t(pattern.at[j] & (j == left - 1 ? params.last_mask : 0xff)));
      }
    }
  }
}

struct RangeParams {
  uint64_t count, start, delta;  // The last two are the bits of a Number.
};

// No element depends on the one before it, so errors do not add up. Number is double, or uint64_t for an integer.
template <typename T, typename Number, int kPacks, typename Index>
__global__ void RangeKernel(WordOf<T>* y, const RangeParams params) {
  constexpr int N = kPerPack<WordOf<T>>;
  const Number start = SameBits<Number>(params.start), delta = SameBits<Number>(params.delta);
#pragma unroll
  for (int c = 0; c < kPacks; ++c) {
    const Index first = ((Index(blockIdx.x) * kPacks + c) * Index(blockDim.x) + Index(threadIdx.x)) * N;
    Pack<WordOf<T>, N> elements;
#pragma unroll
    for (int j = 0; j < N; ++j) elements.at[j] = Encode<T>(ValueOf<T>(start + (Number(first) + j) * delta));
    StoreUpTo(y, first, Index(params.count), elements);
  }
}

struct OneHotParams {
  uint64_t count, element_bytes;
  Extent depth;
  Extent inner;  // This many indices lie between two steps along the new axis.
};

// This returns the class that an index names, or -1. A fraction is cast toward zero.
template <typename T, typename Index> __device__ __forceinline__ Index ClassOf(WordOf<T> word, Index depth) {
  const ValueOf<T> index = Decode<T>(word);
  // No depth is so large. A NaN leaves here too, as does what an int64_t cannot hold.
  if (!kSame<T, int64_t> && !(fabsf(float(index)) < 0x1p40f)) return -1;
  const int64_t whole = int64_t(index) + (int64_t(index) < 0 ? depth : 0);
  return whole >= 0 && whole < depth ? Index(whole) : -1;
}

// The classes are the last axis, and a thread writes whole packs.
template <typename T, int kPacks, typename Index>
__global__ void OneHotRowsKernel(uint8_t* y, const WordOf<T>* indices, const uint8_t* values,
                                 const OneHotParams params) {
  WithWord<1>(params.element_bytes, [&](auto word) {
    using Word = decltype(word);
    constexpr int N = kPerPack<Word>;
    const Word* pair = reinterpret_cast<const Word*>(values);
    const Word off = __ldg(pair), on = __ldg(pair + 1);
    const Index depth = Index(params.depth.size), last = Index(params.count) - 1;
    const Index step = Index(blockDim.x) * N, first = Index(blockIdx.x) * step * kPacks + Index(threadIdx.x) * N;
    WordOf<T> leading[kPacks];
#pragma unroll
    for (int c = 0; c < kPacks; ++c) leading[c] = __ldg(indices + min(params.depth.Quotient(first + c * step), last));
#pragma unroll
    for (int c = 0; c < kPacks; ++c) {
      Index row = first + c * step, row_start = -params.depth.Take(row);
      uint32_t hot = 0;
      for (WordOf<T> index = leading[c];; index = __ldg(indices + min(++row, last))) {
        const Index own = ClassOf<T>(index, depth), at = row_start + own;
        if (own >= 0 && at >= 0 && at < N) hot |= 1 << at;
        if ((row_start += depth) >= N) break;
      }
      Pack<Word, N> elements;
#pragma unroll
      for (int j = 0; j < N; ++j) elements.at[j] = hot >> j & 1 ? on : off;
      StoreUpTo(reinterpret_cast<Word*>(y), first + c * step, (last + 1) * depth, elements);
    }
  });
}

// On any other axis, the output already holds the off value, and a thread marks the class of one index.
template <typename T, typename Index>
__global__ void OneHotKernel(uint8_t* y, const WordOf<T>* indices, const uint8_t* values, const OneHotParams params) {
  Index outer = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (outer >= Index(params.count)) return;
  const Index depth = Index(params.depth.size), own = ClassOf<T>(__ldg(indices + outer), depth);
  if (own < 0) return;
  const Index inner = params.inner.Take(outer), at = (outer * depth + own) * Index(params.inner.size) + inner;
  WithWord<1>(params.element_bytes, [&](auto word) {
    using Word = decltype(word);
    __stwb(reinterpret_cast<Word*>(y) + at, __ldg(reinterpret_cast<const Word*>(values) + 1));
  });
}
