// Nearest Resize of any rank. Index arithmetic, not memory, limits a plain gather, so it is shared: the output is
// cut into parts along its outer axes, and a thread finds the sources of one chunk once and copies it in every part.
// The last three axes, the ones that an image or a volume resizes, are unrolled.
#include <ptx.cuh>

#include "sampling.cuh"

// The source of an output is the whole part of its point.
template <bool Extrapolates> struct SampledAxis : Sampling {
  template <class Index> struct Cursor {
    Index position;
    Point<Index> point;
  };

  template <class Index> __device__ __forceinline__ Cursor<Index> seek(Index position) const {
    return {position, point(position)};
  }

  template <class Index> __device__ __forceinline__ Cursor<Index> advance(Cursor<Index> at) const {
    return {at.position + 1, next(at.point)};
  }

  template <class Index> __device__ __forceinline__ Source<Index> source(Cursor<Index> at) const {
    return {offset(at.point.whole), !Extrapolates || is_inside(at.position)};
  }
};

// How a thread reads a chunk. All but the first need rows that are made of whole chunks, and no extrapolation.
enum Reader : u64 {
  WALK,      // element by element, through the ends of rows
  ELEMENTS,  // element by element
  PIXELS,    // the same for a few channels last; a row is then the last two axes
  WINDOWS,   // narrow types when enlarging: every 8 bytes are picked out of two aligned words
  WHOLE,     // the last axis is copied, as channels are: one wide load
};

template <bool Extrapolates> struct Nearest {
  u64 count;
  u64 parts, part_slices, part_size;
  u64 prefetches, slices_are_copied;
  Reader reader;
  u64 fill[2];
  Extent slice;  // the outputs at one position of the outer axes
  u64 outer_rank;
  SampledAxis<Extrapolates> outer[2];  // innermost first
  Layout<SampledAxis<Extrapolates>> inner;

  template <class Index> __device__ __forceinline__ Source<Index> slice_source(Index slice) const {
    if (outer_rank == 1) return source_at(outer[0], slice);
    const Index position = outer[0].extent.take(slice);
    return source_at(outer[0], position) + source_at(outer[1], slice);
  }
};

// The chunk of a slice that lies at `here`. From its element `left` on, it runs into the slice at `next`.
template <class T, int N, class Index>
__device__ __forceinline__ Elements<T, N> gather(const T* x, T fill, const Source<Index> (&sources)[N],
                                                 Source<Index> here, Index left = N, Source<Index> next = {}) {
  Elements<T, N> chunk;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const Source<Index> source = sources[j] + (j < left ? here : next);
    chunk.at[j] = source.inside ? __ldg(x + source.offset) : fill;
  }
  return chunk;
}

// Copy one chunk in every part. `read` takes the offset of a slice. All loads are in flight together.
template <int Parts, class T, class Index, class Read>
__device__ __forceinline__ void copy_parts(T* y, const Nearest<false>& plan, Index first, Index slice, Read read) {
  using Word = decltype(read(slice));
  const Index step = Index(plan.part_slices);
  Index offsets[Parts];
  if (plan.slices_are_copied) {
#pragma unroll
    for (int p = 0; p < Parts; ++p) offsets[p] = plan.outer[0].offset(slice + p * step);
  } else {
#pragma unroll
    for (int p = 0; p < Parts; ++p) offsets[p] = plan.slice_source(slice + p * step).offset;
  }
  Word chunks[Parts];
#pragma unroll
  for (int p = 0; p < Parts; ++p) chunks[p] = read(offsets[p]);
  // The first part always exists. Were a store that may not happen the last, its loads would be put off until then.
#pragma unroll
  for (int p = Parts - 1; p >= 0; --p) {
    const Index target = first + p * Index(plan.part_size);
    if (p == 0 || target < Index(plan.count)) __stcs(reinterpret_cast<Word*>(y + target), chunks[p]);
  }
}

// Eight bytes of output, whose sources lie in two aligned words of a row.
struct Window {
  i32 low, high;
  u32 selectors[2];
};

// Moves `at` past the window's outputs.
template <class T, class Index> __device__ __forceinline__ Window window_at(const Sampling& axis, Point<Index>& at) {
  constexpr int SIZE = sizeof(T), PER_WORD = 4 / SIZE;
  Window window = {i32(axis.clamped(at.whole)) & -PER_WORD};
#pragma unroll
  for (int j = 0; j < 2 * PER_WORD; ++j, at = axis.next(at)) {
    window.high = i32(axis.clamped(at.whole));
    const u32 index = window.high - window.low;
    window.selectors[j / PER_WORD] += (SIZE == 1 ? index : index * 0x22 + 0x10) << j % PER_WORD * 4 * SIZE;
  }
  window.high &= -PER_WORD;
  return window;
}

// For a chunk that lies within one row, at `column`. `row` is that row's input offset within a slice.
template <int N, int Parts, class T, class Index>
__device__ __forceinline__ void copy_within_row(T* y, const T* x, const Nearest<false>& plan, Index first, Index slice,
                                                Index row_number, Index row, Index column) {
  using Word = Chunk<T, N>;
  const Sampling& axis = plan.inner.axes[0];
  if (plan.reader == WHOLE) {
    return copy_parts<Parts>(y, plan, first, slice, [&](Index offset) {
      return __ldg(reinterpret_cast<const Word*>(x + (offset + row + column)));
    });
  }
  Point<Index> at = axis.point(column);
  if constexpr (sizeof(T) < 4) {
    if (plan.reader == WINDOWS) {
      constexpr int COUNT = sizeof(Word) / 8;
      Window windows[COUNT];
#pragma unroll
      for (int w = 0; w < COUNT; ++w) windows[w] = window_at<T>(axis, at);
      return copy_parts<Parts>(y, plan, first, slice, [&](Index offset) {
        Elements<u32, 2 * COUNT> chunk;
#pragma unroll
        for (int w = 0; w < COUNT; ++w) {
          const u32 low = __ldg(reinterpret_cast<const u32*>(x + (offset + row + windows[w].low)));
          const u32 high = __ldg(reinterpret_cast<const u32*>(x + (offset + row + windows[w].high)));
          chunk.at[2 * w] = __byte_perm(low, high, windows[w].selectors[0]);
          chunk.at[2 * w + 1] = __byte_perm(low, high, windows[w].selectors[1]);
        }
        return bit_cast<Word>(chunk);
      });
    }
  }
  Index offsets[N];
  if (plan.reader == PIXELS) {
    const Sampling& pixels = plan.inner.axes[1];
    at = pixels.point(pixels.extent.take(row_number));
    row -= pixels.offset(at.whole);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      offsets[j] = row + pixels.offset(at.whole) + column * Index(axis.stride);
      if (++column == Index(axis.extent.size)) column = 0, at = pixels.next(at);
    }
  } else {
#pragma unroll
    for (int j = 0; j < N; ++j, at = axis.next(at)) offsets[j] = row + axis.offset(at.whole);
  }
  copy_parts<Parts>(y, plan, first, slice, [&](Index offset) {
    Elements<T, N> chunk;
#pragma unroll
    for (int j = 0; j < N; ++j) chunk.at[j] = __ldg(x + (offset + offsets[j]));
    return bit_cast<Word>(chunk);
  });
}

template <class T, bool Extrapolates, int N, int Batch, int RowParts, class Index>
__global__ void resize_nearest(T* y, const T* x, const Nearest<Extrapolates> plan) {
  Index first = (Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x)) * N;
  const Index count = Index(plan.count), part_size = Index(plan.part_size), part_slices = Index(plan.part_slices);
  if (first >= part_size) return;

  Index slice = first;
  Index row = plan.slice.take(slice);
  const Index left = Index(plan.slice.size) - row;
  const Index column = plan.inner.axes[0].extent.take(row);
  const Source<Index> base = plan.inner.template row_source<2>(row);
  if constexpr (!Extrapolates) {
    if (plan.reader != WALK) {
      if (plan.parts == 1) return copy_within_row<N, 1>(y, x, plan, first, slice, row, base.offset, column);
      return copy_within_row<N, RowParts>(y, x, plan, first, slice, row, base.offset, column);
    }
  }

  Source<Index> sources[N];
  plan.inner.walk(row, column, base, sources);
  const T fill = bit_cast<Elements<T, 16 / sizeof(T)>>(plan.fill).at[0];

  i32 parts = i32(plan.parts);
  // The usual case has no branch between the loads of a batch, so they are all in flight together.
  if (left >= N && plan.outer_rank == 1) {
    if (plan.prefetches) {
#pragma unroll 1
      for (i32 p = Batch; p < parts; ++p) {
        prefetch(x + (sources[0] + source_at(plan.outer[0], slice + p * part_slices)).offset);
      }
    }
#pragma unroll 1
    for (; parts >= Batch; parts -= Batch) {
      Elements<T, N> chunks[Batch];
#pragma unroll
      for (int p = 0; p < Batch; ++p, slice += part_slices) {
        chunks[p] = gather(x, fill, sources, source_at(plan.outer[0], slice));
      }
#pragma unroll
      for (int p = 0; p < Batch; ++p, first += part_size) store_chunk(y, first, count, chunks[p]);
    }
  }
#pragma unroll 1
  for (; parts > 0; --parts, slice += part_slices, first += part_size) {
    const Source<Index> here = plan.slice_source(slice);
    const Source<Index> next = left < N ? plan.slice_source(slice + 1) : here;
    store_chunk(y, first, count, gather(x, fill, sources, here, left, next));
  }
}
