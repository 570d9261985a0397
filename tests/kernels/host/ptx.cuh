// Stands in for cuda/ptx.cuh, which a host compiler cannot read.
#pragma once

inline float half_to_float(unsigned short bits) {
  const int exponent = bits >> 10 & 31, mantissa = bits & 1023;
  const float special = mantissa ? NAN : INFINITY;
  const float finite = exponent ? ldexpf(mantissa + 1024, exponent - 25) : ldexpf(mantissa, -24);
  return copysignf(exponent == 31 ? special : finite, bits >> 15 ? -1 : 1);
}

inline unsigned short float_to_half(float value) {
  if (isnan(value)) return 0x7fff;
  const int sign = signbit(value) ? 0x8000 : 0;
  const float magnitude = fabsf(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = max(ilogbf(magnitude), -14);
  return sign | (((exponent + 14) << 10) + int(rintf(ldexpf(magnitude, 10 - exponent))));
}

inline unsigned short float_to_bfloat16(float value) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline bool floats_equal(float a, float b) { return a == b; }

template <class T> void prefetch(const T* address) { __ldg(address); }
