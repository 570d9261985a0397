#include "elementwise.cuh"
#include "floats.cuh"

// rint rounds halves to even, and its result is a number of the input's format.
template <class Format> struct Round {
  using Word = typename Format::Word;
  __device__ static Word apply(const Word (&x)[1]) { return Format::exact_word(rint(Format::value(x[0]))); }
};

template <class Op, int N, int Chunks, class Index>
__global__ void round_to_even(typename Op::Word* y, const typename Op::Word* x, const Elementwise<1> plan) {
  const typename Op::Word* const in[] = {x};
  elementwise<Op, Index, N, Chunks>(y, in, plan);
}
