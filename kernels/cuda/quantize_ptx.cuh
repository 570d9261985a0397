// The inline PTX of quantization. The host tests supply their own <quantize_ptx.cuh>.
// A pair is two 16-bit numbers in a word, the first in the low half.
#pragma once

#include <ptx.cuh>

// CuPy compiles with -ftz, under which the plain operators take a subnormal for zero.
__device__ __forceinline__ float add(float a, float b) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float multiply(float a, float b) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float divide(float a, float b) {
  asm("div.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ double widen(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}

// (bits & mask) ^ flips, for which the compiler would take two instructions if both are constants.
__device__ __forceinline__ unsigned mask_and_flip(unsigned bits, unsigned mask, unsigned flips) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flips));
  return bits;
}

// Two bytes of a word, by number, in the low bytes of a pair.
__device__ __forceinline__ unsigned byte_pair(unsigned word, int first, int second) {
  return __byte_perm(word, 0, 0x4040 | first | second << 8);
}

__device__ __forceinline__ unsigned half_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return float_to_half(first) | unsigned(float_to_half(second)) << 16;
#endif
}

__device__ __forceinline__ unsigned add_half_pairs(unsigned a, unsigned b) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ unsigned multiply_half_pairs(unsigned a, unsigned b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ unsigned fma_half_pairs(unsigned a, unsigned b, unsigned c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// NaN becomes `low`.
__device__ __forceinline__ unsigned clamp_half_pair(unsigned pair, unsigned short low, unsigned short high) {
#if __CUDA_ARCH__ >= 800
  asm("max.f16x2 %0, %0, %1; min.f16x2 %0, %0, %2;" : "+r"(pair) : "r"(low * 0x10001u), "r"(high * 0x10001u));
  return pair;
#else
  const float least = half_to_float(low), most = half_to_float(high);
  return half_pair(fminf(fmaxf(half_to_float(pair), least), most), fminf(fmaxf(half_to_float(pair >> 16), least), most));
#endif
}

#if __CUDA_ARCH__ >= 800
#define HAS_BFLOAT16_CONVERSION
__device__ __forceinline__ unsigned bfloat16_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}
#endif

#if __CUDA_ARCH__ >= 890
#define HAS_FLOAT8_CONVERSION
template <int ExponentBits> __device__ __forceinline__ unsigned short saturated_float8(float value) {
  unsigned short code;
  if constexpr (ExponentBits == 4) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(code) : "f"(value));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(code) : "f"(value));
  }
  return code;
}

__device__ __forceinline__ float e4m3_to_float(unsigned short code) {
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(code));
  return half_to_float(pair);
}
#endif
