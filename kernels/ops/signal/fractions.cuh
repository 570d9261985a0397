#pragma once

#include "common.cuh"

// A window or a filter may have an integer type, to which a cast takes it from float: towards zero.
template <typename T>
__device__ __forceinline__ WordOf<T> EncodeFraction(double value) {
  if constexpr (kSame<T, double>) {
    return Encode<T>(value);
  } else if constexpr (kSame<ValueOf<T>, float>) {
    return Encode<T>(static_cast<float>(value));
  } else {
    return static_cast<WordOf<T>>(fabs(value) < 9e18 ? static_cast<int64_t>(static_cast<float>(value)) : 0);
  }
}
