// Acos, up to schema version 22.
struct AcosFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return acos(x);
  }
};
