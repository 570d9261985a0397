// Asin, up to schema version 22.
struct AsinFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return asin(x);
  }
};
