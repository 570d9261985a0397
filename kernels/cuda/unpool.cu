// MaxUnpool. An index outside the output is skipped, as reporting it would mean waiting for the GPU.
#include "words.cuh"

extern __shared__ uint4 shared_memory[];

// A tile is a run of the input, with the run of the output that its windows cover.
struct Unpooling {
  u64 count, output_count;
  u64 tile, output_tile;
  u64 tiles, span;  // `unpool_rest` takes `span` elements in a block; with no tiles it consults no flags
};

// A block builds its tile in shared memory, so the output is written once. It flags an index that leads elsewhere.
template <class Word, class Index>
__global__ void unpool_tiles(Word* out, const Word* in, const u64* indices, u8* strays, const Unpooling plan) {
  constexpr int N = 16 / sizeof(Word), LOADS = 4;
  const Index first = Index(blockIdx.x) * Index(plan.tile), start = Index(blockIdx.x) * Index(plan.output_tile);
  const int count = min(Index(plan.tile), Index(plan.count) - first), threads = blockDim.x;
  const int size = min(Index(plan.output_tile), Index(plan.output_count) - start), shift = start % N;
  Word* const tile = reinterpret_cast<Word*>(shared_memory);

  for (int at = threadIdx.x; at * N < shift + size; at += threads) shared_memory[at] = {};
  if (threadIdx.x == 0) __stwb(strays + blockIdx.x, u8(0));
  __syncthreads();
  bool has_stray = false;
  for (int at = threadIdx.x; at < count; at += LOADS * threads) {
    Word words[LOADS];
    u64 targets[LOADS];
#pragma unroll
    for (int j = 0; j < LOADS; ++j) {
      if (at + j * threads >= count) break;
      words[j] = __ldg(in + first + at + j * threads);
      targets[j] = __ldg(indices + first + at + j * threads) - start;
    }
#pragma unroll
    for (int j = 0; j < LOADS; ++j) {
      if (at + j * threads >= count) break;
      if (targets[j] < u64(size)) tile[shift + int(targets[j])] = words[j];
      else has_stray = true;
    }
  }
  if (has_stray) __stwb(strays + blockIdx.x, u8(1));
  __syncthreads();
  out += start - shift;
  for (int at = threadIdx.x * N; at < shift + size; at += threads * N) {
    if (at >= shift && at + N <= shift + size) {
      __stwb(reinterpret_cast<uint4*>(out + at), shared_memory[at / N]);
    } else {
      for (int j = max(at, shift); j < min(at + N, shift + size); ++j) __stwb(out + j, tile[j]);
    }
  }
}

// Into an output of zeros, or after `unpool_tiles` for the groups of TILES in which it flagged one.
template <class Word, int TILES, class Index>
__global__ void unpool_rest(Word* out, const Word* in, const u64* indices, const u8* strays, const Unpooling plan) {
  if (plan.tiles) {
    u32 any = 0;
#pragma unroll
    for (int j = 0; j < TILES; ++j) any |= __ldg(strays + min(Index(blockIdx.x) * TILES + j, Index(plan.tiles) - 1));
    if (!any) return;
  }
  // The grid runs backward over fresh zeros, to meet those that were written last while the cache still holds them.
  const Index first = Index(plan.tiles ? blockIdx.x : gridDim.x - 1 - blockIdx.x) * Index(plan.span);
  const Index end = min(first + Index(plan.span), Index(plan.count));
#pragma unroll 1
  for (Index at = first + Index(threadIdx.x); at < end; at += Index(blockDim.x)) {
    const Word word = __ldcs(in + at);
    const u64 target = __ldcs(indices + at);
    if (target < plan.output_count) __stwb(out + target, word);
  }
}
