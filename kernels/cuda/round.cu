#include <half.cuh>

#include "elementwise.cuh"

// rint rounds halves to even. Its result fits the narrow type exactly, so narrowing rounds nothing more.
struct RoundFloat16 {
  using Word = u16;
  __device__ static u16 apply(const u16 (&x)[1]) { return float_to_half(rintf(half_to_float(x[0]))); }
};

struct RoundBFloat16 {
  using Word = u16;
  __device__ static u16 apply(const u16 (&x)[1]) { return bit_cast<u32>(rintf(bit_cast<float>(u32(x[0]) << 16))) >> 16; }
};

struct RoundFloat32 {
  using Word = u32;
  __device__ static u32 apply(const u32 (&x)[1]) { return bit_cast<u32>(rintf(bit_cast<float>(x[0]))); }
};

struct RoundFloat64 {
  using Word = u64;
  __device__ static u64 apply(const u64 (&x)[1]) { return bit_cast<u64>(rint(bit_cast<double>(x[0]))); }
};

template <class Op, int N, int Chunks, class Index>
__global__ void round_to_even(typename Op::Word* y, const typename Op::Word* x, const Elementwise<1> plan) {
  const typename Op::Word* const in[] = {x};
  elementwise<Op, Index, N, Chunks>(y, in, plan);
}
