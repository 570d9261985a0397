// Atan, up to schema version 22.
struct AtanFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return atan(x);
  }
};
