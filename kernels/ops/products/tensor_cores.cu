// This kernel multiplies matrices of bytes on tensor cores. tensor_cores.py fills in its parameters.
//
// The tensor cores see the bytes as they are stored. The zero points come in afterwards, since over a depth of K
//   sum((a - a_zero) (b - b_zero)) = sum(a b) - a_zero (sum(b) - K b_zero) - b_zero sum(a),
// which also holds modulo 2^32.
#include "tiles.cuh"

// A Line has what all the outputs of one row or one column need. Their multiplier is the product of two factors.
struct alignas(16) Line {
  uint32_t zero, bias;
  float factor;
  uint32_t sum;
};

// A warp keeps its sums in registers, in squares of 16 by 16. Four lanes share the sum of a row of a or a column of b.
template <typename A, typename B, typename Tile, typename BLoader> struct WarpSums {
  static constexpr int kDown = Tile::kWarpRows / kFragment, kAcross = Tile::kWarpColumns / kFragment;
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  const int top = warp / Tile::kWarpsAcross * Tile::kWarpRows, left = warp % Tile::kWarpsAcross * Tile::kWarpColumns;
  uint4 products[kDown][kAcross][2] = {};
  uint32_t rows[kDown][2] = {}, columns[kAcross][2] = {};

  __device__ __forceinline__ void Add(const uint4* stage, bool sums_rows, bool sums_columns) {
#pragma unroll
    for (int k = 0; k < Tile::kDepth; k += kFragmentDepth) {
      uint4 a[kDown];
      uint2 b[kAcross][2];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) BLoader::Load(b[j], stage + Tile::kAPacks, left + j * kFragment, k, lane);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        a[i] = LoadMatrices<false>(stage + Swizzled<Tile::kDepth>(lane % 16, k / kPackBytes + lane / 16) +
                                   (top + i * kFragment) * Tile::kDepth / kPackBytes);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
#pragma unroll
        for (int j = 0; j < 2 * kAcross; ++j) MultiplyFragments<A, B>(products[i][j / 2][j % 2], a[i], b[j / 2][j % 2]);
        if (sums_rows) {
          rows[i][0] = AddBytes<A>(AddBytes<A>(rows[i][0], a[i].x), a[i].z);
          rows[i][1] = AddBytes<A>(AddBytes<A>(rows[i][1], a[i].y), a[i].w);
        }
      }
      if (!sums_columns) continue;
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        uint32_t& sum = columns[j / 2][j % 2];
        sum = AddBytes<B>(AddBytes<B>(sum, b[j / 2][j % 2].x), b[j / 2][j % 2].y);
      }
    }
  }

  // Warps that share rows or columns have the same sums of those, so the first ones write them.
  __device__ __forceinline__ void ShareSums(Line* row_lines, Line* column_lines) const {
    const auto share = [&](Line& line, uint32_t sum) {
      sum += __shfl_xor_sync(kAllLanes, sum, 1);
      sum += __shfl_xor_sync(kAllLanes, sum, 2);
      if (lane % 4 == 0) line.sum = sum;
    };
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
      if (left == 0) share(row_lines[top + 8 * i + lane / 4], rows[i / 2][i % 2]);
    }
#pragma unroll
    for (int j = 0; j < 2 * kAcross; ++j) {
      const int column = left + j / 2 * kFragment + BLoader::Column(j % 2, lane / 4);
      if (top == 0) share(column_lines[column], columns[j / 2][j % 2]);
    }
  }

  // This stores 16 rows of products in shared memory, from where the lanes can write whole runs of the output.
  static constexpr int kPitch = Tile::kWarpColumns + BLoader::kPadding;
  __device__ __forceinline__ void Unload(int i, uint32_t* strip) const {
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      uint32_t* const upper = strip + lane / 4 * kPitch + j * kFragment;
      const uint4 first = products[i][j][0], second = products[i][j][1];
      BLoader::Store(upper, lane, {first.x, first.y}, {second.x, second.y});
      BLoader::Store(upper + 8 * kPitch, lane, {first.z, first.w}, {second.z, second.w});
    }
  }
};

// A lane finishes and writes four neighbouring columns.
template <typename Index> struct FourColumns {
  Pack<Line, 4> lines;
  Pack<Index, 4> offsets;  // One is negative if its column is past the last.

  __device__ __forceinline__ void Write(const SumWriter& writer, Index row_offset, Line row, Pack<uint32_t, 4> sums,
                                        bool together) const {
    Pack<float, 4> multipliers;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      sums.at[j] += row.bias - row.zero * lines.at[j].sum - lines.at[j].zero * row.sum;
      multipliers.at[j] = Multiply(row.factor, lines.at[j].factor);
    }
    if (together) return writer.WriteFour(row_offset + offsets.at[0], sums, multipliers);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (offsets.at[j] >= 0) writer.WriteOne(row_offset + offsets.at[j], sums.at[j], multipliers.at[j]);
    }
  }
};

template <typename A, typename B, template <typename, typename> typename Loader, typename Tile, typename Index>
__global__ void __launch_bounds__(Tile::kThreads, 2)
    TensorCoreKernel(void* y, const uint8_t* a, const uint8_t* b, const uint8_t* a_zero, const uint8_t* b_zero,
                     const uint8_t* y_zero, const void* a_scale, const void* b_scale, const void* y_scale,
                     const uint32_t* bias, const TensorCoreParams params) {
  int32_t matrix = blockIdx.x, tile_row, tile_column;
  params.grid.Take(matrix, tile_row, tile_column);
  const Index top = Index(tile_row) * Tile::kRows, left = Index(tile_column) * Tile::kColumns;
  const Pack<Index, kQuantizedOperands> base = params.batch.Locate(Index(matrix));
  const Index row_count = Index(params.rows.extent.size), depth = Index(params.padded_depth);

  const RowLoader<Tile, Index> a_loader(params, base.at[kA], top);
  const Loader<Tile, Index> b_loader(params, base.at[kB], left);
  const auto start = [&](int stage, Index k) {
    if (k < depth) {
      a_loader.Start(shared_memory + stage * Tile::kStagePacks, a, params, k);
      b_loader.Start(shared_memory + stage * Tile::kStagePacks + Tile::kAPacks, b, params, k);
    }
    GroupCopies();
  };
#pragma unroll 1
  for (int stage = 0; stage < Tile::kStages - 1; ++stage) start(stage, Index(stage) * Tile::kDepth);

  // A thread reads the line of one row and of one column, while the first tiles are on their way.
  const Index own_row = min(top + Index(threadIdx.x % Tile::kRows), row_count - 1);
  const Index own_column = left + Index(threadIdx.x % Tile::kColumns);
  const auto of_row = [&](Operand j) { return base.at[j] + own_row * Index(params.rows.strides[j]); };
  const Pack<Index, kQuantizedOperands> of_column = params.columns.Locate(own_column);
  const Index column_offset = own_column < Index(params.column_count) ? base.at[kY] + of_column.at[kY] : -1;
  const uint32_t row_zero = LoadByte(a_zero, of_row(kAZero), kSame<A, int8_t>);
  const uint32_t column_zero = LoadByte(b_zero, base.at[kBZero] + of_column.at[kBZero], kSame<B, int8_t>);
  const uint32_t row_bias = LoadBias(bias, of_row(kBias));
  const SumWriter writer(y, y_zero, params.formats);
  float row_factor = 1, column_factor = 1;
  if (y_scale) {
    const uint64_t type = params.formats.scale_type;
    const float across = LoadScale(b_scale, base.at[kBScale] + of_column.at[kBScale], type);
    const float down = LoadScale(a_scale, of_row(kAScale), type), divisor = LoadScale(y_scale, 0, type);
    const bool has_both = params.has_column_scales && params.rows.strides[kAScale];
    const float multiplier = Multiplier(has_both ? 1 : down, across, divisor);
    row_factor = has_both ? down : params.has_column_scales ? 1 : multiplier;
    column_factor = params.has_column_scales ? multiplier : 1;
  }

  using Sums = WarpSums<A, B, Tile, Loader<Tile, Index>>;
  Sums sums;
  int stage = 0, free_stage = Tile::kStages - 1;
#pragma unroll 1
  for (Index k = 0; k < depth; k += Tile::kDepth) {
    AwaitCopies<Tile::kStages - 2>();
    __syncthreads();
    start(free_stage, k + (Tile::kStages - 1) * Tile::kDepth);
    sums.Add(shared_memory + stage * Tile::kStagePacks, b_zero, a_zero);
    free_stage = stage, stage = stage + 1 < Tile::kStages ? stage + 1 : 0;
  }
  __syncthreads();

  struct Epilogue {
    Line rows[Tile::kRows], columns[Tile::kColumns];
    Index offsets[Tile::kColumns];
    uint32_t strips[Tile::kThreads / kWarpSize][kFragment * Sums::kPitch];
  };
  static_assert(sizeof(Epilogue) <= Tile::kStages * Tile::kStagePacks * kPackBytes);
  Epilogue& shared = *reinterpret_cast<Epilogue*>(shared_memory);
  sums.ShareSums(shared.rows, shared.columns);
  if (threadIdx.x < Tile::kRows) {
    Line& line = shared.rows[threadIdx.x];
    line.zero = row_zero, line.bias = row_bias, line.factor = row_factor;
  }
  if (threadIdx.x < Tile::kColumns) {
    Line& line = shared.columns[threadIdx.x];
    line.zero = column_zero, line.factor = column_factor, shared.offsets[threadIdx.x] = column_offset;
  }
  __syncthreads();

  constexpr int kLanesAcross = Tile::kWarpColumns / 4;
  const int across = sums.lane % kLanesAcross * 4;
  FourColumns<Index> columns;
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    Line& line = columns.lines.at[j] = shared.columns[sums.left + across + j];
    line.sum -= uint32_t(params.depth) * line.zero;
    columns.offsets.at[j] = shared.offsets[sums.left + across + j];
  }
  const bool together = params.writes_fours && columns.offsets.at[0] >= 0;
  uint32_t* const strip = shared.strips[sums.warp];
#pragma unroll
  for (int i = 0; i < Sums::kDown; ++i) {
    sums.Unload(i, strip);
    __syncwarp();
#pragma unroll 2
    for (int down = sums.lane / kLanesAcross; down < kFragment; down += kWarpSize / kLanesAcross) {
      const int row = sums.top + i * kFragment + down;
      const uint4 four = *reinterpret_cast<const uint4*>(strip + down * Sums::kPitch + across);
      if (top + row >= row_count) break;
      const Index offset = (top + row) * Index(params.rows.strides[kY]);
      columns.Write(writer, offset, shared.rows[row], SameBits<Pack<uint32_t, 4>>(four), together);
    }
    __syncwarp();
  }
}
