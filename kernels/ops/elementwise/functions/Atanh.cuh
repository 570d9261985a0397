// Atanh, up to schema version 22.
struct AtanhFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return atanh(x);
  }

  // For a 16-bit result, which the GPU's fast logarithm is good enough for.
  __device__ float Coarse(float x) const {
    return fabsf(x) < 0.03125f ? x * fmaf(x * x, 1.0f / 3, 1.0f) : 0.5f * (__logf(1.0f + x) - __logf(1.0f - x));
  }
};
