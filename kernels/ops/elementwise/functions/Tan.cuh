// Tan, up to schema version 22.
struct TanFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return tan(x);
  }
};
