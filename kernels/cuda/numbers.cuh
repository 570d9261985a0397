// The number formats of quantization. Each has a width in `BITS`, and gives the `value` of a code.
// A real format can be `rounded` to, and a quantized one can `encode`.
#pragma once

#include <quantize_ptx.cuh>

#include "packing.cuh"

template <class A, class B> constexpr bool SAME = false;
template <class A> constexpr bool SAME<A, A> = true;

__device__ __forceinline__ float as_float(u32 bits) { return bit_cast<float>(bits); }
__device__ __forceinline__ u32 as_bits(float value) { return bit_cast<u32>(value); }

struct F32 {
  static constexpr int BITS = 32;
  __device__ static float value(u32 code) { return as_float(code); }
  __device__ static float rounded(float value) { return value; }
};

struct F16 {
  static constexpr int BITS = 16;
  __device__ static float value(u32 code) { return half_to_float(code); }
  __device__ static u32 pair(float first, float second) { return half_pair(first, second); }
  __device__ static float rounded(float value) { return half_to_float(pair(value, 0)); }
};

struct BF16 {
  static constexpr int BITS = 16;
  __device__ static float value(u32 code) { return as_float(code << 16); }
#ifdef HAS_BFLOAT16_CONVERSION
  __device__ static u32 pair(float first, float second) { return bfloat16_pair(first, second); }
#else
  __device__ static u32 code(float value) {
    return value != value ? 0x7fff : (as_bits(value) + 0x7fff + (as_bits(value) >> 16 & 1)) >> 16;
  }
  __device__ static u32 pair(float first, float second) { return code(first) | code(second) << 16; }
#endif
  __device__ static float rounded(float value) { return as_float(pair(0, value)); }
};

// Only ever the precision of a division.
struct F64 {
  static constexpr int BITS = 64;
};

struct I32 {
  static constexpr int BITS = 32;
  static constexpr bool IS_INTEGER = false;  // not an `Integer`
  __device__ static float value(u32 code) { return float(i32(code)); }
};

struct E8M0 {
  static constexpr int BITS = 8;
  __device__ static float value(u32 code) { return as_float(code << 23 | (code == 0 || code == 255 ? 1 << 22 : 0)); }
};

// Floats of this size are whole numbers, so adding it rounds to even, and leaves an integer in the low bits.
constexpr float WHOLE = 0x1.8p23f;
constexpr u32 WHOLE_BITS = 0x4b400000;

// Halves count in ones from 1024 to 2047.
constexpr u32 HALF_1024 = 0x6400, HALF_1536 = 0x6600;
constexpr u32 BOTH_HALVES = 0x10001;

template <int Bits, bool Signed> struct Integer {
  static constexpr int BITS = Bits, EXPONENT_BITS = 0;
  static constexpr bool IS_INTEGER = true;
  static constexpr u32 SIGN = Signed ? 1 << (Bits - 1) : 0;
  static constexpr float LOW = -float(SIGN), HIGH = LOW + LOW_BITS<Bits>;

  // The value plus OFFSET, which cancels in a difference. Bits above the code are ignored.
  static constexpr float OFFSET = WHOLE - LOW;
  __device__ static float offset_value(u32 code) {
    return as_float(mask_and_flip(code, LOW_BITS<Bits>, SIGN | WHOLE_BITS));
  }
  __device__ static float value(u32 code) { return offset_value(code) - OFFSET; }

  // Round, add, saturate. Where the first sum is not a whole number, it is far out of range. NaN gives LOW.
  __device__ static u32 encode(float quotient, float zero) {
    return as_bits(fminf(fmaxf((quotient + WHOLE) + zero, WHOLE + LOW), WHOLE + HIGH)) & LOW_BITS<Bits>;
  }
};

enum Specials {
  NONE,  // every code is a number
  FN,    // the highest magnitude is NaN
  FNUZ,  // the code of -0 is NaN, and the bias is one more
  IEEE,  // the highest exponent holds infinity and NaN
};

template <int E, int M, Specials Kind> struct Minifloat {
  static constexpr int BITS = 1 + E + M, EXPONENT_BITS = E, BIAS = (1 << (E - 1)) - (Kind != FNUZ);
  static constexpr bool IS_INTEGER = false;
  static constexpr u32 SIGN = 1 << (E + M), MOST = SIGN - 1 - (Kind == FN ? 1 : Kind == IEEE ? 1 << M : 0);
  static constexpr u32 NOT_A_NUMBER = Kind == FNUZ ? SIGN : Kind == NONE ? MOST : SIGN - 1;

  __device__ static float value(u32 code) {
    if constexpr (Kind == IEEE) return half_to_float(code << 8);
#ifdef HAS_FLOAT8_CONVERSION
    if constexpr (Kind == FN) return e4m3_to_float(code);
#endif
    // In a float's fields the code is its value over a power of two, even if it is subnormal.
    const float small = as_float((code & SIGN) << (32 - BITS) | (code & ~SIGN) << (23 - M));
    const bool is_nan = Kind != NONE && (Kind == FN ? code & ~SIGN : code) == NOT_A_NUMBER;
    return is_nan ? as_float(~0u) : multiply(small, as_float((254 - BIAS) << 23));
  }

  // As Cast does. A format with no NaN always saturates, and takes NaN for its largest number.
  __device__ static u32 encode(float value, bool saturate) {
#ifdef HAS_FLOAT8_CONVERSION
    if constexpr (Kind == FN || Kind == IEEE) {
      if (saturate) return saturated_float8<E>(value);
    }
#endif
    constexpr u32 LEAST_NORMAL = (128 - BIAS) << 23;
    const float size = fminf(fabsf(value), 0x1p20f);
    const u32 binade = max(as_bits(size) & 0x7f800000, LEAST_NORMAL);
    // The last place of this float is the format's in that binade, so the sum rounds as the format does.
    const u32 carrier = binade + ((23 - M) << 23);
    const u32 magnitude = as_bits(size + as_float(carrier)) - carrier + ((binade - LEAST_NORMAL) >> (23 - M));
    const u32 code = min(magnitude, MOST + (Kind != NONE && !saturate));
    if (value != value) return NOT_A_NUMBER;
    return Kind == FNUZ && code == 0 ? 0 : code | (as_bits(value) >> (32 - BITS) & SIGN);
  }
};
