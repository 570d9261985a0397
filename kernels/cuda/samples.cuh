// The element types of interpolation: how a stored Word becomes a Value to compute with, and back.
// `word` is told whether the Value may lie outside the type's range.
#pragma once

#include "floats.cuh"

template <class Format> struct FloatSample {
  using Word = typename Format::Word;
  using Value = decltype(Format::value(0));
  static constexpr bool IS_RELATIVE = false;

  __device__ static Value value(Word word) { return Format::value(word); }
  template <bool> __device__ static Word word(Value value) { return Format::exact_word(value); }
};

struct BFloat16Sample : FloatSample<BFloat16> {
  template <bool> __device__ static u16 word(float value) {
    const u32 bits = bit_cast<u32>(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

// Up to 32 bits. Adding ROUNDER leaves an integer, rounded half to even, in the low bits of a Value: that is much
// quicker than a conversion instruction.
template <class W, class Format, bool Signed> struct IntegerSample {
  using Word = W;
  using Value = decltype(Format::value(0));
  static constexpr bool IS_RELATIVE = false;
  static constexpr W BIAS = Signed ? W(1) << (8 * sizeof(W) - 1) : 0;
  static constexpr Value ROUNDER = sizeof(Value) == 4 ? 0x1.8p23 : 0x1.8p52;

  __device__ static Value value(W word) {
    return Format::value(Format::exact_word(ROUNDER) | W(word ^ BIAS)) - (ROUNDER + BIAS);
  }
  template <bool MayOvershoot> __device__ static W word(Value value) {
    if (MayOvershoot) value = fmin(fmax(value, -Value(BIAS)), Value(W(~BIAS)));
    return W(Format::exact_word(value + ROUNDER));
  }
};

// A double cannot hold a 64-bit integer, so its Value is its distance from a neighbour, the origin.
// The origin is made even, so that halves still round to even.
template <bool Signed> struct LongSample {
  using Word = u64;
  using Value = double;
  static constexpr bool IS_RELATIVE = true;
  static constexpr u64 BIAS = u64(Signed) << 63;

  u64 origin;

  __device__ static LongSample near(u64 word) { return {(word ^ BIAS) & ~1ull}; }
  __device__ double value(u64 word) const {
    word ^= BIAS;
    return word < origin ? -double(origin - word) : double(word - origin);
  }
  template <bool> __device__ u64 word(double value) const {
    const double distance = rint(fabs(value));
    const u64 steps = distance < 0x1p64 ? u64(distance) : ~0ull;
    return (value < 0 ? origin - min(steps, origin) : origin + min(steps, ~origin)) ^ BIAS;
  }
};
