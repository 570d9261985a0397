#include "elementwise.cuh"

// This Op applies an operator's device function. `HasCoarse` says that it has a quicker form for 16-bit floats.
template <typename Function, typename T, bool HasCoarse>
struct FunctionOp {
  Function function;

  template <typename... Words>
  __device__ WordOf<T> Apply(Words... x) const {
    if constexpr (HasCoarse && __is_class(T)) {
      return Encode<T>(function.Coarse(Decode<T>(x)...));
    } else {
      return Encode<T>(static_cast<ValueOf<T>>(function(Decode<T>(x)...)));
    }
  }
};
