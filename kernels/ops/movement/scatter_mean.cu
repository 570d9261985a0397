// A scatter's mean first counts the terms of each element. Each term is then divided by that, so no sum overflows.
#include "indexing.cuh"

// All of an element's members start as zeros. The sum has the bits of a double, or of a 64-bit integer.
struct Mean {
  uint64_t updates, sum, remainders;
};

template <typename T> constexpr bool kHasFraction = kSame<ValueOf<T>, float> || kSame<T, double>;

struct Share {
  uint64_t quotient, remainder;
};

// The quotient is rounded toward negative infinity.
template <typename T> __device__ __forceinline__ Share ShareOf(T value, uint64_t terms) {
  const bool is_negative = T(-1) < T(1) && int64_t(value) < 0;
  const uint64_t quotient = is_negative ? ~(~uint64_t(value) / terms) : uint64_t(value) / terms;
  return {quotient, uint64_t(value) - quotient * terms};
}

template <typename Index>
__global__ void ScatterCountKernel(Mean* means, const uint8_t* indices, const Indexing indexing) {
  Source<Index> places[kIndexedPerThread];
  indexing.Locate(indices, indexing.OfThread<Index>(), places);
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    if (places[c].inside) atomicAdd(&means[places[c].offset].updates, uint64_t(1));
  }
}

template <typename T, typename Index>
__global__ void ScatterSharesKernel(Mean* means, const WordOf<T>* updates, const uint8_t* indices,
                                    const Indexing indexing) {
  ForEachUpdate(updates, indices, indexing, indexing.OfThread<Index>(), [&](Index at, WordOf<T> update) {
    Mean& mean = means[at];
    const uint64_t terms = __ldcg(&mean.updates) + 1;
    if constexpr (kHasFraction<T>) {
      atomicAdd(reinterpret_cast<double*>(&mean.sum), double(Decode<T>(update)) / terms);
    } else {
      const Share share = ShareOf(Decode<T>(update), terms);
      atomicAdd(&mean.sum, share.quotient), atomicAdd(&mean.remainders, share.remainder);
    }
  });
}

// The data is one more term. Each thread of one element writes the same mean.
template <typename T, typename Index>
__global__ void ScatterMeanKernel(WordOf<T>* y, const WordOf<T>* x, const Mean* means, const uint8_t* indices,
                                  const Indexing indexing) {
  Source<Index> places[kIndexedPerThread];
  indexing.Locate(indices, indexing.OfThread<Index>(), places);
#pragma unroll
  for (int c = 0; c < kIndexedPerThread; ++c) {
    if (!places[c].inside) continue;
    const Index at = places[c].offset;
    const uint64_t terms = __ldg(&means[at].updates) + 1, sum = __ldg(&means[at].sum);
    const ValueOf<T> data = Decode<T>(__ldg(x + at));
    if constexpr (kHasFraction<T>) {
      __stwb(y + at, Encode<T>(ValueOf<T>(SameBits<double>(sum) + double(data) / terms)));
    } else {
      const Share share = ShareOf(data, terms);
      __stwb(y + at, WordOf<T>(sum + share.quotient + (__ldg(&means[at].remainders) + share.remainder) / terms));
    }
  }
}
