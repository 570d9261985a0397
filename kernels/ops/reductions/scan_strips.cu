// This scans a long outer axis in one pass, where there are too few columns to give each thread its own. A block has a
// strip of neighbouring columns, and goes down it in rounds. In each round, a thread has a few rows of one pack.
#include "totals.cuh"

constexpr int kStripThreads = 256, kStripRows = 8;

struct StripsParams {
  uint64_t packs, length, exclusive, reverse;  // There are this many packs in one step along the axis.
  Extent row_packs, width;                     // A strip is this many packs wide.
};

template <typename T, typename Total, typename Index, typename Word = WordOf<T>>
__global__ void __launch_bounds__(kStripThreads) ScanStripsKernel(Word* y, const Word* x, const StripsParams params) {
  constexpr int N = kPerPack<Word>;
  int member = threadIdx.x;
  const int width = int(params.width.size), members = kStripThreads / width, columns = width * N;
  Index outer = Index(blockIdx.x) * width + params.width.Take(member);
  const Index length = Index(params.length), own_length = outer < Index(params.packs) ? length : 0;
  const Index column = params.row_packs.Take(outer) * N, inner = Index(params.row_packs.size) * N;
  const Index start = (outer * length + (params.reverse ? length - 1 : 0)) * inner + column;
  const Index stride = params.reverse ? -inner : inner, round = members * kStripRows;
  // Shared memory has a total for each member and column. The block's first threads each carry one column along.
  Total* const totals = reinterpret_cast<Total*>(shared_memory);
  Total carry = Total::Empty();

  for (Index first = member * kStripRows; first - member * kStripRows < length; first += round) {
    uint4 packs[kStripRows] = {};
#pragma unroll
    for (int k = 0; k < kStripRows; ++k) {
      if (first + k < own_length) packs[k] = __ldg(reinterpret_cast<const uint4*>(x + (start + (first + k) * stride)));
    }
#pragma unroll
    for (int k = 0; k < kStripRows; ++k) {
      if (first + round + k < own_length) Prefetch(x + (start + (first + round + k) * stride));
    }
    const auto value = [&](int k, int j) { return Decode<T>(ElementOf<Word, N>(packs[k], j)); };
#pragma unroll
    for (int j = 0; j < N; ++j) {
      Total total = Total::Of(value(0, j));
#pragma unroll
      for (int k = 1; k < kStripRows; ++k) total = (k == 4 ? total.Normalized() : total).Then(Total::Of(value(k, j)));
      totals[threadIdx.x * N + j] = total.Normalized();
    }
    __syncthreads();
    if (int(threadIdx.x) < columns) {
#pragma unroll 8
      for (int at = threadIdx.x; at < kStripThreads * N; at += columns) {
        const Total next = totals[at];
        totals[at] = carry;
        carry = carry.Then(next);
      }
      carry = carry.Normalized();
    }
    __syncthreads();
    ValueOf<T> running[N];
#pragma unroll
    for (int j = 0; j < N; ++j) running[j] = totals[threadIdx.x * N + j].Decode();
#pragma unroll
    for (int k = 0; k < kStripRows; ++k) {
      Pack<Word, N> results;
#pragma unroll
      for (int j = 0; j < N; ++j) {
        const auto before = running[j];
        running[j] = Total::Step(before, value(k, j));
        results.at[j] = Encode<T>(params.exclusive ? before : running[j]);
      }
      if (first + k < own_length) StorePack(y + (start + (first + k) * stride), results);
    }
  }
}
