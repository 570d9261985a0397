// CumProd along an outer axis. A thread walks down N neighbouring columns. Where there are too few columns to fill
// the GPU, the axis is cut into segments: their products are found and scanned first.
#include "layout.cuh"
#include "products.cuh"

// A lone double is loaded as one. As two halves, it would be moved between registers, which waits for the load.
template <class Word, int N> struct BundleOf {
  using Type = Chunk<Word, N>;
};
template <class Word> struct BundleOf<Word, 1> {
  using Type = Word;
};
template <class Word, int N> using Bundle = typename BundleOf<Word, N>::Type;

struct Columns {
  u64 walkers, length, inner, segment, exclusive, reverse;
  Extent bundles, segments;  // a bundle is N columns
};

template <class Word, int N, class Index> struct Walk {
  static constexpr int AHEAD = sizeof(Word) * N > 4 ? 128 / (sizeof(Word) * N) : 32;  // loads in flight
  Index offset, stride, steps;
  Index slot;  // of its first column's product, among [outer, segment, inner]

  __device__ Walk(Index walker, const Columns& plan) : slot(walker * N) {
    const Index column = plan.bundles.take(walker) * N, start = plan.segments.take(walker) * Index(plan.segment);
    const Index length = Index(plan.length), inner = Index(plan.inner);
    offset = (walker * length + (plan.reverse ? length - 1 - start : start)) * inner + column;
    stride = plan.reverse ? -inner : inner;
    steps = min(Index(plan.segment), length - start);
  }

  // `visit` gets each chunk with its offset, and `rest` is called after every few.
  template <class Visit, class Rest> __device__ __forceinline__ void over(const Word* x, Visit visit, Rest rest) const {
    for (Index step = 0; step < steps; step += AHEAD) {
      const int left = int(min(steps - step, Index(AHEAD)));
      Bundle<Word, N> chunks[AHEAD];
#pragma unroll
      for (int k = 0; k < AHEAD; ++k) {
        if (k % 4 == 0 && k >= left) break;
        if (k < left) chunks[k] = __ldg(reinterpret_cast<const Bundle<Word, N>*>(x + (offset + (step + k) * stride)));
      }
#pragma unroll
      for (int k = 0; k < AHEAD; ++k) {
        if (k % 4 == 0 && k >= left) break;
        if (k < left) visit(chunks[k], offset + (step + k) * stride);
        if (k % 4 == 3) rest();
      }
    }
  }
};

template <class P> __device__ __forceinline__ P load_product(const P* address) {
  return bit_cast<P>(__ldcg(reinterpret_cast<const Chunk<P, 1>*>(address)));
}

template <class P> __device__ __forceinline__ void store_product(P* address, P product) {
  __stwb(reinterpret_cast<Chunk<P, 1>*>(address), bit_cast<Chunk<P, 1>>(product));
}

template <class Format, int N, class Index, class Word = typename Format::Word, class P = Product<Format>>
__global__ void multiply_segments(P* products, const Word* x, const Columns plan) {
  const Index walker = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (walker >= Index(plan.walkers)) return;
  const Walk<Word, N, Index> walk(walker, plan);
  P own[N];
#pragma unroll
  for (int j = 0; j < N; ++j) own[j] = P::one();
  const auto visit = [&](const Bundle<Word, N>& chunk, Index) {
#pragma unroll
    for (int j = 0; j < N; ++j) own[j] = own[j] * P::of(Format::value(bit_cast<Elements<Word, N>>(chunk).at[j]));
  };
  walk.over(x, visit, [&] {
#pragma unroll
    for (int j = 0; j < N; ++j) own[j] = own[j].normal();
  });
#pragma unroll
  for (int j = 0; j < N; ++j) store_product(products + walk.slot + j, own[j]);
}

// A warp replaces each product of a column by that of the segments before it. A lane has a stretch of them.
template <class Format, class Index, class P = Product<Format>>
__global__ void scan_segments(P* products, const Columns plan) {
  const Index segments = Index(plan.segments.size), inner = Index(plan.inner), stretch = (segments + WARP - 1) / WARP;
  const Index column = (Index(blockIdx.x) * blockDim.x + threadIdx.x) / WARP, outer = column / inner;
  if (outer * segments * Index(plan.bundles.size) >= Index(plan.walkers)) return;
  P* const own = products + (outer * (segments - 1) * inner + column);
  const int lane = threadIdx.x % WARP;
  const Index begin = lane * stretch, end = min(begin + stretch, segments);
  P product = P::one();
#pragma unroll 4
  for (Index i = begin; i < end; ++i) product = (product * load_product(own + i * inner)).normal();
  product = from_lane(scan_lanes(product), lane - 1);
  if (lane == 0) product = P::one();
  for (Index i = begin; i < end; ++i) {
    const P next = load_product(own + i * inner);
    store_product(own + i * inner, product);
    product = (product * next).normal();
  }
}

template <class Format, int N, class Index, class Word = typename Format::Word, class P = Product<Format>>
__global__ void scan_columns(Word* y, const Word* x, const P* products, const Columns plan) {
  const Index walker = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (walker >= Index(plan.walkers)) return;
  const Walk<Word, N, Index> walk(walker, plan);
  decltype(Format::value(0)) running[N];
#pragma unroll
  for (int j = 0; j < N; ++j) running[j] = plan.segments.size > 1 ? load_product(products + walk.slot + j).value() : 1;
  const auto visit = [&](const Bundle<Word, N>& chunk, Index offset) {
    Elements<Word, N> results;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto before = running[j];
      running[j] = times(before, Format::value(bit_cast<Elements<Word, N>>(chunk).at[j]));
      results.at[j] = Format::word(plan.exclusive ? before : running[j]);
    }
    __stwb(reinterpret_cast<Bundle<Word, N>*>(y + offset), bit_cast<Bundle<Word, N>>(results));
  };
  walk.over(x, visit, [] {});
}
