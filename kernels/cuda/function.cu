// Applies an operator's device function, whose file is compiled ahead of this one. functions.py describes those.
#include "elementwise.cuh"
#include "floats.cuh"
#include "integers.cuh"

template <class Function, class... Values>
__device__ auto coarse(int, const Function& function, Values... x) -> decltype(function.Coarse(x...)) {
  return function.Coarse(x...);
}

template <class Function, class... Values> __device__ float coarse(long, const Function& function, Values... x) {
  return function(x...);
}

template <class Format> constexpr bool IS_COARSE = false;
template <> constexpr bool IS_COARSE<Float16> = true;
template <> constexpr bool IS_COARSE<BFloat16> = true;

template <class Function, class Format> struct Applied {
  using Word = typename Format::Word;
  Function function;

  template <class... Values> __device__ Word of(Values... x) const {
    if constexpr (IS_COARSE<Format>) {
      return Format::word(coarse(0, function, x...));
    } else {
      return Format::word(function(x...));
    }
  }
  __device__ Word apply(const Word (&x)[1]) const { return of(Format::value(x[0])); }
  __device__ Word apply(const Word (&x)[2]) const { return of(Format::value(x[0]), Format::value(x[1])); }
};

template <int Inputs> struct Application {
  Elementwise<Inputs> loop;
  u64 attributes[4];

  template <class Op> __device__ Op op() const {
    static_assert(sizeof(Op) <= sizeof attributes, "a function has at most 8 attributes");
    Op result;
    memcpy(&result, attributes, sizeof result);
    return result;
  }
};

template <class Op, int N, int Chunks, class Index>
__global__ void apply_to_one(typename Op::Word* y, const typename Op::Word* x, const Application<1> plan) {
  const typename Op::Word* const in[] = {x};
  elementwise<Op, Index, N, Chunks>(y, in, plan.loop, plan.op<Op>());
}

template <class Op, int N, int Chunks, class Index>
__global__ void apply_to_two(typename Op::Word* c, const typename Op::Word* a, const typename Op::Word* b,
                             const Application<2> plan) {
  const typename Op::Word* const in[] = {a, b};
  elementwise<Op, Index, N, Chunks>(c, in, plan.loop, plan.op<Op>());
}
