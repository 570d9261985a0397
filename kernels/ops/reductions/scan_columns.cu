// This scans an outer axis. A thread walks down N neighbouring columns. Where there are too few columns to
// fill the GPU, the axis is cut into segments, whose totals are found and scanned first.
#include "totals.cuh"

// A lone double is loaded as one. As two halves, it would be moved between registers, which waits for the load.
template <typename Word, int N>
using Bundle = WordOf<Pack<Word, N>>;

struct ColumnsParams {
  uint64_t threads, length, inner, segment, exclusive, reverse;
  Extent bundles, segments;  // A bundle is the N columns of one thread.
};

template <typename Word, int N, typename Index>
struct Walk {
  static constexpr int kLoadsInFlight = sizeof(Word) * N > 4 ? 128 / (sizeof(Word) * N) : 32;
  Index offset, stride, steps;
  Index slot;  // The first column's total has this place among [outer, segment, inner].

  __device__ Walk(Index thread, const ColumnsParams& params) : slot(thread * N) {
    const Index column = params.bundles.Take(thread) * N, start = params.segments.Take(thread) * Index(params.segment);
    const Index length = Index(params.length), inner = Index(params.inner);
    offset = (thread * length + (params.reverse ? length - 1 - start : start)) * inner + column;
    stride = params.reverse ? -inner : inner;
    steps = min(Index(params.segment), length - start);
  }

  // `visit` gets each pack with its offset, and `rest` is called after every fourth.
  template <typename Visit, typename Rest>
  __device__ __forceinline__ void ForEachRow(const Word* x, Visit visit,
                                             Rest rest) const {
    for (Index step = 0; step < steps; step += kLoadsInFlight) {
      const int left = int(min(steps - step, Index(kLoadsInFlight)));
      Bundle<Word, N> packs[kLoadsInFlight];
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (k % 4 == 0 && k >= left) break;
        if (k < left) packs[k] = __ldg(reinterpret_cast<const Bundle<Word, N>*>(x + (offset + (step + k) * stride)));
      }
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (k % 4 == 0 && k >= left) break;
        if (k < left) visit(packs[k], offset + (step + k) * stride);
        if (k % 4 == 3) rest();
      }
    }
  }
};

template <typename Total>
__device__ __forceinline__ Total LoadTotal(const Total* address) {
  return SameBits<Total>(__ldcg(reinterpret_cast<const PackWord<Total, 1>*>(address)));
}

template <typename Total>
__device__ __forceinline__ void StoreTotal(Total* address, Total total) {
  __stwb(reinterpret_cast<PackWord<Total, 1>*>(address), SameBits<PackWord<Total, 1>>(total));
}

template <typename T, typename Total, int N, typename Index, typename Word = WordOf<T>>
__global__ void TotalSegmentsKernel(Total* totals, const Word* x, const ColumnsParams params) {
  const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (thread >= Index(params.threads)) return;
  const Walk<Word, N, Index> walk(thread, params);
  Total own[N];
#pragma unroll
  for (int j = 0; j < N; ++j) own[j] = Total::Empty();
  const auto visit = [&](const Bundle<Word, N>& pack, Index) {
#pragma unroll
    for (int j = 0; j < N; ++j) own[j] = own[j].Then(Total::Of(Decode<T>(SameBits<Pack<Word, N>>(pack).at[j])));
  };
  walk.ForEachRow(x, visit, [&] {
#pragma unroll
    for (int j = 0; j < N; ++j) own[j] = own[j].Normalized();
  });
#pragma unroll
  for (int j = 0; j < N; ++j) StoreTotal(totals + walk.slot + j, own[j]);
}

// A warp replaces each total of a column by that of the segments before it. A lane has a stretch of them.
template <typename Total, typename Index>
__global__ void ScanSegmentsKernel(Total* totals, const ColumnsParams params) {
  const Index segments = Index(params.segments.size), inner = Index(params.inner),
              stretch = (segments + kWarpSize - 1) / kWarpSize;
  const Index column = (Index(blockIdx.x) * blockDim.x + threadIdx.x) / kWarpSize, outer = column / inner;
  if (outer * segments * Index(params.bundles.size) >= Index(params.threads)) return;
  Total* const own = totals + (outer * (segments - 1) * inner + column);
  const int lane = threadIdx.x % kWarpSize;
  const Index begin = lane * stretch, end = min(begin + stretch, segments);
  Total total = Total::Empty();
#pragma unroll 4
  for (Index i = begin; i < end; ++i) total = total.Then(LoadTotal(own + i * inner)).Normalized();
  total = FromLane(ScanLanes(total), lane - 1);
  if (lane == 0) total = Total::Empty();
  for (Index i = begin; i < end; ++i) {
    const Total next = LoadTotal(own + i * inner);
    StoreTotal(own + i * inner, total);
    total = total.Then(next).Normalized();
  }
}

template <typename T, typename Total, int N, typename Index, typename Word = WordOf<T>>
__global__ void ScanColumnsKernel(Word* y, const Word* x, const Total* totals, const ColumnsParams params) {
  const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (thread >= Index(params.threads)) return;
  const Walk<Word, N, Index> walk(thread, params);
  ValueOf<T> running[N];
#pragma unroll
  for (int j = 0; j < N; ++j)
    running[j] = (params.segments.size > 1 ? LoadTotal(totals + walk.slot + j) : Total::Empty()).Decode();
  const auto visit = [&](const Bundle<Word, N>& pack, Index offset) {
    Pack<Word, N> results;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto before = running[j];
      running[j] = Total::Step(before, Decode<T>(SameBits<Pack<Word, N>>(pack).at[j]));
      results.at[j] = Encode<T>(params.exclusive ? before : running[j]);
    }
    __stwb(reinterpret_cast<Bundle<Word, N>*>(y + offset), SameBits<Bundle<Word, N>>(results));
  };
  walk.ForEachRow(x, visit, [] {});
}
