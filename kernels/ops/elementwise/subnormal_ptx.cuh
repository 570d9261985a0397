// CuPy compiles with -ftz, under which C++ takes a subnormal float for zero. This inline PTX does not.
// The host tests supply their own <subnormal_ptx.cuh>.
#pragma once

__device__ __forceinline__ bool IsLess(float a, float b) {
  unsigned mask;
  asm("set.lt.u32.f32 %0, %1, %2;" : "=r"(mask) : "f"(a), "f"(b));
  return mask & 1;
}

__device__ __forceinline__ bool IsAtMost(float a, float b) {
  unsigned mask;
  asm("set.le.u32.f32 %0, %1, %2;" : "=r"(mask) : "f"(a), "f"(b));
  return mask & 1;
}

__device__ __forceinline__ float RoundedUp(float value) {
  asm("cvt.rpi.f32.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ __forceinline__ float RoundedDown(float value) {
  asm("cvt.rmi.f32.f32 %0, %0;" : "+f"(value));
  return value;
}

// This rounds to the nearest float.
__device__ __forceinline__ float Narrow(double value) {
  float narrow;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(value));
  return narrow;
}
