// A thread of GridSample finds the taps of one point of the grid, and applies them to several channels.
#include "common.cuh"

constexpr int kMaxSampledAxes = 8;

enum class Padding : uint32_t { kZeros, kBorder, kReflection };
enum class GridType : uint32_t { kFloat, kDouble, kHalf, kBFloat16 };

struct SampledAxis {
  int64_t length, stride;
  int64_t period;      // A reflected axis repeats after this many pixels.
  GridType precision;  // Mode nearest computes a coordinate in this type.
};

struct GridSampleParams {
  uint64_t count, channels, channels_per_thread;
  int64_t batch_stride, channel_stride;
  uint32_t aligns_corners;
  Padding padding;
  GridType grid_type;
  Extent points, groups;
  SampledAxis axes[kMaxSampledAxes];  // The innermost comes first, as in the grid.
};

template <typename Value, typename Index>
__device__ __forceinline__ Value ReadGrid(const uint8_t* grid, GridType type, Index at) {
  if (type == GridType::kFloat) return __ldg(reinterpret_cast<const float*>(grid) + at);
  if constexpr (kSame<Value, double>) {
    if (type == GridType::kDouble) return __ldg(reinterpret_cast<const double*>(grid) + at);
  }
  const uint16_t word = __ldg(reinterpret_cast<const uint16_t*>(grid) + at);
  return type == GridType::kHalf ? Decode<half>(word) : Decode<BFloat16>(word);
}

// This turns a coordinate from [-1, 1] into pixels. For one tap, each step is rounded, as it may decide the pixel.
template <int kTaps, typename Value>
__device__ __forceinline__ Value InPixels(Value normal, const SampledAxis& axis, bool aligns_corners) {
  const auto rounded = [&](Value value) -> Value {
    if (kTaps == 1 && axis.precision == GridType::kHalf) return Decode<half>(Encode<half>(value));
    if (kTaps == 1 && axis.precision == GridType::kBFloat16) return Decode<BFloat16>(Encode<BFloat16>(value));
    return value;
  };
  // Adding zero keeps the compiler from fusing this product with the subtraction.
  const Value twice = rounded(fma(rounded(normal + 1), Value(axis.length - aligns_corners), Value(0)));
  return (aligns_corners ? twice : rounded(twice - 1)) * Value(0.5);
}

template <typename Value> __device__ __forceinline__ Value CubicWeight(Value distance, bool is_near) {
  constexpr Value a = -0.75;
  if (is_near) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

template <typename Value, int kTaps, typename Index> struct Taps {
  Source<Index> sources[kTaps];
  Value weights[kTaps];

  __device__ __forceinline__ void Find(Value pixel, const SampledAxis& axis, const GridSampleParams& params) {
    const Index length = Index(axis.length), period = Index(axis.period);
    const bool reflects = params.padding == Padding::kReflection;
    // Two periods are an even number of pixels, so a tie still goes the same way.
    const Value reach = reflects ? Value(2 * period) : Value(length + kTaps + 1);
    if (reflects && fabs(pixel) > reach) pixel = fmod(pixel, reach);
    pixel = fmin(fmax(pixel, -reach), reach);  // This also replaces a NaN.
    const Value whole = kTaps == 1 ? rint(pixel) : floor(pixel);
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      const int step = t - (kTaps - 1) / 2;
      const Value distance = fabs(pixel - whole - step);
      weights[t] = kTaps == 4 ? CubicWeight(distance, t == 1 || t == 2) : 1 - distance;
      Index at = Index(whole) + step;
      const bool is_inside = AsUnsigned(at) < AsUnsigned(length);
      if (reflects && !is_inside) {
        at = (at + 4 * period) % period;
        if (at >= length) at = period - at - !params.aligns_corners;
      }
      at = min(max(at, Index(0)), length - 1);
      sources[t] = {at * Index(axis.stride), is_inside || params.padding != Padding::kZeros};
    }
  }
};

template <typename T, int kAxis, typename Value, int kTaps, typename Index>
__device__ __forceinline__ Value Interpolate(const WordOf<T>* x, const Taps<Value, kTaps, Index>* taps,
                                             Source<Index> source) {
  if constexpr (kAxis < 0) {
    return source.inside ? Value(Decode<T>(__ldg(x + source.offset))) : 0;
  } else {
    Value sum = 0;
    const auto add = [&](int t) {
      sum += taps[kAxis].weights[t] * Interpolate<T, kAxis - 1>(x, taps, source + taps[kAxis].sources[t]);
    };
    // Only the inner axes are unrolled, or the code would grow with a power of the rank.
    if constexpr (kAxis < (kTaps == 2 ? 3 : 2)) {
#pragma unroll
      for (int t = 0; t < kTaps; ++t) add(t);
    } else {
#pragma unroll 1
      for (int t = 0; t < kTaps; ++t) add(t);
    }
    return sum;
  }
}

// An integer is cast toward zero and saturates. A value that misses a whole number only by rounding counts as that.
template <typename T, typename Value> __device__ __forceinline__ WordOf<T> Sampled(Value value) {
  if constexpr (kSame<ValueOf<T>, float> || kSame<T, double>) {
    return Encode<T>(ValueOf<T>(value));
  } else {
    if (fabs(value - rint(value)) <= 1e-12 * fmax(fabs(value), 1e3)) value = rint(value);
    if constexpr (kSame<T, bool>) return value != 0;
    constexpr T highest = T(~0ull >> (64 - 8 * sizeof(T) + (T(-1) < T(1)))), lowest = T(~uint64_t(highest));
    return Encode<T>(value >= Value(highest) ? highest : value <= Value(lowest) ? lowest : T(value));
  }
}

// With one tap, T is a word, which is copied bit for bit.
template <typename T, typename Word, typename Value, int kTaps, int kRank, typename Index>
__global__ void GridSampleKernel(Word* y, const Word* x, const uint8_t* grid, const GridSampleParams params) {
  Index batch = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (batch >= Index(params.count)) return;
  const Index points = Index(params.points.size), point = params.points.Take(batch);
  const Index first = params.groups.Take(batch) * Index(params.channels_per_thread);

  Taps<Value, kTaps, Index> taps[kRank];
  Source<Index> nearest{0, true};
#pragma unroll
  for (int k = 0; k < kRank; ++k) {
    const Value normal = ReadGrid<Value>(grid, params.grid_type, (batch * points + point) * kRank + k);
    taps[k].Find(InPixels<kTaps>(normal, params.axes[k], params.aligns_corners), params.axes[k], params);
    nearest = nearest + taps[k].sources[0];
  }
  x += batch * Index(params.batch_stride) + first * Index(params.channel_stride);
  y += (batch * Index(params.channels) + first) * points + point;

  // The loads of several channels are in flight before the first store.
  constexpr int kAtOnce = kTaps == 1 || (kTaps == 2 && kRank < 3) ? 4 : kTaps == 2 ? 2 : 1;
  const int channels = min(Index(params.channels_per_thread), Index(params.channels) - first);
  // Neighbouring taps share their sectors, so those loads alone keep too few bytes in flight.
  if constexpr (kTaps > 1) {
#pragma unroll 4
    for (int channel = kAtOnce; channel < channels; ++channel) {
      Prefetch(x + channel * Index(params.channel_stride) + nearest.offset);
    }
  }
#pragma unroll 1
  for (int channel = 0; channel < channels; channel += kAtOnce) {
    Word results[kAtOnce];
#pragma unroll
    for (int c = 0; c < kAtOnce; ++c) {
      const Word* plane = Opaque(x + min(channel + c, channels - 1) * Index(params.channel_stride));
      if constexpr (kTaps == 1) results[c] = nearest.inside ? __ldg(plane + nearest.offset) : Word{};
      else results[c] = Sampled<T>(Interpolate<T, kRank - 1>(plane, taps, Source<Index>{0, true}));
    }
#pragma unroll
    for (int c = 0; c < kAtOnce; ++c) {
      if (channel + c < channels) __stwb(y + (channel + c) * points, results[c]);
    }
  }
}
