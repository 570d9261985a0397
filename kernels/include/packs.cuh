#pragma once

#include <prelude.cuh>

// N consecutive elements, which one instruction loads or stores.
template <typename T, int N>
struct Pack {
  T at[N];
};

template <int Bytes>
struct PackBits;
template <>
struct PackBits<2> {
  using Type = unsigned short;
};
template <>
struct PackBits<4> {
  using Type = unsigned int;
};
template <>
struct PackBits<8> {
  using Type = uint2;
};
template <>
struct PackBits<16> {
  using Type = uint4;
};

constexpr int kPackBytes = 16;

// The 16-bit types are computed in float.
template <typename T>
struct Widened {
  using Type = float;
};
template <>
struct Widened<double> {
  using Type = double;
};

template <typename T>
__device__ __forceinline__ bool StartsPack(const T* address) {
  return reinterpret_cast<size_t>(address) % kPackBytes == 0;
}

template <typename To, typename From>
__device__ __forceinline__ To SameBits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <int N, typename T>
__device__ __forceinline__ Pack<T, N> LoadPack(const T* address) {
  return SameBits<Pack<T, N>>(__ldg(reinterpret_cast<const typename PackBits<sizeof(T) * N>::Type*>(address)));
}

template <int N, typename T>
__device__ __forceinline__ void StorePack(T* address, const Pack<T, N>& pack) {
  using Bits = typename PackBits<sizeof(T) * N>::Type;
  __stwb(reinterpret_cast<Bits*>(address), SameBits<Bits>(pack));
}

template <typename T>
__device__ __forceinline__ T LoadOne(const T* address) {
  return LoadPack<1>(address).at[0];
}

template <typename T>
__device__ __forceinline__ void StoreOne(T* address, T value) {
  StorePack(address, Pack<T, 1>{{value}});
}
