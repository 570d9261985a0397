// Hann's, Hamming's and Blackman's windows are each a0 - a1 cos(angle) + a2 cos(2 angle).
#include "fractions.cuh"

struct CosineWindowParams {
  uint64_t count;
  double step;  // The angle grows by this from one element to the next.
  double a0, a1, a2;
};

template <typename T, typename Index>
__global__ void CosineWindowKernel(WordOf<T>* y, const CosineWindowParams params) {
  const Index position = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (position >= static_cast<Index>(params.count)) return;
  const double cosine = cos(params.step * position);
  __stwb(y + position, EncodeFraction<T>(params.a0 - params.a1 * cosine + params.a2 * (2 * cosine * cosine - 1)));
}
