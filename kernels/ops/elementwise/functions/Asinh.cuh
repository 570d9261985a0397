// Asinh, up to schema version 22.
struct AsinhFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return asinh(x);
  }

  // For a 16-bit result, which the GPU's fast logarithm is good enough for.
  __device__ float Coarse(float x) const {
    const float a = fabsf(x), square = fmaf(a, a, 1.0f);
    const float large = a < 1e18f ? __logf(fmaf(square, rsqrtf(square), a)) : __logf(a) + 0.69314718f;
    return copysignf(a < 0.03125f ? a * fmaf(a * a, -1.0f / 6, 1.0f) : large, x);
  }
};
