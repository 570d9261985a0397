// This is the inline PTX of quantization. The host tests supply their own <quantize_ptx.cuh>.
// A pair is two 16-bit numbers in a word, the first in the low half.
#pragma once

// This is (bits & mask) ^ flips, for which the compiler would take two instructions if both are constants.
__device__ __forceinline__ unsigned MaskAndFlip(unsigned bits, unsigned mask, unsigned flips) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flips));
  return bits;
}

// This puts two bytes of a word, chosen by number, in the low bytes of a pair.
__device__ __forceinline__ unsigned BytePair(unsigned word, int first, int second) {
  return __byte_perm(word, 0, 0x4040 | first | second << 8);
}

__device__ __forceinline__ unsigned HalfPair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return FloatToHalf(first) | unsigned(FloatToHalf(second)) << 16;
#endif
}

__device__ __forceinline__ unsigned AddHalfPairs(unsigned a, unsigned b) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ unsigned MultiplyHalfPairs(unsigned a, unsigned b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ unsigned FmaHalfPairs(unsigned a, unsigned b, unsigned c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// NaN becomes `low`.
__device__ __forceinline__ unsigned ClampHalfPair(unsigned pair, uint16_t low, uint16_t high) {
#if __CUDA_ARCH__ >= 800
  asm("max.f16x2 %0, %0, %1; min.f16x2 %0, %0, %2;" : "+r"(pair) : "r"(low * 0x10001u), "r"(high * 0x10001u));
  return pair;
#else
  const float least = HalfToFloat(low), most = HalfToFloat(high);
  return HalfPair(fminf(fmaxf(HalfToFloat(pair), least), most), fminf(fmaxf(HalfToFloat(pair >> 16), least), most));
#endif
}

__device__ __forceinline__ unsigned BFloat16Pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return FloatToBFloat16(first) | unsigned(FloatToBFloat16(second)) << 16;
#endif
}

#if __CUDA_ARCH__ >= 890
#define HAS_FLOAT8_CONVERSION
template <int ExponentBits>
__device__ __forceinline__ uint16_t SaturatedFloat8(float value) {
  uint16_t code;
  if constexpr (ExponentBits == 4) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(code) : "f"(value));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(code) : "f"(value));
  }
  return code;
}

__device__ __forceinline__ float E4m3ToFloat(uint16_t code) {
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(code));
  return HalfToFloat(pair);
}
#endif
