#include "scaling.cuh"

// This Op is y = (x - zero) * scale. The difference and the product are floats, and the product is rounded to Y.
template <typename X, typename S, typename Y> struct Dequantize {
  using In = X;
  using Out = Y;
  using Scale = S;
  using Zero = X;
  static constexpr uint32_t kNoZero = 0;

  struct Factor {
    float scale, zero;
  };

  __device__ static float Operand(uint32_t code) {
    if constexpr (X::kIsInteger) {
      return X::OffsetValue(code);
    } else {
      return X::Decode(code & kLowBits<X::kBits>);
    }
  }

  __device__ static Factor Prepare(uint32_t scale, uint32_t zero) { return {S::Decode(scale), Operand(zero)}; }
  __device__ static bool IsOrdinary(Factor, bool) { return true; }
  __device__ static float Product(uint32_t x, Factor factor) {
    return Multiply(Operand(x) - factor.zero, factor.scale);
  }

  __device__ static uint32_t ConvertExactly(uint32_t x, uint32_t scale, uint32_t zero, bool) {
    const float y = Product(x, Prepare(scale, zero));
    if constexpr (kIs<Y, float>) {
      return AsBits(y);
    } else {
      return Y::Pair(y, 0);
    }
  }

  // This converts the two elements at `bit` of a word. A half holds their differences, so the products round once.
  __device__ __forceinline__ static uint32_t HalfProducts(uint32_t word, int bit, Factor a, Factor b) {
    const int low = bit % 8, high = (bit + X::kBits) % 8;
    const uint32_t places = 1 << low | 1 << (16 + high);
    // Left where it is in its byte, a code c makes the half 1024 + c * 2^place.
    const uint32_t halves = MaskAndFlip(BytePair(word, bit / 8, (bit + X::kBits) / 8), kLowBits<X::kBits> * places,
                                        X::kSign * places | kHalf1024 * kBothHalves);
    const uint32_t units = (15 - low) << 10 | (15 - high) << 26;  // These two halves are 2^-place.
    const uint32_t offsets = HalfPair(kRounder - (1024 >> low) - a.zero, kRounder - (1024 >> high) - b.zero);
    return MultiplyHalfPairs(FmaHalfPairs(halves, units, offsets), HalfPair(a.scale, b.scale));
  }

  // There is one factor for the whole packet, or one for each element.
  template <int N, int F>
  __device__ __forceinline__ static Packet<Y::kBits, N> Convert(const Packet<X::kBits, N>& x,
                                                                const Factor (&factors)[F]) {
    const auto at = [&](int j) { return Product(x.From(j), factors[j % F]); };
    Packet<Y::kBits, N> y;
#pragma unroll
    for (int w = 0; w < y.kWords; ++w) {
      if constexpr (kIs<Y, float>) {
        y.words[w] = AsBits(at(w));
      } else if constexpr (kIs<S, half> && kIs<Y, half> && X::kIsInteger && X::kBits <= 8) {
        y.words[w] = HalfProducts(x.words[w * X::kBits / 16], 2 * w * X::kBits % 32, factors[2 * w % F],
                                  factors[(2 * w + 1) % F]);
      } else {
        y.words[w] = Y::Pair(at(2 * w), at(2 * w + 1));
      }
    }
    return y;
  }
};
