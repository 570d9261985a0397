#include "values.cuh"

// rint rounds halves to even. Its result, like that of the next two, is always a number that T holds.
template <typename T>
struct RoundOp {
  __device__ static WordOf<T> Apply(WordOf<T> x) { return EncodeExact<T>(rint(Decode<T>(x))); }
};

template <typename T>
struct CeilOp {
  __device__ static WordOf<T> Apply(WordOf<T> x) { return EncodeExact<T>(RoundedUp(Decode<T>(x))); }
};

template <typename T>
struct FloorOp {
  __device__ static WordOf<T> Apply(WordOf<T> x) { return EncodeExact<T>(RoundedDown(Decode<T>(x))); }
};

// Zero and NaN stay as they are.
template <typename T>
struct SignOp {
  __device__ static WordOf<T> Apply(WordOf<T> word) {
    using Value = ValueOf<T>;
    const Value x = Decode<T>(word);
    const Value unless_positive = IsNegative(x) ? Value(-1) : x;
    return EncodeExact<T>(IsLess(Value(0), x) ? Value(1) : unless_positive);
  }
};

template <typename T>
struct ReciprocalOp {
  __device__ static WordOf<T> Apply(WordOf<T> word) {
    const auto x = Decode<T>(word);
    if constexpr (kHasFloatSubnormals<T>) {
      return Encode<T>(Divide(1.0f, x));
    } else if constexpr (kIsCoarse<T>) {
      return Encode<T>(__fdividef(1.0f, x));
    } else {
      return Encode<T>(1 / x);
    }
  }
};

template <typename T>
struct LogOp {
  __device__ static ValueOf<T> Log(ValueOf<T> x) {
    if constexpr (kIsCoarse<T>) {
      return __logf(x);
    } else {
      return log(x);
    }
  }

  __device__ static WordOf<T> Apply(WordOf<T> word) {
    const auto x = Decode<T>(word);
    if constexpr (kHasFloatSubnormals<T>) {
      constexpr float kScale = 0x1p24f, kLogOfScale = 16.635532f;
      const bool is_tiny = fabsf(x) < 0x1p-126f;
      return Encode<T>(Log(is_tiny ? Multiply(x, kScale) : x) - (is_tiny ? kLogOfScale : 0));
    } else if constexpr (kSame<T, double>) {
      // CUDA's logarithm would give -inf for a negative subnormal, and not NaN.
      return Encode<T>(Log(x < 0 ? -1 : x));
    } else {
      return Encode<T>(Log(x));
    }
  }
};

template <typename T>
struct ErfOp {
  __device__ static WordOf<T> Apply(WordOf<T> word) {
    using Value = ValueOf<T>;
    const Value x = Decode<T>(word);
    if constexpr (kIsReal<Value>) {
      return Encode<T>(erf(x));
    } else {
      // ONNX's reference truncates a float, which has reached 1 at 4.
      return Encode<T>((x >= 4) - (kIsSigned<T> && IsAtMost(x, Value(-4))));
    }
  }
};

// NaN stays as it is.
template <typename T>
struct ReluOp {
  __device__ static WordOf<T> Apply(WordOf<T> x) { return IsNegative(Decode<T>(x)) ? 0 : x; }
};

template <typename T>
struct LeakyReluOp {
  float alpha;

  __device__ WordOf<T> Apply(WordOf<T> word) const {
    const auto x = Decode<T>(word);
    if constexpr (kSame<T, double>) {
      return Encode<T>(x < 0 ? Widen(alpha) * x : x);
    } else {
      return Encode<T>(IsNegative(x) ? Multiply(alpha, x) : x);
    }
  }
};

template <typename T>
struct GeluOp {
  // This is the normal distribution function to within 1e-7, by formula 26.2.17 of Abramowitz and Stegun.
  __device__ static float CoarseNormal(float x) {
    const float t = __fdividef(1.0f, fmaf(0.2316419f, fabsf(x), 1.0f));
    const float series = 0.1274148f + t * (-0.14224837f + t * (0.71070687f + t * (-0.726576f + t * 0.5307027f)));
    const float tail = t * series * __expf(-0.5f * x * x);
    return x < 0 ? tail : 1 - tail;
  }

  __device__ static WordOf<T> Apply(WordOf<T> word) {
    using Value = ValueOf<T>;
    const Value x = Decode<T>(word);
    if constexpr (kIsCoarse<T>) {
      return Encode<T>(x * CoarseNormal(x));
    } else {
      return Encode<T>(Value(0.5) * x * (1 + erf(x * Value(0.70710678118654752))));
    }
  }
};

// (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), in which nothing cancels.
template <typename T>
struct TanhGeluOp {
  __device__ static WordOf<T> Apply(WordOf<T> word) {
    using Value = ValueOf<T>;
    constexpr double kLinear = -2 * 0.79788456080286536, kCubic = kLinear * 0.044715;
    const Value x = Decode<T>(word), exponent = x * (Value(kLinear) + Value(kCubic) * x * x);
    if constexpr (kSame<T, double>) {
      return Encode<T>(x / (1 + exp(exponent)));
    } else {
      return Encode<T>(__fdividef(x, 1 + __expf(exponent)));
    }
  }
};
