// EyeLike. In the flat output the ones lie from `start` up to `end`, a row and one element apart.
#include "layout.cuh"

struct Diagonal {
  u64 count, start, end, one;
  Extent step;
};

template <class Word, int CHUNKS, class Index> __global__ void eye(Word* out, const Diagonal plan) {
  constexpr int N = 16 / sizeof(Word);
  const Index step = Index(plan.step.size);
#pragma unroll
  for (int c = 0; c < CHUNKS; ++c) {
    const Index first = ((Index(blockIdx.x) * CHUNKS + c) * Index(blockDim.x) + Index(threadIdx.x)) * N;
    const Index passed = plan.step.quotient(max(first - Index(plan.start), Index(0)) + step - 1);
    Index next = Index(plan.start) + passed * step;
    Elements<Word, N> elements{};
    if (next < first + N) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (next == first + j && next < Index(plan.end)) elements.at[j] = Word(plan.one), next += step;
      }
    }
    store_chunk(out, first, Index(plan.count), elements);
  }
}
