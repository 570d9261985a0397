// These are the reductions by which a scatter combines its updates with the data.
#pragma once

#include "common.cuh"

enum class Reduction : uint32_t { kAdd, kMul, kMax, kMin };

// A type narrower than 32 bits is reduced in float or int32_t, which round less and have atomic operations.
template <typename T> using TotalOf = decltype(+ValueOf<T>());

__device__ __forceinline__ float Negated(float value) { return SameBits<float>(SameBits<uint32_t>(value) ^ 1u << 31); }

// Integers wrap around, and a NaN wins a maximum or a minimum.
template <typename Total> __device__ __forceinline__ Total Combine(Reduction reduction, Total total, Total update) {
  if constexpr (kSame<Total, float>) {
    if (reduction == Reduction::kAdd) return Add(total, update);
    if (reduction == Reduction::kMul) return Multiply(total, update);
    return reduction == Reduction::kMax ? Larger(update, total) : Negated(Larger(Negated(update), Negated(total)));
  } else {
    if (reduction >= Reduction::kMax) {
      return (reduction == Reduction::kMax ? update > total : update < total) || update != update ? update : total;
    }
    if constexpr (kSame<Total, double>) return reduction == Reduction::kAdd ? total + update : total * update;
    else return reduction == Reduction::kAdd ? WordOf<Total>(total) + update : WordOf<Total>(total) * update;
  }
}

// The total may be in shared memory.
template <typename Total>
__device__ __forceinline__ void CombineAtomically(Reduction reduction, Total* total, Total update) {
  using Word = WordOf<Total>;
  Word* word = reinterpret_cast<Word*>(total);
  if constexpr (kSame<Total, float> || kSame<Total, double>) {
    if (reduction == Reduction::kAdd) return void(atomicAdd(total, update));
  } else {
    if (reduction == Reduction::kAdd) return void(atomicAdd(word, Word(update)));
    if (reduction == Reduction::kMax) return void(atomicMax(total, update));
    if (reduction == Reduction::kMin) return void(atomicMin(total, update));
  }
  for (Word seen = *static_cast<volatile Word*>(word);;) {
    const Word old = seen, wanted = SameBits<Word>(Combine(reduction, SameBits<Total>(old), update));
    // A maximum only grows, so an update that loses now would lose later too.
    if (wanted == old && reduction >= Reduction::kMax) return;
    if ((seen = atomicCAS(word, old, wanted)) == old) return;
  }
}
