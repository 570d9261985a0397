#include "elementwise.cuh"

// This Op applies an operator's device function. `HasCoarse` says that it has a quicker form for 16-bit floats.
template <typename Function, typename T, bool HasCoarse>
struct FunctionOp {
  using In = WordOf<T>;
  using Out = In;
  Function function;

  template <typename... Values>
  __device__ Out Call(Values... x) const {
    if constexpr (HasCoarse && __is_class(T)) {
      return Encode<T>(function.Coarse(x...));
    } else {
      return Encode<T>(static_cast<ValueOf<T>>(function(x...)));
    }
  }
  __device__ Out Apply(const In (&x)[1]) const { return Call(Decode<T>(x[0])); }
  __device__ Out Apply(const In (&x)[2]) const { return Call(Decode<T>(x[0]), Decode<T>(x[1])); }
};
