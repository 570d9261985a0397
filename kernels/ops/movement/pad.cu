// Each output element of Pad finds its source, so one pass writes the data and the border.
#include "common.cuh"

// A coordinate `at` outside [0, length) becomes `below + slope * at` or `above + slope * at`. That clamps, mirrors or
// wraps it; for a constant it stays outside. Pads too long for one such step are first reduced by the `period`.
struct PadAxis {
  Extent extent, period;
  int64_t before, length, stride, slope, below, above;
  int64_t lead;  // This multiple of the period is at least `before`. It is -1 if there is nothing to reduce.

  template <typename Index> __device__ __forceinline__ Source<Index> LocateNear(Index at) const {
    if (AsUnsigned(at) >= AsUnsigned(Index(length))) at = Index(at < 0 ? below : above) + Index(slope) * at;
    return {Index(AsUnsigned(at) * AsUnsigned(Index(stride))), AsUnsigned(at) < AsUnsigned(Index(length))};
  }

  template <typename Index> __device__ Index Seek(Index position) const { return position - Index(before); }
  template <typename Index> __device__ __forceinline__ Source<Index> Locate(Index at) const {
    if (Index(lead) >= 0) {
      Index turns = at + Index(lead);
      at = period.Take(turns);
    }
    return LocateNear(at);
  }
};

struct PadParams {
  uint64_t count;
  int64_t origin;  // This is the offset of the first element that negative pads leave.
  uint64_t value_is_input, value[2];
  uint64_t packing;                        // A byte of the input holds 2^packing elements.
  uint64_t parts, part_size, part_stride;  // PadElementsKernel cuts the output into parts, this far apart in the input.
  Layout<PadAxis> layout;
};

template <typename Word> __device__ __forceinline__ Word ConstantOf(const PadParams& params, const Word* value) {
  if (uint32_t(params.value_is_input)) return __ldg(value);
  return SameBits<Pack<Word, 16 / sizeof(Word)>>(Pack<uint64_t, 2>{params.value[0], params.value[1]}).at[0];
}

// This computes the outputs from `first` on. They span two rows at most, and their axis has no period to reduce by.
template <int N, typename Word, typename Index>
__device__ __forceinline__ PackWord<Word, N> PaddedPack(const Word* x, const PadParams& params, Word constant,
                                                        Index first) {
  const PadAxis& inner = params.layout.axes[0];
  Index row = first;
  const Index column = inner.extent.Take(row), at = inner.Seek(column);
  const Source<Index> base = params.layout.LocateRow<2>(row);
  Pack<Word, N> elements;
  if (base.inside && at >= 0 && at + N <= Index(inner.length) && Index(inner.stride) == 1) {
    const Word* start = x + (base.offset + at);
    if (reinterpret_cast<uint64_t>(start) % sizeof elements == 0) {
      return __ldg(reinterpret_cast<const PackWord<Word, N>*>(start));
    }
#pragma unroll
    for (int j = 0; j < N; ++j) elements.at[j] = __ldg(start + j);
    return SameBits<PackWord<Word, N>>(elements);
  }
  const Index width = Index(inner.extent.size), left = width - column;
  const Source<Index> next = left < N ? params.layout.LocateRow<2>(row + 1) : base;
  const bool is_constant = int32_t(inner.below) < 0;
  const bool misses_own = !base.inside || (is_constant && (at + N <= 0 || at >= Index(inner.length)));
  const bool misses_next = left >= N || !next.inside || (is_constant && N - left <= Index(inner.before));
  if (misses_own && misses_next) {
#pragma unroll
    for (int j = 0; j < N; ++j) elements.at[j] = constant;
    return SameBits<PackWord<Word, N>>(elements);
  }
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const Source<Index> source = (j < left ? base : next) + inner.LocateNear(at + j - (j < left ? 0 : width));
    elements.at[j] = source.inside ? __ldg(x + source.offset) : constant;
  }
  return SameBits<PackWord<Word, N>>(elements);
}

template <typename Word, int kPacks, typename Index>
__global__ void PadPacksKernel(Word* y, const Word* x, const Word* value, const PadParams params) {
  constexpr int N = kPerPack<Word>;
  const Index step = Index(blockDim.x) * N, first = Index(blockIdx.x) * step * kPacks + Index(threadIdx.x) * N;
  if (first >= Index(params.count)) return;
  const Word constant = ConstantOf(params, value);
  x = Opaque(x + params.origin);
  PackWord<Word, N> packs[kPacks];
#pragma unroll
  for (int c = 0; c < kPacks; ++c) packs[c] = PaddedPack<N>(x, params, constant, first + c * step);
#pragma unroll
  for (int c = 0; c < kPacks; ++c) {
    StoreUpTo(y, first + c * step, Index(params.count), SameBits<Pack<Word, N>>(packs[c]));
  }
}

// This kernel serves short rows and long pads, where each element finds its own row. An outermost axis without pads is
// cut into parts, and a thread takes the same place in each, so that they share the arithmetic.
template <typename Word, int kParts, typename Index>
__global__ void PadElementsKernel(Word* y, const Word* x, const Word* value, const PadParams params) {
  const Index first = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x), part = Index(params.part_size);
  if (first >= part) return;
  Index row = first;
  const Source<Index> own = params.layout.Take(0, row);
  const Source<Index> source = own + params.layout.LocateRow<2>(row);
  const Word constant = ConstantOf(params, value);
  // The last part may be shorter.
  const int parts = int32_t(params.parts) - (first + (Index(params.parts) - 1) * part >= Index(params.count));
  x = Opaque(x + params.origin + source.offset);
  Word words[kParts];
#pragma unroll
  for (int j = 0; j < kParts; ++j) {
    words[j] = source.inside && j < parts ? __ldg(x + j * Index(params.part_stride)) : constant;
  }
#pragma unroll
  for (int j = 0; j < kParts; ++j) {
    if (j < parts) __stwb(y + (first + j * part), words[j]);
  }
}

// A thread writes a byte of elements that have kBits each.
template <int kBits, typename Index>
__global__ void PadSubByteKernel(uint8_t* y, const uint8_t* x, const uint8_t* value, const PadParams params) {
  constexpr int N = 8 / kBits;
  const Index byte = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (byte * N >= Index(params.count)) return;
  const uint32_t constant = ConstantOf(params, value), packing = params.packing;
  uint32_t codes = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const Source<Index> source = params.layout.Locate(byte * N + j);
    const Index at = Index(params.origin) + source.offset;
    const uint32_t code = source.inside ? __ldg(x + (at >> packing)) >> (at & ((1 << packing) - 1)) * kBits : constant;
    if (byte * N + j < Index(params.count)) codes |= (code & ((1 << kBits) - 1)) << j * kBits;
  }
  __stwb(y + byte, uint8_t(codes));
}
