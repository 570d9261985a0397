// docs/quantization.md shows why `convert`, which multiplies by a reciprocal, agrees with `exactly`, which divides.
#include "scaling.cuh"

// A float with the same side of every tie as `value`: where it is inexact, its last bit is set.
__device__ __forceinline__ float sticky_float(double value) {
  const float near = float(value);
  if (widen(near) == value || value != value) return near;
  return as_float((as_bits(near) - (fabs(widen(near)) > fabs(value))) | 1);
}

// y = saturate(x / scale + zero), where the operands and the result of the division have the format P.
template <class X, class S, class P, class Y> struct Quantize {
  using In = X;
  using Out = Y;
  using Scale = S;
  using Zero = Y;
  // float4 and float6 add even a zero point of 0, which turns -0 into 0. Adding -0 changes nothing.
  static constexpr bool ADDS_ZERO = !Y::IS_INTEGER && Y::BITS < 8;
  static constexpr u32 NO_ZERO = ADDS_ZERO ? Y::SIGN : 0;

  struct Factor {
    float scale, reciprocal, zero;
  };

  template <class From> __device__ static auto operand(u32 code) {
    if constexpr (SAME<P, F64>) {
      return SAME<From, I32> ? double(i32(code)) : widen(From::value(code));
    } else {
      return SAME<From, P> ? From::value(code) : P::rounded(From::value(code));
    }
  }

  __device__ static float zero_value(u32 code) {
    return !Y::IS_INTEGER && !ADDS_ZERO && code == 0 ? as_float(1u << 31) : Y::value(code);
  }

  __device__ static u32 exactly(u32 x, u32 scale, u32 zero_code, bool saturate) {
    const float zero = zero_value(zero_code);
    if constexpr (SAME<P, F64>) {
      const double quotient = operand<X>(x) / operand<S>(scale);
      if constexpr (Y::IS_INTEGER) {
        return Y::encode(float(rint(quotient)), zero);
      } else {
        return Y::encode(sticky_float(quotient + widen(zero)), saturate);
      }
    } else {
      const float quotient = P::rounded(divide(operand<X>(x), operand<S>(scale)));
      if constexpr (Y::IS_INTEGER) {
        return Y::encode(quotient, zero);
      } else {
        return Y::encode(P::rounded(add(quotient, zero)), saturate);
      }
    }
  }

  __device__ static Factor prepare(u32 scale, u32 zero) {
    return {operand<S>(scale), 1.0f / operand<S>(scale), zero_value(zero)};
  }

  __device__ static bool is_ordinary(Factor factor, bool saturate) {
    if constexpr (Y::IS_INTEGER && SAME<P, F16>) return true;
    const bool is_moderate = fabsf(factor.scale) >= 0x1p-60f && fabsf(factor.scale) <= 0x1p40f;
    return is_moderate && (Y::IS_INTEGER || (factor.zero == 0 && (saturate || Y::BITS < 8)));
  }

  // Once rounded to P, it gives the code that the true quotient does.
  __device__ static float quotient(u32 code, Factor factor) {
    const float x = operand<X>(code), estimate = multiply(x, factor.reciprocal);
    constexpr bool SEES_SUBNORMAL_HALVES = SAME<P, F16> && !Y::IS_INTEGER && Y::EXPONENT_BITS != 4;
    if constexpr (SAME<S, E8M0> || !(SAME<P, F32> || SEES_SUBNORMAL_HALVES)) {
      return estimate;
    } else if constexpr (SAME<P, F32> && ADDS_ZERO) {
      return divide(x, factor.scale);  // whether it underflows decides the sign of a zero
    } else {
      const float corrected = fmaf(fmaf(-factor.scale, estimate, x), factor.reciprocal, estimate);
      return fabsf(estimate) < 0x1p20f && (Y::IS_INTEGER || fabsf(estimate) > 0x1p-30f) ? corrected : estimate;
    }
  }

  // With one factor for all, or one for each element.
  template <int N, int F>
  __device__ __forceinline__ static Packet<Y::BITS, N> convert(const Packet<X::BITS, N>& x, const Factor (&factors)[F]) {
    const auto at = [&](int j) { return quotient(x.get(j), factors[j % F]); };
    Packet<Y::BITS, N> y{};
    if constexpr (SAME<P, F16> && Y::IS_INTEGER && Y::BITS <= 8 && Y::BITS * N % 32 == 0) {
      // Integer::encode, two at a time. A pair's elements are 16 bits apart in y.
      constexpr int APART = 16 / Y::BITS;
      constexpr u32 BASE = HALF_1536 * BOTH_HALVES;
#pragma unroll
      for (int w = 0; w < y.WORDS; ++w) {
#pragma unroll
        for (int k = 0; k < APART; ++k) {
          const int a = 2 * APART * w + k, b = a + APART;
          const u32 zeros = half_pair(factors[a % F].zero - Y::LOW, factors[b % F].zero - Y::LOW);
          const u32 sums = add_half_pairs(add_half_pairs(half_pair(at(a), at(b)), BASE), zeros);
          const u32 above_low = clamp_half_pair(sums, HALF_1536, HALF_1536 + LOW_BITS<Y::BITS>) - BASE;
          y.words[w] += above_low << k * Y::BITS;
        }
        y.words[w] ^= Y::SIGN * (~0u / LOW_BITS<Y::BITS>);
      }
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if constexpr (Y::IS_INTEGER) {
          y.put(j, Y::encode(P::rounded(at(j)), factors[j % F].zero));
        } else {
          y.put(j, Y::encode(ADDS_ZERO ? add(P::rounded(at(j)), factors[j % F].zero) : P::rounded(at(j)), true));
        }
      }
    }
    return y;
  }
};
