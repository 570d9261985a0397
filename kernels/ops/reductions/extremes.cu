// These reducers find the greatest element or its position. For the least, they reverse the order of the values.
#include "reals.cuh"
#include "reduce.cuh"

// A narrow integer is compared as an int.
template <typename T>
using Key = decltype(+ValueOf<T>());

// `direction` is 1, or -1 to reverse the order. Reversing twice gives the value back.
template <typename T>
__device__ __forceinline__ Key<T> Directed(Key<T> value, int32_t direction) {
  if constexpr (kIsInteger<T>)
    return value ^ Key<T>(direction >> 1);
  else
    return Times(value, Key<T>(direction));
}

// ptx.cuh has these three for float, where they must not flush subnormals.
template <typename K>
__device__ __forceinline__ bool IsAbove(K a, K b) { return a > b; }
template <typename K>
__device__ __forceinline__ bool IsAtLeast(K a, K b) { return a >= b; }
template <typename K>
__device__ __forceinline__ K Larger(K a, K b) { return a > b || a != a ? a : b; }

// Any NaN makes the result NaN.
template <typename T>
struct Extreme {
  using Element = T;
  using Result = WordOf<T>;
  struct State {
    Key<T> key;
  };
  uint64_t weakest;  // These are the bits of the element that every other beats.
  int32_t direction;

  __device__ State Start() const { return {Directed<T>(Decode<T>(WordOf<T>(weakest)), direction)}; }
  __device__ State Take(State state, ValueOf<T> value, int64_t) const {
    return Merge(state, {Directed<T>(value, direction)});
  }
  __device__ State Merge(State a, State b) const { return {Larger(a.key, b.key)}; }
  __device__ Result Finish(State state) const { return Encode<T>(ValueOf<T>(Directed<T>(state.key, direction))); }
};

// As in a loop that starts from the first element, a NaN wins at position 0 and is skipped anywhere else.
template <typename T, typename Position>
struct ExtremePosition {
  using Element = T;
  using Result = uint64_t;
  struct State {
    Key<T> key;
    Position position;
  };
  uint64_t weakest;
  int32_t direction, prefers_last;

  __device__ State Start() const { return {Extreme<T>{weakest, direction}.Start().key, 0}; }
  __device__ State Take(State state, ValueOf<T> value, int64_t position) const {
    const Key<T> key = Directed<T>(value, direction);
    const bool leads = !kIsInteger<T> && Position(position) == 0;
    const bool wins = IsAbove(key, state.key) | (bool(prefers_last) & IsAtLeast(key, state.key)) | leads;
    return wins ? State{key, Position(position)} : state;
  }
  __device__ State Merge(State a, State b) const {
    const bool wins_tie = (b.position > a.position) == bool(prefers_last);
    return IsAbove(b.key, a.key) || (IsAtLeast(b.key, a.key) && wins_tie) || b.key != b.key ? b : a;
  }
  __device__ Result Finish(State state) const { return state.position; }
};
