// These kernels convolve without tensor cores, which suits groups of few filters. direct.py fills in their parameters.
#include "quantized.cuh"
#include "spatial_axes.cuh"

// The weights are `a` and the image is `b`. Both are contiguous.
struct DirectParams {
  uint64_t count;
  Extent items, filters, group_filters;  // `items` counts the threads of one plane of the output.
  uint64_t image_channels, group_channels, plane, output_plane, taps;
  int64_t zero_step, scale_step, bias_step;
  Formats formats;
  Extent patches_across;
  uint64_t last_word, rank;
  SpatialAxis axes[kMaxSpatialAxes];  // The innermost comes first.
};

// A thread works on one filter and one image, and so on one plane of the output.
template <typename Index> struct Filter {
  Index item, output, image, weights;
  int32_t zero;
  uint32_t bias;
  float multiplier = 1;

  __device__ __forceinline__ Filter(const DirectParams& params, Index thread, const uint8_t* a_zero,
                                    const void* a_scale, const void* b_scale, const void* y_scale,
                                    const uint32_t* biases) {
    item = params.items.Take(thread);
    output = thread * Index(params.output_plane);
    const Index number = params.filters.Take(thread), channels = Index(params.group_channels);
    const Index channel = thread * Index(params.image_channels) + params.group_filters.Quotient(number) * channels;
    image = channel * Index(params.plane), weights = number * channels * Index(params.taps);
    zero = LoadByte(a_zero, number * Index(params.zero_step), params.formats.a_is_signed);
    bias = LoadBias(biases, number * Index(params.bias_step));
    if (!y_scale) return;
    const uint64_t type = params.formats.scale_type;
    const float own_scale = LoadScale(a_scale, number * Index(params.scale_step), type);
    multiplier = Multiplier(own_scale, LoadScale(b_scale, 0, type), LoadScale(y_scale, 0, type));
  }
};

// A thread computes one output, whatever the window.
template <typename Index>
__global__ void ConvolveOutputsKernel(void* y, const uint8_t* a, const uint8_t* b, const uint8_t* a_zero,
                                      const uint8_t* b_zero, const uint8_t* y_zero, const void* a_scale,
                                      const void* b_scale, const void* y_scale, const uint32_t* bias,
                                      const DirectParams params) {
  const Index thread = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (thread >= Index(params.count)) return;
  const Filter<Index> filter(params, thread, a_zero, a_scale, b_scale, y_scale, bias);
  const Formats& formats = params.formats;
  const SpatialAxis& across = params.axes[0];
  const int32_t zero = LoadByte(b_zero, 0, formats.b_is_signed);
  const Index width = Index(across.taps.size), taps = Index(params.taps);
  Index outer = filter.item;
  const Index column = across.extent.Take(outer);
  uint32_t sum = filter.bias;
#pragma unroll 1
  for (Index first = 0, row_tap = 0; first < taps; first += width, ++row_tap) {
    Source<Index> row{filter.image, true};
    Index position = outer, tap = row_tap;
#pragma unroll 1
    for (int k = 1; k < int32_t(params.rank); ++k) {
      row = row + params.axes[k].Locate(params.axes[k].extent.Take(position), params.axes[k].taps.Take(tap));
    }
#pragma unroll 1
    for (Index channel = 0; row.inside && channel < Index(params.group_channels); ++channel) {
      const uint8_t* const weights = a + (filter.weights + channel * taps + first);
      const uint8_t* const pixels = b + (row.offset + channel * Index(params.plane));
#pragma unroll 3
      for (Index j = 0; j < width; ++j) {
        const Source<Index> source = across.Locate(column, j);
        const int32_t pixel = source.inside ? LoadByte(pixels, source.offset, formats.b_is_signed) : zero;
        sum += (pixel - zero) * (LoadByte(weights, j, formats.a_is_signed) - filter.zero);
      }
    }
  }
  const Index at = filter.output + filter.item;
  if (!y_zero) return __stwb(static_cast<uint32_t*>(y) + at, sum);
  __stwb(static_cast<uint8_t*>(y) + at, uint8_t(Quantizer(y_zero, formats).Four({sum}, {filter.multiplier})));
}

// This reads runs of N words from the rows of an image, at any address. Each byte becomes unsigned, and each that lies
// beside the row becomes the zero point. The image starts on a word, and has room to the end of its last one.
template <int N, typename Index> struct RunReader {
  uint32_t masks[N], flips[N], padding;

  __device__ __forceinline__ RunReader(Index left, Index length, uint32_t sign_bits, uint32_t zero)
      : padding(zero * 0x01010101) {
    const auto from = [](Index byte) { return byte > 3 ? 0u : ~0u << 8 * max(byte, Index(0)); };
#pragma unroll
    for (int j = 0; j < N; ++j) {
      masks[j] = from(-left - 4 * j) & ~from(length - left - 4 * j);
      flips[j] = (sign_bits & masks[j]) | (padding & ~masks[j]);
    }
  }

  __device__ __forceinline__ Pack<uint32_t, N> Read(const uint8_t* image, Source<Index> start, Index last_word) const {
    uint32_t words[N + 1];
#pragma unroll
    for (int j = 0; j <= N; ++j) {
      const Index word = (start.offset >> 2) + j;
      words[j] = __ldg(reinterpret_cast<const uint32_t*>(image) + min(AsUnsigned(word), AsUnsigned(last_word)));
    }
    const uint32_t selector = 0x3210 + 0x1111 * uint32_t(start.offset & 3);
    Pack<uint32_t, N> run;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      run.at[j] = start.inside ? (__byte_perm(words[j], words[j + 1], selector) & masks[j]) ^ flips[j] : padding;
    }
    return run;
  }
};

// A thread computes a patch of Rows by 4 outputs of a plane. It takes the window's columns four at a time.
template <int Height, int StrideDown, int Stride, int Rows, typename Index>
__global__ void ConvolvePatchesKernel(void* y, const uint8_t* a, const uint8_t* b, const uint8_t* a_zero,
                                      const uint8_t* b_zero, const uint8_t* y_zero, const void* a_scale,
                                      const void* b_scale, const void* y_scale, const uint32_t* bias,
                                      const DirectParams params) {
  const Index thread = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (thread >= Index(params.count)) return;
  const Filter<Index> filter(params, thread, a_zero, a_scale, b_scale, y_scale, bias);
  const SpatialAxis &across = params.axes[0], &down = params.axes[1];
  Index top = filter.item;
  const Index left = params.patches_across.Take(top) * 4, width = Index(across.taps.size);
  top *= Rows;
  const uint32_t sign_bits = params.formats.b_is_signed ? 0x80808080 : 0;
  const uint32_t zero = uint8_t(LoadByte(b_zero, 0, false) ^ sign_bits);
  const Quantizer quantizer(y_zero, params.formats);

  Pack<uint32_t, 4> sums[Rows] = {};
  uint32_t correction = 0;
#pragma unroll 1
  for (Index first = 0; first < width; first += 4) {
    const Index start = left * Stride - Index(across.pad) + first;
    const RunReader<(3 * Stride + 7) / 4, Index> reader(start, Index(across.length), sign_bits, zero);
#pragma unroll 1
    for (Index channel = 0; channel < Index(params.group_channels); ++channel) {
      uint2 weights[Height];
#pragma unroll
      for (int tap = 0; tap < Height; ++tap) {
        const uint8_t* const row = a + (filter.weights + (channel * Height + tap) * width + first);
        int32_t four[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          four[j] = first + j < width ? LoadByte(row, j, params.formats.a_is_signed) - filter.zero : 0;
        }
        weights[tap] = {__byte_perm(four[0], four[1], 0x5410), __byte_perm(four[2], four[3], 0x5410)};
        correction = AddWeighted(correction, weights[tap], reader.padding);
      }
      const Index corner = filter.image + channel * Index(params.plane) + start;
#pragma unroll
      for (int r = 0; r < (Rows - 1) * StrideDown + Height; ++r) {
        const Index row = top * StrideDown - Index(down.pad) + r;
        const bool inside = AsUnsigned(row) < AsUnsigned(Index(down.length));
        const auto run = reader.Read(b, {corner + row * Index(across.length), inside}, Index(params.last_word));
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int word = j * Stride / 4, shift = j * Stride % 4;
          const uint32_t bytes = __byte_perm(run.at[word], run.at[word + (shift > 0)], 0x3210 + 0x1111 * shift);
#pragma unroll
          for (int i = 0; i < Rows; ++i) {
            const int tap = r - i * StrideDown;
            if (0 <= tap && tap < Height) sums[i].at[j] = AddWeighted(sums[i].at[j], weights[tap], bytes);
          }
        }
      }
    }
  }

  // A row's four outputs are written in the widest pieces that the length of the rows keeps aligned.
  const Index columns = Index(across.extent.size), rows = Index(down.extent.size) - top;
  const auto write = [&](auto piece, auto* out, auto convert) {
    constexpr int kLength = sizeof(piece) / sizeof(*out);
    out += filter.output + top * columns + left;
#pragma unroll
    for (int i = 0; i < Rows; ++i, out += columns) {
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i].at[j] += filter.bias - correction;
      const auto pieces = SameBits<Pack<decltype(piece), 4 / kLength>>(convert(sums[i]));
#pragma unroll
      for (int j = 0; j < 4 / kLength; ++j) {
        if (i < rows && left + j * kLength < columns) __stwb(reinterpret_cast<decltype(piece)*>(out) + j, pieces.at[j]);
      }
    }
  };
  if (!y_zero) {
    const auto plain = [](Pack<uint32_t, 4> four) { return four; };
    uint32_t* const out = static_cast<uint32_t*>(y);
    return columns % 4 ? write(uint32_t(), out, plain) : write(uint4(), out, plain);
  }
  const float multiplier = filter.multiplier;
  const auto quantized = [&](Pack<uint32_t, 4> four) {
    return quantizer.Four(four, {multiplier, multiplier, multiplier, multiplier});
  };
  uint8_t* const out = static_cast<uint8_t*>(y);
  if (columns % 4 == 0) write(uint32_t(), out, quantized);
  else if (columns % 2 == 0) write(uint16_t(), out, quantized);
  else write(uint8_t(), out, quantized);
}
