// Sample<T> says how interpolation turns a stored Word into a Value to compute with, and back.
// Encode is told whether the Value may lie outside the type's range.
#pragma once

#include "common.cuh"

template <typename T> struct Sample {
  using Word = WordOf<T>;
  using Value = ValueOf<T>;
  static constexpr bool kIsRelative = false;

  __device__ static Value Decode(Word word) { return ::Decode<T>(word); }
  template <bool> __device__ static Word Encode(Value value) { return ::Encode<T>(value); }
};

// This serves integers of up to 32 bits. Adding kRounder leaves an integer, rounded half to even, in the low bits of a
// Value, which is much quicker than a conversion instruction.
template <typename W, typename V, bool Signed> struct IntegerSample {
  using Word = W;
  using Value = V;
  static constexpr bool kIsRelative = false;
  static constexpr W kBias = Signed ? W(1) << (8 * sizeof(W) - 1) : 0;
  static constexpr Value kRounder = sizeof(Value) == 4 ? 0x1.8p23 : 0x1.8p52;

  __device__ static Value Decode(W word) {
    return ::Decode<V>(::Encode<V>(kRounder) | W(word ^ kBias)) - (kRounder + kBias);
  }
  template <bool MayOvershoot> __device__ static W Encode(Value value) {
    if (MayOvershoot) value = fmin(fmax(value, -Value(kBias)), Value(W(~kBias)));
    return W(::Encode<V>(value + kRounder));
  }
};

// A double cannot hold a 64-bit integer, so its Value is its distance from a neighbour, the origin.
// The origin is made even, so that halves still round to even.
template <bool Signed> struct LongSample {
  using Word = uint64_t;
  using Value = double;
  static constexpr bool kIsRelative = true;
  static constexpr uint64_t kBias = uint64_t(Signed) << 63;

  uint64_t origin;

  __device__ void SetOrigin(uint64_t word) { origin = (word ^ kBias) & ~uint64_t(1); }
  __device__ double Decode(uint64_t word) const {
    word ^= kBias;
    return word < origin ? -double(origin - word) : double(word - origin);
  }
  template <bool> __device__ uint64_t Encode(double value) const {
    const double distance = rint(fabs(value));
    const uint64_t steps = distance < 0x1p64 ? uint64_t(distance) : ~uint64_t(0);
    return (value < 0 ? origin - min(steps, origin) : origin + min(steps, ~origin)) ^ kBias;
  }
};

template <> struct Sample<int8_t> : IntegerSample<uint8_t, float, true> {};
template <> struct Sample<uint8_t> : IntegerSample<uint8_t, float, false> {};
template <> struct Sample<int16_t> : IntegerSample<uint16_t, float, true> {};
template <> struct Sample<uint16_t> : IntegerSample<uint16_t, float, false> {};
template <> struct Sample<int32_t> : IntegerSample<uint32_t, double, true> {};
template <> struct Sample<uint32_t> : IntegerSample<uint32_t, double, false> {};
template <> struct Sample<int64_t> : LongSample<true> {};
template <> struct Sample<uint64_t> : LongSample<false> {};
