// This stands in for include/quantize_ptx.cuh, as on a GPU with no bfloat16 or float8 conversion.
#pragma once

inline unsigned MaskAndFlip(unsigned bits, unsigned mask, unsigned flips) { return (bits & mask) ^ flips; }

inline unsigned BytePair(unsigned word, int first, int second) {
  return (word >> 8 * first & 255) | (word >> 8 * second & 255) << 16;
}

inline unsigned HalfPair(float first, float second) {
  return FloatToHalf(first) | unsigned(FloatToHalf(second)) << 16;
}

inline unsigned BFloat16Pair(float first, float second) {
  return FloatToBFloat16(first) | unsigned(FloatToBFloat16(second)) << 16;
}

inline unsigned AddHalfPairs(unsigned a, unsigned b) {
  return HalfPair(HalfToFloat(a) + HalfToFloat(b), HalfToFloat(a >> 16) + HalfToFloat(b >> 16));
}

inline unsigned MultiplyHalfPairs(unsigned a, unsigned b) {
  return HalfPair(HalfToFloat(a) * HalfToFloat(b), HalfToFloat(a >> 16) * HalfToFloat(b >> 16));
}

// It rounds twice, which is right for the exact results that the kernels ask for.
inline unsigned FmaHalfPairs(unsigned a, unsigned b, unsigned c) {
  return AddHalfPairs(MultiplyHalfPairs(a, b), c);
}

inline unsigned ClampHalfPair(unsigned pair, uint16_t low, uint16_t high) {
  const auto clamp = [=](uint16_t bits) {
    return isnan(HalfToFloat(bits)) ? HalfToFloat(low)
                                      : min(max(HalfToFloat(bits), HalfToFloat(low)), HalfToFloat(high));
  };
  return HalfPair(clamp(pair), clamp(pair >> 16));
}
