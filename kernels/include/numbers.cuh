// Number<T> is a number format of quantization and of Cast. Each has a width, kBits, and can Decode a code to a float.
// A float can be Rounded to a format of 16 or more bits, and a quantized format can Encode it.
#pragma once

#include "packing.cuh"

#include <quantize_ptx.cuh>

__device__ __forceinline__ float AsFloat(uint32_t bits) { return SameBits<float>(bits); }
__device__ __forceinline__ uint32_t AsBits(float value) { return SameBits<uint32_t>(value); }

// Floats of this size are whole numbers, so adding it rounds to even, and leaves an integer in the low bits.
constexpr float kRounder = 0x1.8p23f;
constexpr uint32_t kRounderBits = 0x4b400000;

// Halves count in ones from 1024 to 2047.
constexpr uint32_t kHalf1024 = 0x6400, kHalf1536 = 0x6600;
constexpr uint32_t kBothHalves = 0x10001;

template <int Bits, bool Signed>
struct Integer {
  static constexpr int kBits = Bits, kExponentBits = 0;
  static constexpr bool kIsInteger = true;
  static constexpr uint32_t kSign = Signed ? 1 << (Bits - 1) : 0;
  static constexpr float kLow = -float(kSign), kHigh = kLow + kLowBits<Bits>;

  // OffsetValue gives the value plus kOffset, which cancels in a difference. Bits above the code are ignored.
  static constexpr float kOffset = kRounder - kLow;
  __device__ static float OffsetValue(uint32_t code) {
    return AsFloat(MaskAndFlip(code, kLowBits<Bits>, kSign | kRounderBits));
  }
  __device__ static float Decode(uint32_t code) { return OffsetValue(code) - kOffset; }

  // This rounds, adds and saturates. A first sum that is not a whole number is far out of range. NaN gives kLow.
  __device__ static uint32_t Encode(float quotient, float zero) {
    return AsBits(fminf(fmaxf((quotient + kRounder) + zero, kRounder + kLow), kRounder + kHigh)) & kLowBits<Bits>;
  }
};

enum Specials {
  kNone,  // Every code is a number.
  kFn,    // The highest magnitude is NaN.
  kFnuz,  // The code of -0 is NaN, and the bias is one more.
  kIeee,  // The highest exponent holds infinity and NaN.
};

template <int E, int M, Specials Kind>
struct Minifloat {
  static constexpr int kBits = 1 + E + M, kExponentBits = E, kBias = (1 << (E - 1)) - (Kind != kFnuz);
  static constexpr bool kIsInteger = false;
  static constexpr uint32_t kSign = 1 << (E + M), kMax = kSign - 1 - (Kind == kFn ? 1 : Kind == kIeee ? 1 << M
                                                                                                      : 0);
  static constexpr uint32_t kNotANumber = Kind == kFnuz ? kSign : Kind == kNone ? kMax
                                                                                : kSign - 1;

  __device__ static float Decode(uint32_t code) {
    if constexpr (Kind == kIeee) return HalfToFloat(code << 8);
#ifdef HAS_FLOAT8_CONVERSION
    if constexpr (Kind == kFn) return E4m3ToFloat(code);
#endif
    // In a float's fields the code is its value over a power of two, even if it is subnormal.
    const float small = AsFloat((code & kSign) << (32 - kBits) | (code & ~kSign) << (23 - M));
    const bool is_nan = Kind != kNone && (Kind == kFn ? code & ~kSign : code) == kNotANumber;
    return is_nan ? AsFloat(~0u) : Multiply(small, AsFloat((254 - kBias) << 23));
  }

  // This converts as Cast does. A format with no NaN always saturates, and takes NaN for its largest number.
  __device__ static uint32_t Encode(float value, bool saturate) {
#ifdef HAS_FLOAT8_CONVERSION
    if constexpr (Kind == kFn || Kind == kIeee) {
      if (saturate) return SaturatedFloat8<E>(value);
    }
#endif
    constexpr uint32_t kMinNormal = (128 - kBias) << 23;
    const float size = fminf(fabsf(value), 0x1p20f);
    const uint32_t binade = max(AsBits(size) & 0x7f800000, kMinNormal);
    // The last place of this float is the format's in that binade, so the sum rounds as the format does.
    const uint32_t carrier = binade + ((23 - M) << 23);
    const uint32_t magnitude = AsBits(size + AsFloat(carrier)) - carrier + ((binade - kMinNormal) >> (23 - M));
    // In a FNUZ format the code after the largest number is NaN, so NaN needs no branch of its own.
    const uint32_t code = min(magnitude, kMax + ((Kind != kNone && !saturate) | (Kind == kFnuz && value != value)));
    if (Kind != kFnuz && value != value) return kNotANumber;
    return Kind == kFnuz && code == 0 ? 0 : code | (AsBits(value) >> (32 - kBits) & kSign);
  }
};

// The integers of 8 and 16 bits need no specialization.
template <typename T>
struct Number : Integer<8 * sizeof(T), (T(-1) < T(1))> {};
template <>
struct Number<struct Int2x4> : Integer<2, true> {};
template <>
struct Number<struct UInt2x4> : Integer<2, false> {};
template <>
struct Number<struct Int4x2> : Integer<4, true> {};
template <>
struct Number<struct UInt4x2> : Integer<4, false> {};
template <>
struct Number<struct Float8E4M3FN> : Minifloat<4, 3, kFn> {};
template <>
struct Number<struct Float8E4M3FNUZ> : Minifloat<4, 3, kFnuz> {};
template <>
struct Number<struct Float8E5M2> : Minifloat<5, 2, kIeee> {};
template <>
struct Number<struct Float8E5M2FNUZ> : Minifloat<5, 2, kFnuz> {};
template <>
struct Number<struct Float6E2M3> : Minifloat<2, 3, kNone> {};
template <>
struct Number<struct Float6E3M2> : Minifloat<3, 2, kNone> {};
template <>
struct Number<struct Float4E2M1x2> : Minifloat<2, 1, kNone> {};

template <>
struct Number<float> {
  static constexpr int kBits = 32;
  __device__ static float Decode(uint32_t code) { return AsFloat(code); }
  __device__ static float Rounded(float value) { return value; }
};

template <>
struct Number<half> {
  static constexpr int kBits = 16;
  __device__ static float Decode(uint32_t code) { return HalfToFloat(code); }
  __device__ static uint32_t Pair(float first, float second) { return HalfPair(first, second); }
  __device__ static float Rounded(float value) { return HalfToFloat(Pair(value, 0)); }
};

template <>
struct Number<BFloat16> {
  static constexpr int kBits = 16;
  __device__ static float Decode(uint32_t code) { return AsFloat(code << 16); }
  __device__ static uint32_t Pair(float first, float second) { return BFloat16Pair(first, second); }
  __device__ static float Rounded(float value) { return AsFloat(Pair(0, value)); }
};

// double is only ever the precision of a division.
template <>
struct Number<double> {};

template <>
struct Number<int32_t> {
  static constexpr int kBits = 32;
  static constexpr bool kIsInteger = false;  // It lacks the members of `Integer`.
  __device__ static float Decode(uint32_t code) { return float(int32_t(code)); }
};

template <>
struct Number<struct Float8E8M0> {
  static constexpr int kBits = 8;
  __device__ static float Decode(uint32_t code) {
    return AsFloat(code << 23 | (code == 0 || code == 255 ? 1 << 22 : 0));
  }
};

template <typename Format, typename T>
constexpr bool kIs = kSame<Format, Number<T>>;
