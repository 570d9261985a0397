// DynamicQuantizeLinear leaves its scale and zero point on the device, so it never waits for the GPU.
#include "numbers.cuh"

struct RangeParams {
  uint64_t count;
};

// A single block writes the scale and the zero point. Several write their two extremes each, for a single one to read.
template <int Packs, typename Index>
__global__ void __launch_bounds__(1024)
    FindRangeKernel(uint32_t* out, uint8_t* zero_point, const uint32_t* x, const RangeParams params) {
  constexpr int N = kPerPack<uint32_t>;
  const Index count = Index(params.count), tile = Index(blockDim.x) * Packs * N;
  // As integers, floats of one sign are ordered by size. That sees subnormals, and keeps a NaN.
  int32_t highest = 0;
  uint32_t lowest = 1u << 31;
  // The loop runs backward, so that quantization finds the start of the tensor in the cache.
  for (Index number = (count + tile - 1) / tile - 1 - Index(blockIdx.x); number >= 0; number -= Index(gridDim.x)) {
    PackWord<uint32_t, N> packs[Packs];
#pragma unroll
    for (int c = 0; c < Packs; ++c) {
      packs[c] = LoadUpTo<N>(x, number * tile + Index(c * blockDim.x + threadIdx.x) * N, count);
    }
#pragma unroll
    for (int j = 0; j < Packs * N; ++j) {
      const uint32_t bits = ElementOf<uint32_t, N>(packs[j / N], j % N);
      highest = max(highest, int32_t(bits)), lowest = max(lowest, bits);
    }
  }
  uint32_t* const slots = reinterpret_cast<uint32_t*>(shared_memory);
  const auto larger = [](uint32_t a, uint32_t b) { return max(a, b); };
  const float high = AsFloat(ReduceLanes(uint32_t(highest), blockDim.x, slots, 0u, larger));
  const float low = AsFloat(ReduceLanes(lowest, blockDim.x, slots + kWarpSize, 0u, larger));
  if (threadIdx.x) return;
  if (gridDim.x > 1) {
    __stwb(out + 2 * blockIdx.x, AsBits(high));
    __stwb(out + 2 * blockIdx.x + 1, AsBits(low));
    return;
  }
  const float depth = AsFloat(AsBits(low) ^ 1u << 31), range = Add(high, depth);
  const float scale = AsBits(range) ? Divide(range, 255) : 1;
  __stwb(out, AsBits(scale));
  __stwb(zero_point, uint8_t(Integer<8, false>::Encode(Divide(depth, scale), 0)));
}

// A thread quantizes `Packs` packs, and issues all its loads first.
template <int Packs, typename Index>
__global__ void QuantizeRangeKernel(uint8_t* y, const uint32_t* x, const uint32_t* scale, const uint8_t* zero_point,
                                    const RangeParams params) {
  constexpr int N = kPerPack<uint32_t>;
  const Index count = Index(params.count), step = Index(blockDim.x) * N;
  const Index first = Index(blockIdx.x) * step * Packs + Index(threadIdx.x) * N;
  PackWord<uint32_t, N> packs[Packs];
#pragma unroll
  for (int c = 0; c < Packs; ++c) packs[c] = LoadUpTo<N>(x, first + c * step, count);
  const float divisor = AsFloat(__ldg(scale)), zero = __ldg(zero_point);
#pragma unroll
  for (int c = 0; c < Packs; ++c) {
    Pack<uint8_t, N> codes;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      // Zeros are common, and the division would take its slow path for each.
      const uint32_t bits = ElementOf<uint32_t, N>(packs[c], j);
      const bool is_zero = bits << 1 == 0;
      const float quotient = Divide(is_zero ? divisor : AsFloat(bits), divisor);
      codes.at[j] = uint8_t(Integer<8, false>::Encode(is_zero ? 0 : quotient, zero));
    }
    StoreUpTo(y, first + c * step, count, codes);
  }
}
