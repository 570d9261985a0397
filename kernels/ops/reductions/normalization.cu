// In InstanceNormalization, a group of threads holds a piece of a plane in registers, so it reads memory only once.
#include "common.cuh"

enum Stage : uint64_t {
  kWhole,    // The kernel does all the work.
  kMeasure,  // The kernel only writes each piece's mean and sum of squared deviations.
  kApply,    // The kernel takes each plane's mean and variance from MergeMomentsKernel.
};

struct NormalizeParams {
  Stage stage;
  uint64_t count, length, piece, total_pieces;
  Extent pieces, channels, lanes;
  int64_t scale_stride, bias_stride;
  double epsilon;
  uint64_t lookahead, prefetched;  // A block prefetches this many elements, from this far ahead.

  template <typename Index> __device__ __forceinline__ Index SizeOf(Index nth_piece) const {
    return min(Index(piece), Index(length) - nth_piece * Index(piece));
  }
};

// Each reduction of a kernel needs shared memory of its own, which `nth` chooses.
template <typename T> __device__ __forceinline__ T* SlotsOf(int nth) {
  return reinterpret_cast<T*>(reinterpret_cast<Pack<double, 4>*>(shared_memory) + nth * kWarpSize);
}

template <typename T> __device__ __forceinline__ T SumLanes(T value, int lanes, int nth = 0) {
  return ReduceLanes(value, lanes, SlotsOf<T>(nth), T(0), [](T a, T b) { return a + b; });
}

// The mean is `centre + residue`. In one number, its rounding could exceed the deviations from it.
template <typename Value> struct Moments {
  Value count, centre, residue, squares;  // `squares` adds up the squared deviations from the mean.

  __device__ static Moments Of(double count, double mean, double squares) {
    return {Value(count), Value(mean), Value(mean - Value(mean)), Value(squares)};
  }
  __device__ double Mean() const { return double(centre) + residue; }

  // Each lane has the moments of other elements, and gets those of all. If any lane has elements, the first does.
  __device__ __forceinline__ Moments OfWarp() const {
    const Value base = __shfl_sync(kAllLanes, centre, 0), gap = count ? centre - base + residue : 0;
    const Value total = SumLanes(count, kWarpSize), mean = total ? SumLanes(count * gap, kWarpSize) / total : 0;
    return {total, base, mean, SumLanes(squares + count * (gap - mean) * (gap - mean), kWarpSize)};
  }

  // This does the same for the warps of a block, whose lanes agree.
  __device__ __forceinline__ Moments OfBlock(int nth) const {
    const unsigned lane = threadIdx.x % kWarpSize;
    if (lane == 0) SlotsOf<Moments>(nth)[threadIdx.x / kWarpSize] = *this;
    __syncthreads();
    return (lane * kWarpSize < blockDim.x ? SlotsOf<Moments>(nth)[lane] : Moments{}).OfWarp();
  }
};

// This is one thread's share of a piece.
template <typename T, int Packs, typename Index> struct Piece {
  using Word = WordOf<T>;
  using Value = ValueOf<T>;
  static constexpr int N = kPerPack<Word>;
  static constexpr uint32_t kWholePack = (1u << N) - 1;

  int lane, lanes;
  int skipped, left;  // The piece begins and ends so many elements after `first`.
  Index first;
  PackWord<Word, N> packs[Packs];

  // Each element of a pack that belongs to the piece has a bit here.
  __device__ __forceinline__ uint32_t Inside(int c) const {
    return ((1u << min(max(left - c * lanes * N, 0), N)) - 1) & ~0u << (c ? 0 : skipped);
  }
  __device__ __forceinline__ bool IsWhole(int c) const { return left - c * lanes * N >= N && (c || !skipped); }

  __device__ __forceinline__ void Load(const Word* x, const NormalizeParams& params, Index begin, int count) {
    const int before = int(begin & (N - 1));
    first = begin - before + lane * N, skipped = lane ? 0 : before, left = count + before - lane * N;
#pragma unroll
    for (int c = 0; c < Packs; ++c) {
      packs[c] = {};
      if (left > c * lanes * N) packs[c] = LoadUpTo<N>(x, first + c * lanes * N, Index(params.count));
    }
  }

  template <typename Visit> __device__ __forceinline__ void EachOf(int c, Visit visit) const {
    const auto visit_some = [&](uint32_t chosen) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (chosen >> j & 1) visit(Decode<T>(ElementOf<Word, N>(packs[c], j)));
      }
    };
    // A whole pack needs no test for each element.
    if (IsWhole(c)) visit_some(kWholePack);
    else if (left > c * lanes * N) visit_some(Inside(c));
  }

  // The deviations are taken from the mean of the first packs, which is near enough to the true one to lose no digits.
  __device__ __forceinline__ Moments<Value> Measure() const {
    const int group = min(lanes, kWarpSize);
    Value sum = 0, drift = 0, squares = 0;
    int count = -skipped;
    EachOf(0, [&](Value value) { sum += value; });
    const Value centre = SumLanes(sum, group) / Value(max(SumLanes(__popc(Inside(0)), group), 1));
#pragma unroll
    for (int c = 0; c < Packs; ++c) {
      EachOf(c, [&](Value value) { drift += value - centre, squares += (value - centre) * (value - centre); });
      count += min(max(left - c * lanes * N, 0), N);
    }
    count = SumLanes(count, group), drift = SumLanes(drift, group);
    const Value residue = drift / Value(max(count, 1));
    squares = SumLanes(squares, group) - drift * residue;
    const Moments<Value> own{Value(count), centre, residue, squares < 0 ? 0 : squares};
    return lanes > kWarpSize ? own.OfBlock(0) : own;
  }

  __device__ __forceinline__ void Write(Word* y, Moments<Value> moments, Value gain, Value shift, Value epsilon) const {
    const Value factor = gain * Value(rsqrt(moments.squares / moments.count + epsilon));
#pragma unroll
    for (int c = 0; c < Packs; ++c) {
      if (left <= c * lanes * N) break;
      Word* const target = y + (first + c * lanes * N);
      Pack<Word, N> results;
#pragma unroll
      for (int j = 0; j < N; ++j) {
        const Value deviation = Decode<T>(ElementOf<Word, N>(packs[c], j)) - moments.centre - moments.residue;
        results.at[j] = Encode<T>(deviation * factor + shift);
      }
      if (IsWhole(c)) {
        StorePack(target, results);
      } else {
#pragma unroll
        for (int j = 0; j < N; ++j) {
          if (Inside(c) >> j & 1) __stwb(target + j, results.at[j]);
        }
      }
    }
  }
};

template <typename T, typename Index>
__device__ __forceinline__ ValueOf<T> OfChannel(const WordOf<T>* values, int64_t stride, const NormalizeParams& params,
                                                Index plane) {
  return Decode<T>(__ldg(values + params.channels.Take(plane) * stride));
}

template <typename T, int Packs, typename Index, typename Word = WordOf<T>>
__global__ void __launch_bounds__(1024)
    NormalizePlanesKernel(Word* y, const Word* x, const Word* scale, const Word* bias, double* moments,
                          const NormalizeParams params) {
  using Value = ValueOf<T>;
  int group = threadIdx.x;
  Piece<T, Packs, Index> piece;
  piece.lane = params.lanes.Take(group), piece.lanes = int(params.lanes.size);
  // The last pieces to be measured are still in the cache.
  const Index block = params.stage == kApply ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const Index wanted = block * params.lanes.Quotient(int32_t(blockDim.x)) + group;
  const Index number = min(wanted, Index(params.total_pieces) - 1);
  Index plane = number;
  const Index nth = params.pieces.Take(plane), begin = plane * Index(params.length) + nth * Index(params.piece);
  piece.Load(x, params, begin, wanted == number ? int(params.SizeOf(nth)) : 0);
  const Value gain = OfChannel<T>(scale, params.scale_stride, params, plane);
  const Value shift = OfChannel<T>(bias, params.bias_stride, params, plane);

  const Moments<Value> found =
      params.stage == kApply ? Moments<Value>::Of(1, __ldcg(moments + 2 * plane), __ldcg(moments + 2 * plane + 1))
                             : piece.Measure();
  if (params.stage != kMeasure) {
    piece.Write(y, found, gain, shift, Value(params.epsilon));
  } else if (piece.lane == 0 && wanted == number) {
    __stwb(moments + 2 * number, found.Mean());
    __stwb(moments + 2 * number + 1, double(found.squares));
  }
}

// A block turns the moments of a plane's pieces into its mean and variance.
template <typename T, typename Index> __global__ void __launch_bounds__(1024)
    MergeMomentsKernel(T* merged, const T* moments, const NormalizeParams params) {
  const Index pieces = Index(params.pieces.size), plane = blockIdx.x;
  const T* own = moments + 2 * plane * pieces;
  const T pivot = __ldg(own);
  T drift = 0, squares = 0;
  for (Index i = threadIdx.x; i < pieces; i += blockDim.x) drift += (__ldg(own + 2 * i) - pivot) * T(params.SizeOf(i));
  const T mean = pivot + SumLanes(drift, blockDim.x, 0) / T(params.length);
  for (Index i = threadIdx.x; i < pieces; i += blockDim.x) {
    const T gap = __ldg(own + 2 * i) - mean;
    squares += __ldg(own + 2 * i + 1) + gap * gap * T(params.SizeOf(i));
  }
  const T variance = SumLanes(squares, blockDim.x, 1) / T(params.length);
  if (threadIdx.x == 0) __stwb(merged + 2 * plane, mean), __stwb(merged + 2 * plane + 1, variance);
}

// A published word is never zero. The one number that this changes is a NaN, and stays one.
__device__ __forceinline__ uint64_t AsPublished(double number) {
  const uint64_t word = ~SameBits<uint64_t>(number);
  return word ? word : 1;
}

// The blocks of a plane hold a piece each, and tell each other their moments. A plane has no more pieces than a block
// has threads. Nothing promises that they all run at once, so a block that has waited long measures the others itself.
template <typename T, int Packs, typename Index, typename Word = WordOf<T>>
__global__ void __launch_bounds__(512, 2)
    NormalizeTogetherKernel(Word* y, const Word* x, const Word* scale, const Word* bias, uint64_t* moments,
                            const NormalizeParams params) {
  using Value = ValueOf<T>;
  constexpr int kPatience = 256;
  Piece<T, Packs, Index> piece;
  piece.lane = threadIdx.x, piece.lanes = blockDim.x;
  Index plane = blockIdx.x;
  const int pieces = int(params.pieces.size), own = int(params.pieces.Take(plane));
  moments += 2 * plane * pieces;
  const Value gain = OfChannel<T>(scale, params.scale_stride, params, plane);
  const Value shift = OfChannel<T>(bias, params.bias_stride, params, plane);

  uint64_t mean_word = 0, squares_word = 0;
  for (int nth = own, tries = kPatience;; tries = 1) {
    piece.Load(x, params, plane * Index(params.length) + nth * Index(params.piece), int(params.SizeOf(Index(nth))));
    const Moments<Value> found = piece.Measure();
    if (piece.lane == 0) {
      // Memory would otherwise idle while the blocks wait for each other.
      const uint64_t ahead = min(piece.first + params.lookahead, params.count);
      PrefetchBetween(x + ahead, x + min(ahead + params.prefetched, params.count));
      Publish(moments + 2 * nth + 1, AsPublished(found.squares));
      Publish(moments + 2 * nth, AsPublished(found.Mean()));
    }
    int missing = pieces;  // This is counted on from the block's own piece, so that blocks help with different ones.
    if (piece.lane < pieces) {
      do mean_word = Poll(moments + 2 * piece.lane), squares_word = Poll(moments + 2 * piece.lane + 1);
      while (!(mean_word && squares_word) && --tries > 0);
      if (!mean_word || !squares_word) missing = (piece.lane - own + pieces) % pieces;
    }
    missing = ReduceLanes(missing, piece.lanes, SlotsOf<int>(1), pieces, [](int a, int b) { return min(a, b); });
    if (missing == pieces && nth == own) break;
    nth = (own + missing) % pieces;
  }

  Moments<Value> found{};
  if (piece.lane < pieces) {
    const double size = double(params.SizeOf(Index(piece.lane)));
    found = Moments<Value>::Of(size, SameBits<double>(~mean_word), SameBits<double>(~squares_word));
  }
  piece.Write(y, found.OfWarp().OfBlock(2), gain, shift, Value(params.epsilon));
}
