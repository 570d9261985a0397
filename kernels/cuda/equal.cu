#include "elementwise.cuh"

template <class T> struct EqualBits {
  using Word = T;
  __device__ static u8 apply(const T (&x)[2]) { return x[0] == x[1]; }
};

// Floats are compared by their bits: CuPy compiles with -ftz, under which `==` takes a subnormal for zero.
template <class T, int MantissaBits> struct EqualFloats {
  using Word = T;
  static constexpr T MAGNITUDE = T(~T(0)) >> 1;
  static constexpr T INFINITE = MAGNITUDE >> MantissaBits << MantissaBits;

  __device__ static u8 apply(const T (&x)[2]) {
    const T magnitude = (x[0] | x[1]) & MAGNITUDE;
    return (magnitude == 0) | ((x[0] == x[1]) & (magnitude <= INFINITE));
  }
};

template <class Op, int N, int Chunks, class Index>
__global__ void equal(u8* c, const typename Op::Word* a, const typename Op::Word* b, const Elementwise<2> plan) {
  const typename Op::Word* const in[] = {a, b};
  elementwise<Op, Index, N, Chunks>(c, in, plan);
}
