// These are the axis and the reductions of MaxPool and LpPool.
#include "windows.cuh"

struct PoolAxis {
  Extent extent, taps, length;
  uint64_t stride, dilation, pad;
  uint64_t step, column_major_step;

  template <typename Index>
  __device__ __forceinline__ Source<Index> Locate(Index position, Index tap) const {
    using Unsigned = decltype(AsUnsigned(position));
    const Unsigned at = position * Index(stride) - Index(pad) + tap * Index(dilation);
    return {Index(at * Unsigned(step)), at < Unsigned(length.size)};
  }
};

// This is the word of T's lowest value.
template <typename T>
constexpr WordOf<T> kLowest = 0;
template <>
constexpr uint8_t kLowest<int8_t> = 0x80;
template <>
constexpr uint16_t kLowest<half> = 0xfc00;
template <>
constexpr uint16_t kLowest<BFloat16> = 0xff80;
template <>
constexpr uint32_t kLowest<float> = 0xff800000;
template <>
constexpr uint64_t kLowest<double> = 0xfff0000000000000;

template <typename T>
__device__ __forceinline__ bool Exceeds(T value, T best) {
  return value > best || value != value;
}
template <typename T>
__device__ __forceinline__ T Larger(T value, T best) {
  return Exceeds(value, best) ? value : best;
}
template <typename T>
__device__ __forceinline__ T FromPartner(T own, int distance) {
  return __shfl_xor_sync(~0u, own, distance);
}

using PoolParams = WindowParams<PoolAxis>;

template <typename T, typename Index>
struct Maximum {
  using Word = WordOf<T>;
  static constexpr Word kNeutral = kLowest<T>;
  static constexpr bool kLocates = false;
  using Value = decltype(+ValueOf<T>());  // A byte is compared as an int.
  Value best = Decode<T>(kNeutral);

  __device__ void Add(const PoolParams&, Word word, Index) { best = Larger(Value(Decode<T>(word)), best); }
  __device__ void Merge(const PoolParams&, int distance) { best = Larger(FromPartner(best, distance), best); }
  __device__ Word Result(const PoolParams&) const { return EncodeExact<T>(best); }
};

// This finds the first of equal maxima, or the last NaN, as PyTorch does. The first option is `storage_order`.
template <typename T, typename Index>
struct LocatedMaximum : Maximum<T, Index> {
  using Maximum<T, Index>::best;
  static constexpr bool kLocates = true;
  Index where = -1;

  __device__ void Add(const PoolParams&, WordOf<T> word, Index offset) {
    const decltype(best) value = Decode<T>(word);
    if (Exceeds(value, best)) best = value, where = offset;
  }

  __device__ void Merge(const PoolParams&, int distance) {
    const auto value = FromPartner(best, distance);
    const Index offset = FromPartner(where, distance);
    const bool wins = Exceeds(value, best), loses = Exceeds(best, value);
    if (wins ? !loses || offset > where : !loses && offset < where) best = value, where = offset;
  }

  __device__ int64_t FlatIndex(const PoolParams& params, Index plane, Index position) const {
    Index offset = where;
    // If nothing exceeded the lowest value, the first tap outside the padding holds it.
#pragma unroll 1
    for (Index tap = 0; offset < 0; ++tap) {
      if (tap == Index(params.taps)) return -1;
      const Source<Index> source = params.Locate(0, position, tap);
      if (source.inside) offset = source.offset;
    }
    Index index = plane * Index(params.input_plane);
    if (!params.options[0]) return index + offset;
#pragma unroll 1
    for (int k = 0; k < int32_t(params.rank); ++k) {
      index += params.axes[k].length.Take(offset) * Index(params.axes[k].column_major_step);
    }
    return index;
  }
};

// This is the norm for p = 1 or 2. The first option says whether p is 2.
template <typename T, typename Index>
struct PlainNorm {
  using Word = WordOf<T>;
  using Value = ValueOf<T>;
  static constexpr Word kNeutral = 0;
  static constexpr bool kLocates = false;
  Value sum = 0;

  __device__ void Add(const PoolParams& params, Word word, Index) {
    const Value size = fabs(Decode<T>(word));
    sum += size * (uint32_t(params.options[0]) ? size : 1);
  }
  __device__ void Merge(const PoolParams&, int distance) { sum += FromPartner(sum, distance); }
  __device__ Word Result(const PoolParams& params) const {
    return Encode<T>(uint32_t(params.options[0]) ? sqrt(sum) : sum);
  }
};

__device__ __forceinline__ float RatioPower(float a, float b, float p) { return __powf(a / b, p); }
__device__ __attribute__((noinline)) double RatioPower(double a, double b, double p) { return pow(a / b, p); }

// This is any other norm. Terms are relative to the largest so far, so no power overflows. The options are p and 1 / p.
template <typename T, typename Index>
struct ScaledNorm {
  using Word = WordOf<T>;
  using Value = ValueOf<T>;
  static constexpr Word kNeutral = 0;
  static constexpr bool kLocates = false;
  Value scale = 0, sum = 0;

  __device__ void Include(const PoolParams& params, Value size, Value weight) {
    const bool grows = size > scale;
    const Value low = grows ? scale : size, high = grows ? size : scale;
    const Value share = low == high ? 1 : RatioPower(low, high, FromBits<Value>(params.options[0]));
    sum = grows ? sum * share + weight : sum + weight * share;
    scale = high;
  }
  __device__ void Add(const PoolParams& params, Word word, Index) { Include(params, fabs(Decode<T>(word)), 1); }
  __device__ void Merge(const PoolParams& params, int distance) {
    const Value size = FromPartner(scale, distance);
    Include(params, size, FromPartner(sum, distance));
  }
  __device__ Word Result(const PoolParams& params) const {
    // The root of a count of zeros may be infinite.
    if (scale == 0 && sum == sum) return 0;
    return Encode<T>(scale * pow(sum, FromBits<Value>(params.options[1])));
  }
};
