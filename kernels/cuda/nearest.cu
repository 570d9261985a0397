// Nearest Resize of any rank. Index arithmetic, not memory, limits a plain gather, so it is shared: the output is
// cut into parts along its outer axes, and a thread finds the sources of one chunk once and copies it in every part.
// The last three axes, the ones that an image or a volume resizes, are unrolled.
#include <ptx.cuh>

#include "layout.cuh"

// index = floor(start + position * step), in fixed point with 64 fractional bits.
template <bool Extrapolates> struct SampledAxis {
  Extent extent;
  i64 stride, last;
  u64 start_whole, start_fraction, step_whole, step_fraction;
  i64 inside_begin, inside_end;

  template <class Index> struct Cursor {
    Index position, whole;
    u64 fraction;
  };

  template <class Index> __device__ __forceinline__ Cursor<Index> seek(Index position) const {
    const u64 x = sizeof(Index) == 4 ? u32(position) : u64(position);
    const u64 fraction = start_fraction + x * step_fraction;
    const u64 carry = __umul64hi(x, step_fraction) + (fraction < start_fraction);
    return {position, Index(start_whole + x * step_whole + carry), fraction};
  }

  template <class Index> __device__ __forceinline__ Cursor<Index> advance(Cursor<Index> at) const {
    const u64 fraction = at.fraction + step_fraction;
    return {at.position + 1, Index(at.whole + step_whole + (fraction < step_fraction)), fraction};
  }

  template <class Index> __device__ __forceinline__ Source<Index> source(Cursor<Index> at) const {
    const bool inside = !Extrapolates || (at.position >= Index(inside_begin) && at.position < Index(inside_end));
    return {max(Index(0), min(at.whole, Index(last))) * Index(stride), inside};
  }
};

template <bool Extrapolates> struct Nearest {
  u64 count;
  u64 parts, part_slices, part_size;
  u64 prefetches;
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

template <class T, bool Extrapolates, int N, int Batch, class Index>
__global__ void resize_nearest(T* y, const T* x, const Nearest<Extrapolates> plan) {
  Index first = (Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x)) * N;
  const Index count = Index(plan.count), part_size = Index(plan.part_size), part_slices = Index(plan.part_slices);
  if (first >= part_size) return;

  Index slice = first;
  Index row = plan.slice.take(slice);
  const Index left = Index(plan.slice.size) - row;
  const Index column = plan.inner.axes[0].extent.take(row);
  Source<Index> sources[N];
  plan.inner.walk(row, column, plan.inner.template row_source<2>(row), sources);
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
