// This kernel turns a product of integers into Gemm's alpha * product + beta * C, in place.
#include "common.cuh"

#include <products_ptx.cuh>

struct GemmParams {
  uint64_t count, is_whole;
  uint64_t whole_alpha, whole_beta;  // They are modulo 2^64.
  double alpha, beta;
  Layout<StridedAxis> c;
};

// This drops the fraction, and saturates. NaN gives 0.
template <typename T> __device__ __forceinline__ T Truncated(double value) {
  constexpr T kLowest = T(-1) < T(1) ? T(1ull << (8 * sizeof(T) - 1)) : 0, kHighest = ~kLowest;
  if (value != value) return 0;
  return value >= double(kHighest) ? kHighest : value <= double(kLowest) ? kLowest : T(value);
}

template <typename T, typename Index> __global__ void ScaleAndAddKernel(T* y, const T* c, const GemmParams params) {
  const Index position = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (position >= Index(params.count)) return;
  const T product = __ldcg(y + position), addend = c ? __ldg(c + params.c.Locate(position).offset) : 0;
  if (params.is_whole) return __stwb(y + position, T(params.whole_alpha * product + params.whole_beta * addend));
  // Each product is rounded on its own, as NumPy does it.
  const double first = MultiplyDoubles(params.alpha, product), second = MultiplyDoubles(params.beta, addend);
  __stwb(y + position, Truncated<T>(first + second));
}
