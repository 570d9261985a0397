// These Ops compare their operands, or choose among them. A chosen operand keeps its bits.
#include "values.cuh"

template <typename T>
struct EqualOp {
  __device__ static bool Apply(WordOf<T> a, WordOf<T> b) { return AreEqual(Decode<T>(a), Decode<T>(b)); }
};

template <typename T>
struct LessOp {
  __device__ static bool Apply(WordOf<T> a, WordOf<T> b) { return IsLess(Decode<T>(a), Decode<T>(b)); }
};

template <typename T>
struct LessOrEqualOp {
  __device__ static bool Apply(WordOf<T> a, WordOf<T> b) { return IsAtMost(Decode<T>(a), Decode<T>(b)); }
};

// The result is NaN if any operand is.
template <typename T, bool IsMax>
struct ExtremeOp {
  using Word = WordOf<T>;

  __device__ static Word Apply(Word a, Word b) {
    const auto first = Decode<T>(a), second = Decode<T>(b);
    return (IsMax ? IsLess(first, second) : IsLess(second, first)) || IsNotANumber(second) ? b : a;
  }
  __device__ static Word Apply(Word a, Word b, Word c) { return Apply(Apply(a, b), c); }
};

template <typename T>
using MaxOp = ExtremeOp<T, true>;
template <typename T>
using MinOp = ExtremeOp<T, false>;

struct WhereOp {
  template <typename Word>
  __device__ static Word Apply(uint8_t condition, Word x, Word y) { return condition ? x : y; }
};

// The bounds are in the low bytes of the members.
template <typename T>
struct ClipOp {
  uint64_t low, high;

  __device__ WordOf<T> Apply(WordOf<T> x) const {
    return MinOp<T>::Apply(MaxOp<T>::Apply(x, WordOf<T>(low)), WordOf<T>(high));
  }
};

// A bound on the device takes the place of the Op's own.
template <typename Loop, typename Op, typename Y, typename A, typename Index>
__global__ void ClipKernel(Y* y, const A* a, const A* low, const A* high, const ParamsOf<Loop, Op, 1> params) {
  const Index count = static_cast<Index>(params.count);
  if (Loop::IsPast(count)) return;
  const auto x = Loop::Load(a, params.layouts[0], count);
  Loop::Store(y, count, Op{low ? __ldg(low) : params.op.low, high ? __ldg(high) : params.op.high}, x);
}
