// AffineGrid. A thread writes as many points as fill whole chunks; along a row, each costs one product a component.
#include "fields.cuh"
#include "floats.cuh"
#include "layout.cuh"

extern __shared__ uint4 shared_memory[];

struct GridAxis {
  Extent extent;
  u64 scale;

  // Counted from the middle in whole numbers, so the grid is symmetric.
  template <class Value, class Index> __device__ Value coordinate(Index position) const {
    return Value(2 * position + 1 - Index(extent.size)) * held<Value>(scale);
  }
};

struct Grid {
  u64 points;
  GridAxis axes[3];  // innermost first
};

template <class Format, int RANK, int POINTS, class Index>
__global__ void affine_grid(typename Format::Word* out, const typename Format::Word* theta, const Grid plan) {
  using Word = typename Format::Word;
  using Value = decltype(Format::value(0));
  constexpr int N = 16 / sizeof(Word), CHUNKS = POINTS * RANK / N;
  const Index start = Index(blockIdx.x) * Index(blockDim.x) * POINTS;
  const Index first = min(start + Index(threadIdx.x) * POINTS, Index(plan.points) - 1);

  Index row = first, column = plan.axes[0].extent.take(row);
  Value slopes[RANK], middles[RANK];
  Elements<Word, N> chunks[CHUNKS];
#pragma unroll
  for (int j = 0; j < POINTS; ++j, ++column) {
    if (j == 0 || (column == Index(plan.axes[0].extent.size) && first + j < Index(plan.points))) {
      if (j > 0) column = 0, ++row;
      Index batch = row;
      Value outer[RANK];
#pragma unroll
      for (int k = 1; k < RANK; ++k) outer[k] = plan.axes[k].coordinate<Value>(plan.axes[k].extent.take(batch));
#pragma unroll
      for (int i = 0; i < RANK; ++i) {
        const Word* weights = theta + batch * (RANK * (RANK + 1)) + i * (RANK + 1);
        slopes[i] = Format::value(__ldg(weights));
        middles[i] = Format::value(__ldg(weights + RANK));
#pragma unroll
        for (int k = 1; k < RANK; ++k) middles[i] += Format::value(__ldg(weights + k)) * outer[k];
      }
    }
    const Value x = plan.axes[0].coordinate<Value>(column);
#pragma unroll
    for (int i = 0; i < RANK; ++i) {
      chunks[(j * RANK + i) / N].at[(j * RANK + i) % N] = Format::word(slopes[i] * x + middles[i]);
    }
  }
  // The threads trade chunks, so that a warp's stores are adjacent.
  if constexpr (CHUNKS > 1) {
#pragma unroll
    for (int c = 0; c < CHUNKS; ++c) shared_memory[threadIdx.x * CHUNKS + c] = bit_cast<uint4>(chunks[c]);
    __syncthreads();
  }
#pragma unroll
  for (int c = 0; c < CHUNKS; ++c) {
    const int at = c * blockDim.x + threadIdx.x;
    if constexpr (CHUNKS > 1) chunks[c] = bit_cast<Elements<Word, N>>(uint4(shared_memory[at]));
    store_chunk(out, start * RANK + at * N, Index(plan.points) * RANK, chunks[c]);
  }
}
