// QuantizeLinear and DequantizeLinear have three loops, which find the scale and the zero point of each element.
// scaling.py chooses one and fills in its parameters.
//
// An Op names its formats `In`, `Out`, `Scale` and `Zero`, and the code `kNoZero` of an omitted zero point.
// It can convert one element `ConvertExactly`. Or it can `Prepare` a scale and a zero point as a `Factor`, and, if that
// `IsOrdinary`, `Convert` a packet to the same result with fewer instructions.
#pragma once

#include "numbers.cuh"

struct Tensors {
  uint8_t* y;
  const uint8_t *x, *scale, *zero;
};

struct ScaledAxis {
  Extent extent;
  int64_t x, scale, zero;  // These are the strides of the three inputs.
};

// These parameters describe inputs of any layout.
struct StridedParams {
  uint64_t count, saturate;
  uint64_t x_pitch, zero_pitch;  // `zero_pitch` is 0 if there is no zero point.
  int64_t blocked_axis;
  Extent block;
  Layout<ScaledAxis> layout;

  template <typename Op, typename Index> __device__ __forceinline__ uint32_t ZeroAt(const uint8_t* zero,
                                                                                    Index index) const {
    return uint32_t(zero_pitch) ? LoadElement<Op::Zero::kBits>(zero, index, zero_pitch) : Op::kNoZero;
  }

  template <typename Op, typename Index> __device__ __forceinline__ uint32_t OutputAt(const Tensors& t,
                                                                                      Index position) const {
    Index x = 0, scale = 0, zero = 0;
#pragma unroll 1
    for (int32_t k = 0; k < int32_t(layout.rank); ++k) {
      const ScaledAxis& axis = layout.axes[k];
      Index along = axis.extent.Take(position);
      x += along * Index(axis.x);
      if (k == int32_t(blocked_axis)) along = block.Quotient(along);
      scale += along * Index(axis.scale);
      zero += along * Index(axis.zero);
    }
    return Op::ConvertExactly(LoadElement<Op::In::kBits>(t.x, x, x_pitch),
                              LoadElement<Op::Scale::kBits>(t.scale, scale, 8), ZeroAt<Op>(t.zero, zero), saturate);
  }

  // This writes N outputs from `first` on, one by one, as far as `count` allows. They start on a byte.
  template <typename Op, int N, typename Index> __device__ __forceinline__ void Write(const Tensors& t,
                                                                                      Index first) const {
    constexpr int kBits = Op::Out::kBits, kUnit = kBits < 8 ? 8 : kBits;
    using Unit = typename PackBits<kUnit / 8>::Type;
    Unit* to = reinterpret_cast<Unit*>(t.y) + uint64_t(first) * kBits / kUnit;
    uint32_t pending = 0, pending_bits = 0;
#pragma unroll 1
    for (Index position = first; position < min(first + N, Index(count)); ++position) {
      pending |= OutputAt<Op>(t, position) << pending_bits;
      pending_bits += kBits;
      if (pending_bits >= kUnit) {
        __stwb(to++, Unit(pending));
        pending = uint64_t(pending) >> kUnit;
        pending_bits -= kUnit;
      }
    }
    if (pending_bits) __stwb(to, Unit(pending));
  }

  // This writes the packets that `left_over` marks: the last of the tensor, and those with an unusual factor.
  template <typename Op, int N, typename Index>
  __device__ __forceinline__ void Finish(const Tensors& t, uint32_t left_over, Index packet, Index step) const {
#pragma unroll 1
    for (; left_over; left_over >>= 1, packet += step) {
      if (left_over & 1) Write<Op, N>(t, packet * N);
    }
  }
};

// A thread writes the fewest elements that fill whole bytes.
template <typename Op, int N, typename Index>
__global__ void ScaleStridedKernel(uint8_t* y, const uint8_t* x, const uint8_t* scale, const uint8_t* zero,
                                   const StridedParams params) {
  params.Write<Op, N>({y, x, scale, zero}, (Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x)) * N);
}

// Each row of positions is cut into runs with one scale. The last run of a row may be short.
struct Runs {
  Extent row, run;
  uint64_t scales_per_row;  // It is 0 if all rows share their scales.

  // This returns the index of a position's scale, and sets `left` to how many positions from there on have it.
  template <typename Index> __device__ __forceinline__ Index ScaleIndex(Index position, Index& left) const {
    Index column = row.Take(position);
    left = Index(row.size) - column;
    left = min(left, Index(run.size) - run.Take(column));
    return position * Index(scales_per_row) + column;
  }
};

struct RunsParams {
  Runs runs;
  StridedParams strided;
};

// This serves contiguous inputs whose neighbours share a scale: per tensor, per outer axis, and last-axis blocks.
// A thread converts `Packets` packets of N, and issues all its loads first.
template <typename Op, int N, int Packets, typename Index>
__global__ void ScaleRunsKernel(uint8_t* y, const uint8_t* x, const uint8_t* scale, const uint8_t* zero,
                                const RunsParams params) {
  const Index step = Index(blockDim.x), first = Index(blockIdx.x) * step * Packets + Index(threadIdx.x);
  const Index whole = Index(params.strided.count / N);
  struct Run {
    uint32_t scale, zero;
    Index left;
  };
  const auto run_at = [&](Index position) {
    Index left;
    const Index index = params.runs.ScaleIndex(position, left);
    return Run{LoadElement<Op::Scale::kBits>(scale, index, 8), params.strided.template ZeroAt<Op>(zero, index), left};
  };

  uint32_t left_over = kLowBits<Packets>;
  if (first < whole) {
    Packet<Op::In::kBits, N> inputs[Packets];
    Run runs[Packets];
#pragma unroll
    for (int c = 0; c < Packets; ++c) inputs[c].Load(x, min(first + c * step, whole - 1));
#pragma unroll
    for (int c = 0; c < Packets; ++c) runs[c] = run_at(min(first + c * step, whole - 1) * N);
#pragma unroll
    for (int c = 0; c < Packets; ++c) {
      const Index packet = first + c * step;
      if (packet >= whole) break;
      bool is_ordinary = true;
      const auto converted = [&](const Run& run) {
        const typename Op::Factor factor[] = {Op::Prepare(run.scale, run.zero)};
        is_ordinary &= Op::IsOrdinary(factor[0], params.strided.saturate);
        return Op::Convert(inputs[c], factor);
      };
      auto result = converted(runs[c]);
      // A packet that reaches into further runs is converted again for each.
#pragma unroll 1
      for (Index done = runs[c].left; done < N;) {
        const Run next = run_at(packet * N + done);
        result.Splice(done, converted(next));
        done += next.left;
      }
      if (is_ordinary) {
        result.Store(y, packet);
        left_over -= 1 << c;
      }
    }
  }
  params.strided.template Finish<Op, N>({y, x, scale, zero}, left_over, first, step);
}

struct ColumnsParams {
  Extent columns;
  Runs rows;         // It says which row of scales a row of the tensor has.
  Extent step;       // A step, in packets, covers whole rows, so it keeps the columns.
  uint64_t repeats;  // This many steps stay within one row of scales.
  StridedParams strided;

  // This returns the index of a position's scale, and sets `left` to how many positions from there on are in its row.
  template <typename Index> __device__ __forceinline__ Index ScaleIndex(Index position, Index& left) const {
    const Index column = columns.Take(position), row = rows.ScaleIndex(position, left);
    left = Index(columns.size) - column;
    return row * Index(columns.size) + column;
  }
};

// This serves contiguous inputs where each column has its own scale: per last axis, and blocks along an outer axis.
// A thread prepares N factors once, and uses them in up to `Packets` rows.
template <typename Op, int N, int Packets, typename Index>
__global__ void ScaleColumnsKernel(uint8_t* y, const uint8_t* x, const uint8_t* scale, const uint8_t* zero,
                                   const ColumnsParams params) {
  Index tile = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  const Index step = Index(params.step.size), whole = Index(params.strided.count / N), within = params.step.Take(tile);
  const int32_t repeats = int32_t(params.repeats);
  const Index first = tile * repeats * step + within;

  uint32_t left_over = (1u << repeats) - 1;
  if (first < whole) {
    Packet<Op::In::kBits, N> inputs[Packets];
#pragma unroll
    for (int c = 0; c < Packets; ++c) {
      if (c < repeats && first + c * step < whole) inputs[c].Load(x, first + c * step);
    }
    uint32_t scales[N], zeros[N];
    const auto fetch = [&](int j, Index index) {
      scales[j] = LoadElement<Op::Scale::kBits>(scale, index, 8);
      zeros[j] = params.strided.template ZeroAt<Op>(zero, index);
    };
    Index left;
    const Index start = params.ScaleIndex(first * N, left);
    if (left >= N) {
#pragma unroll
      for (int j = 0; j < N; ++j) fetch(j, start + j);
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) fetch(j, params.ScaleIndex(first * N + j, left));
    }
    typename Op::Factor factors[N];
    bool is_ordinary = true;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      factors[j] = Op::Prepare(scales[j], zeros[j]);
      is_ordinary &= Op::IsOrdinary(factors[j], params.strided.saturate);
    }
#pragma unroll
    for (int c = 0; c < Packets; ++c) {
      if (!is_ordinary || c >= repeats || first + c * step >= whole) break;
      Op::Convert(inputs[c], factors).Store(y, first + c * step);
      left_over -= 1 << c;
    }
  }
  params.strided.template Finish<Op, N>({y, x, scale, zero}, left_over, first, step);
}
