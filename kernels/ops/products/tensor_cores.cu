// This kernel multiplies matrices of bytes on tensor cores. tensor_cores.py fills in its parameters.
//
// The tensor cores see the bytes as they are stored. The zero points come in afterwards, since over a depth of K
//   sum((a - a_zero) (b - b_zero)) = sum(a b) - a_zero (sum(b) - K b_zero) - b_zero sum(a),
// which also holds modulo 2^32.
#include "tiles.cuh"

// These have what all the outputs of a row or of a column need. An output's multiplier is the product of two factors.
struct alignas(16) RowTerms {
  uint32_t minus_zero, sum;
  float factor;
  uint32_t bias;
};

template <typename Index> struct alignas(16) ColumnTerms {
  uint32_t minus_zero, sum;
  float factor;
  Index offset;  // It is negative if the column is past the last.
};

// Each of the four warps keeps a quarter of the tile's sums in registers, in squares of 16 by 16.
template <typename A, typename B, typename Tile, typename ALoader, typename BLoader> struct Quarter {
  static constexpr int kDown = Tile::kRows / 2 / kFragment, kAcross = Tile::kColumns / 2 / kFragment;
  const uint32_t lane = threadIdx.x % kWarpSize, is_lower = threadIdx.x / 64, is_right = threadIdx.x / kWarpSize % 2;
  const int top = is_lower * Tile::kRows / 2, left = is_right * Tile::kColumns / 2;
  uint4 products[kDown][kAcross][2] = {};
  uint32_t row_sums[kDown][2] = {}, column_sums[kAcross][2] = {};

  struct Fragments {
    uint4 a[kDown], b[kAcross];
  };

  // Neighbouring warps take each two steps in the opposite order. So each sums only half of the rows and columns.
  __device__ __forceinline__ void Load(Fragments& fragments, uint32_t stage, int step) const {
    step ^= is_lower ^ is_right;
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      fragments.b[j] = BLoader::Load(stage + Tile::kABytes, left + j * kFragment, step, lane);
    }
#pragma unroll
    for (int i = 0; i < kDown; ++i) fragments.a[i] = ALoader::Load(stage, top + i * kFragment, step, lane);
  }

  __device__ __forceinline__ void Add(const Fragments& fragments, int step) {
#pragma unroll
    for (int j = 0; j < 2 * kAcross; ++j) {
      const uint2 b = BLoader::Fragment(fragments.b[j / 2], j % 2);
#pragma unroll
      for (int i = 0; i < kDown; ++i) MultiplyFragments<A, B>(products[i][j / 2][j % 2], fragments.a[i], b);
      uint32_t& sum = column_sums[j / 2][j % 2];
      if (step % 2 == 0) sum = AddBytes<B>(AddBytes<B>(sum, b.x), b.y);
    }
#pragma unroll
    for (int i = 0; i < kDown && step % 2 == 0; ++i) {
      const uint4 a = fragments.a[i];
      row_sums[i][0] = AddBytes<A>(AddBytes<A>(row_sums[i][0], a.x), a.z);
      row_sums[i][1] = AddBytes<A>(AddBytes<A>(row_sums[i][1], a.y), a.w);
    }
  }

  // Four lanes in each of two warps have a part of the sum of a row or a column.
  __device__ __forceinline__ void ShareSums(Pack<uint32_t, 8>* rows, Pack<uint32_t, 8>* columns) const {
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) rows[Row(i)].at[4 * is_right + lane % 4] = row_sums[i / 2][i % 2];
#pragma unroll
    for (int j = 0; j < 2 * kAcross; ++j) {
      const int column = left + j / 2 * kFragment + lane / 4 * 2 + j % 2;
      columns[column].at[4 * is_lower + lane % 4] = column_sums[j / 2][j % 2];
    }
  }

  __device__ __forceinline__ int Row(int i) const { return top + 8 * i + lane / 4; }

  // This calls `write` with each four neighbouring sums of a row that the lane has, once the zero points are off.
  template <typename Index, typename Write>
  __device__ __forceinline__ void Finish(const RowTerms* all_rows, const ColumnTerms<Index>* all_columns,
                                         Write write) const {
    RowTerms rows[2 * kDown];
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) rows[i] = all_rows[Row(i)];
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      const int first = left + j * kFragment + lane % 4 * 4;
      const auto columns = *reinterpret_cast<const Pack<ColumnTerms<Index>, 4>*>(all_columns + first);
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i) {
        const uint4 even = products[i / 2][j][0], odd = products[i / 2][j][1];
        Pack<uint32_t, 4> sums{even.x, odd.x, even.y, odd.y};
        if (i % 2) sums = {even.z, odd.z, even.w, odd.w};
#pragma unroll
        for (int n = 0; n < 4; ++n) {
          sums.at[n] += rows[i].bias + rows[i].minus_zero * columns.at[n].sum + columns.at[n].minus_zero * rows[i].sum;
        }
        write(Row(i), first, sums, rows[i], columns);
      }
    }
  }
};

// This takes the place of the stages in shared memory, once they are done with.
template <typename Tile, typename Index> struct Epilogue {
  static constexpr int kPitch = Tile::kColumns + kPackBytes;
  RowTerms rows[Tile::kRows];
  ColumnTerms<Index> columns[Tile::kColumns];
  Pack<uint32_t, 8> row_parts[Tile::kRows], column_parts[Tile::kColumns];
  uint8_t bytes[Tile::kRows * kPitch];  // A quantized output passes through here, so that it is written in long runs.

  __device__ __forceinline__ static uint32_t Total(Pack<uint32_t, 8> parts) {
    uint32_t sum = 0;
#pragma unroll
    for (int j = 0; j < 8; ++j) sum += parts.at[j];
    return sum;
  }

  template <typename Word> __device__ __forceinline__ void WriteBytes(uint8_t* y, Index stride, int row_count) const {
    constexpr int kAcross = Tile::kColumns / sizeof(Word);
    const int column = threadIdx.x % kAcross * sizeof(Word);
    const Index offset = columns[column].offset;
    if (offset < 0) return;
#pragma unroll 4
    for (int row = threadIdx.x / kAcross; row < row_count; row += kThreads / kAcross) {
      const Word word = *reinterpret_cast<const Word*>(bytes + row * kPitch + column);
      __stwb(reinterpret_cast<Word*>(y + (offset + row * stride)), word);
    }
  }
};

template <typename A, typename B, template <typename, typename> typename Loader, typename Tile, typename Index>
__global__ void __launch_bounds__(kThreads, Tile::kRows * Tile::kColumns > 8192 ? 2 : 3)
    TensorCoreKernel(void* y, const uint8_t* a, const uint8_t* b, const uint8_t* a_zero, const uint8_t* b_zero,
                     const uint8_t* y_zero, const void* a_scale, const void* b_scale, const void* y_scale,
                     const uint32_t* bias, const TensorCoreParams params) {
  int32_t matrix = blockIdx.x, tile_row, tile_column;
  params.grid.Take(matrix, tile_row, tile_column);
  const Index top = Index(tile_row) * Tile::kRows, left = Index(tile_column) * Tile::kColumns;
  const Pack<Index, kQuantizedOperands> base = params.batch.Locate(Index(matrix));
  const int row_count = min(Index(params.rows.extent.size) - top, Index(Tile::kRows));
  const Index depth = Index(params.padded_depth);

  const RowLoader<Tile, Index> a_loader(a + base.at[kA], params, top, row_count);
  const Loader<Tile, Index> b_loader(b + base.at[kB], params, left);
  const uint32_t first_stage = SharedStart(), last_stage = first_stage + (Tile::kStages - 1) * Tile::kStageBytes;
  const auto start = [&](uint32_t stage, Index k) {
    if (k < depth) a_loader.Start(stage, params, k), b_loader.Start(stage + Tile::kABytes, params, k);
    GroupCopies();
  };
#pragma unroll 1
  for (int n = 0; n < Tile::kStages; ++n) start(first_stage + n * Tile::kStageBytes, Index(n) * Tile::kDepth);

  // While the first tiles are on their way, the first threads read the terms of a row, and the last those of a column.
  // The multiplier is the rows' factor, unless the columns have scales of their own.
  const int own_row = threadIdx.x, own_column = int(threadIdx.x) - (kThreads - Tile::kColumns);
  const auto scale = [&](const void* scales, Index at) { return LoadScale(scales, at, params.formats.scale_type); };
  const bool has_row_scales = params.rows.strides[kAScale];
  RowTerms row{0, 0, 1, 0};
  ColumnTerms<Index> column{0, 0, 1, -1};
  if (own_row < row_count) {
    const auto at = [&](Operand j) { return base.at[j] + (top + own_row) * Index(params.rows.strides[j]); };
    row.minus_zero = -LoadByte(a_zero, at(kAZero), kSame<A, int8_t>), row.bias = LoadBias(bias, at(kBias));
    if (y_scale && !params.has_column_scales) {
      row.factor = Multiplier(scale(a_scale, at(kAScale)), scale(b_scale, base.at[kBScale]), scale(y_scale, 0));
    } else if (has_row_scales) {
      row.factor = scale(a_scale, at(kAScale));
    }
  }
  if (own_column >= 0 && left + own_column < Index(params.column_count)) {
    const Pack<Index, kQuantizedOperands> offsets = params.columns.Locate(left + own_column);
    const auto at = [&](Operand j) { return base.at[j] + offsets.at[j]; };
    column.minus_zero = -LoadByte(b_zero, at(kBZero), kSame<B, int8_t>), column.offset = at(kY);
    if (params.has_column_scales) {
      const float shared_scale = has_row_scales ? 1 : scale(a_scale, base.at[kAScale]);
      column.factor = Multiplier(shared_scale, scale(b_scale, at(kBScale)), scale(y_scale, 0));
    }
  }
  const Quantizer quantizer(y_zero, params.formats);

  // The fragments of each step are loaded during the one before, so a stage is free before its last step begins.
  constexpr int kSteps = Tile::kDepth / kFragmentDepth;
  Quarter<A, B, Tile, RowLoader<Tile, Index>, Loader<Tile, Index>> quarter;
  typename decltype(quarter)::Fragments fragments[2];
  uint32_t stage = first_stage;
  AwaitCopies<Tile::kStages - 1>();
  __syncthreads();
  quarter.Load(fragments[0], stage, 0);
#pragma unroll 1
  for (Index k = 0; k < depth; k += Tile::kDepth) {
#pragma unroll
    for (int step = 0; step < kSteps - 1; ++step) {
      quarter.Load(fragments[(step + 1) % 2], stage, step + 1);
      quarter.Add(fragments[step % 2], step);
    }
    AwaitCopies<Tile::kStages - 2>();
    __syncthreads();
    const uint32_t free_stage = stage;
    stage = stage == last_stage ? first_stage : stage + Tile::kStageBytes;
    quarter.Load(fragments[0], stage, 0);
    quarter.Add(fragments[1], kSteps - 1);
    start(free_stage, k + Tile::kStages * Tile::kDepth);
  }
  __syncthreads();

  auto& shared = *reinterpret_cast<Epilogue<Tile, Index>*>(shared_memory);
  static_assert(sizeof(shared) <= Tile::kStages * Tile::kStageBytes);
  quarter.ShareSums(shared.row_parts, shared.column_parts);
  __syncthreads();
  if (own_row < Tile::kRows) {
    row.sum = shared.Total(shared.row_parts[own_row]);
    shared.rows[own_row] = row;
  }
  if (own_column >= 0) {
    column.sum = shared.Total(shared.column_parts[own_column]) + uint32_t(params.depth) * column.minus_zero;
    shared.columns[own_column] = column;
  }
  __syncthreads();

  using Sums = Pack<uint32_t, 4>;
  using Columns = Pack<ColumnTerms<Index>, 4>;
  const Index stride = Index(params.rows.strides[kY]);
  const auto finish = [&](auto write) { quarter.Finish(shared.rows, shared.columns, write); };
  if (y_zero) {
    finish([&](int down, int across, Sums sums, RowTerms terms, Columns columns) {
      Pack<float, 4> multipliers;
#pragma unroll
      for (int n = 0; n < 4; ++n) multipliers.at[n] = Multiply(terms.factor, columns.at[n].factor);
      *reinterpret_cast<uint32_t*>(shared.bytes + down * shared.kPitch + across) = quantizer.Four(sums, multipliers);
    });
    __syncthreads();
    uint8_t* const out = static_cast<uint8_t*>(y) + top * stride;
    if (params.output_run == 16) shared.template WriteBytes<uint4>(out, stride, row_count);
    else if (params.output_run == 4) shared.template WriteBytes<uint32_t>(out, stride, row_count);
    else shared.template WriteBytes<uint8_t>(out, stride, row_count);
    return;
  }
  uint32_t* const out = static_cast<uint32_t*>(y) + top * stride;
  if (params.output_run > 1) {
    finish([&](int down, int, Sums sums, RowTerms, Columns columns) {
      if (down < row_count && columns.at[0].offset >= 0) StorePack(out + (down * stride + columns.at[0].offset), sums);
    });
    return;
  }
  finish([&](int down, int, Sums sums, RowTerms, Columns columns) {
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const Index offset = columns.at[n].offset;
      if (down < row_count && offset >= 0) __stwb(out + (down * stride + offset), sums.at[n]);
    }
  });
}
