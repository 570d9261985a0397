// Linear and cubic Resize of any rank: in tiles where they apply, and else a thread for each output.
#include "samples.cuh"
#include "tiles.cuh"

template <class Filter> struct Interpolation {
  u64 count, fill;
  Filter filter;
  Layout<FilteredAxis> layout;
};

template <class Filter> struct TiledInterpolation {
  Tiling tiling;
  Filter filter;
  Layout<FilteredAxis> layout;
};

// The sum over every combination of taps.
template <class Value, class Sample, class Filter, class Index, class Word = typename Sample::Word>
__device__ __forceinline__ Word interpolate_one(const Word* x, const Interpolation<Filter>& plan, Index output) {
  const Layout<FilteredAxis>& layout = plan.layout;
  Index nearest = 0, rest = output;
#pragma unroll 1
  for (int k = 0; k < i32(layout.rank); ++k) {
    const FilteredAxis& axis = layout.axes[k];
    const Index position = axis.extent.take(rest);
    if (!axis.is_inside(position)) return Word(plan.fill);
    nearest += axis.offset(axis.point(position).whole);
  }
  Sample sample;
  if constexpr (Sample::IS_RELATIVE) sample = Sample::near(__ldg(x + nearest));

  const FilteredAxis& inner = layout.axes[0];
  const Index column = inner.extent.take(output);
  const Point<Index> across = inner.point(column);
  const Value fraction = fraction_of<Value>(across.fraction, column);
  Value sum = EMPTY_SUM<Value>, total = 0;
#pragma unroll 1
  for (Index row = 0;; ++row) {
    Index offset = 0, taps = row;
    Value row_weight = 1;
    rest = output;
#pragma unroll 1
    for (int k = 1; k < i32(layout.rank); ++k) {
      const FilteredAxis& axis = layout.axes[k];
      const Index position = axis.extent.take(rest);
      const Point<Index> at = axis.point(position);
      const Index index = axis.first_tap(at) + axis.taps.take(taps);
      offset += axis.offset(index);
      row_weight *= plan.filter.weight(axis, index, at.whole, fraction_of<Value>(at.fraction, position));
    }
    if (taps > 0) break;
#pragma unroll 2
    for (Index tap = 0; tap < Index(inner.taps.size); ++tap) {
      const Index index = inner.first_tap(across) + tap;
      const Value weight = row_weight * plan.filter.weight(inner, index, across.whole, fraction);
      add_tap(sum, weight, Value(sample.value(__ldg(x + (offset + inner.offset(index))))));
      total += weight;
    }
  }
  return sample.template word<true>(Normalizer<Filter, Value>(total)(sum));
}

template <class Sample, class Filter, class Index>
__global__ void interpolate_each(typename Sample::Word* y, const typename Sample::Word* x,
                                 const Interpolation<Filter> plan) {
  const Index output = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (output >= Index(plan.count)) return;
  // Antialiasing may add up millions of taps, too many for a float.
  if constexpr (Filter::NORMALIZES) __stwb(y + output, interpolate_one<double, Sample>(x, plan, output));
  else __stwb(y + output, interpolate_one<typename Sample::Value, Sample>(x, plan, output));
}

// The bounds grant the registers that keep a whole batch of loads in flight.
template <class Sample, class Filter, int Batch, class Index>
__launch_bounds__(256, sizeof(typename Sample::Value) > 4 ? 2 : Batch > 4 ? 3 : 4)
__global__ void interpolate_tiles(typename Sample::Word* y, const typename Sample::Word* x,
                                  const TiledInterpolation<Filter> plan) {
  Tile<Sample, Filter, Batch, Index>(plan.tiling, plan.filter, plan.layout).run(y, x);
}
