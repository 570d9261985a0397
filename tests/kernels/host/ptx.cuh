// This stands in for include/ptx.cuh, which a host compiler cannot read.
#pragma once

inline float HalfToFloat(uint16_t bits) {
  const int exponent = bits >> 10 & 31, mantissa = bits & 1023;
  const float special = mantissa ? NAN : INFINITY;
  const float finite = exponent ? ldexpf(mantissa + 1024, exponent - 25) : ldexpf(mantissa, -24);
  return copysignf(exponent == 31 ? special : finite, bits >> 15 ? -1 : 1);
}

inline uint16_t FloatToHalf(float value) {
  if (isnan(value)) return 0x7fff;
  const int sign = signbit(value) ? 0x8000 : 0;
  const float magnitude = fabsf(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = max(ilogbf(magnitude), -14);
  return sign | (((exponent + 14) << 10) + int(rintf(ldexpf(magnitude, 10 - exponent))));
}

inline float BFloat16ToFloat(uint16_t bits) { return __builtin_bit_cast(float, uint32_t(bits) << 16); }

inline uint16_t FloatToBFloat16(float value) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline bool FloatsEqual(float a, float b) { return a == b; }
inline bool IsAbove(float a, float b) { return a > b; }
inline bool IsAtLeast(float a, float b) { return a >= b; }
inline float Larger(float value, float best) { return value > best || isnan(value) ? value : best; }

template <typename T> void Prefetch(const T* address) { __ldg(address); }

template <typename T> void PrefetchBetween(const T* begin, const T* end) {
  if (begin < end) __ldg(begin), __ldg(end - 1);
}

inline float Add(float a, float b) { return a + b; }
inline float Multiply(float a, float b) { return a * b; }
inline float Divide(float a, float b) { return a / b; }
inline double Widen(float value) { return value; }

template <typename T> const T* Opaque(const T* pointer) { return pointer; }

inline void Publish(uint64_t* slot, uint64_t word) { __stwb(slot, word); }

// Blocks run in order here, so a word that is not yet there never will be.
inline uint64_t Peek(const uint64_t* slot) {
  if (const uint64_t word = __ldcg(slot)) return word;
  fault = fault ? fault : "a wait that never ends";
  return ~0ull;
}

inline uint64_t Poll(const uint64_t* slot) { return __ldcg(slot); }

inline void AddWithCarry(int& whole, uint64_t& fraction, int whole_step, uint64_t step) {
  fraction += step;
  whole = unsigned(whole) + whole_step + (fraction < step);
}
