// This is the inline PTX that any family may use. The host tests supply their own <ptx.cuh>.
#pragma once

__device__ __forceinline__ float HalfToFloat(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ uint16_t FloatToHalf(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ float BFloat16ToFloat(uint16_t bits) { return __uint_as_float(uint32_t(bits) << 16); }

__device__ __forceinline__ uint16_t FloatToBFloat16(float value) {
#if __CUDA_ARCH__ >= 800
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// CuPy compiles with -ftz, under which the plain operators take a subnormal for zero. The next functions do not.
__device__ __forceinline__ bool FloatsEqual(float a, float b) {
  unsigned mask;
  asm("set.eq.u32.f32 %0, %1, %2;" : "=r"(mask) : "f"(a), "f"(b));
  return mask & 1;
}

__device__ __forceinline__ bool IsAbove(float a, float b) {
  unsigned mask;
  asm("set.gt.u32.f32 %0, %1, %2;" : "=r"(mask) : "f"(a), "f"(b));
  return mask;
}

__device__ __forceinline__ bool IsAtLeast(float a, float b) {
  unsigned mask;
  asm("set.ge.u32.f32 %0, %1, %2;" : "=r"(mask) : "f"(a), "f"(b));
  return mask;
}

__device__ __forceinline__ float Add(float a, float b) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float Multiply(float a, float b) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float Divide(float a, float b) {
  asm("div.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ double Widen(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}

// This says whether `value` replaces the maximum so far. A NaN always does.
__device__ __forceinline__ bool Exceeds(float value, float best) {
  unsigned mask;
  asm("{ .reg .pred nan; setp.nan.f32 nan, %1, %1; set.gt.or.u32.f32 %0, %1, %2, nan; }"
      : "=r"(mask)
      : "f"(value), "f"(best));
  return mask;
}

// The result is NaN if either argument is.
__device__ __forceinline__ float Larger(float value, float best) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(best) : "f"(value));
  return best;
#else
  return Exceeds(value, best) ? value : best;
#endif
}

#if __CUDA_ARCH__ >= 800
// These two compare both halves of a word, as Larger does.
__device__ __forceinline__ uint32_t LargerHalves(uint32_t a, uint32_t b) {
  asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ uint32_t LargerBFloat16s(uint32_t a, uint32_t b) {
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
#endif

__device__ __forceinline__ void Prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// This asks for all the whole packs between two addresses at once, on a GPU that can.
__device__ __forceinline__ void PrefetchBetween(const void* begin, const void* end) {
#if __CUDA_ARCH__ >= 900
  const uint64_t first = (uint64_t(begin) + 15) & ~15ull, last = uint64_t(end) & ~15ull;
  if (last <= first) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(uint32_t(last - first)));
#endif
}

// This hides how a pointer was made, or the compiler would add up its parts again, in 64 bits, for every load.
template <typename T>
__device__ __forceinline__ const T* Opaque(const T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

// One block publishes a word for the other blocks of the same launch. They peek at zero until then.
__device__ __forceinline__ void Publish(uint64_t* slot, uint64_t word) {
  asm volatile("st.volatile.global.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
}

__device__ __forceinline__ uint64_t Peek(const uint64_t* slot) {
  uint64_t word;
  asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
  return word;
}

// This is Peek for a block that can do without the word, and so may be given zero for ever.
__device__ __forceinline__ uint64_t Poll(const uint64_t* slot) { return Peek(slot); }

// This adds two fixed-point numbers, in half the instructions that the same in C++ takes.
__device__ __forceinline__ void AddWithCarry(int& whole, uint64_t& fraction, int whole_step, uint64_t step) {
  asm("add.cc.u64 %1, %1, %3; addc.s32 %0, %0, %2;" : "+r"(whole), "+l"(fraction) : "r"(whole_step), "l"(step));
}
