// MaxUnpool skips an index outside the output, as reporting it would mean waiting for the GPU.
#include "common.cuh"

// A tile is a run of the input, with the run of the output that its windows cover.
struct UnpoolParams {
  uint64_t count, output_count;
  uint64_t tile, output_tile;
  uint64_t tiles, span;  // A block of UnpoolScatterKernel takes `span` elements. With no tiles it reads no flags.
};

// A block builds its tile in shared memory, so the output is written once. It flags a stray index, which leads
// outside the tile.
template <typename Word, typename Index>
__global__ void UnpoolTilesKernel(Word* y, const Word* x, const uint64_t* indices, uint8_t* strays,
                                  const UnpoolParams params) {
  constexpr int N = kPerPack<Word>, kLoads = 4;
  const Index first = Index(blockIdx.x) * Index(params.tile), start = Index(blockIdx.x) * Index(params.output_tile);
  const int count = min(Index(params.tile), Index(params.count) - first), threads = blockDim.x;
  const int size = min(Index(params.output_tile), Index(params.output_count) - start), shift = start % N;
  Word* const tile = reinterpret_cast<Word*>(shared_memory);

  for (int at = threadIdx.x; at * N < shift + size; at += threads) shared_memory[at] = {};
  if (threadIdx.x == 0) __stwb(strays + blockIdx.x, uint8_t(0));
  __syncthreads();
  bool has_stray = false;
  for (int at = threadIdx.x; at < count; at += kLoads * threads) {
    Word words[kLoads];
    uint64_t targets[kLoads];
#pragma unroll
    for (int j = 0; j < kLoads; ++j) {
      if (at + j * threads >= count) break;
      words[j] = __ldg(x + first + at + j * threads);
      targets[j] = __ldg(indices + first + at + j * threads) - start;
    }
#pragma unroll
    for (int j = 0; j < kLoads; ++j) {
      if (at + j * threads >= count) break;
      if (targets[j] < uint64_t(size))
        tile[shift + int(targets[j])] = words[j];
      else
        has_stray = true;
    }
  }
  if (has_stray) __stwb(strays + blockIdx.x, uint8_t(1));
  __syncthreads();
  y += start - shift;
  for (int at = threadIdx.x * N; at < shift + size; at += threads * N) {
    if (at >= shift && at + N <= shift + size) {
      __stwb(reinterpret_cast<uint4*>(y + at), shared_memory[at / N]);
    } else {
      for (int j = max(at, shift); j < min(at + N, shift + size); ++j) __stwb(y + j, tile[j]);
    }
  }
}

// This scatters into an output of zeros, or else redoes each group of kTiles in which UnpoolTilesKernel found a stray.
template <typename Word, int kTiles, typename Index>
__global__ void UnpoolScatterKernel(Word* y, const Word* x, const uint64_t* indices, const uint8_t* strays,
                                    const UnpoolParams params) {
  if (params.tiles) {
    uint32_t any = 0;
#pragma unroll
    for (int j = 0; j < kTiles; ++j)
      any |= __ldg(strays + min(Index(blockIdx.x) * kTiles + j, Index(params.tiles) - 1));
    if (!any) return;
  }
  // The grid runs backward over fresh zeros, to meet those that were written last while the cache still holds them.
  const Index first = Index(params.tiles ? blockIdx.x : gridDim.x - 1 - blockIdx.x) * Index(params.span);
  const Index end = min(first + Index(params.span), Index(params.count));
#pragma unroll 1
  for (Index at = first + Index(threadIdx.x); at < end; at += Index(blockDim.x)) {
    const Word word = __ldcs(x + at);
    const uint64_t target = __ldcs(indices + at);
    if (target < params.output_count) __stwb(y + target, word);
  }
}
