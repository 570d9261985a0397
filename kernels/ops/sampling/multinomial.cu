// The classes of a row are the leaves of a tree, in which each branch knows how its children share its weight. A sample
// walks down from the root, and chooses a child at each level, so no long sum loses the small weights.
#include "random.cuh"

constexpr int kChildren = 16;

struct WeighParams {
  uint64_t count, offset;  // This level has so many branches, and the lower levels have so many.
  uint64_t children, children_offset;
  Extent branches;  // A row has so many branches here, and `children` nodes in the level below.
};

// `shares` gets each branch's running shares of its children, the last of which is 1. `weights` gets its own weight as
// a peak and a sum, which stand for sum * exp(peak) and cannot overflow. A NaN has no weight.
template <typename T, typename Index>
__global__ void WeighKernel(float* shares, ValueOf<T>* weights, const WordOf<T>* x, const WeighParams params) {
  using Value = ValueOf<T>;
  const Index position = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (position >= static_cast<Index>(params.count)) return;
  Index row = position;
  const Index start = params.branches.Take(row) * kChildren, children = static_cast<Index>(params.children);
  const Index first = row * children + start;
  const int count = min(children - start, static_cast<Index>(kChildren));
  Value peaks[kChildren], sums[kChildren];
  if (params.offset == 0) {
#pragma unroll
    for (int j = 0; j < kChildren; ++j) peaks[j] = Decode<T>(__ldg(x + first + min(j, count - 1))), sums[j] = 1;
  } else {
#pragma unroll
    for (int j = 0; j < kChildren; ++j) {
      const Value* const weight = weights + 2 * (params.children_offset + first + min(j, count - 1));
      peaks[j] = __ldcg(weight), sums[j] = __ldcg(weight + 1);
    }
  }
  Value peak = peaks[0], total = 0;
#pragma unroll
  for (int j = 1; j < kChildren; ++j) peak = fmax(peak, peaks[j]);
#pragma unroll
  for (int j = 0; j < kChildren; ++j) {
    if (j < count && peaks[j] == peaks[j]) total += sums[j] * (peaks[j] == peak ? 1 : exp(peaks[j] - peak));
    sums[j] = total;
  }
  StorePack(weights + 2 * (params.offset + position), Pack<Value, 2>{{peak, total}});
  const Value scale = 1 / total;
#pragma unroll
  for (int j = 0; j < kChildren; j += 4) {
    Pack<float, 4> pack;
#pragma unroll
    for (int k = 0; k < 4; ++k) pack.at[k] = sums[j + k] == total ? 1 : static_cast<float>(sums[j + k] * scale);
    StorePack(shares + kChildren * (params.offset + position) + j, pack);
  }
}

struct Level {
  uint64_t offset, branches;
};

constexpr int kMostLevels = 10;

struct MultinomialParams {
  uint64_t count, depth, is_int64;
  Extent samples;
  Level levels[kMostLevels];
};

template <typename Index>
__global__ void MultinomialKernel(int32_t* y, const float* shares, const Seed seed, const uint64_t runs,
                                  const MultinomialParams params) {
  const Index position = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (position >= static_cast<Index>(params.count)) return;
  const Index row = params.samples.Quotient(position);
  const Seed key{seed.low + static_cast<uint32_t>(runs >> 32), seed.high + static_cast<uint32_t>(runs)};
  Index choice = 0;
  for (int level = static_cast<int>(params.depth) - 1; level >= 0; --level) {
    const Level own = params.levels[level];
    const float* const running = shares + kChildren * (own.offset + row * own.branches + choice);
    const float drawn = (Philox<10>(static_cast<uint64_t>(position) * kMostLevels + level, key).at[0] >> 8) * 0x1p-24f;
    int child = 0;
#pragma unroll
    for (int step = kChildren / 2; step > 0; step /= 2) child += __ldg(running + child + step - 1) <= drawn ? step : 0;
    choice = choice * kChildren + child;
  }
  if (params.is_int64) {
    __stwb(reinterpret_cast<int64_t*>(y) + position, static_cast<int64_t>(choice));
  } else {
    __stwb(y + position, static_cast<int32_t>(choice));
  }
}
