#include "numbers.cuh"
#include "values.cuh"

// C++ computes with the standard types. The others are the formats of numbers.cuh, whose codes travel in bytes.
template <typename T>
struct Standard {
  __device__ static ValueOf<T> Read(WordOf<T> word) {
    if constexpr (kSame<T, bool>) {
      return word != 0;
    } else {
      return Decode<T>(word);
    }
  }
};

template <typename T>
struct ShortInteger {
  static constexpr int kBits = Number<T>::kBits;

  __device__ static int32_t Read(uint8_t code) {
    return int32_t((code & kLowBits<kBits>)^Number<T>::kSign) - int32_t(Number<T>::kSign);
  }
};

template <typename T>
struct ShortFloat {
  __device__ static float Read(uint8_t code) { return Number<T>::Decode(code & kLowBits<Number<T>::kBits>); }
};

// A float is truncated. The result of one that is out of range is undefined, and mostly wraps as an integer's does.
template <typename Integer, typename Value>
__device__ __forceinline__ Integer AsInteger(Value value) {
  if constexpr (!kIsReal<Value>) {
    return Integer(value);
  } else if constexpr (kSame<Integer, uint64_t>) {
    return value < 0 ? Integer(int64_t(value)) : Integer(value);
  } else if constexpr (kSame<Integer, uint32_t> || kSame<Integer, int64_t>) {
    return Integer(int64_t(value));
  } else {
    return Integer(int32_t(value));
  }
}

// An inexact result is the odd one of its two neighbours. Rounding that to a shorter format is like rounding once.
template <typename Value>
__device__ __forceinline__ float RoundedToOdd(Value value) {
  if constexpr (kSame<Value, double>) {
    const float nearest = Narrow(value);
    const double size = fabs(value), rounded = fabs(Widen(nearest));
    return rounded < size || rounded > size ? AsFloat((AsBits(nearest) - (rounded > size)) | 1) : nearest;
  } else if constexpr (kSame<Value, float> || sizeof(Value) < 4) {
    return float(value);
  } else if constexpr (sizeof(Value) == 4) {
    return RoundedToOdd(double(value));
  } else {
    // A double holds 53 bits, so the 11 below them leave only a trace.
    const bool is_long = uint64_t(IsNegative(value) ? ~value : value) >> 53;
    return RoundedToOdd(double(is_long && value & 0x7ff ? (value & ~Value(0x7ff)) | 0x800 : value));
  }
}

// An Op of Cast reads a value in the way of `From`, and writes it in the way of `To`.
template <typename From, typename To>
struct CastOp {
  uint32_t saturates, saturates_infinity;
  uint32_t increment;  // Added to the bits of a float, this carries into the exponent when float8e8m0 rounds up.

  template <typename Word>
  __device__ auto Apply(Word word) const { return Write(To{}, From::Read(word)); }

  template <typename T, typename Value>
  __device__ static WordOf<T> Write(Standard<T>, Value value) {
    if constexpr (kSame<T, bool>) {
      return !AreEqual(value, Value(0));
    } else if constexpr (kSame<T, double>) {
      return Encode<T>(AsDouble(value));
    } else if constexpr (kSame<T, float> && kSame<Value, double>) {
      return Encode<T>(Narrow(value));
    } else if constexpr (kSame<T, float>) {
      return Encode<T>(float(value));
    } else if constexpr (kSame<T, BFloat16>) {
      return Encode<T>(RoundedToOdd(value));
    } else if constexpr (kSame<T, half>) {
      return Encode<T>(ForShortRange(value));
    } else {
      return Encode<T>(AsInteger<T>(value));
    }
  }

  template <typename T, typename Value>
  __device__ static uint8_t Write(ShortInteger<T>, Value value) {
    return AsInteger<int32_t>(value) & kLowBits<Number<T>::kBits>;
  }

  template <typename T, typename Value>
  __device__ uint8_t Write(ShortFloat<T>, Value value) const {
    if constexpr (kSame<T, Float8E8M0>) {
      return PowerOfTwo(AsBits(RoundedToOdd(value)) & 0x7fffffff);
    } else {
      const float x = ForShortRange(value);
      constexpr bool kIsFnuz = Number<T>::kNotANumber == Number<T>::kSign;
      return Number<T>::Encode(x, kIsFnuz && fabsf(x) > 0x1.fffffep127f ? saturates_infinity : saturates);
    }
  }

  // A float holds every integer that is within the range of a half, or of any shorter format.
  template <typename Value>
  __device__ static float ForShortRange(Value value) {
    if constexpr (kSame<Value, double>) {
      return RoundedToOdd(value);
    } else {
      return float(value);
    }
  }

  // This gives the code of float8e8m0 for the bits of a positive float. The least power is a subnormal float.
  __device__ uint8_t PowerOfTwo(uint32_t bits) const {
    constexpr uint32_t kLeast = 1 << 22, kGreatest = 254 << 23, kInfinity = 255 << 23, kNotANumber = 255;
    if (bits > kInfinity || (!saturates && (bits < kLeast || bits > kGreatest))) return kNotANumber;
    bits = min(max(bits, kLeast), kGreatest);
    return ((bits < 2 * kLeast ? 2 * (bits - kLeast) : bits) + increment) >> 23;
  }
};

template <typename Op>
struct PackedCastParams {
  uint64_t x_bits, y_bits;  // The whole tensors have these sizes.
  Op op;
};

// This serves a cast in which either side is packed. Both are contiguous and aligned.
// A thread converts `Packets` packets of N elements, which fill whole bytes on each side.
template <typename Op, int YBits, int XBits, int N, int Packets, typename Index>
__global__ void PackedCastKernel(uint8_t* y, const uint8_t* x, const PackedCastParams<Op> params) {
  using In = Packet<XBits, N>;
  using Out = Packet<YBits, N>;
  using InWord = typename WordBits<(XBits + 7) / 8>::Type;
  using OutWord = typename WordBits<(YBits + 7) / 8>::Type;
  const auto convert = [op = params.op](const In& in) {
    Out out{};
    Pack<OutWord, N> words;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      if constexpr (XBits == 64) {
        words.at[j] = op.Apply(SameBits<Pack<InWord, N>>(in).at[j]);
      } else {
        words.at[j] = op.Apply(InWord(in.Get(j)));
      }
      if constexpr (YBits < 16) out.Put(j, words.at[j]);
    }
    if constexpr (YBits >= 16) out = SameBits<Out>(words);
    return out;
  };

  const Index step = blockDim.x, first = Index(blockIdx.x) * step * Packets + Index(threadIdx.x);
  if (uint64_t(first + (Packets - 1) * step + 1) * (XBits * N) <= params.x_bits) {
    In packets[Packets];
#pragma unroll
    for (int p = 0; p < Packets; ++p) packets[p].Load(x, first + p * step);
#pragma unroll
    for (int p = 0; p < Packets; ++p) convert(packets[p]).Store(y, first + p * step);
    return;
  }

  // The threads at the end move a byte at a time, and clear the spare bits of the last.
#pragma unroll 1
  for (int p = 0; p < Packets; ++p) {
    const uint64_t number = first + p * step;
    In in{};
#pragma unroll
    for (int k = 0; k < In::kBytes; ++k) {
      const uint64_t byte = number * In::kBytes + k;
      if (8 * byte < params.x_bits) in.words[k / 4] |= uint32_t(__ldg(x + byte)) << k % 4 * 8;
    }
    const Out out = convert(in);
#pragma unroll
    for (int k = 0; k < Out::kBytes; ++k) {
      const uint64_t byte = number * Out::kBytes + k;
      const int64_t bits_left = params.y_bits - 8 * byte;
      const uint32_t mask = bits_left < 8 ? (1 << (bits_left & 7)) - 1 : 255;
      if (bits_left > 0) __stwb(y + byte, uint8_t(out.words[k / 4] >> k % 4 * 8 & mask));
    }
  }
}
