#pragma once

#include "reals.cuh"

// This is the norm for a P of 1 or 2. The powers are summed at three scales, one of which is always in range.
template <typename T, int P>
struct Norm {
  using Element = T;
  using Result = WordOf<T>;
  using Value = Real<T>;
  struct State {
    Value plain, enlarged, reduced;
  };
  // The norm is `size / scale`.
  struct ScaledNorm {
    Value size, scale;
  };
  // The scale lifts the square of the least subnormal into range. A plain sum is good within a factor kSafe of 1.
  static constexpr Value kScale = Value(sizeof(Value) == 4 ? 0x1p86 : 0x1p563);
  static constexpr Value kSafe = Value(sizeof(Value) == 4 ? 0x1p60 : 0x1p900);
  // No power of a float16 or of an integer is out of range.
  static constexpr bool kNeedsScales = !kSame<T, half> && !kIsInteger<T>;

  __device__ static Value AddPower(Value sum, Value x) { return P == 1 ? sum + Value(fabs(x)) : sum + x * x; }

  __device__ State Start() const { return {0, 0, 0}; }
  __device__ State Take(State state, ValueOf<T> value, int64_t) const {
    state.plain = AddPower(state.plain, Value(value));
    if constexpr (kNeedsScales) {
      state.enlarged = AddPower(state.enlarged, Times(value, kScale));
      state.reduced = AddPower(state.reduced, value * (1 / kScale));
    }
    return state;
  }
  __device__ State Merge(State a, State b) const {
    if constexpr (kNeedsScales)
      return {a.plain + b.plain, a.enlarged + b.enlarged, a.reduced + b.reduced};
    else
      return {a.plain + b.plain, 0, 0};
  }
  __device__ ScaledNorm Measure(State state) const {
    ScaledNorm norm{state.plain, 1};
    if (kNeedsScales && state.plain < 1 / kSafe) norm = {state.enlarged, kScale};
    if (kNeedsScales && state.plain > kSafe) norm = {state.reduced, 1 / kScale};
    return {P == 1 ? norm.size : Value(sqrt(norm.size)), norm.scale};
  }
  __device__ Result Finish(State state) const {
    const ScaledNorm norm = Measure(state);
    return EncodeReal<T>(Over(norm.size, norm.scale));
  }
};
