// Each pixel of Col2Im gathers from the blocks that cover it, so there are no atomics and every run gives the same sum.
#include "windows.cuh"

// A tap is a candidate for the distance from a block's start to the pixel. It must be a multiple of the dilation,
// and leave a multiple of the stride. The candidates run through whichever of those two sets is smaller.
struct Col2ImAxis {
  Extent extent, taps, stride, dilation;
  uint64_t by_stride, pad, block_length, blocks;
  uint64_t element_step, block_step;

  template <typename Index>
  __device__ __forceinline__ Source<Index> Locate(Index position, Index tap) const {
    const Index at = position + Index(pad), last = stride.Quotient(at);
    const Index distance = uint32_t(by_stride) ? at - (last - tap) * Index(stride.size) : tap * Index(dilation.size);
    Index element = distance, block = max(at - distance, Index(0));
    const bool is_exact = (dilation.Take(element) | stride.Take(block)) == 0;
    const bool is_inside = distance <= at && element < Index(block_length) && block < Index(blocks);
    return {Index(uint64_t(element) * element_step + uint64_t(block) * block_step), is_exact && is_inside};
  }
};

// Signed sums wrap around as unsigned ones do, so the planner names only the unsigned integers.
template <typename T, typename Index>
struct Sum {
  using Word = WordOf<T>;
  static constexpr Word kNeutral = 0;
  static constexpr bool kLocates = false;
  ValueOf<T> sum = 0;

  __device__ void Add(const WindowParams<Col2ImAxis>&, Word word, Index) { sum += Decode<T>(word); }
  __device__ Word Result(const WindowParams<Col2ImAxis>&) const { return Encode<T>(sum); }
};
