// The floating-point formats: each has a storage word, and a value that holds it exactly.
// `word` rounds any value to the format; `exact_word` is for one that the format holds.
#pragma once

#include <ptx.cuh>

#include "words.cuh"

struct Float16 {
  using Word = u16;
  __device__ static float value(u16 word) { return half_to_float(word); }
  __device__ static u16 word(float value) { return float_to_half(value); }
  __device__ static u16 exact_word(float value) { return word(value); }
};

struct BFloat16 {
  using Word = u16;
  __device__ static float value(u16 word) { return bit_cast<float>(u32(word) << 16); }
  __device__ static u16 word(float value) { return float_to_bfloat16(value); }
  __device__ static u16 exact_word(float value) { return bit_cast<u32>(value) >> 16; }
};

template <class W, class Value> struct NativeFloat {
  using Word = W;
  __device__ static Value value(W word) { return bit_cast<Value>(word); }
  __device__ static W word(Value value) { return bit_cast<W>(value); }
  __device__ static W exact_word(Value value) { return word(value); }
};

using Float32 = NativeFloat<u32, float>;
using Float64 = NativeFloat<u64, double>;
