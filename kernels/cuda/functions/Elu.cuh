// Elu, up to schema version 22.
struct EluFunction {
  float alpha;

  template <typename T>
  __device__ T operator()(T x) const {
    return x < 0 ? alpha * expm1(x) : x;
  }
};
