#pragma once

#include "packs.cuh"

template <>
struct PackBits<1> {
  using Type = unsigned char;
};

// One instruction moves a pack as a word of this type.
template <typename T, int N>
using PackWord = typename PackBits<sizeof(T) * N>::Type;

template <int Bytes>
struct WordBits : PackBits<Bytes> {};
template <>
struct WordBits<8> {
  using Type = uint64_t;
};

// An element travels as an unsigned word of its size, so that a copy keeps every bit.
template <typename T>
using WordOf = typename WordBits<sizeof(T)>::Type;

// A value is what a kernel computes with. half and BFloat16, the only classes among the types, become float.
template <typename T>
struct ValueType {
  using Type = T;
};
template <>
struct ValueType<half> {
  using Type = float;
};
template <>
struct ValueType<BFloat16> {
  using Type = float;
};

template <typename T>
using ValueOf = typename ValueType<T>::Type;

template <typename T>
__device__ __forceinline__ ValueOf<T> Decode(WordOf<T> word) {
  if constexpr (__is_class(T)) {
    return static_cast<float>(SameBits<T>(word));
  } else if constexpr (sizeof(T) == 1) {
    return static_cast<T>(word);
  } else {
    return SameBits<T>(word);
  }
}

// Encode rounds a value to T.
template <typename T>
__device__ __forceinline__ WordOf<T> Encode(ValueOf<T> value) {
  return SameBits<WordOf<T>>(static_cast<T>(value));
}

// This loads a pack of a contiguous, aligned tensor. `first` is a multiple of N. Elements from `count` on are zeros.
template <int N, typename T, typename Index>
__device__ __forceinline__ PackWord<T, N> LoadUpTo(const T* in, Index first, Index count) {
  if (first + N <= count) return __ldg(reinterpret_cast<const PackWord<T, N>*>(in + first));
  Pack<T, N> elements{};
#pragma unroll
  for (int j = 0; j < N - 1; ++j) {
    if (first + j < count) elements.at[j] = __ldg(in + first + j);
  }
  return SameBits<PackWord<T, N>>(elements);
}

// This writes the elements from `first` on, as far as `count` allows. `out + first` is aligned to the pack.
template <typename Word, int N, typename Index>
__device__ __forceinline__ void StoreUpTo(Word* out, Index first, Index count, const Pack<Word, N>& pack) {
  if (first + N <= count) return StorePack(out + first, pack);
#pragma unroll
  for (int j = 0; j < N - 1; ++j) {
    if (first + j < count) __stwb(out + first + j, pack.at[j]);
  }
}
