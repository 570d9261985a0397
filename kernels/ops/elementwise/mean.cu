#include "elementwise.cuh"

constexpr int kMeanThreads = 128;
constexpr int kMeanPacks = 2;   // Each thread computes this many.
constexpr int kMeanInputs = 8;  // Each launch adds this many.
constexpr int kMeanAxes = 8;

// A multiprocessor should hold this many blocks at once, which limits their registers.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define MEAN_RESIDENT_BLOCKS 12
#else
#define MEAN_RESIDENT_BLOCKS 8
#endif

using MeanLayout = Layout<StridedAxis, kMeanAxes>;

// The elementwise loop copies an input with this Op, if the input has more than kMeanAxes axes.
struct ExpandOp {
  template <typename Word>
  __device__ Word Apply(Word x) const { return x; }
};

// More than kMeanInputs inputs take several launches, which hand on their sums unrounded.
struct MeanPlan {
  int64_t count;                    // The output has this many elements.
  int64_t inputs, previous, total;  // This launch, the earlier ones and the whole node add this many inputs.
  MeanLayout layouts[kMeanInputs];
};

// This finds the input behind a position in the output, and that position's column.
template <typename T, typename Index>
__device__ __forceinline__ const T* Find(const T* x, const MeanLayout& layout, Index position, Index& column) {
  column = layout.axes[0].extent.Take(position);
  Index offset = layout.axes[0].Seek(column);
#pragma unroll 1
  for (int k = 1; k < static_cast<int>(layout.rank); ++k) offset += layout.Take(k, position).offset;
  return x + offset;
}

// Mean loads a pack in its own way, because with LoadStrided a broadcast takes up to 9% longer here.
template <int N, typename T, typename Index>
__device__ __forceinline__ uint4 LoadBroadcast(const T* x, const MeanLayout& layout, Index first) {
  const Index size = static_cast<Index>(layout.axes[0].extent.size), stride = static_cast<Index>(layout.axes[0].stride);
  Index column;
  const T* source = Find(x, layout, first, column);
  Pack<T, N> pack;
  if (column + N > size) {
#pragma unroll
    for (int j = 0; j < N; ++j, ++column, source += stride) {
      if (column == size) source = Find(x, layout, first + j, column);
      pack.at[j] = LoadOne(source);
    }
  } else if (stride == 1 && StartsPack(source)) {
    return __ldg(reinterpret_cast<const uint4*>(source));
  } else if (stride == 0) {
    const T value = LoadOne(source);
#pragma unroll
    for (int j = 0; j < N; ++j) pack.at[j] = value;
    return SameBits<uint4>(pack);
  } else {
#pragma unroll
    for (int j = 0; j < N; ++j) pack.at[j] = LoadOne(source + j * stride);
  }
  return SameBits<uint4>(pack);
}

// `sums` has an element for each that the grid covers. It is not touched if one launch takes all the inputs.
template <typename T, typename Index>
__global__ void __launch_bounds__(kMeanThreads, MEAN_RESIDENT_BLOCKS)
    MeanKernel(T* y, typename Widened<T>::Type* sums, const T* x0, const T* x1, const T* x2, const T* x3,
               const T* x4, const T* x5, const T* x6, const T* x7, const MeanPlan plan) {
  using Sum = typename Widened<T>::Type;
  constexpr int N = kPackBytes / sizeof(T), kStep = kMeanThreads * N;
  const Index count = static_cast<Index>(plan.count), thread = static_cast<Index>(threadIdx.x);
  const Index block = static_cast<Index>(blockIdx.x) * (kStep * kMeanPacks), first = block + thread * N;
  if (first >= count) return;

  Sum sum[kMeanPacks * N];
#pragma unroll
  for (int i = 0; i < kMeanPacks * N; ++i) sum[i] = -0.0f;
  if (plan.previous > 0) {
#pragma unroll
    for (int i = 0; i < kMeanPacks * N; ++i) sum[i] = __ldcg(sums + block + thread + i * kMeanThreads);
  }
#pragma unroll 1
  for (int k = 0; k < static_cast<int>(plan.inputs); ++k) {
    const T* x = k & 4 ? (k & 2 ? (k & 1 ? x7 : x6) : (k & 1 ? x5 : x4))
                       : (k & 2 ? (k & 1 ? x3 : x2) : (k & 1 ? x1 : x0));
    const MeanLayout& layout = plan.layouts[k];
    uint4 packs[kMeanPacks];
    if (layout.rank == 1 && layout.axes[0].stride == 1 && StartsPack(x) && block + kStep * kMeanPacks <= count) {
#pragma unroll
      for (int p = 0; p < kMeanPacks; ++p) packs[p] = __ldg(reinterpret_cast<const uint4*>(x + first + p * kStep));
    } else {
#pragma unroll
      for (int p = 0; p < kMeanPacks; ++p) packs[p] = LoadBroadcast<N>(x, layout, first + p * kStep);
    }
#pragma unroll
    for (int i = 0; i < kMeanPacks * N; ++i) sum[i] += static_cast<Sum>(SameBits<Pack<T, N>>(packs[i / N]).at[i % N]);
  }

  if (plan.previous + plan.inputs < plan.total) {
#pragma unroll
    for (int i = 0; i < kMeanPacks * N; ++i) __stwb(sums + block + thread + i * kMeanThreads, sum[i]);
    return;
  }
  // One correction makes the product with the reciprocal a quotient, at a fraction of a division's cost.
  // A 16-bit result does not need it.
  const Sum total = static_cast<Sum>(static_cast<int>(plan.total)), reciprocal = 1 / total;
#pragma unroll
  for (int p = 0; p < kMeanPacks; ++p) {
    Pack<T, N> means;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const Sum estimate = sum[p * N + j] * reciprocal, rest = fma(-estimate, total, sum[p * N + j]);
      means.at[j] = static_cast<T>(sizeof(T) > 2 && fabs(rest) > 0 ? fma(rest, reciprocal, estimate) : estimate);
    }
    const Index position = first + p * kStep;
    if (position + N <= count && StartsPack(y)) {
      StorePack(y + position, means);
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (position + j < count) StoreOne(y + position + j, means.at[j]);
      }
    }
  }
}
