// Integers wrap around here. A function for rare operands is not inlined, as a thread would hold many copies of it.
#include "numbers.cuh"
#include "values.cuh"

template <typename T>
struct PReluOp {
  __device__ static WordOf<T> Apply(WordOf<T> word, WordOf<T> slope) {
    const auto x = Decode<T>(word);
    if constexpr (kSame<T, double>) {
      return Encode<T>(x < 0 ? Decode<T>(slope) * x : x);
    } else if constexpr (kIsReal<ValueOf<T>>) {
      return Encode<T>(IsNegative(x) ? Multiply(Decode<T>(slope), x) : x);
    } else {
      return IsNegative(x) ? slope * word : word;
    }
  }
};

// With `Floors` the remainder has the sign of the divisor, and otherwise that of the dividend.
template <typename T, bool Floors>
struct ModOp {
  using Value = ValueOf<T>;

  template <typename Real>
  __device__ static Real RealRemainder(Real a, Real b) {
    const Real rest = fmod(a, b);
    if (!Floors) return rest;
    if (rest == 0) return copysign(Real(0), b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
  }

  __device__ __attribute__((noinline)) static float TinyRemainder(float a, float b) {
    return Narrow(RealRemainder(Widen(a), Widen(b)));
  }

  // A divisor of 0 gives 0, as in NumPy. So does -1, for which the quotient may overflow.
  __device__ static Value IntegerRemainder(Value a, Value b) {
    const Value rest = a % (b == 0 || (kIsSigned<Value> && b == Value(-1)) ? Value(1) : b);
    return Floors && rest != 0 && IsNegative(rest) != IsNegative(b) ? rest + b : rest;
  }

  // Floats hold short integers exactly, and divide them in half the time. The nearest quotient leaves either sign.
  __device__ static WordOf<T> ShortRemainder(WordOf<T> dividend, WordOf<T> divisor) {
    const float a = Number<T>::Decode(dividend), b = fmaxf(fabsf(Number<T>::Decode(divisor)), 1);
    const float rest = fmaf(kRounder - fmaf(a, __fdividef(1, b), kRounder), b, a);
    const float step = copysignf(b, Floors ? Number<T>::Decode(divisor) : a);
    return AsBits((rest * step < 0 ? rest + step : rest) + kRounder);
  }

  __device__ static WordOf<T> Apply(WordOf<T> dividend, WordOf<T> divisor) {
    const Value a = Decode<T>(dividend), b = Decode<T>(divisor);
    if constexpr (kHasFloatSubnormals<T>) {
      if (IsTiny(a) || IsTiny(b)) return Encode<T>(TinyRemainder(a, b));
    }
    if constexpr (kIsReal<Value>) {
      return Encode<T>(RealRemainder(a, b));
    } else if constexpr (sizeof(T) <= 2) {
      return ShortRemainder(dividend, divisor);
    } else {
      return Encode<T>(IntegerRemainder(a, b));
    }
  }
};

// T is the type of the base and of the result, and E that of the exponent.
template <typename T, typename E>
struct PowOp {
  using Word = WordOf<T>;
  using Value = ValueOf<T>;
  using Exponent = ValueOf<E>;

  // A negative exponent gives a fraction, which is truncated. So only 1 and -1 give anything but 0.
  template <typename Integer>
  __device__ static Word IntegerPower(Word base, Integer exponent) {
    if (IsNegative(exponent)) return base == 1 || base == Word(-1) ? (exponent & 1 ? base : 1) : 0;
    Word power = exponent & 1 ? base : 1;
    while (exponent >>= 1) {
      base *= base;
      if (exponent & 1) power *= base;
    }
    return power;
  }

  __device__ __attribute__((noinline)) static Word PowerOfInteger(Word base, double exponent) {
    if (exponent == rint(exponent) && fabs(exponent) < 0x1p63) return IntegerPower(base, int64_t(exponent));
    // pow may fall just short of a whole number, such as the square root of 9.
    const double power = pow(double(Decode<T>(base)), exponent), whole = rint(power);
    return Encode<T>(Value(fabs(power - whole) <= 0x1p-50 * whole ? whole : power));
  }

  __device__ __attribute__((noinline)) static double DoublePower(Value base, Exponent exponent) {
    const double a = AsDouble(base), b = AsDouble(exponent);
    if constexpr (kIsReal<Exponent>) {
      return pow(a, b);
    } else {
      // A double may be too short to tell whether the exponent is odd.
      const double size = pow(fabs(a), b);
      return exponent & 1 ? copysign(size, a) : size;
    }
  }

  __device__ __attribute__((noinline)) static float FloatPower(Value base, Exponent exponent) {
    const float b = float(exponent);
    bool needs_double = IsTiny(base);
    if constexpr (kSame<Exponent, float>) {
      needs_double |= IsTiny(b);
    } else if constexpr (kSame<Exponent, double>) {
      needs_double |= double(b) != exponent;
    } else {
      needs_double |= fabsf(b) >= 0x1p24f;
    }
    return needs_double ? Narrow(DoublePower(base, exponent)) : powf(base, b);
  }

  __device__ static Word Apply(Word word, WordOf<E> exponent_word) {
    const Value base = Decode<T>(word);
    const Exponent exponent = Decode<E>(exponent_word);
    if constexpr (!kIsReal<Value>) {
      if constexpr (kIsReal<Exponent>) {
        return PowerOfInteger(word, AsDouble(exponent));
      } else {
        return IntegerPower(word, exponent);
      }
    } else {
      // Networks mostly square and cube.
      if (exponent == 2 || exponent == 3) return Encode<T>(base * base * (exponent == 3 ? base : 1));
      if constexpr (kSame<Value, double>) {
        return Encode<T>(DoublePower(base, exponent));
      } else {
        // The error of the fast power grows with the exponent.
        const float b = float(exponent);
        const bool is_ordinary = base > 0 && base < 0x1p127f && fabsf(b) <= 64;
        return Encode<T>(kIsCoarse<T> && is_ordinary ? __powf(base, b) : FloatPower(base, exponent));
      }
    }
  }
};
