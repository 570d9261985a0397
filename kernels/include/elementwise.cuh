#pragma once

#include "layout.cuh"

constexpr int kElementwiseThreads = 128;
constexpr int kElementwisePacks = 2;  // Each thread computes this many.

// Each input has its own layout, so a contiguous one keeps its wide loads beside a broadcast one.
// An Op names the words `In` and `Out`, and can Apply itself to one word of each input.
template <typename Op, int Inputs>
struct ElementwiseParams {
  uint64_t count;
  Layout<StridedAxis> layouts[Inputs];
  Op op;
};

// A thread issues all its loads before it uses any. `out` is aligned to N elements.
template <int N, typename Index, typename Op, int Inputs>
__device__ __forceinline__ void ElementwiseLoop(typename Op::Out* out, const typename Op::In* const (&in)[Inputs],
                                                const ElementwiseParams<Op, Inputs>& params, const Op op) {
  using In = typename Op::In;
  const Index step = static_cast<Index>(blockDim.x) * N;
  const Index first = static_cast<Index>(blockIdx.x) * step * kElementwisePacks + static_cast<Index>(threadIdx.x) * N;
  if (first >= static_cast<Index>(params.count)) return;

  PackWord<In, N> packs[Inputs][kElementwisePacks];
#pragma unroll
  for (int i = 0; i < Inputs; ++i) {
#pragma unroll
    for (int p = 0; p < kElementwisePacks; ++p) {
      packs[i][p] = LoadStrided<N>(in[i], params.layouts[i], first + p * step);
    }
  }
#pragma unroll
  for (int p = 0; p < kElementwisePacks; ++p) {
    Pack<typename Op::Out, N> results;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      In operands[Inputs];
#pragma unroll
      for (int i = 0; i < Inputs; ++i) operands[i] = SameBits<Pack<In, N>>(packs[i][p]).at[j];
      results.at[j] = op.Apply(operands);
    }
    StoreUpTo(out, first + p * step, static_cast<Index>(params.count), results);
  }
}

template <typename Op, int N, typename Index>
__global__ void UnaryKernel(typename Op::Out* y, const typename Op::In* a, const ElementwiseParams<Op, 1> params) {
  ElementwiseLoop<N, Index>(y, {a}, params, params.op);
}

template <typename Op, int N, typename Index>
__global__ void BinaryKernel(typename Op::Out* y, const typename Op::In* a, const typename Op::In* b,
                             const ElementwiseParams<Op, 2> params) {
  ElementwiseLoop<N, Index>(y, {a, b}, params, params.op);
}
