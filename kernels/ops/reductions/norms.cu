// These reducers take an Lp norm.
#include "norm.cuh"
#include "reduce.cuh"

__device__ __forceinline__ float QuickPower(float base, float exponent) { return __powf(base, exponent); }
__device__ __forceinline__ double QuickPower(double base, double exponent) { return pow(base, exponent); }

// This is the norm for any `p`. Each power is relative to that of the largest magnitude so far, so none overflows.
// The root of a `p` below 1 magnifies errors, so that needs a Value of double.
template <typename T, typename Value>
struct PowerNorm {
  using Element = T;
  using Result = WordOf<T>;
  struct State {
    Value largest, sum;
  };
  Value p;

  __device__ State Start() const { return {0, 0}; }
  __device__ State Take(State state, ValueOf<T> value, int64_t) const { return Merge(state, {Value(fabs(value)), 1}); }
  __device__ State Merge(State a, State b) const {
    const State high = b.largest > a.largest ? b : a, low = b.largest > a.largest ? a : b;
    // Two zeros or two infinities have no quotient. A NaN reaches the result through the sum.
    const Value share = low.largest == high.largest ? 1 : QuickPower(Over(low.largest, high.largest), p);
    return {high.largest, high.sum + low.sum * share};
  }
  __device__ Result Finish(State state) const {
    return Encode<T>(state.largest == 0 && state.sum == state.sum ? 0 : state.largest * pow(state.sum, 1 / p));
  }
};
