// MaxUnpool, into an output of zeros. An index outside it is skipped, as reporting it would mean waiting for the GPU.
#include "words.cuh"

struct Unpooling {
  u64 count, output_count;
};

template <class Word, int PER_THREAD, class Index>
__global__ void unpool(Word* out, const Word* in, const u64* indices, const Unpooling plan) {
  const Index first = Index(blockIdx.x) * Index(blockDim.x) * PER_THREAD + Index(threadIdx.x);
  Word words[PER_THREAD];
  u64 targets[PER_THREAD];
#pragma unroll
  for (int j = 0; j < PER_THREAD; ++j) {
    // The grid runs backward, to meet the zeros that were written last while the cache still holds them.
    const Index at = Index(plan.count) - 1 - (first + j * Index(blockDim.x));
    words[j] = at >= 0 ? __ldcs(in + at) : 0;
    targets[j] = at >= 0 ? __ldcs(indices + at) : plan.output_count;
  }
#pragma unroll
  for (int j = 0; j < PER_THREAD; ++j) {
    if (targets[j] < plan.output_count) __stwb(out + targets[j], words[j]);
  }
}
