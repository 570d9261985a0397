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
  int64_t depth;
  Extent inner;  // This many indices lie between two steps along the new axis.
};

// The output already holds the off value, and a thread marks the class of one index.
template <typename T, typename Index>
__global__ void OneHotKernel(uint8_t* y, const WordOf<T>* indices, const uint8_t* values, const OneHotParams params) {
  Index outer = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (outer >= Index(params.count)) return;
  // A double holds every index that can be in range, and a NaN fails the comparison.
  const double index = trunc(double(Decode<T>(__ldg(indices + outer))));
  if (!(index >= -double(params.depth) && index < double(params.depth))) return;
  const Index depth = Index(params.depth), inner = params.inner.Take(outer);
  const Index at = (outer * depth + Index(index) + (index < 0 ? depth : 0)) * Index(params.inner.size) + inner;
  WithWord<1>(params.element_bytes, [&](auto word) {
    using Word = decltype(word);
    __stwb(reinterpret_cast<Word*>(y) + at, __ldg(reinterpret_cast<const Word*>(values) + 1));
  });
}
