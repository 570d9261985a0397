// These loaders take tiles of bytes to shared memory, and from there to the fragments that tensor cores multiply.
#pragma once

#include "joint_axes.cuh"
#include "quantized.cuh"

constexpr int kMaxTileAxes = 8;
constexpr int kThreads = 4 * kWarpSize;
constexpr int kFragment = 16, kFragmentDepth = 32;

struct TensorCoreParams {
  TileGrid grid;
  uint64_t column_count, depth, padded_depth;
  uint64_t output_run;  // So many columns are always aligned neighbours in the output: 16, 4 or 1.
  uint64_t has_column_scales;
  Formats formats;
  JointAxis<kQuantizedOperands> rows;
  JointLayout<kQuantizedOperands, kMaxTileAxes> columns, batch;
  Layout<StridedAxis, kMaxTileAxes> b_depth;  // It counts packs if b is interleaved, and else rows.
};

// A block multiplies Rows x Depth by Depth x Columns bytes at a time, while it loads the tiles of its other stages.
template <int Rows, int Columns, int Depth, int Stages> struct Tile {
  static constexpr int kRows = Rows, kColumns = Columns, kDepth = Depth, kStages = Stages;
  static constexpr int kABytes = Rows * Depth, kStageBytes = (Rows + Columns) * Depth;
};

// This is where a pack of a tile lies in shared memory. The pattern repeats after 16 rows. A column of packs spreads
// over all the banks in the first 8 of those, in the last 8, in the even ones and in the odd ones.
template <int RowBytes> __device__ __forceinline__ uint32_t Swizzled(uint32_t row, uint32_t pack) {
  constexpr uint32_t kPacks = RowBytes / kPackBytes;
  const uint32_t line = row % 16 * kPacks / 8;
  return ((row * kPacks + pack) ^ (line ^ line / 8) % 8) * kPackBytes;
}

// A thread copies the same packs of each tile: kCount of one column of packs, in rows that are kStep apart.
template <int Rows, int RowBytes, bool kLanesGoDown> struct Share {
  static constexpr int kPacks = RowBytes / kPackBytes, kStep = kThreads / kPacks, kCount = Rows / kStep;
  static_assert(kStep % 16 == 0 && Rows % kStep == 0);

  __device__ static int Column() { return (kLanesGoDown ? threadIdx.x / 8 : threadIdx.x) % kPacks; }
  __device__ static int Row(int j) {
    return j * kStep + (kLanesGoDown ? threadIdx.x / (8 * kPacks) * 8 + threadIdx.x % 8 : threadIdx.x / kPacks);
  }
  __device__ static uint32_t Place(int j) { return Swizzled<RowBytes>(Row(0), Column()) + j * kStep * RowBytes; }
};

// A loader can Start to copy the tile at a depth of k. It can Load the fragments of 16 rows or columns, for a step
// of kFragmentDepth within a tile. Those of b are two, with the even columns and with the odd ones.

// Each row of a is contiguous. Rows past the last are zeros, as many reads of one row would queue up in the cache.
template <typename Tile, typename Index> struct RowLoader {
  using Own = Share<Tile::kRows, Tile::kDepth, false>;
  const uint8_t* start;
  int rows_left;

  __device__ __forceinline__ RowLoader(const uint8_t* a, const TensorCoreParams& params, Index top, int row_count)
      : start(Opaque(a + (top + Own::Row(0)) * params.rows.strides[kA] + Own::Column() * kPackBytes)),
        rows_left(row_count - Own::Row(0)) {}

  __device__ __forceinline__ void Start(uint32_t tile, const TensorCoreParams& params, Index k) const {
    const int wanted_rows = Own::Column() * kPackBytes < Index(params.padded_depth) - k ? rows_left : 0;
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) {
      const uint8_t* const source = start + (k + j * Own::kStep * params.rows.strides[kA]);
      StartCopy<false>(tile + Own::Place(j), source, j * Own::kStep < wanted_rows);
    }
  }

  __device__ __forceinline__ static uint4 Load(uint32_t tile, int top, int step, uint32_t lane) {
    return LoadMatrices<false>(tile + Swizzled<Tile::kDepth>(lane % 16, 2 * step + lane / 16) + top * Tile::kDepth);
  }
};

// A pack of this b has 16 neighbouring columns of one row, so the fragments are transposed on their way to registers.
template <typename Tile, typename Index> struct RowMajor {
  using Own = Share<Tile::kDepth, Tile::kColumns, false>;
  const uint8_t* start;
  int row;

  // Each 16 rows are stored in the order 0, 1, 4, 5, 8, 9, 12, 13, 2, 3 and so on, so that a lane gets 4 neighbours.
  __device__ __forceinline__ RowMajor(const uint8_t* b, const TensorCoreParams& params, Index left) {
    const int place = Own::Row(0);
    row = (place & ~14) | (place & 8) >> 2 | (place & 6) << 1;
    const Index column = params.columns.Locate(left + Own::Column() * kPackBytes).at[kB];
    start = Opaque(b + column + row * params.b_depth.axes[0].stride);
  }

  __device__ __forceinline__ void Start(uint32_t tile, const TensorCoreParams& params, Index k) const {
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) {
      const Index first = k + j * Own::kStep;
      const Index offset = AsUnsigned(first) * AsUnsigned(Index(params.b_depth.axes[0].stride));
      StartCopy<false>(tile + Own::Place(j), start + offset, row < Index(params.depth) - first);
    }
  }

  __device__ __forceinline__ static uint4 Load(uint32_t tile, int left, int step, uint32_t lane) {
    const uint32_t place = Swizzled<Tile::kColumns>(lane, left / kPackBytes);
    return LoadMatrices<true>(tile + place + step * kFragmentDepth * Tile::kColumns);
  }

  __device__ __forceinline__ static uint2 Fragment(uint4 loaded, bool odd) {
    const uint32_t bytes = odd ? 0x7531 : 0x6420;
    return {__byte_perm(loaded.x, loaded.y, bytes), __byte_perm(loaded.z, loaded.w, bytes)};
  }
};

// A pack of this b has 16 neighbouring rows of one column, as interleave.cu writes it. In a convolution a column is a
// window of the image, so the loader reads each pack several times, and no matrix of windows is ever stored.
template <typename Tile, typename Index> struct Interleaved {
  using Own = Share<Tile::kColumns, Tile::kDepth, true>;
  const uint8_t* columns[Own::kCount];

  __device__ __forceinline__ Interleaved(const uint8_t* b, const TensorCoreParams& params, Index left) {
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) columns[j] = Opaque(b + params.columns.Locate(left + Own::Row(j)).at[kB]);
  }

  __device__ __forceinline__ void Start(uint32_t tile, const TensorCoreParams& params, Index k) const {
    Index pack = Index(AsUnsigned(k) / kPackBytes) + Own::Column();
    const bool wanted = pack * kPackBytes < Index(params.padded_depth);
    const Index inner = params.b_depth.Take(0, pack).offset, at = inner + params.b_depth.LocateRow<2>(pack).offset;
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) StartCopy<true>(tile + Own::Place(j), columns[j] + at, wanted);
  }

  __device__ __forceinline__ static uint4 Load(uint32_t tile, int left, int step, uint32_t lane) {
    const uint32_t place = Swizzled<Tile::kDepth>(lane % 8 * 2 + lane / 16, 2 * step + lane / 8 % 2);
    return LoadMatrices<false>(tile + place + left * Tile::kDepth);
  }

  __device__ __forceinline__ static uint2 Fragment(uint4 loaded, bool odd) {
    return odd ? uint2{loaded.z, loaded.w} : uint2{loaded.x, loaded.y};
  }
};
