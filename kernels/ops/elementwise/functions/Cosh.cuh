// Cosh, up to schema version 22.
struct CoshFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return cosh(x);
  }
};
