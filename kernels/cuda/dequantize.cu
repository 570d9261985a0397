#include "scaling.cuh"

// y = (x - zero) * scale. The difference and the product are floats, and the product is then rounded to Y.
template <class X, class S, class Y> struct Dequantize {
  using In = X;
  using Out = Y;
  using Scale = S;
  using Zero = X;
  static constexpr u32 NO_ZERO = 0;

  struct Factor {
    float scale, zero;
  };

  __device__ static float operand(u32 code) {
    if constexpr (X::IS_INTEGER) {
      return X::offset_value(code);
    } else {
      return X::value(code & LOW_BITS<X::BITS>);
    }
  }

  __device__ static Factor prepare(u32 scale, u32 zero) { return {S::value(scale), operand(zero)}; }
  __device__ static bool is_ordinary(Factor, bool) { return true; }
  __device__ static float product(u32 x, Factor factor) { return multiply(operand(x) - factor.zero, factor.scale); }

  __device__ static u32 exactly(u32 x, u32 scale, u32 zero, bool) {
    const float y = product(x, prepare(scale, zero));
    if constexpr (SAME<Y, F32>) {
      return as_bits(y);
    } else {
      return Y::pair(y, 0);
    }
  }

  // The two elements at `bit` of a word. A half holds their differences exactly, so the products round just once.
  __device__ __forceinline__ static u32 half_products(u32 word, int bit, Factor a, Factor b) {
    const int low = bit % 8, high = (bit + X::BITS) % 8;
    const u32 places = 1 << low | 1 << (16 + high);
    // Left where it is in its byte, a code c makes the half 1024 + c * 2^place.
    const u32 halves = mask_and_flip(byte_pair(word, bit / 8, (bit + X::BITS) / 8), LOW_BITS<X::BITS> * places,
                                     X::SIGN * places | HALF_1024 * BOTH_HALVES);
    const u32 units = (15 - low) << 10 | (15 - high) << 26;  // 2^-place
    const u32 offsets = half_pair(WHOLE - (1024 >> low) - a.zero, WHOLE - (1024 >> high) - b.zero);
    return multiply_half_pairs(fma_half_pairs(halves, units, offsets), half_pair(a.scale, b.scale));
  }

  // With one factor for all, or one for each element.
  template <int N, int F>
  __device__ __forceinline__ static Packet<Y::BITS, N> convert(const Packet<X::BITS, N>& x, const Factor (&factors)[F]) {
    const auto at = [&](int j) { return product(x.from(j), factors[j % F]); };
    Packet<Y::BITS, N> y;
#pragma unroll
    for (int w = 0; w < y.WORDS; ++w) {
      if constexpr (SAME<Y, F32>) {
        y.words[w] = as_bits(at(w));
      } else if constexpr (SAME<S, F16> && SAME<Y, F16> && X::IS_INTEGER && X::BITS <= 8) {
        y.words[w] = half_products(x.words[w * X::BITS / 16], 2 * w * X::BITS % 32, factors[2 * w % F],
                                   factors[(2 * w + 1) % F]);
      } else {
        y.words[w] = Y::pair(at(2 * w), at(2 * w + 1));
      }
    }
    return y;
  }
};
