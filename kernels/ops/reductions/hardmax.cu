#include "packs.cuh"

constexpr int kHardmaxThreads = 256;

// The tensor as [outer, length, inner]. A line is the `length` elements that share one maximum.
// A long line is cut into parts, whose maxima HardmaxFinishKernel compares.
struct HardmaxPlan {
  int64_t outer, length, inner;
  int64_t parts, part_length;
  int64_t log_team;  // 2^log_team threads share a part
};

// An integer that orders as the number does, subnormal or not. The zeros are equal, and NaN is the greatest.
__device__ __forceinline__ int32_t OrderKey(float value) {
  const int32_t bits = SameBits<int32_t>(value), magnitude = bits & 0x7fffffff;
  return magnitude > 0x7f800000 ? 0x7fffffff : (bits < 0 ? -magnitude : magnitude);
}

__device__ __forceinline__ int64_t OrderKey(double value) {
  const int64_t bits = SameBits<int64_t>(value), magnitude = bits & 0x7fffffffffffffff;
  return magnitude > 0x7ff0000000000000 ? 0x7fffffffffffffff : (bits < 0 ? -magnitude : magnitude);
}

// The first maximum so far. It starts below minus infinity.
template <typename T, typename Index>
struct Maximum {
  using Value = typename Widened<T>::Type;
  using Key = decltype(OrderKey(Value()));
  Key key = static_cast<Key>(sizeof(Key) == 4 ? -0x7fffffff : -0x7fffffffffffffff);
  Index position = 0;

  // For positions in ascending order.
  __device__ __forceinline__ void Next(T value, Index at) {
    const Key other = OrderKey(static_cast<Value>(value));
    if (other > key) key = other, position = at;
  }
  __device__ __forceinline__ void Merge(Key other, Index at) {
    if (other > key || (other == key && at < position)) key = other, position = at;
  }
  __device__ __forceinline__ void Save(int64_t* maxima, Index slot) const {
    StorePack(maxima + 2 * static_cast<int64_t>(slot), Pack<int64_t, 2>{{key, position}});
  }
};

// Merges among the threads whose numbers differ only in the bits from `low` to below `high`. All get the result.
// Beyond a warp it needs kPackBytes of shared memory for each maximum of each thread.
template <int N, typename T, typename Index>
__device__ __forceinline__ void MergeMaxima(Maximum<T, Index> (&best)[N], int low, int high) {
  extern __shared__ uint4 shared_memory[];
  auto* shared = reinterpret_cast<Maximum<T, Index>*>(shared_memory);
  for (int bit = low; bit < high; bit *= 2) {
    if (bit < 32) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        const auto key = __shfl_xor_sync(0xffffffff, best[j].key, bit);
        best[j].Merge(key, __shfl_xor_sync(0xffffffff, best[j].position, bit));
      }
      continue;
    }
#pragma unroll
    for (int j = 0; j < N; ++j) shared[j * kHardmaxThreads + threadIdx.x] = best[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto other = shared[j * kHardmaxThreads + (threadIdx.x ^ bit)];
      best[j].Merge(other.key, other.position);
    }
    __syncthreads();
  }
}

// How many of `count` elements come before the first that starts a pack.
template <typename T, typename Index>
__device__ __forceinline__ Index BeforePack(const T* address, Index count) {
  const Index head = static_cast<Index>((0 - reinterpret_cast<size_t>(address)) % kPackBytes / sizeof(T));
  return head < count ? head : count;
}

template <typename T, typename Index>
__device__ __forceinline__ void FillWithZeros(T* y, Index count) {
  constexpr int N = kPackBytes / sizeof(T);
  Pack<T, N> zeros;
#pragma unroll
  for (int j = 0; j < N; ++j) zeros.at[j] = static_cast<T>(0.0f);
  const Index thread = static_cast<Index>(threadIdx.x), head = BeforePack(y, count), tail = count - (count - head) % N;
  if (thread < head) StoreOne(y + thread, zeros.at[0]);
  for (Index i = head + thread * N; i < tail; i += kHardmaxThreads * N) StorePack(y + i, zeros);
  if (tail + thread < count) StoreOne(y + tail + thread, zeros.at[0]);
}

// For inner == 1. A block has either whole lines, or one part and a team of all its threads.
template <typename T, typename Index>
__global__ void HardmaxRowsKernel(T* y, int64_t* maxima, const T* x, const HardmaxPlan plan) {
  constexpr int N = kPackBytes / sizeof(T);
  const int log_team = static_cast<int>(plan.log_team), team = 1 << log_team;
  const Index length = static_cast<Index>(plan.length), part_length = static_cast<Index>(plan.part_length);
  const Index parts = static_cast<Index>(plan.parts), block = static_cast<Index>(blockIdx.x);
  const Index first_line = parts > 1 ? block / parts : block * (kHardmaxThreads >> log_team);
  const Index begin = parts > 1 ? block % parts * part_length : 0;
  const Index count = min(part_length, length - begin);
  const Index lines = min(static_cast<Index>(kHardmaxThreads >> log_team), static_cast<Index>(plan.outer) - first_line);
  const Index line = static_cast<Index>(threadIdx.x >> log_team), member = static_cast<Index>(threadIdx.x & (team - 1));
  const Index start = first_line * length + begin;

  FillWithZeros(y + start, lines * count);
  Maximum<T, Index> best[1];
  if (line < lines) {
    const T* row = x + start + line * length;
    // The ragged ends of a short row would cost more than its packs save.
    const bool has_packs = count >= 4 * N || (count % N == 0 && StartsPack(row));
    const Index head = has_packs ? BeforePack(row, count) : count, tail = count - (count - head) % N;
#pragma unroll 4
    for (Index i = member; i < head; i += team) best[0].Next(LoadOne(row + i), i);
#pragma unroll 4
    for (Index i = head + member * N; i < tail; i += team * N) {
      const Pack<T, N> pack = LoadPack<N>(row + i);
#pragma unroll
      for (int j = 0; j < N; ++j) best[0].Next(pack.at[j], i + j);
    }
#pragma unroll 1
    for (Index i = tail + member; i < count; i += team) best[0].Next(LoadOne(row + i), i);
  }
  MergeMaxima(best, 1, team);
  __syncthreads();  // The zeros come first.
  if (line >= lines || member != 0) return;
  best[0].position += begin;
  if (parts > 1) {
    best[0].Save(maxima, block);
  } else {
    StoreOne(y + start + line * length + best[0].position, static_cast<T>(1.0f));
  }
}

// For inner > 1. A team has a part of N neighbouring lines. N divides inner, and both tensors are aligned to it.
template <typename T, int N, typename Index>
__global__ void HardmaxColumnsKernel(T* y, int64_t* maxima, const T* x, const HardmaxPlan plan) {
  const int log_team = static_cast<int>(plan.log_team), team = 1 << log_team, teams = kHardmaxThreads >> log_team;
  const Index length = static_cast<Index>(plan.length), inner = static_cast<Index>(plan.inner);
  const Index parts = static_cast<Index>(plan.parts), part_length = static_cast<Index>(plan.part_length);
  const Index blocks = static_cast<Index>(gridDim.x) / parts, part = static_cast<Index>(blockIdx.x) / blocks;
  const Index line = (static_cast<Index>(blockIdx.x) % blocks * teams + (threadIdx.x & (teams - 1))) * N;
  const bool exists = line < static_cast<Index>(plan.outer) * inner;
  const Index member = static_cast<Index>(threadIdx.x) / teams, begin = part * part_length;
  const Index end = exists ? begin + min(part_length, length - begin) : 0;
  const Index start = exists ? line / inner * length * inner + line % inner : 0;

  if (parts > 1) {
    // The 1s come later, so any block may write any of the zeros.
    const int64_t count = plan.outer * plan.length * plan.inner, share = (count / gridDim.x / 256 + 1) * 256;
    if (const int64_t first = share * blockIdx.x; first < count) {
      FillWithZeros(y + first, static_cast<Index>(min(share, count - first)));
    }
  }
  Maximum<T, Index> best[N];
  constexpr int kLoads = N == 1 ? 8 : 4;
#pragma unroll kLoads
  for (Index i = begin + member; i < end; i += team) {
    const Pack<T, N> pack = LoadPack<N>(x + start + i * inner);
#pragma unroll
    for (int j = 0; j < N; ++j) best[j].Next(pack.at[j], i);
  }
  MergeMaxima(best, teams, kHardmaxThreads);
  if (parts > 1) {
    if (!exists || member != 0) return;
#pragma unroll
    for (int j = 0; j < N; ++j) best[j].Save(maxima, (line + j) * parts + part);
    return;
  }
  const T zero = static_cast<T>(0.0f), one = static_cast<T>(1.0f);
  for (Index i = begin + member; i < end; i += team) {
    Pack<T, N> pack;
#pragma unroll
    for (int j = 0; j < N; ++j) pack.at[j] = best[j].position == i ? one : zero;
    StorePack(y + start + i * inner, pack);
  }
}

// `maxima` has a key and a position for each part of each line. A team has one line, and writes its 1.
template <typename T, typename Index>
__global__ void HardmaxFinishKernel(T* y, const int64_t* maxima, const HardmaxPlan plan) {
  const int log_team = static_cast<int>(plan.log_team), team = 1 << log_team, member = threadIdx.x & (team - 1);
  const Index inner = static_cast<Index>(plan.inner);
  const Index line = static_cast<Index>(blockIdx.x) * (kHardmaxThreads >> log_team) + (threadIdx.x >> log_team);
  const bool exists = line < static_cast<Index>(plan.outer) * inner;
  Maximum<T, Index> best[1];
#pragma unroll 4
  for (int part = member; exists && part < static_cast<int>(plan.parts); part += team) {
    const Pack<int64_t, 2> saved = LoadPack<2>(maxima + 2 * (line * plan.parts + part));
    best[0].Merge(static_cast<decltype(best[0].key)>(saved.at[0]), static_cast<Index>(saved.at[1]));
  }
  MergeMaxima(best, 1, team);
  if (!exists || member != 0) return;
  const Index position = line / inner * static_cast<Index>(plan.length) + best[0].position;
  StoreOne(y + position * inner + line % inner, static_cast<T>(1.0f));
}
