// Celu, up to schema version 28.
struct CeluFunction {
  float alpha;

  template <typename T>
  __device__ T operator()(T x) const {
    return x > 0 ? x : alpha * expm1(x / alpha);
  }
};
