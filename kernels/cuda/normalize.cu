// InstanceNormalization. A group of threads holds a piece of a plane in registers, so it reads memory only once.
#include "dense.cuh"
#include "floats.cuh"
#include "layout.cuh"

extern __shared__ uint4 shared_memory[];

enum Stage : u64 {
  WHOLE,    // each plane is one piece
  MEASURE,  // only write each piece's mean and sum of squared deviations
  APPLY,    // take each plane's mean and variance from `pool_moments`
};

struct Planes {
  Stage stage;
  u64 count, length, piece, pieces_in_all;
  Extent pieces, channels, lanes;
  i64 scale_stride, bias_stride;
  double epsilon;
};

// The nth sum of a kernel.
template <class T> __device__ __forceinline__ T sum_across(T value, int lanes, int nth) {
  return across_lanes(value, lanes, reinterpret_cast<T*>(shared_memory) + nth * WARP, T(0),
                      [](T a, T b) { return a + b; });
}

template <class Format, int Chunks, class Index, class Word = typename Format::Word>
__global__ void __launch_bounds__(1024)
    normalize_planes(Word* y, const Word* x, const Word* scale, const Word* bias, double* moments, const Planes plan) {
  using Value = decltype(Format::value(0));
  constexpr int N = PER_CHUNK<Word>;
  const int lanes = int(plan.lanes.size);
  int group = threadIdx.x;
  const int lane = plan.lanes.take(group);
  // The last pieces to be measured are still in the cache.
  const Index block = plan.stage == APPLY ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const Index wanted = block * plan.lanes.quotient(i32(blockDim.x)) + group;
  const Index number = min(wanted, Index(plan.pieces_in_all) - 1);
  Index plane = number;
  const Index start = plan.pieces.take(plane) * Index(plan.piece), begin = plane * Index(plan.length) + start;
  const int size = wanted == number ? int(min(Index(plan.piece), Index(plan.length) - start)) : 0;

  const int skipped = int(begin & (N - 1));
  const auto first = [&](int c) { return begin - skipped + (c * lanes + lane) * N; };
  Chunk<Word, N> chunks[Chunks] = {};
  u32 inside[Chunks];  // a bit for each element that belongs to the piece
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    const int left = size + skipped - (c * lanes + lane) * N;
    inside[c] = ((1u << min(max(left, 0), N)) - 1) & (c == 0 && lane == 0 ? ~0u << skipped : ~0u);
    if (inside[c]) chunks[c] = load_dense<N>(x, first(c), Index(plan.count));
  }
  Index instance = plane;
  const Index channel = plan.channels.take(instance);
  const Value gain = Format::value(__ldg(scale + channel * plan.scale_stride));
  const Value shift = Format::value(__ldg(bias + channel * plan.bias_stride));

  const auto each = [&](auto visit) {
#pragma unroll
    for (int c = 0; c < Chunks; ++c) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (inside[c] >> j & 1) visit(Format::value(element<Word, N>(chunks[c], j)));
      }
    }
  };

  // The mean is `centre + residue`. In one number, its rounding could exceed the deviations from it.
  Value centre, residue, variance;
  if (plan.stage == APPLY) {
    const double mean = __ldcg(moments + 2 * plane);
    centre = Value(mean), residue = Value(mean - centre), variance = Value(__ldcg(moments + 2 * plane + 1));
  } else {
    const Value share = 1 / Value(size);
    Value sum = 0, drift = 0, squares = 0;
    each([&](Value value) { sum += value; });
    centre = sum_across(sum, lanes, 0) * share;
    each([&](Value value) { drift += value - centre, squares += (value - centre) * (value - centre); });
    residue = sum_across(drift, lanes, 1) * share;
    variance = sum_across(squares, lanes, 2) * share - residue * residue;
    variance = variance < 0 ? 0 : variance;
  }
  if (plan.stage == MEASURE) {
    if (lane == 0 && size) {
      __stwb(moments + 2 * number, double(centre) + residue);
      __stwb(moments + 2 * number + 1, double(variance) * size);
    }
    return;
  }

  const Value factor = gain * Value(rsqrt(variance + Value(plan.epsilon)));
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    if (!inside[c]) continue;
    Elements<Word, N> results;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      results.at[j] = Format::word((Format::value(element<Word, N>(chunks[c], j)) - centre - residue) * factor + shift);
    }
    if (inside[c] == (1u << N) - 1) {
      __stwb(reinterpret_cast<Chunk<Word, N>*>(y + first(c)), bit_cast<Chunk<Word, N>>(results));
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (inside[c] >> j & 1) __stwb(y + first(c) + j, results.at[j]);
      }
    }
  }
}

// A block turns the moments of a plane's pieces into its mean and variance.
template <class T, class Index> __global__ void __launch_bounds__(1024)
    pool_moments(T* pooled, const T* moments, const Planes plan) {
  const Index pieces = Index(plan.pieces.size), plane = blockIdx.x;
  const T* own = moments + 2 * plane * pieces;
  const auto size = [&](Index i) { return T(min(Index(plan.piece), Index(plan.length) - i * Index(plan.piece))); };
  const T pivot = __ldg(own);
  T drift = 0, squares = 0;
  for (Index i = threadIdx.x; i < pieces; i += blockDim.x) drift += (__ldg(own + 2 * i) - pivot) * size(i);
  const T mean = pivot + sum_across(drift, blockDim.x, 0) / T(plan.length);
  for (Index i = threadIdx.x; i < pieces; i += blockDim.x) {
    const T gap = __ldg(own + 2 * i) - mean;
    squares += __ldg(own + 2 * i + 1) + gap * gap * size(i);
  }
  const T variance = sum_across(squares, blockDim.x, 1) / T(plan.length);
  if (threadIdx.x == 0) __stwb(pooled + 2 * plane, mean), __stwb(pooled + 2 * plane + 1, variance);
}
