// Whether Dropout keeps an element depends only on the seed, its position and the width of its type.
#include "random.cuh"

constexpr int kFloat8Codes = 256;

enum MaskKind : uint64_t { kNoMask, kBools, kNumbers };

struct DropoutParams {
  uint64_t count;
  Layout<StridedAxis> layout;
  MaskKind mask;
  uint64_t one;        // A mask of numbers marks a kept element with these bits.
  uint64_t threshold;  // An element is kept if 32 random bits are at least this.
  double scale;
  uint32_t table[2 * kFloat8Codes / 4];  // It has each float8 code's result if dropped, and then if kept.
};

// Two narrow elements share a word, each with its own half on top. The other half matters once in 65,536 times.
template <int N> __device__ __forceinline__ Pack<uint32_t, N> RandomWords(uint64_t pack, Seed seed) {
  constexpr int kSharing = N > 4 ? 2 : 1, kEach = 4 * kSharing, kDraws = (N + kEach - 1) / kEach;
  constexpr int kRounds = N > 8 ? 7 : 10;  // With ten, float8 would wait for the generator, not for memory.
  Pack<uint32_t, N> words;
#pragma unroll
  for (int draw = 0; draw < kDraws; ++draw) {
    const Pack<uint32_t, 4> drawn = Philox<kRounds>(pack * kDraws + draw, seed);
#pragma unroll
    for (int j = 0; j < min(N, kEach); ++j) {
      const uint32_t word = drawn.at[j / kSharing];
      words.at[draw * kEach + j] = j % kSharing ? word << 16 | word >> 16 : word;
    }
  }
  return words;
}

// A float8 element arrives as a uint8_t, and its result is looked up in the table.
template <typename T, int N, typename Word = WordOf<T>>
__device__ __forceinline__ Word ScaleElement(const PackWord<Word, N>& pack, int j, uint32_t is_kept,
                                             const DropoutParams& params) {
  if constexpr (sizeof(Word) == 1) {
    // One instruction makes the index, with the code in its low byte and `is_kept` in the next.
    const uint32_t index = __byte_perm(SameBits<Pack<uint32_t, N / 4>>(pack).at[j / 4], is_kept, 0x5540 | j % 4);
    return reinterpret_cast<const uint8_t*>(shared_memory)[index];
  } else {
    const auto value = Decode<T>(SameBits<Pack<Word, N>>(pack).at[j]);
    return Encode<T>(value * (is_kept ? decltype(value)(params.scale) : 0));
  }
}

template <typename T, int N, int Packs, typename Index, typename Word = WordOf<T>>
__global__ void DropoutKernel(Word* y, uint8_t* mask, const Word* x, const Seed seed, const DropoutParams params) {
  const Index count = Index(params.count), step = Index(blockDim.x) * N;
  const Index start = Index(blockIdx.x) * step * Packs + Index(threadIdx.x) * N;
  PackWord<Word, N> packs[Packs];
#pragma unroll
  for (int c = 0; c < Packs; ++c) packs[c] = LoadStrided<N>(x, params.layout, start + c * step);
  if constexpr (sizeof(Word) == 1) {
    for (uint32_t i = threadIdx.x; i < sizeof params.table / 4; i += blockDim.x)
      reinterpret_cast<uint32_t*>(shared_memory)[i] = params.table[i];
    __syncthreads();
  }
#pragma unroll
  for (int c = 0; c < Packs; ++c) {
    const Index first = start + c * step;
    auto results = SameBits<Pack<Word, N>>(packs[c]);
    Pack<uint8_t, N> kept;
    memset(&kept, 1, sizeof kept);
    if (params.threshold) {  // Otherwise every bit is copied.
      const Pack<uint32_t, N> words = RandomWords<N>(uint64_t(first) / N, seed);
#pragma unroll
      for (int j = 0; j < N; ++j) {
        kept.at[j] = words.at[j] >= uint32_t(params.threshold);
        results.at[j] = ScaleElement<T, N>(packs[c], j, kept.at[j], params);
      }
    }
    StoreUpTo(y, first, count, results);
    if (params.mask == kBools) StoreUpTo(mask, first, count, kept);
    if (sizeof(Word) > 1 && params.mask == kNumbers) {
#pragma unroll
      for (int j = 0; j < N; ++j) results.at[j] = kept.at[j] ? Word(params.one) : 0;
      StoreUpTo(reinterpret_cast<Word*>(mask), first, count, results);
    }
  }
}
