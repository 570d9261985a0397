// Celu, up to schema version 28.
struct CeluFunction {
  float alpha;

  template <typename T>
  __device__ T operator()(T x) const {
    return x > 0 ? x : alpha * expm1(x / alpha);
  }

  // For a 16-bit result, which the GPU's fast exponential is good enough for.
  __device__ float Coarse(float x) const {
    const float t = x * (1.0f / alpha);
    return x > 0 ? x : alpha * (fabsf(t) < 0.0078125f ? fmaf(0.5f * t, t, t) : __expf(t) - 1.0f);
  }
};
