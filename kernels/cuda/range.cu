// The scale and zero point of DynamicQuantizeLinear.
#include "dense.cuh"
#include "numbers.cuh"

extern __shared__ uint4 shared_memory[];

struct Range {
  u64 count;
};

// A single block writes the scale and the zero point. Several write their two extremes each, for a single one to read.
template <int Chunks, class Index> __global__ void __launch_bounds__(1024)
    find_range(u32* out, u8* zero_point, const u32* x, const Range plan) {
  constexpr int N = PER_CHUNK<u32>;
  const Index count = Index(plan.count), tile = Index(blockDim.x) * Chunks * N;
  // As integers, floats of one sign are ordered by size. That sees subnormals, and keeps a NaN.
  i32 highest = 0;
  u32 lowest = 1u << 31;
  // Backwards, so that quantization finds the start of the tensor in the cache.
  for (Index number = (count + tile - 1) / tile - 1 - Index(blockIdx.x); number >= 0; number -= Index(gridDim.x)) {
    Chunk<u32, N> chunks[Chunks];
#pragma unroll
    for (int c = 0; c < Chunks; ++c) {
      chunks[c] = load_dense<N>(x, number * tile + Index(c * blockDim.x + threadIdx.x) * N, count);
    }
#pragma unroll
    for (int j = 0; j < Chunks * N; ++j) {
      const u32 bits = element<u32, N>(chunks[j / N], j % N);
      highest = max(highest, i32(bits)), lowest = max(lowest, bits);
    }
  }
  u32* const slots = reinterpret_cast<u32*>(shared_memory);
  const auto larger = [](u32 a, u32 b) { return max(a, b); };
  const float high = as_float(across_lanes(u32(highest), blockDim.x, slots, 0u, larger));
  const float low = as_float(across_lanes(lowest, blockDim.x, slots + WARP, 0u, larger));
  if (threadIdx.x) return;
  if (gridDim.x > 1) {
    __stwb(out + 2 * blockIdx.x, as_bits(high));
    __stwb(out + 2 * blockIdx.x + 1, as_bits(low));
    return;
  }
  const float depth = as_float(as_bits(low) ^ 1u << 31), range = add(high, depth);
  const float scale = as_bits(range) ? divide(range, 255) : 1;
  __stwb(out, as_bits(scale));
  __stwb(zero_point, u8(Integer<8, false>::encode(divide(depth, scale), 0)));
}
