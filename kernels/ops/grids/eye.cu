// In EyeLike's flat output, the ones lie from `start` up to `end`, a row and one element apart.
#include "common.cuh"

struct EyeLikeParams {
  uint64_t count, start, end, one;
  Extent step;
};

template <typename Word, int Packs, typename Index> __global__ void EyeLikeKernel(Word* y, const EyeLikeParams params) {
  constexpr int N = kPerPack<Word>;
  const Index step = Index(params.step.size);
#pragma unroll
  for (int c = 0; c < Packs; ++c) {
    const Index first = ((Index(blockIdx.x) * Packs + c) * Index(blockDim.x) + Index(threadIdx.x)) * N;
    const Index passed = params.step.Quotient(max(first - Index(params.start), Index(0)) + step - 1);
    Index next = Index(params.start) + passed * step;
    Pack<Word, N> elements{};
    if (next < first + N) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (next == first + j && next < Index(params.end)) elements.at[j] = Word(params.one), next += step;
      }
    }
    StoreUpTo(y, first, Index(params.count), elements);
  }
}
