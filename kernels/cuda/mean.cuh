constexpr int kMeanThreads = 128;
constexpr int kMeanPacks = 2;   // for each thread
constexpr int kMeanInputs = 8;  // for each launch
constexpr int kMeanAxes = 8;

// The blocks that a multiprocessor should hold at once, which limits their registers.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define MEAN_RESIDENT_BLOCKS 12
#else
#define MEAN_RESIDENT_BLOCKS 8
#endif

// An axis of the output, and how many elements of an input one step along it skips.
struct MeanAxis {
  int64_t size, magic, shift, stride;

  __device__ int32_t Quotient(int32_t n) const {
    return (__umulhi(n, static_cast<unsigned>(magic)) + static_cast<unsigned>(n)) >> static_cast<int>(shift);
  }
  __device__ int64_t Quotient(int64_t n) const { return n / size; }
};

struct MeanLayout {
  int64_t rank;
  MeanAxis axes[kMeanAxes];  // innermost first

  // The input's offset for a position in the output, and that position's place along the innermost axis.
  template <typename Index>
  __device__ __forceinline__ Index Offset(Index position, Index& column) const {
    Index row = axes[0].Quotient(position);
    column = position - row * static_cast<Index>(axes[0].size);
    Index offset = column * static_cast<Index>(axes[0].stride);
#pragma unroll 1
    for (int k = 1; k < static_cast<int>(rank); ++k) {
      const Index outer = axes[k].Quotient(row);
      offset += (row - outer * static_cast<Index>(axes[k].size)) * static_cast<Index>(axes[k].stride);
      row = outer;
    }
    return offset;
  }
};

// More than kMeanInputs inputs take several launches, which hand on their sums unrounded.
struct MeanPlan {
  int64_t count;     // of the output's elements
  int64_t inputs;    // of this launch
  int64_t previous;  // how many inputs the earlier launches have added
  int64_t total;     // of the node's inputs
  MeanLayout layouts[kMeanInputs];
};

// The elements behind N outputs. Positions past the end wrap around, so reading for them is harmless.
// They are returned as bits, which keeps two 16-bit elements in one register.
template <int N, typename T, typename Index>
__device__ __forceinline__ uint4 LoadBroadcast(const T* x, const MeanLayout& layout, Index first) {
  const Index size = static_cast<Index>(layout.axes[0].size), stride = static_cast<Index>(layout.axes[0].stride);
  Index column;
  const T* source = x + layout.Offset(first, column);
  Pack<T, N> pack;
  if (column + N > size) {
#pragma unroll
    for (int j = 0; j < N; ++j, ++column, source += stride) {
      if (column == size) source = x + layout.Offset(first + j, column);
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
