// This is nearest Resize of any rank. Index arithmetic, not memory, limits a plain gather, so it is shared: the output
// is cut into parts along its outer axes, and a thread finds the sources of one pack once and copies it in each part.
// The last three axes, the ones that an image or a volume resizes, are unrolled.
#include "sampling.cuh"

// The source of an output is the whole part of its point.
template <bool Extrapolates> struct SampledAxis : Sampling {
  template <typename Index> struct Cursor {
    Index position;
    Point<Index> point;
  };

  template <typename Index> __device__ __forceinline__ Cursor<Index> Seek(Index position) const {
    return {position, PointAt(position)};
  }

  template <typename Index> __device__ __forceinline__ Cursor<Index> Advance(Cursor<Index> at) const {
    return {at.position + 1, Next(at.point)};
  }

  template <typename Index> __device__ __forceinline__ Source<Index> Locate(Cursor<Index> at) const {
    return {Offset(at.point.whole), !Extrapolates || IsInside(at.position)};
  }

  template <typename Index> __device__ __forceinline__ Source<Index> LocateAt(Index at) const {
    return Locate(Seek(at));
  }
};

// A Reader is how a thread reads a pack. All but the first need rows that are made of whole packs, and no extrapolation.
enum Reader : uint64_t {
  kWalk,      // It reads element by element, through the ends of rows.
  kElements,  // It reads element by element, within a row.
  kPixels,    // It does the same for a few channels last, where a row is the last two axes.
  kWindows,   // It enlarges a narrow type, and picks every 8 bytes out of two aligned words.
  kWhole,     // It takes one wide load, as the last axis is only copied.
};

template <bool Extrapolates> struct NearestParams {
  uint64_t count;
  uint64_t parts, part_slices, part_size;
  uint64_t prefetches, slices_are_copied;
  Reader reader;
  uint64_t fill[2];
  Extent slice;  // A slice is the outputs at one position of the outer axes.
  uint64_t outer_rank;
  SampledAxis<Extrapolates> outer[2];  // The innermost comes first.
  Layout<SampledAxis<Extrapolates>> inner;

  template <typename Index> __device__ __forceinline__ Source<Index> LocateSlice(Index slice) const {
    if (outer_rank == 1) return outer[0].LocateAt(slice);
    const Index position = outer[0].extent.Take(slice);
    return outer[0].LocateAt(position) + outer[1].LocateAt(slice);
  }
};

// This gathers a pack of the slice at `here`. From its element `left` on, it runs into the slice at `next`.
template <typename T, int N, typename Index>
__device__ __forceinline__ Pack<T, N> Gather(const T* x, T fill, const Source<Index> (&sources)[N], Source<Index> here,
                                             Index left = N, Source<Index> next = {}) {
  Pack<T, N> pack;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const Source<Index> source = sources[j] + (j < left ? here : next);
    pack.at[j] = source.inside ? __ldg(x + source.offset) : fill;
  }
  return pack;
}

// This copies one pack in every part. `read` takes the offset of a slice. All loads are in flight together.
template <int Parts, typename T, typename Index, typename Read>
__device__ __forceinline__ void CopyParts(T* y, const NearestParams<false>& params, Index first, Index slice,
                                          Read read) {
  using Word = decltype(read(slice));
  const Index step = Index(params.part_slices);
  Index offsets[Parts];
  if (params.slices_are_copied) {
#pragma unroll
    for (int p = 0; p < Parts; ++p) offsets[p] = params.outer[0].Offset(slice + p * step);
  } else {
#pragma unroll
    for (int p = 0; p < Parts; ++p) offsets[p] = params.LocateSlice(slice + p * step).offset;
  }
  Word packs[Parts];
#pragma unroll
  for (int p = 0; p < Parts; ++p) packs[p] = read(offsets[p]);
  // The first part always exists. Were a store that may not happen the last, its loads would be put off until then.
#pragma unroll
  for (int p = Parts - 1; p >= 0; --p) {
    const Index target = first + p * Index(params.part_size);
    if (p == 0 || target < Index(params.count)) __stcs(reinterpret_cast<Word*>(y + target), packs[p]);
  }
}

// A Window is eight bytes of output, whose sources lie in two aligned words of a row.
struct Window {
  int32_t low, high;
  uint32_t selectors[2];
};

// This also moves `at` past the window's outputs.
template <typename T, typename Index> __device__ __forceinline__ Window WindowAt(const Sampling& axis,
                                                                                 Point<Index>& at) {
  constexpr int kSize = sizeof(T), kPerWord = 4 / kSize;
  Window window = {int32_t(axis.Clamped(at.whole)) & -kPerWord};
#pragma unroll
  for (int j = 0; j < 2 * kPerWord; ++j, at = axis.Next(at)) {
    window.high = int32_t(axis.Clamped(at.whole));
    const uint32_t index = window.high - window.low;
    window.selectors[j / kPerWord] += (kSize == 1 ? index : index * 0x22 + 0x10) << j % kPerWord * 4 * kSize;
  }
  window.high &= -kPerWord;
  return window;
}

// This serves a pack that lies within one row, at `column`. `row` is that row's input offset within a slice.
template <int N, int Parts, typename T, typename Index>
__device__ __forceinline__ void CopyWithinRow(T* y, const T* x, const NearestParams<false>& params, Index first,
                                              Index slice, Index row_number, Index row, Index column) {
  using Word = PackWord<T, N>;
  const Sampling& axis = params.inner.axes[0];
  if (params.reader == kWhole) {
    return CopyParts<Parts>(y, params, first, slice, [&](Index offset) {
      return __ldg(reinterpret_cast<const Word*>(x + (offset + row + column)));
    });
  }
  Point<Index> at = axis.PointAt(column);
  if constexpr (sizeof(T) < 4) {
    if (params.reader == kWindows) {
      constexpr int kCount = sizeof(Word) / 8;
      Window windows[kCount];
#pragma unroll
      for (int w = 0; w < kCount; ++w) windows[w] = WindowAt<T>(axis, at);
      return CopyParts<Parts>(y, params, first, slice, [&](Index offset) {
        Pack<uint32_t, 2 * kCount> pack;
#pragma unroll
        for (int w = 0; w < kCount; ++w) {
          const uint32_t low = __ldg(reinterpret_cast<const uint32_t*>(x + (offset + row + windows[w].low)));
          const uint32_t high = __ldg(reinterpret_cast<const uint32_t*>(x + (offset + row + windows[w].high)));
          pack.at[2 * w] = __byte_perm(low, high, windows[w].selectors[0]);
          pack.at[2 * w + 1] = __byte_perm(low, high, windows[w].selectors[1]);
        }
        return SameBits<Word>(pack);
      });
    }
  }
  Index offsets[N];
  if (params.reader == kPixels) {
    const Sampling& pixels = params.inner.axes[1];
    at = pixels.PointAt(pixels.extent.Take(row_number));
    row -= pixels.Offset(at.whole);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      offsets[j] = row + pixels.Offset(at.whole) + column * Index(axis.stride);
      if (++column == Index(axis.extent.size)) column = 0, at = pixels.Next(at);
    }
  } else {
#pragma unroll
    for (int j = 0; j < N; ++j, at = axis.Next(at)) offsets[j] = row + axis.Offset(at.whole);
  }
  CopyParts<Parts>(y, params, first, slice, [&](Index offset) {
    Pack<T, N> pack;
#pragma unroll
    for (int j = 0; j < N; ++j) pack.at[j] = __ldg(x + (offset + offsets[j]));
    return SameBits<Word>(pack);
  });
}

template <typename T, bool Extrapolates, int N, int Batch, int RowParts, typename Index>
__global__ void ResizeNearestKernel(T* y, const T* x, const NearestParams<Extrapolates> params) {
  Index first = (Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x)) * N;
  const Index count = Index(params.count), part_size = Index(params.part_size), part_slices = Index(params.part_slices);
  if (first >= part_size) return;

  Index slice = first;
  Index row = params.slice.Take(slice);
  const Index left = Index(params.slice.size) - row;
  const Index column = params.inner.axes[0].extent.Take(row);
  const Source<Index> base = params.inner.template LocateRow<2>(row);
  if constexpr (!Extrapolates) {
    if (params.reader != kWalk) {
      if (params.parts == 1) return CopyWithinRow<N, 1>(y, x, params, first, slice, row, base.offset, column);
      return CopyWithinRow<N, RowParts>(y, x, params, first, slice, row, base.offset, column);
    }
  }

  Source<Index> sources[N];
  params.inner.Walk(row, column, base, sources);
  const T fill = SameBits<Pack<T, 16 / sizeof(T)>>(params.fill).at[0];

  int32_t parts = int32_t(params.parts);
  // The usual case has no branch between the loads of a batch, so they are all in flight together.
  if (left >= N && params.outer_rank == 1) {
    if (params.prefetches) {
#pragma unroll 1
      for (int32_t p = Batch; p < parts; ++p) {
        Prefetch(x + (sources[0] + params.outer[0].LocateAt(slice + p * part_slices)).offset);
      }
    }
#pragma unroll 1
    for (; parts >= Batch; parts -= Batch) {
      Pack<T, N> packs[Batch];
#pragma unroll
      for (int p = 0; p < Batch; ++p, slice += part_slices) {
        packs[p] = Gather(x, fill, sources, params.outer[0].LocateAt(slice));
      }
#pragma unroll
      for (int p = 0; p < Batch; ++p, first += part_size) StoreUpTo(y, first, count, packs[p]);
    }
  }
#pragma unroll 1
  for (; parts > 0; --parts, slice += part_slices, first += part_size) {
    const Source<Index> here = params.LocateSlice(slice);
    const Source<Index> next = left < N ? params.LocateSlice(slice + 1) : here;
    StoreUpTo(y, first, count, Gather(x, fill, sources, here, left, next));
  }
}
