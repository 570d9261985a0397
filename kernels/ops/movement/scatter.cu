// ScatterND and ScatterElements apply updates to a copy of the data. One whose index is out of range is dropped.
#include "combining.cuh"
#include "indexing.cuh"

template <typename Word, typename Index>
__global__ void ScatterKernel(Word* y, const Word* updates, const uint8_t* indices, const Indexing indexing) {
  ForEachUpdate(updates, indices, indexing, indexing.OfThread<Index>(), [&](Index at, Word update) {
    __stwb(y + at, update);
  });
}

struct ScatterParams {
  Reduction reduction;
};

template <typename T, typename Index>
__global__ void ScatterReduceKernel(TotalOf<T>* totals, const WordOf<T>* updates, const ScatterParams params,
                                    const uint8_t* indices, const Indexing indexing) {
  ForEachUpdate(updates, indices, indexing, indexing.OfThread<Index>(), [&](Index at, WordOf<T> update) {
    CombineAtomically<TotalOf<T>>(params.reduction, totals + at, Decode<T>(update));
  });
}

// This converts the selected elements between a narrow type and its totals.
template <typename To, typename From, typename Index>
__global__ void ScatterConvertKernel(WordOf<To>* y, const WordOf<From>* x, const uint8_t* indices,
                                     const Indexing indexing) {
  Source<Index> places[kIndexedPerThread];
  indexing.Locate(indices, indexing.OfThread<Index>(), places);
  WordOf<From> words[kIndexedPerThread];
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) words[c] = places[c].inside ? __ldg(x + places[c].offset) : 0;
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    if (places[c].inside) __stwb(y + places[c].offset, Encode<To>(ValueOf<To>(Decode<From>(words[c]))));
  }
}

// A slab is a part of the data that has its own part of the updates, and whose totals fit in shared memory.
struct ScatterSlabsParams {
  Reduction reduction;
  uint64_t count, slab, updates_per_slab;
};

template <typename T, int N, typename Index>
__global__ void ScatterSlabsKernel(WordOf<T>* y, const WordOf<T>* x, const WordOf<T>* updates,
                                   const ScatterSlabsParams params, const uint8_t* indices, const Indexing indexing) {
  using Word = WordOf<T>;
  using Total = TotalOf<T>;
  Total* totals = reinterpret_cast<Total*>(shared_memory);
  const Index start = Index(blockIdx.x) * Index(params.slab);
  const int length = min(Index(params.slab), Index(params.count) - start), step = N * blockDim.x;
#pragma unroll 4
  for (int at = N * threadIdx.x; at < length; at += step) {
    const auto pack = __ldg(reinterpret_cast<const PackWord<Word, N>*>(x + start + at));
#pragma unroll
    for (int j = 0; j < N; ++j) totals[at + j] = Decode<T>(ElementOf<Word, N>(pack, j));
  }
  __syncthreads();
  const Index first = Index(blockIdx.x) * Index(params.updates_per_slab);
  const Index end = min(first + Index(params.updates_per_slab), Index(indexing.count));
  Positions<Index> positions{first + Index(threadIdx.x), end};
  for (; positions.first < positions.end; positions.first += kIndexedPerThread * Index(blockDim.x)) {
    ForEachUpdate(updates, indices, indexing, positions, [&](Index at, Word update) {
      CombineAtomically<Total>(params.reduction, totals + (at - start), Decode<T>(update));
    });
  }
  __syncthreads();
  for (int at = N * threadIdx.x; at < length; at += step) {
    Pack<Word, N> words;
#pragma unroll
    for (int j = 0; j < N; ++j) words.at[j] = Encode<T>(ValueOf<T>(totals[at + j]));
    StorePack(y + start + at, words);
  }
}

// Older GPUs have no atomic operation as wide as a complex128, so a thread holds a lock while it changes an element.
template <typename Real, typename Index>
__global__ void ScatterComplexKernel(PackWord<Real, 2>* y, uint32_t* locks, const PackWord<Real, 2>* updates,
                                     const ScatterParams params, const uint8_t* indices, const Indexing indexing) {
  constexpr int kLocks = 4096;
  using Word = PackWord<Real, 2>;
  using Complex = Pack<Real, 2>;
  ForEachUpdate(updates, indices, indexing, indexing.OfThread<Index>(), [&](Index at, Word update) {
    uint32_t* lock = locks + at % kLocks;
    for (bool is_done = false; !is_done;) {
      if (atomicCAS(lock, 0u, 1u)) continue;
      __threadfence();
      const auto [a, b] = SameBits<Complex>(__ldcg(y + at)).at;
      const auto [c, d] = SameBits<Complex>(update).at;
      const bool adds = params.reduction == Reduction::kAdd;
      __stwb(y + at, SameBits<Word>(adds ? Complex{{a + c, b + d}} : Complex{{a * c - b * d, a * d + b * c}}));
      __threadfence();
      is_done = atomicCAS(lock, 1u, 0u);
    }
  });
}
