// MaxRoiPool rounds its regions and their windows as Caffe does, which ONNX Runtime and torchvision both follow.
#include "common.cuh"

constexpr int kRoiChannels = 4;  // A thread finds its window once for this many channels.

struct RoiPoolParams {
  uint64_t count, images, channels, height, width;
  Extent columns, rows, channel_groups;
  double scale;
};

struct RoiSpan {
  int start, end;
};

// This clips one window of a region to the image. No coordinate, not even NaN, leads outside of it.
template <typename Value>
__device__ __forceinline__ RoiSpan WindowOfRegion(Value from, Value to, float window, float windows, int length) {
  const Value first = round(from), size = fmax(round(to) - first + 1, Value{1});
  const float step = static_cast<float>(size) / windows;
  const auto clipped = [=](float offset) {
    return static_cast<int>(fmin(fmax(static_cast<double>(first) + offset, 0.0), static_cast<double>(length)));
  };
  return {clipped(floorf(window * step)), clipped(ceilf((window + 1) * step))};
}

template <typename T, typename Index>
__global__ void RoiPoolKernel(WordOf<T>* y, const WordOf<T>* x, const WordOf<T>* rois, const RoiPoolParams params) {
  using Value = ValueOf<T>;
  Index roi = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (roi >= static_cast<Index>(params.count)) return;
  const Index column = params.columns.Take(roi), row = params.rows.Take(roi);
  const Index channel = params.channel_groups.Take(roi) * kRoiChannels, channels = static_cast<Index>(params.channels);
  const auto corner = [=](int j) { return Decode<T>(__ldg(rois + roi * 5 + j)) * static_cast<Value>(params.scale); };
  const int height = static_cast<int>(params.height), width = static_cast<int>(params.width);
  const Index columns = static_cast<Index>(params.columns.size), rows = static_cast<Index>(params.rows.size);
  const RoiSpan across = WindowOfRegion(corner(1), corner(3), column, columns, width);
  const RoiSpan down = WindowOfRegion(corner(2), corner(4), row, rows, height);
  const double image = Decode<T>(__ldg(rois + roi * 5));

  Value best[kRoiChannels] = {};
  if (image > -1 && image < params.images && across.start < across.end && down.start < down.end) {
    const WordOf<T>* planes[kRoiChannels];
#pragma unroll
    for (int c = 0; c < kRoiChannels; ++c) {
      planes[c] = x + (static_cast<Index>(image) * channels + min(channel + c, channels - 1)) * height * width;
      best[c] = SameBits<float>(0xff800000u);
    }
    for (Index line = down.start; line < down.end; ++line) {
      for (Index at = line * width + across.start; at < line * width + across.end; ++at) {
#pragma unroll
        for (int c = 0; c < kRoiChannels; ++c) {
          const Value value = Decode<T>(__ldg(planes[c] + at));
          if constexpr (kSame<Value, float>) {
            best[c] = Larger(value, best[c]);
          } else {
            best[c] = value > best[c] || value != value ? value : best[c];
          }
        }
      }
    }
  }
#pragma unroll
  for (int c = 0; c < kRoiChannels; ++c) {
    const Index plane = roi * channels + channel + c;
    if (channel + c < channels) __stwb(y + (plane * rows + row) * columns + column, EncodeExact<T>(best[c]));
  }
}
