// Pad. Each output element finds its source, so one pass writes the data and the border.
#include <address_ptx.cuh>

#include "fields.cuh"
#include "layout.cuh"

// A coordinate `at` outside [0, length) becomes `below + slope * at` or `above + slope * at`. That clamps, mirrors or
// wraps it; for a constant it stays outside. Pads too long for one such step are first reduced by the `period`.
struct PadAxis {
  Extent extent, period;
  i64 before, length, stride, slope, below, above;
  i64 lead;  // a multiple of the period that is no less than `before`, or -1 if there is nothing to reduce

  template <class Index> __device__ __forceinline__ Source<Index> near_source(Index at) const {
    if (unsigned_of(at) >= unsigned_of(Index(length))) at = Index(at < 0 ? below : above) + Index(slope) * at;
    return {Index(unsigned_of(at) * unsigned_of(Index(stride))), unsigned_of(at) < unsigned_of(Index(length))};
  }

  template <class Index> __device__ Index seek(Index position) const { return position - Index(before); }
  template <class Index> __device__ __forceinline__ Source<Index> source(Index at) const {
    if (Index(lead) >= 0) {
      Index turns = at + Index(lead);
      at = period.take(turns);
    }
    return near_source(at);
  }
};

struct Padding {
  u64 count;
  i64 origin;  // the offset of the first element that negative pads leave
  u64 value_is_input, value[2];
  u64 packing;  // the logarithm of the input's elements in a byte
  u64 parts, part, part_stride;  // for pad_elements: the outputs of a part, and the input elements between two
  Layout<PadAxis> layout;
};

template <class Word> __device__ __forceinline__ Word constant_of(const Padding& plan, const Word* value) {
  if (u32(plan.value_is_input)) return __ldg(value);
  return bit_cast<Elements<Word, 16 / sizeof(Word)>>(Elements<u64, 2>{plan.value[0], plan.value[1]}).at[0];
}

// The outputs from `first` on. They span two rows at most, and their axis has no period to reduce by.
template <int N, class Word, class Index>
__device__ __forceinline__ Chunk<Word, N> padded_chunk(const Word* in, const Padding& plan, Word constant,
                                                       Index first) {
  const PadAxis& inner = plan.layout.axes[0];
  Index row = first;
  const Index column = inner.extent.take(row), at = inner.seek(column);
  const Source<Index> base = plan.layout.row_source<2>(row);
  Elements<Word, N> elements;
  if (base.inside && at >= 0 && at + N <= Index(inner.length) && Index(inner.stride) == 1) {
    const Word* start = in + (base.offset + at);
    if (reinterpret_cast<u64>(start) % sizeof elements == 0) {
      return __ldg(reinterpret_cast<const Chunk<Word, N>*>(start));
    }
#pragma unroll
    for (int j = 0; j < N; ++j) elements.at[j] = __ldg(start + j);
    return bit_cast<Chunk<Word, N>>(elements);
  }
  const Index width = Index(inner.extent.size), left = width - column;
  const Source<Index> next = left < N ? plan.layout.row_source<2>(row + 1) : base;
  const bool is_constant = i32(inner.below) < 0;
  const bool misses_own = !base.inside || (is_constant && (at + N <= 0 || at >= Index(inner.length)));
  const bool misses_next = left >= N || !next.inside || (is_constant && N - left <= Index(inner.before));
  if (misses_own && misses_next) {
#pragma unroll
    for (int j = 0; j < N; ++j) elements.at[j] = constant;
    return bit_cast<Chunk<Word, N>>(elements);
  }
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const Source<Index> source = (j < left ? base : next) + inner.near_source(at + j - (j < left ? 0 : width));
    elements.at[j] = source.inside ? __ldg(in + source.offset) : constant;
  }
  return bit_cast<Chunk<Word, N>>(elements);
}

template <class Word, int CHUNKS, class Index>
__global__ void pad_chunks(Word* out, const Word* in, const Word* value, const Padding plan) {
  constexpr int N = 16 / sizeof(Word);
  const Index step = Index(blockDim.x) * N, first = Index(blockIdx.x) * step * CHUNKS + Index(threadIdx.x) * N;
  if (first >= Index(plan.count)) return;
  const Word constant = constant_of(plan, value);
  in = settled(in + plan.origin);
  Chunk<Word, N> chunks[CHUNKS];
#pragma unroll
  for (int c = 0; c < CHUNKS; ++c) chunks[c] = padded_chunk<N>(in, plan, constant, first + c * step);
#pragma unroll
  for (int c = 0; c < CHUNKS; ++c) {
    store_chunk(out, first + c * step, Index(plan.count), bit_cast<Elements<Word, N>>(chunks[c]));
  }
}

// For short rows and long pads, where each element finds its own row. An outermost axis without pads is cut into parts,
// and a thread takes the same place in each, so that they share the arithmetic.
template <class Word, int PARTS, class Index>
__global__ void pad_elements(Word* out, const Word* in, const Word* value, const Padding plan) {
  const Index first = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x), part = Index(plan.part);
  if (first >= part) return;
  Index row = first;
  const Source<Index> own = source_at(plan.layout.axes[0], plan.layout.axes[0].extent.take(row));
  const Source<Index> source = own + plan.layout.row_source<2>(row);
  const Word constant = constant_of(plan, value);
  // The last part may be shorter.
  const int parts = i32(plan.parts) - (first + (Index(plan.parts) - 1) * part >= Index(plan.count));
  in = settled(in + plan.origin + source.offset);
  Word words[PARTS];
#pragma unroll
  for (int j = 0; j < PARTS; ++j) {
    words[j] = source.inside && j < parts ? __ldg(in + j * Index(plan.part_stride)) : constant;
  }
#pragma unroll
  for (int j = 0; j < PARTS; ++j) {
    if (j < parts) __stwb(out + (first + j * part), words[j]);
  }
}

// A thread writes a byte of elements that have BITS each.
template <int BITS, class Index>
__global__ void pad_packed(u8* out, const u8* in, const u8* value, const Padding plan) {
  constexpr int N = 8 / BITS;
  const Index byte = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (byte * N >= Index(plan.count)) return;
  const u32 constant = constant_of(plan, value), packing = plan.packing;
  u32 codes = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const Source<Index> source = plan.layout.source(byte * N + j);
    const Index at = Index(plan.origin) + source.offset;
    const u32 code = source.inside ? __ldg(in + (at >> packing)) >> (at & ((1 << packing) - 1)) * BITS : constant;
    if (byte * N + j < Index(plan.count)) codes |= (code & ((1 << BITS) - 1)) << j * BITS;
  }
  __stwb(out + byte, u8(codes));
}
