// After a stable sort, equal slices form a group whose head is their first occurrence.
// `words` are the sorted elements, and `order` their positions in the input. Either may be null, but not both.
#include "ordering.cuh"

template <typename Word, typename Index>
__global__ void MarkHeadsKernel(uint32_t* marks, Index* counts, const Word* words, const Index* order, const Word* x,
                                const Slices slices) {
  const Index count = static_cast<Index>(slices.count);
  if (words) {
    MarkTile<8>(marks, counts, count, [&](Index at) {
      const Word own = __ldg(words + at), before = __ldg(words + max(at - 1, Index{0}));
      return (slices.ordering.Key(own) != slices.ordering.Key(before)) | (at == 0);
    });
  } else {
    MarkTile<1>(marks, counts, count, [&](Index at) {
      return at == 0 || slices.Compare(x, __ldg(order + at), __ldg(order + at - 1)) != 0;
    });
  }
}

struct GroupsParams {
  uint64_t count;
};

// This is all that is left to do if only the sorted elements are wanted.
template <typename Word, typename Index>
__global__ void CopyHeadsKernel(Word* y, const uint32_t* marks, const Index* offsets, const Word* words,
                                const GroupsParams params) {
  VisitTile(marks, offsets, static_cast<Index>(params.count), [&](Index at, Index rank, bool is_head) {
    if (is_head) __stwb(y + rank, __ldg(words + at));
  });
}

// This finds where each group starts. `inverse` gets each slice's group, and `owners` 1 more than that for a head.
template <typename Index>
__global__ void GroupsKernel(Index* starts, int64_t* inverse, Index* owners, const uint32_t* marks,
                             const Index* offsets, const Index* order, const GroupsParams params) {
  VisitTile(marks, offsets, static_cast<Index>(params.count), [&](Index at, Index rank, bool is_head) {
    if (is_head) __stwb(starts + rank, at);
    if (inverse) __stwb(inverse + __ldg(order + at), static_cast<int64_t>(rank + is_head - 1));
    if (owners && is_head) __stwb(owners + __ldg(order + at), rank + 1);
  });
}

// This gives each group its place in the order of first occurrences.
template <typename Index>
__global__ void PlacesKernel(Index* places, const uint32_t* marks, const Index* offsets, const Index* owners,
                             const GroupsParams params) {
  VisitTile(marks, offsets, static_cast<Index>(params.count), [&](Index at, Index rank, bool is_head) {
    if (is_head) __stwb(places + __ldg(owners + at) - 1, rank);
  });
}

struct UniqueParams {
  uint64_t count;
  Extent slice, inner;  // A slice has `slice` elements, in rows of `inner`. Both are 1 for an empty one.
  uint64_t is_empty;
};

// Only the device knows the number of groups, so the grid loops. Without `places`, the groups stay in sorted order.
template <typename Word, typename Index>
__global__ void UniqueKernel(Word* y, int64_t* indices, int64_t* inverse, int64_t* counts, const int64_t* total,
                             const Index* starts, const Index* places, const Word* words, const Index* order,
                             const Word* x, const UniqueParams params) {
  const Index groups = static_cast<Index>(__ldg(total)), count = static_cast<Index>(params.count);
  const Index first = static_cast<Index>(blockIdx.x) * kTileThreads + threadIdx.x;
  const Index step = static_cast<Index>(gridDim.x) * kTileThreads, inner = static_cast<Index>(params.inner.size);
  for (Index at = first; at < groups * static_cast<Index>(params.slice.size); at += step) {
    Index group = at, row = params.slice.Take(group);
    const bool writes_numbers = row == 0;
    const Index column = params.inner.Take(row), start = __ldg(starts + group);
    const Index place = places ? __ldg(places + group) : group;
    if (!params.is_empty) {
      const Word* const head = words ? words + start : x + (row * count + __ldg(order + start)) * inner + column;
      __stwb(y + (row * groups + place) * inner + column, __ldg(head));
    }
    if (indices && writes_numbers) __stwb(indices + place, static_cast<int64_t>(__ldg(order + start)));
    if (counts && writes_numbers) {
      __stwb(counts + place, static_cast<int64_t>((group + 1 < groups ? __ldg(starts + group + 1) : count) - start));
    }
  }
  if (!inverse || !places) return;
  for (Index at = first; at < count; at += step) {
    __stwb(inverse + at, static_cast<int64_t>(__ldg(places + __ldcg(inverse + at))));
  }
}
