// Dropout. Whether an element is kept depends only on the seed, its position and the width of its type.
#include "elementwise.cuh"
#include "floats.cuh"

extern __shared__ uint4 shared_memory[];

constexpr int FLOAT8_CODES = 256;

enum MaskKind : u64 { NO_MASK, BOOLS, NUMBERS };

struct Seed {
  u32 low, high;
};

struct Dropping {
  Elementwise<1> loop;
  MaskKind mask;
  u64 one;        // in a mask of numbers
  u64 threshold;  // an element is kept if 32 random bits are at least this
  double scale;
  u32 table[2 * FLOAT8_CODES / 4];  // the result for each float8 code: dropped, then kept
};

// Philox4x32, of Salmon, Moraes, Dror and Shaw.
template <int Rounds> __device__ __forceinline__ Elements<u32, 4> philox(u64 counter, Seed key) {
  u32 a = u32(counter), b = counter >> 32, c = 0, d = 0;
#pragma unroll
  for (int round = 0; round < Rounds; ++round) {
    const u64 first = u64(a) * 0xD2511F53u, second = u64(c) * 0xCD9E8D57u;
    a = u32(second >> 32) ^ b ^ key.low, b = u32(second);
    c = u32(first >> 32) ^ d ^ key.high, d = u32(first);
    key.low += 0x9E3779B9u, key.high += 0xBB67AE85u;
  }
  return {{a, b, c, d}};
}

// Two narrow elements share a word, each with its own half on top. The other half matters once in 65,536 times.
template <int N> __device__ __forceinline__ Elements<u32, N> random_words(u64 chunk, Seed seed) {
  constexpr int SHARING = N > 4 ? 2 : 1, EACH = 4 * SHARING, DRAWS = (N + EACH - 1) / EACH;
  constexpr int ROUNDS = N > 8 ? 7 : 10;  // With ten, float8 would wait for the generator, not for memory.
  Elements<u32, N> words;
#pragma unroll
  for (int draw = 0; draw < DRAWS; ++draw) {
    const Elements<u32, 4> drawn = philox<ROUNDS>(chunk * DRAWS + draw, seed);
#pragma unroll
    for (int j = 0; j < min(N, EACH); ++j) {
      const u32 word = drawn.at[j / SHARING];
      words.at[draw * EACH + j] = j % SHARING ? word << 16 | word >> 16 : word;
    }
  }
  return words;
}

// Any of the four. The host works out their few results.
struct Float8 {
  using Word = u8;
};

template <class Format, int N, class Word = typename Format::Word>
__device__ __forceinline__ Word scaled(const Chunk<Word, N>& chunk, int j, u32 is_kept, const Dropping& plan) {
  if constexpr (sizeof(Word) == 1) {
    // One instruction makes the index, with the code in its low byte and `is_kept` in the next.
    const u32 index = __byte_perm(bit_cast<Elements<u32, N / 4>>(chunk).at[j / 4], is_kept, 0x5540 | j % 4);
    return reinterpret_cast<const u8*>(shared_memory)[index];
  } else {
    const auto value = Format::value(bit_cast<Elements<Word, N>>(chunk).at[j]);
    return Format::word(value * (is_kept ? decltype(value)(plan.scale) : 0));
  }
}

template <class Format, int N, int Chunks, class Index, class Word = typename Format::Word>
__global__ void drop_out(Word* y, u8* mask, const Word* x, const Seed seed, const Dropping plan) {
  const Index count = Index(plan.loop.count), step = Index(blockDim.x) * N;
  const Index start = Index(blockIdx.x) * step * Chunks + Index(threadIdx.x) * N;
  Chunk<Word, N> chunks[Chunks];
#pragma unroll
  for (int c = 0; c < Chunks; ++c) chunks[c] = load_chunk<N>(x, plan.loop.layouts[0], start + c * step);
  if constexpr (sizeof(Word) == 1) {
    for (u32 i = threadIdx.x; i < sizeof plan.table / 4; i += blockDim.x)
      reinterpret_cast<u32*>(shared_memory)[i] = plan.table[i];
    __syncthreads();
  }
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    const Index first = start + c * step;
    auto results = bit_cast<Elements<Word, N>>(chunks[c]);
    Elements<u8, N> kept;
    memset(&kept, 1, sizeof kept);
    if (plan.threshold) {  // Otherwise every bit is copied.
      const Elements<u32, N> words = random_words<N>(u64(first) / N, seed);
#pragma unroll
      for (int j = 0; j < N; ++j) {
        kept.at[j] = words.at[j] >= u32(plan.threshold);
        results.at[j] = scaled<Format, N>(chunks[c], j, kept.at[j], plan);
      }
    }
    store_chunk(y, first, count, results);
    if (plan.mask == BOOLS) store_chunk(mask, first, count, kept);
    if (sizeof(Word) > 1 && plan.mask == NUMBERS) {
#pragma unroll
      for (int j = 0; j < N; ++j) results.at[j] = kept.at[j] ? Word(plan.one) : 0;
      store_chunk(reinterpret_cast<Word*>(mask), first, count, results);
    }
  }
}
