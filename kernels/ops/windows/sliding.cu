// This is MaxPool of planes in which neighbouring windows share their taps. sliding.py plans it.
//
// Output rows go in groups. A block first takes the maxima down each input column of its groups, into shared memory,
// and then the maxima across those. A tap in the padding reads the nearest element, which is in the window anyway.
#include "common.cuh"

struct SlidingParams {
  Extent column_tiles, row_groups;
  Extent sources, columns;  // A tile reads and writes this many columns.
  uint64_t groups, group_count;
  uint64_t planes, height, width, output_height, output_width, top, left;
};

// A Slice holds one position of as many planes as fit in 32 bits, so one instruction compares them all.
using Slice = uint32_t;
template <typename T> using SliceWords = Pack<WordOf<T>, sizeof(Slice) / sizeof(T)>;

template <typename T> __device__ __forceinline__ Slice LargerSlice(Slice a, Slice b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 2) return kSame<T, half> ? LargerHalves(a, b) : LargerBFloat16s(a, b);
#endif
  SliceWords<T> first = SameBits<SliceWords<T>>(a), second = SameBits<SliceWords<T>>(b);
#pragma unroll
  for (int p = 0; p < int(sizeof(Slice) / sizeof(T)); ++p) {
    first.at[p] = EncodeExact<T>(Larger(Decode<T>(first.at[p]), Decode<T>(second.at[p])));
  }
  return SameBits<Slice>(first);
}

// This is van Herk's method: a window is the end of one run of kTaps and the start of the next.
template <typename T, int kTaps, int kStride, int kRows, int kCount>
__device__ __forceinline__ Pack<Slice, kRows> WindowMaxima(const Slice (&taps)[kCount]) {
  Slice up_to[kCount], from[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) up_to[i] = i % kTaps == 0 ? taps[i] : LargerSlice<T>(up_to[i - 1], taps[i]);
#pragma unroll
  for (int i = kCount - 1; i >= 0; --i) {
    from[i] = (i + 1) % kTaps == 0 || i + 1 == kCount ? taps[i] : LargerSlice<T>(from[i + 1], taps[i]);
  }
  Pack<Slice, kRows> maxima;
#pragma unroll
  for (int r = 0, i = 0; r < kRows; ++r, i += kStride) {
    maxima.at[r] = i % kTaps == 0 ? from[i] : LargerSlice<T>(from[i], up_to[i + kTaps - 1]);
  }
  return maxima;
}

template <typename T, int kHeight, int kWidth, int kStride, int kRows, typename Index, typename Word = WordOf<T>>
__global__ void __launch_bounds__(256, 4) SlidingMaximumKernel(Word* y, const Word* x, const SlidingParams params) {
  constexpr int kPlanes = sizeof(Slice) / sizeof(T), kPerQuad = sizeof(uint4) / sizeof(Slice);
  constexpr int kQuads = kRows / kPerQuad, kLoads = (kRows - 1) * kStride + kHeight;
  using Quads = Pack<uint4, kQuads>;
  const int32_t width = int32_t(params.width), sources = int32_t(params.sources.size);
  const int32_t slots = int32_t(params.groups) * sources;
  Index tile = blockIdx.x;
  const int32_t first_column = int32_t(params.column_tiles.Take(tile)) * int32_t(params.columns.size);
  const int32_t first_source = max(first_column * kStride - int32_t(params.left), 0);
  const Index first_group = tile * Index(params.groups);
  const int32_t groups = int32_t(min(Index(params.groups), Index(params.group_count) - first_group));

#pragma unroll 1
  for (int32_t slot = threadIdx.x; slot < groups * sources; slot += blockDim.x) {
    Index group = slot;
    const int32_t column = min(first_source + int32_t(params.sources.Take(group)), width - 1);
    group += first_group;
    const int32_t row = int32_t(params.row_groups.Take(group)) * kRows * kStride - int32_t(params.top);
    const Word* inputs[kPlanes];
#pragma unroll
    for (int p = 0; p < kPlanes; ++p) {
      const Index plane = min(group * kPlanes + p, Index(params.planes) - 1);
      inputs[p] = Opaque(x + (plane * Index(params.height) * width + column));
    }
    Slice taps[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const Index offset = Index(max(min(row + i, int32_t(params.height) - 1), 0)) * width;
      SliceWords<T> words;
#pragma unroll
      for (int p = 0; p < kPlanes; ++p) words.at[p] = __ldg(inputs[p] + offset);
      taps[i] = SameBits<Slice>(words);
    }
    const Quads maxima = SameBits<Quads>(WindowMaxima<T, kHeight, kStride, kRows>(taps));
#pragma unroll
    for (int q = 0; q < kQuads; ++q) shared_memory[q * slots + slot] = maxima.at[q];
  }
  __syncthreads();

#pragma unroll 1
  for (int32_t item = threadIdx.x; item < groups * int32_t(params.columns.size); item += blockDim.x) {
    Index group = item;
    const int32_t column = first_column + int32_t(params.columns.Take(group));
    if (column >= int32_t(params.output_width)) continue;
    const uint4* own = shared_memory + (int32_t(group) * sources - first_source);
    Pack<Slice, kRows> maxima;
#pragma unroll
    for (int tap = 0; tap < kWidth; ++tap) {
      const int32_t source = max(min(column * kStride - int32_t(params.left) + tap, width - 1), 0);
      Quads quads;
#pragma unroll
      for (int q = 0; q < kQuads; ++q) quads.at[q] = own[q * slots + source];
      const auto slices = SameBits<Pack<Slice, kRows>>(quads);
#pragma unroll
      for (int r = 0; r < kRows; ++r) maxima.at[r] = tap ? LargerSlice<T>(maxima.at[r], slices.at[r]) : slices.at[r];
    }
    group += first_group;
    const int32_t row = int32_t(params.row_groups.Take(group)) * kRows;
    const auto write = [&](int32_t rows) {
#pragma unroll
      for (int p = 0; p < kPlanes; ++p) {
        const Index plane = group * kPlanes + p, pitch = Index(params.output_width);
        if (p && plane >= Index(params.planes)) return;
        const Index at = (plane * Index(params.output_height) + row) * pitch + column;
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          if (r < rows) __stcs(y + (at + r * pitch), SameBits<SliceWords<T>>(maxima.at[r]).at[p]);
        }
      }
    };
    // A whole group needs no test for each row.
    if (row + kRows <= int32_t(params.output_height)) write(kRows);
    else write(int32_t(params.output_height) - row);
  }
}
