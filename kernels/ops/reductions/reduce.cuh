// These kernels reduce the middle axis of a contiguous tensor of shape [outer, length, inner]. A line is the `length`
// elements behind one result. A long line is cut into parts, whose states a further launch merges. The order of all
// merges is fixed by the shape, so results repeat exactly.
//
// A reducer names its `Element`, its `State` and its `Result`. It can `Start` a state, `Take` an element into it,
// `Merge` two states and `Finish` one. A thread takes its elements in ascending order.
#pragma once

#include "lanes.cuh"

constexpr int kReduceThreads = 256;
constexpr int kPacksInFlight = 4;

struct ReduceParams {
  uint64_t lines, length, part_length;
  Extent inner;
  Extent groups;  // A block has one part of one group of lines.
  Extent width;   // A group has this many lines, or this many bundles of them.
  Extent team;    // This many threads, a power of two, share a part of a line.
};

// Any struct moves to and from global memory in the widest words that divide it.
template <typename S>
using WideWord = typename WordBits<(sizeof(S) | kPackBytes) & -(sizeof(S) | kPackBytes)>::Type;
template <typename S>
using WideWords = Pack<WideWord<S>, sizeof(S) / sizeof(WideWord<S>)>;

template <typename S>
__device__ __forceinline__ WideWords<S> LoadWords(const S* address) {
  WideWords<S> words;
#pragma unroll
  for (int w = 0; w < int(sizeof(S) / sizeof(WideWord<S>)); ++w) {
    words.at[w] = __ldg(reinterpret_cast<const WideWord<S>*>(address) + w);
  }
  return words;
}

template <typename S>
__device__ __forceinline__ void StoreWords(S* address, const S& value) {
#pragma unroll
  for (int w = 0; w < int(sizeof(S) / sizeof(WideWord<S>)); ++w) {
    __stwb(reinterpret_cast<WideWord<S>*>(address) + w, SameBits<WideWords<S>>(value).at[w]);
  }
}

// These are the part and the group of the calling block.
struct Share {
  int32_t part, group;
  int64_t begin;
  int count;

  __device__ explicit Share(const ReduceParams& params) : part(blockIdx.x) {
    group = params.groups.Take(part);
    begin = part * int64_t(params.part_length);
    count = int(min(int64_t(params.part_length), int64_t(params.length) - begin));
  }
};

// The last launch has no `states`, and writes the results. Any other writes its states as [parts, lines].
template <typename R>
__device__ __forceinline__ void Deliver(typename R::Result* y, typename R::State* states, const ReduceParams& params,
                                        const R& reducer, int32_t part, int64_t line, typename R::State state) {
  if (line >= int64_t(params.lines)) return;
  if (states)
    StoreWords(states + (part * int64_t(params.lines) + line), state);
  else
    StoreWords(y + line, reducer.Finish(state));
}

// Shared memory holds states as [team, lines]. The whole block merges them into the first `lines`.
template <typename R>
__device__ __forceinline__ void MergeShared(const R& reducer, int team, int lines) {
  auto* const shared = reinterpret_cast<typename R::State*>(shared_memory);
  __syncthreads();
  for (int half = team / 2; half > 0; half /= 2) {
#pragma unroll 1
    for (int i = threadIdx.x; i < half * lines; i += blockDim.x) {
      shared[i] = reducer.Merge(shared[i], shared[i + half * lines]);
    }
    __syncthreads();
  }
}

// A stretch of consecutive elements has whole packs from `head` to `tail`, and less than a pack at each end.
template <typename Word>
struct Stretch {
  static constexpr int N = kPerPack<Word>;
  const Word* start;
  int count, head, tail;

  __device__ Stretch(const Word* start, int count) : start(start), count(count) {
    head = min(int((0 - reinterpret_cast<size_t>(start)) % kPackBytes / sizeof(Word)), count);
    tail = count - ((count - head) & (N - 1));
  }

  // This visits one thread's share, with the positions. A team needs N threads unless there are only whole packs.
  template <typename VisitOne, typename VisitPack>
  __device__ __forceinline__ void ForEach(int member, int team, VisitOne visit_one, VisitPack visit_pack) const {
    const bool has_first = member < head, has_last = tail + member < count;
    const Word first = has_first ? __ldg(start + member) : 0, last = has_last ? __ldg(start + tail + member) : 0;
    const int step = team * N;
    int at = head + member * N;
    uint4 packs[kPacksInFlight];
    const auto load = [&] {
#pragma unroll
      for (int k = 0; k < kPacksInFlight; ++k) {
        if (at + k * step < tail) packs[k] = __ldg(reinterpret_cast<const uint4*>(start + (at + k * step)));
      }
    };
    load();
    if (has_first) visit_one(first, member);
#pragma unroll 1
    while (at < tail) {
#pragma unroll
      for (int k = 0; k < kPacksInFlight; ++k) {
        if (at + k * step < tail) visit_pack(packs[k], at + k * step);
      }
      at += kPacksInFlight * step;
      load();
    }
    if (has_last) visit_one(last, tail + member);
  }
};

// Where `inner` is 1, a team of neighbouring threads has a part of a row.
template <typename R>
struct RowTeam : Share {
  using T = typename R::Element;
  using State = typename R::State;
  int team, member, row_in_group;
  int64_t line, offset;

  __device__ explicit RowTeam(const ReduceParams& params) : Share(params), team(int(params.team.size)) {
    member = threadIdx.x & (team - 1), row_in_group = threadIdx.x >> int(params.team.shift);
    line = group * int64_t(params.width.size) + row_in_group;
    offset = line * int64_t(params.length) + begin;
    if (line >= int64_t(params.lines)) count = 0, offset = 0;
  }

  // The team's first thread gets the state of the whole part.
  __device__ __forceinline__ State Reduce(const WordOf<T>* x, const R& reducer) const {
    State state = reducer.Start();
    const auto take = [&](WordOf<T> word, int at) { state = reducer.Take(state, Decode<T>(word), begin + at); };
    Stretch<WordOf<T>>(x + offset, count).ForEach(member, team, take, [&](uint4 pack, int at) {
#pragma unroll
      for (int j = 0; j < kPerPack<T>; ++j) take(ElementOf<WordOf<T>, kPerPack<T>>(pack, j), at + j);
    });
#pragma unroll 1
    for (int step = 1; step < min(team, kWarpSize); step *= 2) {
      state = reducer.Merge(state, FromLane(state, threadIdx.x ^ step));
    }
    if (team <= kWarpSize) return state;
    State* const shared = reinterpret_cast<State*>(shared_memory);
    const int rows = kReduceThreads / team;
    if (member % kWarpSize == 0) shared[member / kWarpSize * rows + row_in_group] = state;
    MergeShared(reducer, team / kWarpSize, rows);
    return shared[row_in_group];
  }
};

template <typename R>
__global__ void __launch_bounds__(kReduceThreads)
    ReduceRowsKernel(typename R::Result* y, typename R::State* states, const WordOf<typename R::Element>* x,
                     const ReduceParams params, const R reducer) {
  const RowTeam<R> team(params);
  const auto state = team.Reduce(x, reducer);
  if (team.member == 0) Deliver(y, states, params, reducer, team.part, team.line, state);
}

// Each thread of a team has a bundle of N neighbouring lines, and every `team`th step along them. N divides `inner`.
template <typename R, typename Item, int N>
struct ColumnTeam : Share {
  using Bundle = Pack<Item, N>;
  static constexpr int kLoads = sizeof(Bundle) > 8 ? kPacksInFlight : sizeof(Bundle) > 4 ? 8
                                                                                         : 16;
  int team, member, bundle, lines_in_group;
  int64_t first_line, offset, stride;

  __device__ explicit ColumnTeam(const ReduceParams& params)
      : Share(params), team(int(params.team.size)), member(threadIdx.x), lines_in_group(int(params.width.size) * N) {
    bundle = params.width.Take(member);
    first_line = int64_t(group) * lines_in_group;
    int64_t outer = first_line + bundle * N;
    if (outer >= int64_t(params.lines)) count = 0;
    const int64_t column = params.inner.Take(outer), inner = int64_t(params.inner.size);
    offset = (outer * int64_t(params.length) + begin + member) * inner + column;
    stride = team * inner;
  }

  // `visit` gets each bundle with its offset and its position in the line.
  template <typename Visit>
  __device__ __forceinline__ void ForEach(const Item* x, Visit visit) const {
    int64_t first = offset;
#pragma unroll 1
    for (int at = member; at < count; at += kLoads * team, first += kLoads * stride) {
      WideWords<Bundle> bundles[kLoads];
      const Item* address = x + first;
#pragma unroll
      for (int k = 0; k < kLoads; ++k, address += stride) {
        if (k % 4 == 0 && at + k * team >= count) break;
        if (at + k * team < count) bundles[k] = LoadWords(reinterpret_cast<const Bundle*>(address));
      }
#pragma unroll
      for (int k = 0; k < kLoads; ++k) {
        if (k % 4 == 0 && at + k * team >= count) break;
        if (at + k * team < count) visit(SameBits<Bundle>(bundles[k]), first + k * stride, begin + (at + k * team));
      }
    }
  }

  // The result is in shared memory, and has the state of each line of the group.
  __device__ __forceinline__ const typename R::State* Reduce(const Item* x, const R& reducer) const {
    using State = typename R::State;
    State own[N];
#pragma unroll
    for (int j = 0; j < N; ++j) own[j] = reducer.Start();
    ForEach(x, [&](const Bundle& items, int64_t, int64_t position) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if constexpr (kSame<Item, State>)
          own[j] = reducer.Merge(own[j], items.at[j]);
        else
          own[j] = reducer.Take(own[j], Decode<typename R::Element>(items.at[j]), position);
      }
    });
    State* const shared = reinterpret_cast<State*>(shared_memory);
#pragma unroll
    for (int j = 0; j < N; ++j) shared[threadIdx.x * N + j] = own[j];
    MergeShared(reducer, team, lines_in_group);
    return shared;
  }
};

// An Item is an element's word, or a State that an earlier launch wrote.
template <typename R, typename Item, int N>
__global__ void __launch_bounds__(kReduceThreads)
    ReduceColumnsKernel(typename R::Result* y, typename R::State* states, const Item* x, const ReduceParams params,
                        const R reducer) {
  const ColumnTeam<R, Item, N> team(params);
  const auto* const merged = team.Reduce(x, reducer);
#pragma unroll 1
  for (int i = threadIdx.x; i < team.lines_in_group; i += blockDim.x) {
    Deliver(y, states, params, reducer, team.part, team.first_line + i, merged[i]);
  }
}

// Short lines that fit no packs would waste the loads of the other kernels. Here a block copies a tile of whole
// [length, inner] slices into shared memory, and then each thread reduces whole lines.
template <typename R>
struct Tile {
  using T = typename R::Element;
  using Word = WordOf<T>;
  int length, inner, lines;
  int64_t first_line;
  Word* words;

  __device__ Tile(const Word* x, const ReduceParams& params)
      : length(int(params.length)), inner(int(params.inner.size)), first_line(blockIdx.x * int64_t(params.width.size)) {
    lines = int(min(int64_t(params.width.size), int64_t(params.lines) - first_line));
    const Stretch<Word> stretch(x + first_line * length, lines * length);
    words = reinterpret_cast<Word*>(shared_memory + 1) - stretch.head;
    stretch.ForEach(
        threadIdx.x, blockDim.x, [&](Word word, int at) { words[at] = word; },
        [&](uint4 pack, int at) { *reinterpret_cast<uint4*>(words + at) = pack; });
    __syncthreads();
  }

  // `visit` gets each line of the calling thread, with its first element and its state.
  template <typename Visit>
  __device__ __forceinline__ void ForEachLine(const ReduceParams& params, const R& reducer, Visit visit) const {
#pragma unroll 1
    for (int line = threadIdx.x; line < lines; line += blockDim.x) {
      int32_t slice = line;
      const int column = params.inner.Take(slice);
      Word* const own = words + (slice * length * inner + column);
      auto state = reducer.Start();
#pragma unroll 4
      for (int at = 0; at < length; ++at) state = reducer.Take(state, Decode<T>(own[at * inner]), at);
      visit(first_line + line, own, state);
    }
  }
};

template <typename R>
__global__ void __launch_bounds__(kReduceThreads)
    ReduceTilesKernel(typename R::Result* y, typename R::State* states, const WordOf<typename R::Element>* x,
                      const ReduceParams params, const R reducer) {
  Tile<R>(x, params).ForEachLine(params, reducer, [&](int64_t line, const void*, typename R::State state) {
    Deliver(y, states, params, reducer, 0, line, state);
  });
}
