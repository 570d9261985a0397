// In InstanceNormalization, a group of threads holds a piece of a plane in registers, so it reads memory only once.
#include "common.cuh"

enum Stage : uint64_t {
  kWhole,    // Each plane is one piece.
  kMeasure,  // The kernel only writes each piece's mean and sum of squared deviations.
  kApply,    // The kernel takes each plane's mean and variance from MergeMomentsKernel.
};

struct NormalizeParams {
  Stage stage;
  uint64_t count, length, piece, total_pieces;
  Extent pieces, channels, lanes;
  int64_t scale_stride, bias_stride;
  double epsilon;
};

// Each sum of a kernel needs shared memory of its own, which `nth` chooses.
template <typename T> __device__ __forceinline__ T SumLanes(T value, int lanes, int nth) {
  return ReduceLanes(value, lanes, reinterpret_cast<T*>(shared_memory) + nth * kWarpSize, T(0),
                     [](T a, T b) { return a + b; });
}

template <typename T, int Packs, typename Index, typename Word = WordOf<T>>
__global__ void __launch_bounds__(1024)
    NormalizePlanesKernel(Word* y, const Word* x, const Word* scale, const Word* bias, double* moments,
                          const NormalizeParams params) {
  using Value = ValueOf<T>;
  constexpr int N = kPerPack<Word>;
  const int lanes = int(params.lanes.size);
  int group = threadIdx.x;
  const int lane = params.lanes.Take(group);
  // The last pieces to be measured are still in the cache.
  const Index block = params.stage == kApply ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const Index wanted = block * params.lanes.Quotient(int32_t(blockDim.x)) + group;
  const Index number = min(wanted, Index(params.total_pieces) - 1);
  Index plane = number;
  const Index start = params.pieces.Take(plane) * Index(params.piece), begin = plane * Index(params.length) + start;
  const int size = wanted == number ? int(min(Index(params.piece), Index(params.length) - start)) : 0;

  const int skipped = int(begin & (N - 1));
  const auto first = [&](int c) { return begin - skipped + (c * lanes + lane) * N; };
  PackWord<Word, N> packs[Packs] = {};
  uint32_t inside[Packs];  // Each element that belongs to the piece has a bit here.
#pragma unroll
  for (int c = 0; c < Packs; ++c) {
    const int left = size + skipped - (c * lanes + lane) * N;
    inside[c] = ((1u << min(max(left, 0), N)) - 1) & (c == 0 && lane == 0 ? ~0u << skipped : ~0u);
    if (inside[c]) packs[c] = LoadUpTo<N>(x, first(c), Index(params.count));
  }
  Index instance = plane;
  const Index channel = params.channels.Take(instance);
  const Value gain = Decode<T>(__ldg(scale + channel * params.scale_stride));
  const Value shift = Decode<T>(__ldg(bias + channel * params.bias_stride));

  const auto each = [&](auto visit) {
#pragma unroll
    for (int c = 0; c < Packs; ++c) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (inside[c] >> j & 1) visit(Decode<T>(ElementOf<Word, N>(packs[c], j)));
      }
    }
  };

  // The mean is `centre + residue`. In one number, its rounding could exceed the deviations from it.
  Value centre, residue, variance;
  if (params.stage == kApply) {
    const double mean = __ldcg(moments + 2 * plane);
    centre = Value(mean), residue = Value(mean - centre), variance = Value(__ldcg(moments + 2 * plane + 1));
  } else {
    const Value share = 1 / Value(size);
    Value sum = 0, drift = 0, squares = 0;
    each([&](Value value) { sum += value; });
    centre = SumLanes(sum, lanes, 0) * share;
    each([&](Value value) { drift += value - centre, squares += (value - centre) * (value - centre); });
    residue = SumLanes(drift, lanes, 1) * share;
    variance = SumLanes(squares, lanes, 2) * share - residue * residue;
    variance = variance < 0 ? 0 : variance;
  }
  if (params.stage == kMeasure) {
    if (lane == 0 && size) {
      __stwb(moments + 2 * number, double(centre) + residue);
      __stwb(moments + 2 * number + 1, double(variance) * size);
    }
    return;
  }

  const Value factor = gain * Value(rsqrt(variance + Value(params.epsilon)));
#pragma unroll
  for (int c = 0; c < Packs; ++c) {
    if (!inside[c]) continue;
    Pack<Word, N> results;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      results.at[j] = Encode<T>((Decode<T>(ElementOf<Word, N>(packs[c], j)) - centre - residue) * factor + shift);
    }
    if (inside[c] == (1u << N) - 1) {
      __stwb(reinterpret_cast<PackWord<Word, N>*>(y + first(c)), SameBits<PackWord<Word, N>>(results));
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (inside[c] >> j & 1) __stwb(y + first(c) + j, results.at[j]);
      }
    }
  }
}

// A block turns the moments of a plane's pieces into its mean and variance.
template <typename T, typename Index> __global__ void __launch_bounds__(1024)
    MergeMomentsKernel(T* merged, const T* moments, const NormalizeParams params) {
  const Index pieces = Index(params.pieces.size), plane = blockIdx.x;
  const T* own = moments + 2 * plane * pieces;
  const auto size = [&](Index i) {
    return T(min(Index(params.piece), Index(params.length) - i * Index(params.piece)));
  };
  const T pivot = __ldg(own);
  T drift = 0, squares = 0;
  for (Index i = threadIdx.x; i < pieces; i += blockDim.x) drift += (__ldg(own + 2 * i) - pivot) * size(i);
  const T mean = pivot + SumLanes(drift, blockDim.x, 0) / T(params.length);
  for (Index i = threadIdx.x; i < pieces; i += blockDim.x) {
    const T gap = __ldg(own + 2 * i) - mean;
    squares += __ldg(own + 2 * i + 1) + gap * gap * size(i);
  }
  const T variance = SumLanes(squares, blockDim.x, 1) / T(params.length);
  if (threadIdx.x == 0) __stwb(merged + 2 * plane, mean), __stwb(merged + 2 * plane + 1, variance);
}
