// MaxPool and LpPool.
#include <pool_ptx.cuh>

#include "floats.cuh"
#include "window.cuh"

struct PoolAxis {
  Extent extent, taps, length;
  u64 stride, dilation, pad;
  u64 step, column_major_step;

  template <class Index> __device__ __forceinline__ Source<Index> source(Index position, Index tap) const {
    using Unsigned = decltype(unsigned_of(position));
    const Unsigned at = position * Index(stride) - Index(pad) + tap * Index(dilation);
    return {Index(at * Unsigned(step)), at < Unsigned(length.size)};
  }
};

template <class T> struct Byte {
  using Word = u8;
  __device__ static i32 value(u8 word) { return T(word); }
  __device__ static u8 exact_word(i32 value) { return value; }
};

// The word of the least value.
template <class Format> constexpr typename Format::Word LEAST = 0;
template <> constexpr u8 LEAST<Byte<i8>> = 0x80;
template <> constexpr u16 LEAST<Float16> = 0xfc00;
template <> constexpr u16 LEAST<BFloat16> = 0xff80;
template <> constexpr u32 LEAST<Float32> = 0xff800000;
template <> constexpr u64 LEAST<Float64> = 0xfff0000000000000;

template <class T> __device__ __forceinline__ bool beats(T value, T best) { return value > best || value != value; }
template <class T> __device__ __forceinline__ T larger(T value, T best) { return beats(value, best) ? value : best; }
template <class T> __device__ __forceinline__ T partner(T own, int distance) {
  return __shfl_xor_sync(~0u, own, distance);
}

using Pooling = Windows<PoolAxis>;

template <class Format, class Index> struct Maximum {
  using Word = typename Format::Word;
  static constexpr Word NEUTRAL = LEAST<Format>;
  static constexpr bool LOCATES = false;
  ValueOf<Format> best = Format::value(NEUTRAL);

  __device__ void add(const Pooling&, Word word, Index) { best = larger(Format::value(word), best); }
  __device__ void merge(const Pooling&, int distance) { best = larger(partner(best, distance), best); }
  __device__ Word result(const Pooling&) const { return Format::exact_word(best); }
};

// The first of equal maxima, or the last NaN, as in PyTorch. The first option is `storage_order`.
template <class Format, class Index> struct LocatedMaximum : Maximum<Format, Index> {
  using Maximum<Format, Index>::best;
  static constexpr bool LOCATES = true;
  Index where = -1;

  __device__ void add(const Pooling&, typename Format::Word word, Index offset) {
    const auto value = Format::value(word);
    if (beats(value, best)) best = value, where = offset;
  }

  __device__ void merge(const Pooling&, int distance) {
    const auto value = partner(best, distance);
    const Index offset = partner(where, distance);
    const bool wins = beats(value, best), loses = beats(best, value);
    if (wins ? !loses || offset > where : !loses && offset < where) best = value, where = offset;
  }

  __device__ i64 index(const Pooling& plan, Index plane, Index position) const {
    Index offset = where;
    // Nothing beat the least value, so the first tap outside the padding holds it.
#pragma unroll 1
    for (Index tap = 0; offset < 0; ++tap) {
      if (tap == Index(plan.taps)) return -1;
      const Source<Index> source = plan.source(0, position, tap);
      if (source.inside) offset = source.offset;
    }
    Index index = plane * Index(plan.input_plane);
    if (!plan.options[0]) return index + offset;
#pragma unroll 1
    for (int k = 0; k < i32(plan.rank); ++k) {
      index += plan.axes[k].length.take(offset) * Index(plan.axes[k].column_major_step);
    }
    return index;
  }
};

// The norms for p = 1 and 2. The first option says whether it is 2.
template <class Format, class Index> struct PlainNorm {
  using Word = typename Format::Word;
  using Value = ValueOf<Format>;
  static constexpr Word NEUTRAL = 0;
  static constexpr bool LOCATES = false;
  Value sum = 0;

  __device__ void add(const Pooling& plan, Word word, Index) {
    const Value size = fabs(Format::value(word));
    sum += size * (u32(plan.options[0]) ? size : 1);
  }
  __device__ void merge(const Pooling&, int distance) { sum += partner(sum, distance); }
  __device__ Word result(const Pooling& plan) const { return Format::word(u32(plan.options[0]) ? sqrt(sum) : sum); }
};

__device__ __forceinline__ float ratio_power(float a, float b, float p) { return __powf(a / b, p); }
__device__ __attribute__((noinline)) double ratio_power(double a, double b, double p) { return pow(a / b, p); }

// Any other norm. The terms are relative to the largest so far, so no power overflows. The options are p and 1 / p.
template <class Format, class Index> struct ScaledNorm {
  using Word = typename Format::Word;
  using Value = ValueOf<Format>;
  static constexpr Word NEUTRAL = 0;
  static constexpr bool LOCATES = false;
  Value scale = 0, sum = 0;

  __device__ void include(const Pooling& plan, Value size, Value weight) {
    const bool grows = size > scale;
    const Value low = grows ? scale : size, high = grows ? size : scale;
    const Value share = low == high ? 1 : ratio_power(low, high, held<Value>(plan.options[0]));
    sum = grows ? sum * share + weight : sum + weight * share;
    scale = high;
  }
  __device__ void add(const Pooling& plan, Word word, Index) { include(plan, fabs(Format::value(word)), 1); }
  __device__ void merge(const Pooling& plan, int distance) {
    const Value size = partner(scale, distance);
    include(plan, size, partner(sum, distance));
  }
  __device__ Word result(const Pooling& plan) const {
    // The root of a count of zeros may be infinite.
    if (scale == 0 && sum == sum) return 0;
    return Format::word(scale * pow(sum, held<Value>(plan.options[1])));
  }
};
