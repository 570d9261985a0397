// Elu, up to schema version 22.
struct EluFunction {
  float alpha;

  template <typename T>
  __device__ T operator()(T x) const {
    return x < 0 ? alpha * expm1(x) : x;
  }

  // For a 16-bit result, which the GPU's fast exponential is good enough for.
  __device__ float Coarse(float x) const {
    return x < 0 ? alpha * (x > -0.0078125f ? fmaf(0.5f * x, x, x) : __expf(x) - 1.0f) : x;
  }
};
