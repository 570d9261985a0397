// These functions take the decoded value of any element type, and treat a subnormal float as the number that it is.
#pragma once

#include "common.cuh"
#include "elementwise.cuh"

#include <subnormal_ptx.cuh>

template <typename Value>
constexpr bool kIsReal = kSame<Value, float> || kSame<Value, double>;
template <typename Value>
constexpr bool kIsSigned = Value(-1) < Value(1);

// A result in half or BFloat16 has so few digits that the GPU's fast approximations will do.
template <typename T>
constexpr bool kIsCoarse = __is_class(T);

// Every half is a normal number once it is a float.
template <typename T>
constexpr bool kHasFloatSubnormals = kSame<T, float> || kSame<T, BFloat16>;

template <typename Value>
__device__ __forceinline__ bool IsLess(Value a, Value b) { return a < b; }
template <typename Value>
__device__ __forceinline__ bool IsAtMost(Value a, Value b) { return a <= b; }
template <typename Value>
__device__ __forceinline__ bool AreEqual(Value a, Value b) { return a == b; }
__device__ __forceinline__ bool AreEqual(float a, float b) { return FloatsEqual(a, b); }

template <typename Value>
__device__ __forceinline__ bool IsNegative(Value x) { return IsLess(x, Value(0)); }

template <typename Value>
__device__ __forceinline__ bool IsNotANumber(Value x) {
  if constexpr (kIsReal<Value>) {
    return x != x;
  } else {
    return false;
  }
}

// A tiny float is not zero, and is subnormal or so small that its last place is.
__device__ __forceinline__ bool IsTiny(float x) { return SameBits<uint32_t>(x) * 2 - 1 < (24u << 24) - 1; }

__device__ __forceinline__ double RoundedUp(double value) { return ceil(value); }
__device__ __forceinline__ double RoundedDown(double value) { return floor(value); }

template <typename Value>
__device__ __forceinline__ double AsDouble(Value value) { return double(value); }
__device__ __forceinline__ double AsDouble(float value) { return Widen(value); }
