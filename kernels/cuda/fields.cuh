// Reading the 64-bit fields of a plan as other types.
#pragma once

#include "words.cuh"

// A number that `fields.holding` put in the low bytes.
template <class T> __device__ __forceinline__ T held(u64 field) {
  return bit_cast<Elements<T, sizeof field / sizeof(T)>>(field).at[0];
}

// One unsigned comparison checks both ends of a range.
__device__ __forceinline__ u32 unsigned_of(i32 index) { return index; }
__device__ __forceinline__ u64 unsigned_of(i64 index) { return index; }
