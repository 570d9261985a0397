// Comparisons that see subnormals, which CuPy's -ftz hides from `>`. The host tests supply their own.
#pragma once

// Whether `value` replaces the maximum so far. A NaN always does.
__device__ __forceinline__ bool beats(float value, float best) {
  unsigned mask;
  asm("{ .reg .pred nan; setp.nan.f32 nan, %1, %1; set.gt.or.u32.f32 %0, %1, %2, nan; }"
      : "=r"(mask)
      : "f"(value), "f"(best));
  return mask;
}

// NaN if either is.
__device__ __forceinline__ float larger(float value, float best) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(best) : "f"(value));
  return best;
#else
  return beats(value, best) ? value : best;
#endif
}
