// ScatterND's long slices, called rows here, mostly need no atomic operations. Each row lists its first updates, and
// one pass reads the data and those, and writes the output. Only a crowded row has updates that spill to atomics.
#include "combining.cuh"
#include "indexing.cuh"

struct ScatterRowsParams {
  Reduction reduction;
  uint32_t listed;  // A row lists this many updates at most.
  uint64_t rows;
  Extent length;
};

// Two more counts follow those of the rows.
constexpr int kSpilledCount = 0, kCrowdedCount = 1;

template <typename Index>
__global__ void ScatterListKernel(uint32_t* counts, uint32_t* lists, uint2* spilled, uint32_t* crowded,
                                  const ScatterRowsParams params, const uint8_t* indices, const Indexing indexing) {
  Source<Index> places[kIndexedPerThread];
  indexing.Locate(indices, indexing.OfThread<Index>(), places);
  uint32_t ranks[kIndexedPerThread];
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    ranks[c] = places[c].inside ? atomicAdd(counts + places[c].offset, 1u) : 0;
  }
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    if (!places[c].inside) continue;
    const uint32_t row = places[c].offset, update = indexing.OfThread<Index>()[c];
    if (ranks[c] < params.listed) __stwb(lists + uint64_t(row) * params.listed + ranks[c], update);
    else __stwb(spilled + atomicAdd(counts + params.rows + kSpilledCount, 1u), uint2{row, update});
    if (ranks[c] == params.listed) __stwb(crowded + atomicAdd(counts + params.rows + kCrowdedCount, 1u), row);
  }
}

template <typename T, int N, typename Index>
__global__ void ScatterRowsKernel(WordOf<T>* y, TotalOf<T>* totals, const WordOf<T>* x, const WordOf<T>* updates,
                                  const uint32_t* counts, const uint32_t* lists, const ScatterRowsParams params) {
  using Word = WordOf<T>;
  using Vector = PackWord<Word, N>;
  const Index first = (Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x)) * N;
  Index row = first;
  const Index column = params.length.Take(row);
  if (row >= Index(params.rows)) return;
  const Vector data = __ldg(reinterpret_cast<const Vector*>(x + first));
  const uint32_t count = __ldg(counts + row);
  if (count == 0) return __stwb(reinterpret_cast<Vector*>(y + first), data);

  TotalOf<T> results[N];
#pragma unroll
  for (int j = 0; j < N; ++j) results[j] = Decode<T>(ElementOf<Word, N>(data, j));
  const uint32_t* list = lists + uint64_t(row) * params.listed;
#pragma unroll 2
  for (uint32_t k = 0; k < min(count, params.listed); ++k) {
    const Index start = Index(__ldg(list + k)) * Index(params.length.size) + column;
    const Vector update = __ldg(reinterpret_cast<const Vector*>(updates + start));
    const auto combine = [&](Reduction reduction) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        results[j] = Combine<TotalOf<T>>(reduction, results[j], Decode<T>(ElementOf<Word, N>(update, j)));
      }
    };
    // The commonest reduction gets code without a branch for each element.
    if (params.reduction == Reduction::kAdd) combine(Reduction::kAdd);
    else combine(params.reduction);
  }
  if (sizeof(Word) < sizeof(TotalOf<T>) && count > params.listed) {
#pragma unroll
    for (int j = 0; j < N; ++j) __stwb(totals + first + j, results[j]);
    return;
  }
  Pack<Word, N> words;
#pragma unroll
  for (int j = 0; j < N; ++j) words.at[j] = Encode<T>(ValueOf<T>(results[j]));
  StorePack(y + first, words);
}

// Only the GPU knows how many rows a list has, so a small grid loops over their elements.
template <typename Index, typename Apply>
__device__ __forceinline__ void ForEachListed(uint32_t count, const Extent& length, Apply apply) {
  const Index end = Index(count) * Index(length.size), step = Index(gridDim.x) * Index(blockDim.x);
  for (Index position = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x); position < end; position += step) {
    Index entry = position;
    const Index column = length.Take(entry);
    apply(entry, column);
  }
}

template <typename T, typename Index>
__global__ void ScatterSpilledKernel(TotalOf<T>* totals, const WordOf<T>* updates, const uint32_t* counts,
                                     const uint2* spilled, const ScatterRowsParams params) {
  const Index length = Index(params.length.size);
  ForEachListed<Index>(__ldg(counts + params.rows + kSpilledCount), params.length, [&](Index entry, Index column) {
    const auto [row, update] = __ldg(spilled + entry);
    const TotalOf<T> value = Decode<T>(__ldg(updates + Index(update) * length + column));
    CombineAtomically(params.reduction, totals + Index(row) * length + column, value);
  });
}

template <typename T, typename Index>
__global__ void ScatterCrowdedKernel(WordOf<T>* y, const TotalOf<T>* totals, const uint32_t* counts,
                                     const uint32_t* crowded, const ScatterRowsParams params) {
  ForEachListed<Index>(__ldg(counts + params.rows + kCrowdedCount), params.length, [&](Index entry, Index column) {
    const Index at = Index(__ldg(crowded + entry)) * Index(params.length.size) + column;
    __stwb(y + at, Encode<T>(ValueOf<T>(__ldg(totals + at))));
  });
}
