// The classes of a row are the leaves of a tree, in which each branch knows the weight of its leaves. A sample walks
// down from the root, and chooses a child at each level, so no long sum loses the small weights.
#include "random.cuh"

constexpr int kChildren = 16;
constexpr int kMostLevels = 10;

// A weight is sum * exp(peak), which cannot overflow.
template <typename Value>
struct Weight {
  Value peak, sum;
};

// Level 0 is the input. Each higher one starts at its offset in `tree`.
struct Level {
  uint64_t offset, length;
};

// This reads the children of a branch, and gives each its share of the returned weight. A NaN has no weight.
template <typename T, typename Index, typename Value = ValueOf<T>>
__device__ __forceinline__ Weight<Value> ReadChildren(Value (&shares)[kChildren], const WordOf<T>* x, const Value* tree,
                                                      const Level& level, bool is_input, Index row, Index branch) {
  const Index length = static_cast<Index>(level.length), first = row * length + branch * kChildren;
  const int count = min(length - branch * kChildren, static_cast<Index>(kChildren));
  Value peaks[kChildren];
  if (is_input) {
#pragma unroll
    for (int j = 0; j < kChildren; ++j) peaks[j] = Decode<T>(__ldg(x + first + min(j, count - 1))), shares[j] = 1;
  } else {
#pragma unroll
    for (int j = 0; j < kChildren; ++j) {
      const Value* const weight = tree + 2 * (level.offset + first + min(j, count - 1));
      peaks[j] = __ldcg(weight), shares[j] = __ldcg(weight + 1);
    }
  }
  Weight<Value> total{peaks[0], 0};
#pragma unroll
  for (int j = 1; j < kChildren; ++j) total.peak = fmax(total.peak, peaks[j]);
#pragma unroll
  for (int j = 0; j < kChildren; ++j) {
    const Value scale = peaks[j] == total.peak ? 1 : exp(peaks[j] - total.peak);
    total.sum += shares[j] = j < count && peaks[j] == peaks[j] ? shares[j] * scale : 0;
  }
  return total;
}

struct WeighParams {
  uint64_t count, is_input, offset;
  Extent branches;
  Level children;
};

template <typename T, typename Index>
__global__ void WeighKernel(ValueOf<T>* tree, const WordOf<T>* x, const WeighParams params) {
  const Index position = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (position >= static_cast<Index>(params.count)) return;
  Index row = position;
  const Index branch = params.branches.Take(row);
  ValueOf<T> shares[kChildren];
  const auto total = ReadChildren<T>(shares, x, tree, params.children, params.is_input, row, branch);
  StorePack(tree + 2 * (params.offset + position), Pack<ValueOf<T>, 2>{{total.peak, total.sum}});
}

struct MultinomialParams {
  uint64_t count, depth, is_int64;
  Extent samples;
  Level levels[kMostLevels];
};

template <typename T, typename Index>
__global__ void MultinomialKernel(int32_t* y, const ValueOf<T>* tree, const WordOf<T>* x, const Seed seed,
                                  const uint64_t runs, const MultinomialParams params) {
  const Index position = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (position >= static_cast<Index>(params.count)) return;
  const Index row = params.samples.Quotient(position);
  const Seed key{seed.low + static_cast<uint32_t>(runs >> 32), seed.high + static_cast<uint32_t>(runs)};
  Index choice = 0;
  for (int level = static_cast<int>(params.depth) - 1; level >= 0; --level) {
    ValueOf<T> shares[kChildren];
    const auto total = ReadChildren<T>(shares, x, tree, params.levels[level], level == 0, row, choice);
    const uint32_t bits = Philox<10>(static_cast<uint64_t>(position) * kMostLevels + level, key).at[0];
    auto left = total.sum * bits / 4294967296.0f;
    int child = 0;
#pragma unroll
    for (int j = 0; j < kChildren; left -= shares[j++]) {
      if (left >= 0 && shares[j] > 0) child = j;
    }
    choice = choice * kChildren + child;
  }
  if (params.is_int64) {
    __stwb(reinterpret_cast<int64_t*>(y) + position, static_cast<int64_t>(choice));
  } else {
    __stwb(y + position, static_cast<int32_t>(choice));
  }
}
