// docs/kernel-design.md shows why `Convert`, which takes a reciprocal, agrees with `ConvertExactly`, which divides.
#include "scaling.cuh"

// The result is on the same side of every tie as `value`, because its last bit is set if it is inexact.
__device__ __forceinline__ float RoundToOdd(double value) {
  const float near = float(value);
  if (Widen(near) == value || value != value) return near;
  return AsFloat((AsBits(near) - (fabs(Widen(near)) > fabs(value))) | 1);
}

// This Op is y = saturate(x / scale + zero). The operands and the result of the division have the format P.
template <typename X, typename S, typename P, typename Y> struct Quantize {
  using In = X;
  using Out = Y;
  using Scale = S;
  using Zero = Y;
  // float4 and float6 add even a zero point of 0, which turns -0 into 0. Adding -0 changes nothing.
  static constexpr bool kAddsZero = !Y::kIsInteger && Y::kBits < 8;
  static constexpr uint32_t kNoZero = kAddsZero ? Y::kSign : 0;

  struct Factor {
    float scale, reciprocal, zero;
  };

  template <typename From> __device__ static auto Operand(uint32_t code) {
    if constexpr (kIs<P, double>) {
      return kIs<From, int32_t> ? double(int32_t(code)) : Widen(From::Decode(code));
    } else {
      return kSame<From, P> ? From::Decode(code) : P::Rounded(From::Decode(code));
    }
  }

  __device__ static float ZeroValue(uint32_t code) {
    return !Y::kIsInteger && !kAddsZero && code == 0 ? AsFloat(1u << 31) : Y::Decode(code);
  }

  __device__ static uint32_t ConvertExactly(uint32_t x, uint32_t scale, uint32_t zero_code, bool saturate) {
    const float zero = ZeroValue(zero_code);
    if constexpr (kIs<P, double>) {
      const double quotient = Operand<X>(x) / Operand<S>(scale);
      if constexpr (Y::kIsInteger) {
        return Y::Encode(float(rint(quotient)), zero);
      } else {
        return Y::Encode(RoundToOdd(quotient + Widen(zero)), saturate);
      }
    } else {
      const float quotient = P::Rounded(Divide(Operand<X>(x), Operand<S>(scale)));
      if constexpr (Y::kIsInteger) {
        return Y::Encode(quotient, zero);
      } else {
        return Y::Encode(P::Rounded(Add(quotient, zero)), saturate);
      }
    }
  }

  __device__ static Factor Prepare(uint32_t scale, uint32_t zero) {
    return {Operand<S>(scale), 1.0f / Operand<S>(scale), ZeroValue(zero)};
  }

  __device__ static bool IsOrdinary(Factor factor, bool saturate) {
    if constexpr (Y::kIsInteger && kIs<P, half>) return true;
    const bool is_moderate = fabsf(factor.scale) >= 0x1p-60f && fabsf(factor.scale) <= 0x1p40f;
    return is_moderate && (Y::kIsInteger || (factor.zero == 0 && (saturate || Y::kBits < 8)));
  }

  // Once it is rounded to P, this estimate gives the code that the true quotient does.
  __device__ static float Quotient(uint32_t code, Factor factor) {
    const float x = Operand<X>(code), estimate = Multiply(x, factor.reciprocal);
    constexpr bool kSeesSubnormalHalves = kIs<P, half> && !Y::kIsInteger && Y::kExponentBits != 4;
    if constexpr (kIs<S, Float8E8M0> || !(kIs<P, float> || kSeesSubnormalHalves)) {
      return estimate;
    } else if constexpr (kIs<P, float> && kAddsZero) {
      return Divide(x, factor.scale);  // Whether it underflows decides the sign of a zero.
    } else {
      const float corrected = fmaf(fmaf(-factor.scale, estimate, x), factor.reciprocal, estimate);
      return fabsf(estimate) < 0x1p20f && (Y::kIsInteger || fabsf(estimate) > 0x1p-30f) ? corrected : estimate;
    }
  }

  // There is one factor for the whole packet, or one for each element.
  template <int N, int F>
  __device__ __forceinline__ static Packet<Y::kBits, N> Convert(const Packet<X::kBits, N>& x,
                                                                const Factor (&factors)[F]) {
    const auto at = [&](int j) { return Quotient(x.Get(j), factors[j % F]); };
    Packet<Y::kBits, N> y{};
    if constexpr (kIs<P, half> && Y::kIsInteger && Y::kBits <= 8 && Y::kBits * N % 32 == 0) {
      // This is Integer::Encode for two elements at a time. A pair's elements are 16 bits apart in y.
      constexpr int kApart = 16 / Y::kBits;
      constexpr uint32_t kBase = kHalf1536 * kBothHalves;
#pragma unroll
      for (int w = 0; w < y.kWords; ++w) {
#pragma unroll
        for (int k = 0; k < kApart; ++k) {
          const int a = 2 * kApart * w + k, b = a + kApart;
          const uint32_t zeros = HalfPair(factors[a % F].zero - Y::kLow, factors[b % F].zero - Y::kLow);
          const uint32_t sums = AddHalfPairs(AddHalfPairs(HalfPair(at(a), at(b)), kBase), zeros);
          const uint32_t above_low = ClampHalfPair(sums, kHalf1536, kHalf1536 + kLowBits<Y::kBits>) - kBase;
          y.words[w] += above_low << k * Y::kBits;
        }
        y.words[w] ^= Y::kSign * (~0u / kLowBits<Y::kBits>);
      }
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if constexpr (Y::kIsInteger) {
          y.Put(j, Y::Encode(P::Rounded(at(j)), factors[j % F].zero));
        } else {
          y.Put(j, Y::Encode(kAddsZero ? Add(P::Rounded(at(j)), factors[j % F].zero) : P::Rounded(at(j)), true));
        }
      }
    }
    return y;
  }
};
