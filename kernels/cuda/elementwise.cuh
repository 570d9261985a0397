// The loop of every elementwise operator. Each input has its own layout, so that a contiguous one is read
// with wide loads and no index arithmetic even when its partner is broadcast.
#pragma once

#include "layout.cuh"

struct StridedAxis {
  Extent extent;
  i64 stride;

  template <class Index> __device__ Index seek(Index position) const { return position * Index(stride); }
  template <class Index> __device__ Index advance(Index offset) const { return Index(u64(offset) + stride); }
  template <class Index> __device__ Source<Index> source(Index offset) const { return {offset, true}; }
};

template <int Inputs> struct Elementwise {
  u64 count;
  Layout<StridedAxis> layouts[Inputs];
};

// The N input elements behind the outputs from `first` on.
template <int N, class T, class Index>
__device__ __forceinline__ Chunk<T, N> load_chunk(const T* in, const Layout<StridedAxis>& layout, Index first) {
  const StridedAxis& inner = layout.axes[0];
  Index row = first;
  const Index column = inner.extent.take(row);
  const Source<Index> base = layout.row_source<1>(row);
  Elements<T, N> elements;
  if (column + N <= Index(inner.extent.size)) {
    const Index stride = Index(inner.stride);
    const T* start = in + (base.offset + column * stride);
    if (stride == 1 && reinterpret_cast<u64>(start) % sizeof elements == 0) {
      return __ldg(reinterpret_cast<const Chunk<T, N>*>(start));
    }
    if (stride == 0) {
      const T value = __ldg(start);
#pragma unroll
      for (int j = 0; j < N; ++j) elements.at[j] = value;
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) elements.at[j] = __ldg(start + j * stride);
    }
  } else {
    Source<Index> sources[N];
    layout.walk(row, column, base, sources);
#pragma unroll
    for (int j = 0; j < N; ++j) elements.at[j] = __ldg(in + sources[j].offset);
  }
  return bit_cast<Chunk<T, N>>(elements);
}

// A thread computes `Chunks` runs of N outputs, and issues all its loads before it uses any.
template <class Op, class Index, int N, int Chunks, class Out, class In, int Inputs>
__device__ __forceinline__ void elementwise(Out* out, const In* const (&in)[Inputs], const Elementwise<Inputs>& plan,
                                            const Op& op = {}) {
  const Index step = Index(blockDim.x) * N;
  const Index first = Index(blockIdx.x) * step * Chunks + Index(threadIdx.x) * N;
  if (first >= Index(plan.count)) return;

  Chunk<In, N> chunks[Inputs][Chunks];
#pragma unroll
  for (int i = 0; i < Inputs; ++i) {
#pragma unroll
    for (int c = 0; c < Chunks; ++c) chunks[i][c] = load_chunk<N>(in[i], plan.layouts[i], first + c * step);
  }
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    Elements<Out, N> results;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      In operands[Inputs];
#pragma unroll
      for (int i = 0; i < Inputs; ++i) operands[i] = bit_cast<Elements<In, N>>(chunks[i][c]).at[j];
      results.at[j] = op.apply(operands);
    }
    store_chunk(out, first + c * step, Index(plan.count), results);
  }
}
