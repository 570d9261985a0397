// These kernels rescale each line by its own statistics. Their reducer's Result can `Apply` itself to an element.
#include "norm.cuh"
#include "reduce.cuh"

template <typename T, int P>
struct UnitNorm : Norm<T, P> {
  using Value = ValueOf<T>;
  struct Result {
    Value scale, factor;

    __device__ Value Apply(Value value) const { return Times(value, scale) * factor; }
  };

  __device__ Result Finish(typename Norm<T, P>::State state) const {
    const auto norm = this->Measure(state);
    return {norm.scale, norm.size == 0 ? 0 : 1 / norm.size};
  }
};

__device__ __forceinline__ float QuickQuotient(float a, float b) { return __fdividef(a, b); }
__device__ __forceinline__ double QuickQuotient(double a, double b) { return a / b; }

// This is Welford's method. The mean is `pivot + drift`, as in one number its rounding could exceed the deviations.
template <typename T>
struct UnitVariance {
  using Element = T;
  using Value = ValueOf<T>;
  struct State {
    Value count, pivot, drift, squares;
  };
  struct Result {
    Value pivot, drift, factor, unused;  // Four members make one wide load.

    __device__ Value Apply(Value value) const { return (value - pivot - drift) * factor; }
  };
  Value epsilon;

  __device__ State Start() const { return {0, 0, 0, 0}; }
  __device__ State Take(State state, Value value, int64_t) const {
    const Value pivot = state.count == 0 ? value : state.pivot, count = state.count + 1;
    const Value gap = value - pivot - state.drift, step = QuickQuotient(gap, count);
    return {count, pivot, state.drift + step, state.squares + gap * (gap - step)};
  }
  __device__ State Merge(State a, State b) const {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const Value count = a.count + b.count, gap = (b.pivot - a.pivot) + (b.drift - a.drift);
    const Value step = gap * QuickQuotient(b.count, count);
    return {count, a.pivot, a.drift + step, a.squares + b.squares + gap * step * a.count};
  }
  __device__ Result Finish(State state) const {
    return {state.pivot, state.drift, 1 / (Value(sqrt(state.squares / state.count)) + epsilon), 0};
  }
};

template <typename T, int N, typename ResultOf>
__device__ __forceinline__ Pack<WordOf<T>, N> Rescaled(Pack<WordOf<T>, N> words, ResultOf result_of) {
#pragma unroll
  for (int j = 0; j < N; ++j) words.at[j] = Encode<T>(result_of(j).Apply(Decode<T>(words.at[j])));
  return words;
}

// A team has a whole row, which is still in the cache when it is read again. `x` starts on a pack.
template <typename R, typename T = typename R::Element, typename Word = WordOf<T>>
__global__ void __launch_bounds__(kReduceThreads)
    RescaleRowsKernel(Word* y, const Word* x, const ReduceParams params, const R reducer) {
  constexpr int N = kPerPack<Word>;
  const RowTeam<R> team(params);
  const auto result = FromLane(reducer.Finish(team.Reduce(x, reducer)), threadIdx.x - team.member);
  const auto result_of = [&](int) { return result; };
  Word* const row = y + team.offset;
  Stretch<Word>(x + team.offset, team.count)
      .ForEach(
          team.member, team.team, [&](Word word, int at) { StorePack(row + at, Rescaled<T, 1>({{word}}, result_of)); },
          [&](uint4 pack, int at) { StorePack(row + at, Rescaled<T, N>(SameBits<Pack<Word, N>>(pack), result_of)); });
}

// This does the same for whole columns.
template <typename R, int N, typename T = typename R::Element, typename Word = WordOf<T>>
__global__ void __launch_bounds__(kReduceThreads)
    RescaleColumnsKernel(Word* y, const Word* x, const ReduceParams params, const R reducer) {
  const ColumnTeam<R, Word, N> team(params);
  const auto* const merged = team.Reduce(x, reducer);
  // Each line is finished once, and its result takes the place of its state.
  static_assert(sizeof(typename R::Result) <= sizeof(typename R::State));
  const auto slot = [&](int line) {
    return reinterpret_cast<char*>(shared_memory) + line * sizeof(typename R::State);
  };
#pragma unroll 1
  for (int line = threadIdx.x; line < team.lines_in_group; line += blockDim.x) {
    const auto result = reducer.Finish(merged[line]);
    *reinterpret_cast<typename R::Result*>(slot(line)) = result;
  }
  __syncthreads();
  typename R::Result results[N];
#pragma unroll
  for (int j = 0; j < N; ++j) results[j] = *reinterpret_cast<typename R::Result*>(slot(team.bundle * N + j));
  team.ForEach(x, [&](const Pack<Word, N>& words, int64_t offset, int64_t) {
    // A streaming store leaves the cache to the lines that are still to be read again.
    const auto rescaled = Rescaled<T, N>(words, [&](int j) { return results[j]; });
    __stcs(reinterpret_cast<PackWord<Word, N>*>(y + offset), SameBits<PackWord<Word, N>>(rescaled));
  });
}

// A tile is rescaled in shared memory.
template <typename R, typename T = typename R::Element, typename Word = WordOf<T>>
__global__ void __launch_bounds__(kReduceThreads)
    RescaleTilesKernel(Word* y, const Word* x, const ReduceParams params, const R reducer) {
  const Tile<R> tile(x, params);
  tile.ForEachLine(params, reducer, [&](int64_t, Word* own, typename R::State state) {
    const auto result = reducer.Finish(state);
#pragma unroll 4
    for (int at = 0; at < tile.length * tile.inner; at += tile.inner) {
      own[at] = Encode<T>(result.Apply(Decode<T>(own[at])));
    }
  });
  __syncthreads();
  constexpr int N = kPerPack<Word>;
  Word* const start = y + tile.first_line * tile.length;
  const Stretch<Word> stretch(start, tile.lines * tile.length);
  const int thread = threadIdx.x, last = stretch.tail + thread;
  if (thread < stretch.head) __stwb(start + thread, tile.words[thread]);
  for (int at = stretch.head + thread * N; at < stretch.tail; at += kReduceThreads * N) {
    __stwb(reinterpret_cast<uint4*>(start + at), *reinterpret_cast<const uint4*>(tile.words + at));
  }
  if (last < stretch.count) __stwb(start + last, tile.words[last]);
}

struct RescaleParams {
  uint64_t count;
  Layout<StridedAxis> layout;  // This leads from an element to the result of its line.
};

// This applies results that earlier launches found. It starts at the end, which those left in the cache.
template <typename R, typename Index, typename T = typename R::Element, typename Word = WordOf<T>>
__global__ void __launch_bounds__(kReduceThreads)
    RescaleElementsKernel(Word* y, const Word* x, const typename R::Result* results, const RescaleParams params) {
  constexpr int N = kPerPack<Word>, kPacks = 2;
  const Index count = Index(params.count), block = gridDim.x - 1 - blockIdx.x;
  const auto first = [&](int k) { return ((block * kPacks + k) * kReduceThreads + Index(threadIdx.x)) * N; };
  const auto result_at = [&](Index offset) { return SameBits<typename R::Result>(LoadWords(results + offset)); };
  uint4 packs[kPacks];
#pragma unroll
  for (int k = 0; k < kPacks; ++k) packs[k] = LoadUpTo<N>(x, first(k), count);
#pragma unroll
  for (int k = 0; k < kPacks; ++k) {
    const StridedAxis& inner = params.layout.axes[0];
    Index row = first(k);
    const Index column = inner.extent.Take(row);
    const Source<Index> base = params.layout.template LocateRow<1>(row);
    auto words = SameBits<Pack<Word, N>>(packs[k]);
    if (inner.stride == 0 && column + N <= Index(inner.extent.size)) {
      const auto result = result_at(base.offset);
      words = Rescaled<T, N>(words, [&](int) { return result; });
    } else {
      Source<Index> sources[N];
      params.layout.Walk(row, column, base, sources);
      words = Rescaled<T, N>(words, [&](int j) { return result_at(sources[j].offset); });
    }
    StoreUpTo(y, first(k), count, words);
  }
}
