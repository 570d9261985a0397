// GatherND gives zeros for an index that is out of range.
#include "indexing.cuh"

template <typename Word, typename Index>
__global__ void GatherKernel(Word* y, const Word* x, const uint8_t* indices, const Indexing indexing) {
  Source<Index> places[kIndexedPerThread];
  indexing.Locate(indices, indexing.OfThread<Index>(), places);
  Word words[kIndexedPerThread];
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) words[c] = places[c].inside ? __ldg(x + places[c].offset) : Word{};
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    const Index position = indexing.OfThread<Index>()[c];
    if (position < Index(indexing.count)) __stwb(y + position, words[c]);
  }
}
