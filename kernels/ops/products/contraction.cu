// These kernels sum the products of two tensors over any axes. contraction.py fills in their parameters.
// Integers wrap, so one unsigned type serves both signs, and the order of a sum does not matter.
#include "joint_axes.cuh"

constexpr int kMaxContractionAxes = 16;
using ContractionLayout = JointLayout<kPlainOperands, kMaxContractionAxes>;

// A narrow integer is summed in 32 bits.
template <typename T> using SumOf = decltype(T() * 1u);

struct TiledContractionParams {
  TileGrid grid;
  uint64_t row_count, column_count, depth_count;
  uint64_t a_runs_deep, b_runs_deep;  // An operand runs deep if its neighbours in memory are along the depth.
  ContractionLayout batch, rows, columns, depth;
};

constexpr int kSide = 16, kPerThread = 4, kTile = kSide * kPerThread, kPitch = kTile + kPerThread;

// A thread loads one depth of four rows of a, or of four columns of b. Neighbouring lanes read neighbours.
template <typename T, Operand Own, typename Index> struct LineLoader {
  int line, deep;
  Index offsets[kPerThread];
  T values[kPerThread];

  __device__ __forceinline__ LineLoader(const ContractionLayout& lines, Index base, Index first, bool runs_deep)
      : line(runs_deep ? threadIdx.x / kSide : threadIdx.x % kSide),
        deep(runs_deep ? threadIdx.x % kSide : threadIdx.x / kSide) {
#pragma unroll
    for (int j = 0; j < kPerThread; ++j) offsets[j] = base + lines.Locate(first + line + j * kSide).at[Own];
  }

  __device__ __forceinline__ void Load(const T* x, const TiledContractionParams& params, Index k) {
    const Index offset = params.depth.Locate(k + deep).at[Own];
#pragma unroll
    for (int j = 0; j < kPerThread; ++j) {
      values[j] = k + deep < Index(params.depth_count) ? __ldg(x + (offsets[j] + offset)) : 0;
    }
  }

  // The four lines become neighbours, so that one load from shared memory has them all.
  __device__ __forceinline__ void Store(SumOf<T>* tile) const {
#pragma unroll
    for (int j = 0; j < kPerThread; ++j) tile[deep * kPitch + line * kPerThread + j] = values[j];
  }
};

// A block computes 64 by 64 outputs, of which a thread has every 16th row and column.
template <typename T, typename Index> __global__ void __launch_bounds__(kSide * kSide)
    TiledContractionKernel(T* y, const T* a, const T* b, const TiledContractionParams params) {
  using Sum = SumOf<T>;
  int32_t matrix = blockIdx.x, tile_row, tile_column;
  params.grid.Take(matrix, tile_row, tile_column);
  const Index top = Index(tile_row) * kTile, left = Index(tile_column) * kTile;
  const Pack<Index, kPlainOperands> base = params.batch.Locate(Index(matrix));
  LineLoader<T, kA, Index> a_loader(params.rows, base.at[kA], top, params.a_runs_deep);
  LineLoader<T, kB, Index> b_loader(params.columns, base.at[kB], left, params.b_runs_deep);
  Sum *const a_tile = reinterpret_cast<Sum*>(shared_memory), *const b_tile = a_tile + kSide * kPitch;
  const int row = threadIdx.x / kSide, column = threadIdx.x % kSide;

  Sum sums[kPerThread][kPerThread] = {};
  a_loader.Load(a, params, 0), b_loader.Load(b, params, 0);
  for (Index k = 0; k < Index(params.depth_count); k += kSide) {
    a_loader.Store(a_tile), b_loader.Store(b_tile);
    __syncthreads();
    a_loader.Load(a, params, k + kSide), b_loader.Load(b, params, k + kSide);
#pragma unroll 4
    for (int deep = 0; deep < kSide; ++deep) {
      const Sum *const down = a_tile + deep * kPitch + row * kPerThread;
      const Sum *const across = b_tile + deep * kPitch + column * kPerThread;
#pragma unroll
      for (int j = 0; j < kPerThread * kPerThread; ++j) {
        sums[j / kPerThread][j % kPerThread] += down[j / kPerThread] * across[j % kPerThread];
      }
    }
    __syncthreads();
  }

  Index offsets[kPerThread];
#pragma unroll
  for (int j = 0; j < kPerThread; ++j) offsets[j] = params.columns.Locate(left + column + j * kSide).at[kY];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (top + row + i * kSide >= Index(params.row_count)) return;
    T* const out = y + (base.at[kY] + params.rows.Locate(top + row + i * kSide).at[kY]);
#pragma unroll
    for (int j = 0; j < kPerThread; ++j) {
      if (left + column + j * kSide < Index(params.column_count)) __stwb(out + offsets[j], T(sums[i][j]));
    }
  }
}

// The depth may be cut into parts, whose sums are written one tensor after another.
struct DotParams {
  Extent output_count;
  uint64_t part_count, part_depth, depth_count, lane_bits;
  ContractionLayout outputs, depth;
};

// Neighbouring lanes share one output. Without b, this sums the elements of a.
template <typename T, typename Index> __global__ void DotKernel(T* y, const T* a, const T* b, const DotParams params) {
  using Sum = SumOf<T>;
  constexpr int kLoads = 8;
  const int lanes = 1 << params.lane_bits, lane = threadIdx.x & (lanes - 1);
  Index part = Index(blockIdx.x) * Index(blockDim.x >> params.lane_bits) + Index(threadIdx.x >> params.lane_bits);
  const Pack<Index, kPlainOperands> base = params.outputs.Locate(params.output_count.Take(part));
  const bool is_wanted = part < Index(params.part_count);
  const Index first = is_wanted ? part * Index(params.part_depth) : Index(params.depth_count);
  const Index end = first + min(Index(params.part_depth), Index(params.depth_count) - first);
  Sum sum = 0;
  const auto add_up = [&](auto locate) {
#pragma unroll 1
    for (Index k = first + lane; k < end; k += kLoads * lanes) {
      T firsts[kLoads], seconds[kLoads];
#pragma unroll
      for (int j = 0; j < kLoads; ++j) {
        const Pack<Index, kPlainOperands> offsets = locate(k + j * lanes);
        const bool inside = k + j * lanes < end;
        firsts[j] = inside ? __ldg(a + (base.at[kA] + offsets.at[kA])) : 0;
        seconds[j] = inside && b ? __ldg(b + (base.at[kB] + offsets.at[kB])) : 1;
      }
#pragma unroll
      for (int j = 0; j < kLoads; ++j) sum += Sum(firsts[j]) * Sum(seconds[j]);
    }
  };
  const Index a_step = Index(params.depth.axes[0].strides[kA]), b_step = Index(params.depth.axes[0].strides[kB]);
  if (params.depth.rank == 1) add_up([&](Index k) { return Pack<Index, kPlainOperands>{k * a_step, k * b_step}; });
  else add_up([&](Index k) { return params.depth.Locate(k); });
  Sum* const slots = reinterpret_cast<Sum*>(shared_memory);
  sum = ReduceLanes(sum, lanes, slots, Sum(0), [](Sum first, Sum second) { return first + second; });
  if (is_wanted && lane == 0) __stwb(y + (part * Index(params.output_count.size) + base.at[kY]), T(sum));
}
