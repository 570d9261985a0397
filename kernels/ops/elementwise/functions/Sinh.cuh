// Sinh, up to schema version 22.
struct SinhFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return sinh(x);
  }
};
