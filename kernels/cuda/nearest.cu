// Nearest Resize of any rank. Index arithmetic, not memory, limits a plain gather, so it is shared: the outermost
// axis is cut into parts, and a thread finds the sources of one chunk once and copies that chunk in every part.
// The last three axes, the ones that an image or a volume resizes, are unrolled.
#include "layout.cuh"

// index = floor(start + position * step), in fixed point with 64 fractional bits.
template <bool Extrapolates> struct SampledAxis {
  Extent extent;
  i64 stride, last;
  u64 start_whole, start_fraction, step_whole, step_fraction;
  i64 inside_begin, inside_end;

  template <class Index> __device__ __forceinline__ Source<Index> source(Index position) const {
    const u64 x = sizeof(Index) == 4 ? u32(position) : u64(position);
    const u64 carry = __umul64hi(x, step_fraction) + (x * step_fraction + start_fraction < start_fraction);
    const Index index = Index(start_whole + x * step_whole + carry);
    const bool inside = !Extrapolates || (position >= Index(inside_begin) && position < Index(inside_end));
    return {max(Index(0), min(index, Index(last))) * Index(stride), inside};
  }
};

template <bool Extrapolates> struct Nearest {
  u64 count;
  u64 parts, part_slices, part_size;
  u64 fill[2];
  Extent slice;  // the outputs at one position of the outermost axis
  SampledAxis<Extrapolates> outermost;
  Layout<SampledAxis<Extrapolates>> inner;
};

// A thread loads the chunks of `Batch` parts before it stores any.
template <class T, bool Extrapolates, int N, int Batch, class Index>
__global__ void resize_nearest(T* y, const T* x, const Nearest<Extrapolates> plan) {
  Index first = (Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x)) * N;
  if (first >= Index(plan.part_size)) return;

  Index slice = first;
  Index row = plan.slice.take(slice);
  const Index left_in_slice = Index(plan.slice.size) - row;
  const Index column = plan.inner.axes[0].extent.take(row);
  Source<Index> sources[N];
  plan.inner.walk(row, column, plan.inner.template row_source<2>(row), sources);
  const T fill = bit_cast<Elements<T, 16 / sizeof(T)>>(plan.fill).at[0];

  for (i32 parts_left = i32(plan.parts); parts_left > 0; parts_left -= Batch) {
    Elements<T, N> chunks[Batch];
#pragma unroll
    for (int b = 0; b < Batch; ++b, slice += Index(plan.part_slices)) {
      if (b >= parts_left) break;
      // A chunk may run on into the next slice; a slice is never shorter than a chunk.
      const Source<Index> here = plan.outermost.source(slice), next = plan.outermost.source(slice + 1);
#pragma unroll
      for (int j = 0; j < N; ++j) {
        const Source<Index> source = sources[j] + (j == 0 || j < left_in_slice ? here : next);
        chunks[b].at[j] = source.inside ? __ldg(x + source.offset) : fill;
      }
    }
#pragma unroll
    for (int b = 0; b < Batch; ++b, first += Index(plan.part_size)) {
      if (b >= parts_left) break;
      store_chunk(y, first, Index(plan.count), chunks[b]);
    }
  }
}
