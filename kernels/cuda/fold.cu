// Col2Im. Each pixel gathers from the blocks that cover it, so no atomics are needed and every run gives the same sum.
#include "floats.cuh"
#include "integers.cuh"
#include "window.cuh"

// A tap is a candidate for the distance from a block's start to the pixel. It must be a multiple of the dilation,
// and leave a multiple of the stride. The candidates run through whichever of those two sets is smaller.
struct FoldAxis {
  Extent extent, taps, stride, dilation;
  u64 by_stride, pad, block_length, blocks;
  u64 element_step, block_step;

  template <class Index> __device__ __forceinline__ Source<Index> source(Index position, Index tap) const {
    const Index at = position + Index(pad), last = stride.quotient(at);
    const Index distance = u32(by_stride) ? at - (last - tap) * Index(stride.size) : tap * Index(dilation.size);
    Index element = distance, block = max(at - distance, Index(0));
    const bool is_exact = (dilation.take(element) | stride.take(block)) == 0;
    const bool is_inside = distance <= at && element < Index(block_length) && block < Index(blocks);
    return {Index(u64(element) * element_step + u64(block) * block_step), is_exact && is_inside};
  }
};

// Signed sums wrap around as unsigned ones do, so the planner names only the unsigned integers.
template <class Format, class Index> struct Total {
  using Word = typename Format::Word;
  static constexpr Word NEUTRAL = 0;
  static constexpr bool LOCATES = false;
  ValueOf<Format> sum = 0;

  __device__ void add(const Windows<FoldAxis>&, Word word, Index) { sum += Format::value(word); }
  __device__ Word result(const Windows<FoldAxis>&) const { return Format::word(sum); }
};
