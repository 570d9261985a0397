// Linear and cubic Resize work in bands or tiles where those apply, and otherwise have a thread for each output.
#include "planes.cuh"
#include "samples.cuh"
#include "tiles.cuh"

template <typename Filter> struct EachParams {
  uint64_t count, fill;
  Filter filter;
  Layout<FilteredAxis> layout;
};

template <typename Filter> struct TilesParams {
  Tiling tiling;
  Filter filter;
  Layout<FilteredAxis> layout;
};

template <typename Filter> struct BandsParams {
  Banding banding;
  Filter filter;
  Layout<FilteredAxis, 3> layout;
};

// An output is the sum over every combination of taps.
template <typename Value, typename Sample, typename Filter, typename Index, typename Word = typename Sample::Word>
__device__ __forceinline__ Word InterpolateOne(const Word* x, const EachParams<Filter>& params, Index output) {
  const Layout<FilteredAxis>& layout = params.layout;
  Index nearest = 0, rest = output;
#pragma unroll 1
  for (int k = 0; k < int32_t(layout.rank); ++k) {
    const FilteredAxis& axis = layout.axes[k];
    const Index position = axis.extent.Take(rest);
    if (!axis.IsInside(position)) return Word(params.fill);
    nearest += axis.Offset(axis.PointAt(position).whole);
  }
  Sample sample;
  if constexpr (Sample::kIsRelative) sample.SetOrigin(__ldg(x + nearest));

  const FilteredAxis& inner = layout.axes[0];
  const Index column = inner.extent.Take(output);
  const Point<Index> across = inner.PointAt(column);
  const Value fraction = FractionOf<Value>(across.fraction, column);
  Value sum = kEmptySum<Value>, total = 0;
#pragma unroll 1
  for (Index row = 0;; ++row) {
    Index offset = 0, taps = row;
    Value row_weight = 1;
    rest = output;
#pragma unroll 1
    for (int k = 1; k < int32_t(layout.rank); ++k) {
      const FilteredAxis& axis = layout.axes[k];
      const Index position = axis.extent.Take(rest);
      const Point<Index> at = axis.PointAt(position);
      const Index index = axis.FirstTap(at) + axis.taps.Take(taps);
      offset += axis.Offset(index);
      row_weight *= params.filter.Weight(axis, index, at.whole, FractionOf<Value>(at.fraction, position));
    }
    if (taps > 0) break;
#pragma unroll 2
    for (Index tap = 0; tap < Index(inner.taps.size); ++tap) {
      const Index index = inner.FirstTap(across) + tap;
      const Value weight = row_weight * params.filter.Weight(inner, index, across.whole, fraction);
      AddTap(sum, weight, Value(sample.Decode(__ldg(x + (offset + inner.Offset(index))))));
      total += weight;
    }
  }
  return sample.template Encode<true>(Normalizer<Filter, Value>(total)(sum));
}

template <typename Sample, typename Filter, typename Index>
__global__ void InterpolateEachKernel(typename Sample::Word* y, const typename Sample::Word* x,
                                      const EachParams<Filter> params) {
  const Index output = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (output >= Index(params.count)) return;
  // Antialiasing may add up millions of taps, too many for a float.
  if constexpr (Filter::kNormalizes) __stwb(y + output, InterpolateOne<double, Sample>(x, params, output));
  else __stwb(y + output, InterpolateOne<typename Sample::Value, Sample>(x, params, output));
}

// The bounds grant the registers that keep a whole batch of loads in flight.
template <typename Sample, typename Filter, typename Index>
__global__ void __launch_bounds__(256, sizeof(typename Sample::Value) > 4 ? 2 : 4)
    InterpolateTilesKernel(typename Sample::Word* y, const typename Sample::Word* x, const TilesParams<Filter> params) {
  Tile<Sample, Filter, Index>(params.tiling, params.filter, params.layout).Run(y, x);
}

template <typename Sample, typename Filter, int kQuads, typename Index>
__global__ void __launch_bounds__(256, 4)
    InterpolateBandsKernel(typename Sample::Word* y, const typename Sample::Word* x, const BandsParams<Filter> params) {
  Band<Sample, Filter, kQuads, Index>(params.banding, params.filter, params.layout).Run(y, x);
}
