#include "elementwise.cuh"

template <typename T> struct EqualOp {
  using In = WordOf<T>;
  using Out = uint8_t;

  template <typename Value> __device__ static bool AreEqual(Value a, Value b) { return a == b; }
  __device__ static bool AreEqual(float a, float b) { return FloatsEqual(a, b); }
  __device__ static Out Apply(const In (&x)[2]) { return AreEqual(Decode<T>(x[0]), Decode<T>(x[1])); }
};
