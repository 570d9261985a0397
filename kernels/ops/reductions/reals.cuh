// Roots and logarithms are taken in the real type of an element, which is double for an integer.
#pragma once

#include "totals.cuh"

template <typename T>
constexpr bool kIsInteger = ValueOf<T>(0.5) == 0;

template <typename T, bool IsInteger = kIsInteger<T>>
struct RealOf {
  using Type = ValueOf<T>;
};
template <typename T>
struct RealOf<T, true> {
  using Type = double;
};
template <typename T>
using Real = typename RealOf<T>::Type;

// An integer is rounded toward zero and saturates, as in ONNX Runtime's CPU provider.
template <typename T>
__device__ __forceinline__ WordOf<T> EncodeReal(Real<T> value) {
  if constexpr (kIsInteger<T>) {
    constexpr WordOf<T> kHighest = WordOf<T>(-1) >> (T(-1) < T(1)), kLowest = ~kHighest;
    if (value >= double(kHighest)) return kHighest;
    return value > double(T(kLowest)) ? WordOf<T>(T(value)) : kLowest;
  } else {
    return Encode<T>(value);
  }
}

// These do not flush subnormals.
__device__ __forceinline__ float MultiplyAdd(float a, float b, float c) { return __fmaf_ieee_rn(a, b, c); }
__device__ __forceinline__ double MultiplyAdd(double a, double b, double c) { return fma(a, b, c); }
template <typename T>
__device__ __forceinline__ T Over(T a, T b) { return a / b; }
template <>
__device__ __forceinline__ float Over(float a, float b) { return Divide(a, b); }
