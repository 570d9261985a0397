// Elements travel as unsigned words, so a copy keeps every bit and no toolkit header is needed.
// Global memory is touched only through __ldg, __stwb and __stcs: the host tests check each address there.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

template <int Bytes> struct WordOf;
template <> struct WordOf<1> {
  using Type = u8;
};
template <> struct WordOf<2> {
  using Type = u16;
};
template <> struct WordOf<4> {
  using Type = u32;
};
template <> struct WordOf<8> {
  using Type = uint2;
};
template <> struct WordOf<16> {
  using Type = uint4;
};

// N consecutive elements, one by one or as the single word that one instruction moves.
template <class T, int N> struct Elements {
  T at[N];
};
template <class T, int N> using Chunk = typename WordOf<sizeof(T) * N>::Type;

template <class To, class From> __device__ __forceinline__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Write the elements from `first` on, as far as `count` allows. `out + first` is aligned to a chunk.
template <class T, int N, class Index>
__device__ __forceinline__ void store_chunk(T* out, Index first, Index count, const Elements<T, N>& elements) {
  if (first + N <= count) {
    __stwb(reinterpret_cast<Chunk<T, N>*>(out + first), bit_cast<Chunk<T, N>>(elements));
    return;
  }
#pragma unroll
  for (int j = 0; j < N - 1; ++j) {
    if (first + j < count) __stwb(out + first + j, elements.at[j]);
  }
}
