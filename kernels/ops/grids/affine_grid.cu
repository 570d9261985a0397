// A thread of AffineGrid writes as many points as fill whole packs. Along a row, each component costs one product.
#include "common.cuh"

struct GridAxis {
  Extent extent;
  uint64_t scale;

  // Positions are counted from the middle in whole numbers, so that the grid is symmetric.
  template <typename Value, typename Index>
  __device__ Value Coordinate(Index position) const {
    return Value(2 * position + 1 - Index(extent.size)) * FromBits<Value>(scale);
  }
};

struct AffineGridParams {
  uint64_t points;
  GridAxis axes[3];  // The innermost comes first.
};

template <typename T, int kRank, int kPoints, typename Index>
__global__ void AffineGridKernel(WordOf<T>* y, const WordOf<T>* theta, const AffineGridParams params) {
  using Word = WordOf<T>;
  using Value = ValueOf<T>;
  constexpr int N = kPerPack<Word>, kPacks = kPoints * kRank / N;
  const Index start = Index(blockIdx.x) * Index(blockDim.x) * kPoints;
  const Index first = min(start + Index(threadIdx.x) * kPoints, Index(params.points) - 1);

  Index row = first, column = params.axes[0].extent.Take(row);
  Value slopes[kRank], middles[kRank];
  Pack<Word, N> packs[kPacks];
#pragma unroll
  for (int j = 0; j < kPoints; ++j, ++column) {
    if (j == 0 || (column == Index(params.axes[0].extent.size) && first + j < Index(params.points))) {
      if (j > 0) column = 0, ++row;
      Index batch = row;
      Value outer[kRank];
#pragma unroll
      for (int k = 1; k < kRank; ++k) outer[k] = params.axes[k].Coordinate<Value>(params.axes[k].extent.Take(batch));
#pragma unroll
      for (int i = 0; i < kRank; ++i) {
        const Word* weights = theta + batch * (kRank * (kRank + 1)) + i * (kRank + 1);
        slopes[i] = Decode<T>(__ldg(weights));
        middles[i] = Decode<T>(__ldg(weights + kRank));
#pragma unroll
        for (int k = 1; k < kRank; ++k) middles[i] += Decode<T>(__ldg(weights + k)) * outer[k];
      }
    }
    const Value x = params.axes[0].Coordinate<Value>(column);
#pragma unroll
    for (int i = 0; i < kRank; ++i) {
      packs[(j * kRank + i) / N].at[(j * kRank + i) % N] = Encode<T>(slopes[i] * x + middles[i]);
    }
  }
  // The threads trade packs, so that a warp's stores are adjacent.
  if constexpr (kPacks > 1) {
#pragma unroll
    for (int c = 0; c < kPacks; ++c) shared_memory[threadIdx.x * kPacks + c] = SameBits<uint4>(packs[c]);
    __syncthreads();
  }
#pragma unroll
  for (int c = 0; c < kPacks; ++c) {
    const int at = c * blockDim.x + threadIdx.x;
    if constexpr (kPacks > 1) packs[c] = SameBits<Pack<Word, N>>(uint4(shared_memory[at]));
    StoreUpTo(y, start * kRank + at * N, Index(params.points) * kRank, packs[c]);
  }
}
