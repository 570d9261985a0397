#include "elementwise.cuh"
#include "floats.cuh"

__device__ __forceinline__ bool floats_equal(double a, double b) { return a == b; }

template <class T> struct EqualBits {
  using Word = T;
  __device__ static u8 apply(const T (&x)[2]) { return x[0] == x[1]; }
};

template <class Format> struct EqualFloats {
  using Word = typename Format::Word;
  __device__ static u8 apply(const Word (&x)[2]) { return floats_equal(Format::value(x[0]), Format::value(x[1])); }
};

template <class Op, int N, int Chunks, class Index>
__global__ void equal(u8* c, const typename Op::Word* a, const typename Op::Word* b, const Elementwise<2> plan) {
  const typename Op::Word* const in[] = {a, b};
  elementwise<Op, Index, N, Chunks>(c, in, plan);
}
