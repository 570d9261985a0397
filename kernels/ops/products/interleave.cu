// This kernel gathers 16 channels of one position into a pack, which is how tensor cores want their operands.
// It pads an image with its zero point on the way, and may take the taps along the last axis as further channels.
#include "spatial_axes.cuh"
#include "quantized.cuh"

struct InterleaveParams {
  uint64_t count, channels;
  int64_t channel_step;
  Extent rows, packs;
  SpatialAxis last;
  Layout<StridedAxis, kMaxSpatialAxes> outer;
  uint64_t rank;
  SpatialAxis axes[kMaxSpatialAxes];  // These are the other spatial axes, innermost first, with one tap each.
};

template <typename Index>
__global__ void InterleaveKernel(uint8_t* y, const uint8_t* x, const uint8_t* zero, const InterleaveParams params) {
  const Index item = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (item >= Index(params.count)) return;
  Index rest = item;
  const Index column = params.last.extent.Take(rest);
  Index row = params.rows.Take(rest), channel = params.packs.Take(rest) * kPackBytes;
  Source<Index> base = params.outer.Locate(rest);
#pragma unroll 1
  for (int k = 0; k < int32_t(params.rank); ++k) {
    base = base + params.axes[k].Locate(params.axes[k].extent.Take(row), Index(0));
  }

  const uint8_t padding = LoadByte(zero, 0, false);
  const auto read = [&](Source<Index> source, Index at) -> uint8_t {
    if (at >= Index(params.channels)) return 0;
    return source.inside ? __ldg(x + (source.offset + at * Index(params.channel_step))) : padding;
  };
  Pack<uint8_t, kPackBytes> pack;
  if (params.last.taps.size == 1) {
    base = base + params.last.Locate(column, Index(0));
#pragma unroll
    for (int j = 0; j < kPackBytes; ++j) pack.at[j] = read(base, channel + j);
  } else {
    Index tap = params.last.taps.Take(channel);
#pragma unroll
    for (int j = 0; j < kPackBytes; ++j) {
      pack.at[j] = read(base + params.last.Locate(column, tap), channel);
      if (++tap == Index(params.last.taps.size)) tap = 0, ++channel;
    }
  }
  StorePack(y + item * kPackBytes, pack);
}
