// Selu, up to schema version 22.
struct SeluFunction {
  float alpha, gamma;

  template <typename T>
  __device__ T operator()(T x) const {
    return gamma * (x > 0 ? x : alpha * expm1(x));
  }
};
