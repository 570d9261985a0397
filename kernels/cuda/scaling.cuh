// The three loops of QuantizeLinear and DequantizeLinear: which scale and zero point an element has.
// ops/scaling.py chooses one and fills its plan.
//
// An Op names its formats `In`, `Out`, `Scale` and `Zero`, and the code `NO_ZERO` of an omitted zero point.
// It can convert one element `exactly`. Or it can `prepare` a scale and a zero point as a `Factor`, and, if that
// `is_ordinary`, `convert` a packet to the same result with fewer instructions.
#pragma once

#include "layout.cuh"
#include "numbers.cuh"

struct Tensors {
  u8* y;
  const u8 *x, *scale, *zero;
};

struct ScaledAxis {
  Extent extent;
  i64 x, scale, zero;  // strides
};

// Any layout of the inputs.
struct Scaling {
  u64 count, saturate;
  u64 x_pitch, zero_pitch;  // the latter is 0 with no zero point
  u64 blocked_axis;
  Extent block;
  u64 rank;
  ScaledAxis axes[MAX_AXES];  // innermost first

  template <class Op, class Index> __device__ __forceinline__ u32 zero_at(const u8* zero, Index index) const {
    return u32(zero_pitch) ? load_element<Op::Zero::BITS>(zero, index, zero_pitch) : Op::NO_ZERO;
  }

  template <class Op, class Index> __device__ __forceinline__ u32 output(const Tensors& t, Index position) const {
    Index x = 0, scale = 0, zero = 0;
#pragma unroll 1
    for (i32 k = 0; k < i32(rank); ++k) {
      Index along = axes[k].extent.take(position);
      x += along * Index(axes[k].x);
      if (k == i32(blocked_axis)) along = block.quotient(along);
      scale += along * Index(axes[k].scale);
      zero += along * Index(axes[k].zero);
    }
    return Op::exactly(load_element<Op::In::BITS>(t.x, x, x_pitch), load_element<Op::Scale::BITS>(t.scale, scale, 8),
                       zero_at<Op>(t.zero, zero), saturate);
  }

  // N outputs from `first` on, one by one, as far as `count` allows. They start on a byte.
  template <class Op, int N, class Index> __device__ __forceinline__ void write(const Tensors& t, Index first) const {
    constexpr int BITS = Op::Out::BITS, UNIT = BITS < 8 ? 8 : BITS;
    using Unit = typename WordOf<UNIT / 8>::Type;
    Unit* to = reinterpret_cast<Unit*>(t.y) + u64(first) * BITS / UNIT;
    u32 pending = 0, held = 0;
#pragma unroll 1
    for (Index position = first; position < min(first + N, Index(count)); ++position) {
      pending |= output<Op>(t, position) << held;
      held += BITS;
      if (held >= UNIT) {
        __stwb(to++, Unit(pending));
        pending = u64(pending) >> UNIT;
        held -= UNIT;
      }
    }
    if (held) __stwb(to, Unit(pending));
  }

  // The chunks of a thread that are marked in `left_over`: the last of the tensor, and those with an unusual factor.
  template <class Op, int N, class Index>
  __device__ __forceinline__ void finish(const Tensors& t, u32 left_over, Index chunk, Index step) const {
#pragma unroll 1
    for (; left_over; left_over >>= 1, chunk += step) {
      if (left_over & 1) write<Op, N>(t, chunk * N);
    }
  }
};

// A thread writes the fewest elements that fill whole bytes.
template <class Op, int N, class Index>
__global__ void scale_strided(u8* y, const u8* x, const u8* scale, const u8* zero, const Scaling plan) {
  plan.write<Op, N>({y, x, scale, zero}, (Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x)) * N);
}

// Rows of positions, each cut into runs with one scale. The last run of a row may be short.
struct Runs {
  Extent row, run;
  u64 scales_per_row;  // 0 if all rows share theirs

  // The number of the scale at a position, and how many positions from there on have it.
  template <class Index> __device__ __forceinline__ Index locate(Index position, Index& left) const {
    Index column = row.take(position);
    left = Index(row.size) - column;
    left = min(left, Index(run.size) - run.take(column));
    return position * Index(scales_per_row) + column;
  }
};

struct ScalingByRuns {
  Runs runs;
  Scaling any;
};

// Contiguous inputs where neighbours share a scale: per tensor, per outer axis, and blocks along the last axis.
// A thread converts `Chunks` packets of N, and issues all its loads first.
template <class Op, int N, int Chunks, class Index>
__global__ void scale_runs(u8* y, const u8* x, const u8* scale, const u8* zero, const ScalingByRuns plan) {
  const Index step = Index(blockDim.x), first = Index(blockIdx.x) * step * Chunks + Index(threadIdx.x);
  const Index whole = Index(plan.any.count / N);
  struct Run {
    u32 scale, zero;
    Index left;
  };
  const auto run_at = [&](Index position) {
    Index left;
    const Index index = plan.runs.locate(position, left);
    return Run{load_element<Op::Scale::BITS>(scale, index, 8), plan.any.template zero_at<Op>(zero, index), left};
  };

  u32 left_over = LOW_BITS<Chunks>;
  if (first < whole) {
    Packet<Op::In::BITS, N> inputs[Chunks];
    Run runs[Chunks];
#pragma unroll
    for (int c = 0; c < Chunks; ++c) inputs[c].load(x, min(first + c * step, whole - 1));
#pragma unroll
    for (int c = 0; c < Chunks; ++c) runs[c] = run_at(min(first + c * step, whole - 1) * N);
#pragma unroll
    for (int c = 0; c < Chunks; ++c) {
      const Index chunk = first + c * step;
      if (chunk >= whole) break;
      bool is_ordinary = true;
      const auto converted = [&](const Run& run) {
        const typename Op::Factor factor[] = {Op::prepare(run.scale, run.zero)};
        is_ordinary &= Op::is_ordinary(factor[0], plan.any.saturate);
        return Op::convert(inputs[c], factor);
      };
      auto result = converted(runs[c]);
      // A packet that reaches into further runs is converted again for each.
#pragma unroll 1
      for (Index done = runs[c].left; done < N;) {
        const Run next = run_at(chunk * N + done);
        result.splice(done, converted(next));
        done += next.left;
      }
      if (is_ordinary) {
        result.store(y, chunk);
        left_over -= 1 << c;
      }
    }
  }
  plan.any.template finish<Op, N>({y, x, scale, zero}, left_over, first, step);
}

struct ScalingByColumns {
  Extent columns;
  Runs rows;    // which row of scales a row of the tensor has
  Extent step;  // in packets; whole rows, so a step keeps the columns
  u64 repeats;  // the steps that stay within one row of scales
  Scaling any;

  // The number of the scale at a position, and how many positions from there on are in its row.
  template <class Index> __device__ __forceinline__ Index locate(Index position, Index& left) const {
    const Index column = columns.take(position), row = rows.locate(position, left);
    left = Index(columns.size) - column;
    return row * Index(columns.size) + column;
  }
};

// Contiguous inputs where each column has its own scale: per last axis, and blocks along an outer axis.
// A thread prepares N factors once, and uses them in up to `Chunks` rows.
template <class Op, int N, int Chunks, class Index>
__global__ void scale_columns(u8* y, const u8* x, const u8* scale, const u8* zero, const ScalingByColumns plan) {
  Index tile = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  const Index step = Index(plan.step.size), whole = Index(plan.any.count / N), within = plan.step.take(tile);
  const i32 repeats = i32(plan.repeats);
  const Index first = tile * repeats * step + within;

  u32 left_over = (1u << repeats) - 1;
  if (first < whole) {
    Packet<Op::In::BITS, N> inputs[Chunks];
#pragma unroll
    for (int c = 0; c < Chunks; ++c) {
      if (c < repeats && first + c * step < whole) inputs[c].load(x, first + c * step);
    }
    u32 scales[N], zeros[N];
    const auto fetch = [&](int j, Index index) {
      scales[j] = load_element<Op::Scale::BITS>(scale, index, 8);
      zeros[j] = plan.any.template zero_at<Op>(zero, index);
    };
    Index left;
    const Index start = plan.locate(first * N, left);
    if (left >= N) {
#pragma unroll
      for (int j = 0; j < N; ++j) fetch(j, start + j);
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) fetch(j, plan.locate(first * N + j, left));
    }
    typename Op::Factor factors[N];
    bool is_ordinary = true;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      factors[j] = Op::prepare(scales[j], zeros[j]);
      is_ordinary &= Op::is_ordinary(factors[j], plan.any.saturate);
    }
#pragma unroll
    for (int c = 0; c < Chunks; ++c) {
      if (!is_ordinary || c >= repeats || first + c * step >= whole) break;
      Op::convert(inputs[c], factors).store(y, first + c * step);
      left_over -= 1 << c;
    }
  }
  plan.any.template finish<Op, N>({y, x, scale, zero}, left_over, first, step);
}
