#include "common.cuh"
#include "elementwise.cuh"

// rint rounds halves to even, and its result is always a number that T holds.
template <typename T> struct RoundOp {
  using In = WordOf<T>;
  using Out = In;

  __device__ static Out Apply(const In (&x)[1]) { return EncodeExact<T>(rint(Decode<T>(x[0]))); }
};
