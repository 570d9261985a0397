// Acosh, up to schema version 22.
struct AcoshFunction {
  template <typename T>
  __device__ T operator()(T x) const {
    return acosh(x);
  }

  // For a 16-bit result, which the GPU's fast logarithm is good enough for.
  __device__ float Coarse(float x) const {
    // Half of x + sqrt(x^2 - 1), in a form that does not overflow.
    const float root = (x - 1.0f) * rsqrtf(x - 1.0f) * ((x + 1.0f) * rsqrtf(x + 1.0f));
    return x == 1.0f ? 0.0f : (x > 3.4e38f ? x : __logf(fmaf(0.5f, root, 0.5f * x)) + 0.69314718f);
  }
};
