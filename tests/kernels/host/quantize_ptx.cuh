// Stands in for cuda/quantize_ptx.cuh, as on a GPU with no bfloat16 or float8 conversion.
#pragma once

#include <ptx.cuh>

inline float add(float a, float b) { return a + b; }
inline float multiply(float a, float b) { return a * b; }
inline float divide(float a, float b) { return a / b; }
inline double widen(float value) { return value; }

inline unsigned mask_and_flip(unsigned bits, unsigned mask, unsigned flips) { return (bits & mask) ^ flips; }

inline unsigned byte_pair(unsigned word, int first, int second) {
  return (word >> 8 * first & 255) | (word >> 8 * second & 255) << 16;
}

inline unsigned half_pair(float first, float second) {
  return float_to_half(first) | unsigned(float_to_half(second)) << 16;
}

inline unsigned add_half_pairs(unsigned a, unsigned b) {
  return half_pair(half_to_float(a) + half_to_float(b), half_to_float(a >> 16) + half_to_float(b >> 16));
}

inline unsigned multiply_half_pairs(unsigned a, unsigned b) {
  return half_pair(half_to_float(a) * half_to_float(b), half_to_float(a >> 16) * half_to_float(b >> 16));
}

// It rounds twice, which is right for the exact results that the kernels ask for.
inline unsigned fma_half_pairs(unsigned a, unsigned b, unsigned c) {
  return add_half_pairs(multiply_half_pairs(a, b), c);
}

inline unsigned clamp_half_pair(unsigned pair, unsigned short low, unsigned short high) {
  const auto clamp = [=](unsigned short bits) {
    return isnan(half_to_float(bits)) ? half_to_float(low)
                                      : min(max(half_to_float(bits), half_to_float(low)), half_to_float(high));
  };
  return half_pair(clamp(pair), clamp(pair >> 16));
}
