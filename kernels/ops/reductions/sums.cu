// These reducers add or multiply.
#include "reals.cuh"
#include "reduce.cuh"

enum Term : uint64_t { kValue,
                       kMagnitude,
                       kSquare };
enum Ending : uint64_t { kTotal,
                         kMean,
                         kLogarithm };

template <typename T>
struct FloatSum {
  using Element = T;
  using Result = WordOf<T>;
  using Value = ValueOf<T>;
  using State = Sum<T>;
  Term term;
  Ending ending;
  Value weight, total_weight;  // A mean weighs each value with a power of two, so that its sum cannot overflow.

  __device__ State Start() const { return State::Empty(); }
  __device__ State Take(State state, Value value, int64_t) const {
    const Value factor = term == kSquare ? value : term == kMagnitude ? Value(copysign(weight, value))
                                                                      : weight;
    return {MultiplyAdd(value, factor, state.total)};
  }
  __device__ State Merge(State a, State b) const { return a.Then(b); }
  __device__ Result Finish(State state) const {
    if (ending == kLogarithm) return Encode<T>(Value(log(state.total)));
    return Encode<T>(ending == kMean ? Over(state.total, total_weight) : state.total);
  }
};

// The sum has 128 bits, so a mean is exact even where the total wraps.
template <typename T>
struct IntegerSum {
  using Element = T;
  using Result = WordOf<T>;
  struct State {
    uint64_t low, high;
  };
  Term term;
  Ending ending;
  uint64_t count;

  __device__ State Start() const { return {0, 0}; }
  __device__ State Take(State state, T value, int64_t) const {
    const bool is_negative = T(-1) < T(1) && int64_t(value) < 0;
    Result changed = value;
    if (term != kValue) changed = term == kSquare ? changed * changed : is_negative ? 0 - changed
                                                                                    : changed;
    return Merge(state, {uint64_t(T(changed)), is_negative ? ~0ull : 0});
  }
  __device__ State Merge(State a, State b) const { return {a.low + b.low, a.high + b.high + (a.low + b.low < a.low)}; }
  __device__ Result Finish(State state) const {
    if (ending == kTotal || (ending == kMean && count == 0)) return Result(state.low);
    const bool is_negative = int64_t(state.high) < 0;
    if (ending == kLogarithm) return EncodeReal<T>(log(is_negative ? 0.0 : state.high * 0x1p64 + state.low));
    const uint64_t quotient = Quotient(is_negative ? Merge({~state.low, ~state.high}, {1, 0}) : state);
    return Result(is_negative ? 0 - quotient : quotient);
  }

  // This is long division, in digits of 16 bits. No tensor has 2^48 elements, so a remainder has room for a digit.
  __device__ uint64_t Quotient(State sum) const {
    if (sum.high == 0) return sum.low / count;
    uint64_t quotient = 0, remainder = sum.high;
#pragma unroll 1
    for (int shift = 48; shift >= 0; shift -= 16) {
      remainder = remainder << 16 | (sum.low >> shift & 0xffff);
      quotient = quotient << 16 | remainder / count;
      remainder %= count;
    }
    return quotient;
  }
};

// A signed integer is multiplied as the unsigned one with the same bits.
template <typename T>
struct Multiplication {
  using Element = T;
  using Result = WordOf<T>;
  using State = Product<T>;

  __device__ State Start() const { return State::Empty(); }
  __device__ State Take(State state, ValueOf<T> value, int64_t) const {
    if constexpr (!kIsInteger<T>) {
      // The exponent needs work only when the fraction nears an end of its range.
      const ValueOf<T> fraction = state.fraction * value;
      if (fabs(fraction) > 0x1p-120f && fabs(fraction) < 0x1p120f) return {fraction, state.exponent};
    }
    return state.Normalized().Then(State::Of(value));
  }
  __device__ State Merge(State a, State b) const { return a.Normalized().Then(b.Normalized()); }
  __device__ Result Finish(State state) const { return Encode<T>(state.Decode()); }
};

__device__ __forceinline__ float QuickExp(float value) { return __expf(value); }
__device__ __forceinline__ double QuickExp(double value) { return exp(value); }

// Each exponential is relative to that of the largest value so far, so none overflows.
template <typename T>
struct LogSumExp {
  using Element = T;
  using Result = WordOf<T>;
  using Value = Real<T>;
  struct State {
    Value largest, sum;
  };

  __device__ State Start() const { return {-SameBits<float>(0x7f800000), 0}; }
  __device__ State Take(State state, ValueOf<T> value, int64_t) const { return Merge(state, {Value(value), 1}); }
  __device__ State Merge(State a, State b) const {
    // Equal infinities have no difference. A NaN reaches the result through the sum.
    const Value gap = a.largest == b.largest ? 0 : b.largest - a.largest, share = QuickExp(-Value(fabs(gap)));
    return gap > 0 ? State{b.largest, a.sum * share + b.sum} : State{a.largest, b.sum * share + a.sum};
  }
  __device__ Result Finish(State state) const { return EncodeReal<T>(state.largest + log(state.sum)); }
};
