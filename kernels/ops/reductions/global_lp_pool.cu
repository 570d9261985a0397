// In GlobalLpPool, a group of threads holds a piece of a plane in registers, and writes the norm of that piece.
#include "common.cuh"

struct NormParams {
  uint64_t total_pieces, length;
  Extent pieces, lanes;
  double p;
};

// This is (size / largest)^p, which cannot overflow. A root magnifies errors, so an unusual power is taken in double.
template <typename Value> __device__ __forceinline__ Value RelativePower(Value size, Value largest, double p) {
  if (size == 0 || size == largest) return size != 0;
  if (p != 1 && p != 2) return Value(pow(double(size) / largest, p));
  const Value ratio = size / largest;
  return p == 1 ? ratio : ratio * ratio;
}

template <typename T, typename Out, int Elements, typename Index>
__global__ void NormPiecesKernel(WordOf<Out>* y, const WordOf<T>* x, const NormParams params) {
  using Value = ValueOf<T>;
  const int lanes = int(params.lanes.size);
  Index piece = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  const Index lane = params.lanes.Take(piece), length = Index(params.length);
  const bool exists = piece < Index(params.total_pieces);
  Index plane = piece;
  const Index first = params.pieces.Take(plane) * lanes * Elements + lane;

  Value sizes[Elements], largest = 0;
#pragma unroll
  for (int j = 0; j < Elements; ++j) {
    const Index at = first + j * lanes;
    sizes[j] = fabs(Decode<T>(exists && at < length ? __ldg(x + (plane * length + at)) : 0));
    largest = fmax(largest, sizes[j]);  // This skips a NaN, which reaches the result through the sum.
  }
  double* const slots = reinterpret_cast<double*>(shared_memory);
  largest = Value(ReduceLanes(double(largest), lanes, slots, 0.0, [](double a, double b) { return fmax(a, b); }));

  double sum = 0;
#pragma unroll
  for (int j = 0; j < Elements; ++j) sum += RelativePower(sizes[j], largest, params.p);
  sum = ReduceLanes(sum, lanes, slots + kWarpSize, 0.0, [](double a, double b) { return a + b; });
  if (exists && lane == 0) __stwb(y + piece, Encode<Out>(largest * pow(sum, 1 / params.p)));
}
