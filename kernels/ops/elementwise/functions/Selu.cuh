// Selu, up to schema version 22.
struct SeluFunction {
  float alpha, gamma;

  template <typename T>
  __device__ T operator()(T x) const {
    return gamma * (x > 0 ? x : alpha * expm1(x));
  }

  // For a 16-bit result, which the GPU's fast exponential is good enough for.
  __device__ float Coarse(float x) const {
    return gamma * (x > 0 ? x : alpha * (x > -0.0078125f ? fmaf(0.5f * x, x, x) : __expf(x) - 1.0f));
  }
};
