// These loaders take tiles of bytes to shared memory, and from there to the fragments that tensor cores multiply.
#pragma once

#include "joint_axes.cuh"
#include "quantized.cuh"

#include <products_ptx.cuh>

constexpr int kMaxTileAxes = 8;
constexpr int kFragment = 16, kFragmentDepth = 32;

struct TensorCoreParams {
  TileGrid grid;
  uint64_t column_count, depth, padded_depth;
  uint64_t writes_fours, has_column_scales;
  Formats formats;
  JointAxis<kQuantizedOperands> rows;
  JointLayout<kQuantizedOperands, kMaxTileAxes> columns, batch;
  Layout<StridedAxis, kMaxTileAxes> b_depth;  // It counts packs if b is interleaved, and else rows.
};

// A block multiplies Rows x Depth by Depth x Columns bytes in each step, while it loads the tiles of the next steps.
template <int Rows, int Columns, int Depth, int WarpRows, int WarpColumns, int Stages> struct Tile {
  static constexpr int kRows = Rows, kColumns = Columns, kDepth = Depth, kStages = Stages;
  static constexpr int kWarpRows = WarpRows, kWarpColumns = WarpColumns, kWarpsAcross = Columns / WarpColumns;
  static constexpr int kThreads = Rows / WarpRows * kWarpsAcross * kWarpSize;
  static constexpr int kAPacks = Rows * Depth / kPackBytes, kStagePacks = (Rows + Columns) * Depth / kPackBytes;
  static_assert(kThreads >= Rows && kThreads >= Columns);
};

// This is where a pack of a tile lies in shared memory. One column of packs spreads over all banks in any 8 rows.
template <int RowBytes> __device__ __forceinline__ int Swizzled(int row, int pack) {
  constexpr int kPacks = RowBytes / kPackBytes;
  return row * kPacks + (pack ^ (row * kPacks / 8 % kPacks));
}

// A thread copies the same packs of each tile: kCount of one column of packs, in rows that are kStep apart.
template <int Rows, int RowBytes, int Threads, bool kLanesGoDown> struct Share {
  static constexpr int kPacks = RowBytes / kPackBytes, kStep = Threads / kPacks, kCount = Rows / kStep;
  static_assert(kStep % 8 == 0 && Rows % kStep == 0);

  __device__ static int Column() { return (kLanesGoDown ? threadIdx.x / 8 : threadIdx.x) % kPacks; }
  __device__ static int Row(int j) {
    return j * kStep + (kLanesGoDown ? threadIdx.x / (8 * kPacks) * 8 + threadIdx.x % 8 : threadIdx.x / kPacks);
  }
  __device__ static int Place(int j) { return Swizzled<RowBytes>(Row(0), Column()) + j * kStep * kPacks; }
};

// Each row of a is contiguous. Past the last row, the loader reads that one again.
template <typename Tile, typename Index> struct RowLoader {
  using Own = Share<Tile::kRows, Tile::kDepth, Tile::kThreads, false>;
  Index offsets[Own::kCount];

  __device__ __forceinline__ RowLoader(const TensorCoreParams& params, Index base, Index top) {
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) {
      const Index row = min(top + Own::Row(j), Index(params.rows.extent.size) - 1);
      offsets[j] = base + row * Index(params.rows.strides[kA]);
    }
  }

  __device__ __forceinline__ void Start(uint4* tile, const uint8_t* a, const TensorCoreParams& params, Index k) const {
    k += Own::Column() * kPackBytes;
    const bool wanted = k < Index(params.padded_depth);
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) StartCopy<false>(tile + Own::Place(j), a + (offsets[j] + k), wanted);
  }
};

// A pack of this b has 16 neighbouring columns of one row, so the fragments are transposed on their way to registers.
template <typename Tile, typename Index> struct RowMajor {
  using Own = Share<Tile::kDepth, Tile::kColumns, Tile::kThreads, false>;
  Index offset;

  __device__ __forceinline__ RowMajor(const TensorCoreParams& params, Index base, Index left)
      : offset(base + params.columns.Locate(left + Own::Column() * kPackBytes).at[kB]) {}

  // Each 16 rows are stored in the order 0, 1, 4, 5, 8, 9, 12, 13, 2, 3 and so on, so that a lane gets 4 neighbours.
  __device__ __forceinline__ void Start(uint4* tile, const uint8_t* b, const TensorCoreParams& params, Index k) const {
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) {
      const int place = Own::Row(j);
      const Index row = k + ((place & ~14) | (place & 8) >> 2 | (place & 6) << 1);
      const bool wanted = row < Index(params.depth);
      const Index at = offset + (wanted ? row : 0) * Index(params.b_depth.axes[0].stride);
      StartCopy<false>(tile + Own::Place(j), b + at, wanted);
    }
  }

  // The first fragment has the even ones of 16 columns, and the second has the odd ones.
  __device__ __forceinline__ static void Load(uint2 (&fragments)[2], const uint4* tile, int left, int k, int lane) {
    const int place = Swizzled<Tile::kColumns>(lane, left / kPackBytes);
    const uint4 m = LoadMatrices<true>(tile + place + k * Tile::kColumns / kPackBytes);
    fragments[0] = {__byte_perm(m.x, m.y, 0x6420), __byte_perm(m.z, m.w, 0x6420)};
    fragments[1] = {__byte_perm(m.x, m.y, 0x7531), __byte_perm(m.z, m.w, 0x7531)};
  }
  __device__ static int Column(int fragment, int column) { return 2 * column + fragment; }

  // This stores a lane's four sums of a row. With rows that are padded by kPadding words, no two lanes share a bank.
  static constexpr int kPadding = 16;
  __device__ __forceinline__ static void Store(uint32_t* row, int lane, uint2 first, uint2 second) {
    reinterpret_cast<uint4*>(row)[lane % 4] = {first.x, second.x, first.y, second.y};
  }
};

// A pack of this b has 16 neighbouring rows of one column, as interleave.cu writes it. In a convolution a column is a
// window of the image, so the loader reads each pack several times, and no matrix of windows is ever stored.
template <typename Tile, typename Index> struct Interleaved {
  using Own = Share<Tile::kColumns, Tile::kDepth, Tile::kThreads, true>;
  Index offsets[Own::kCount];

  __device__ __forceinline__ Interleaved(const TensorCoreParams& params, Index base, Index left) {
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) offsets[j] = base + params.columns.Locate(left + Own::Row(j)).at[kB];
  }

  __device__ __forceinline__ void Start(uint4* tile, const uint8_t* b, const TensorCoreParams& params, Index k) const {
    Index pack = k / kPackBytes + Own::Column();
    const bool wanted = pack * kPackBytes < Index(params.padded_depth);
    const Index inner = params.b_depth.Take(0, pack).offset, at = inner + params.b_depth.LocateRow<2>(pack).offset;
#pragma unroll
    for (int j = 0; j < Own::kCount; ++j) StartCopy<true>(tile + Own::Place(j), b + (offsets[j] + at), wanted);
  }

  __device__ __forceinline__ static void Load(uint2 (&fragments)[2], const uint4* tile, int left, int k, int lane) {
    const int place = Swizzled<Tile::kDepth>(lane / 16 * 8 + lane % 8, k / kPackBytes + lane / 8 % 2);
    const uint4 m = LoadMatrices<false>(tile + place + left * Tile::kDepth / kPackBytes);
    fragments[0] = {m.x, m.y}, fragments[1] = {m.z, m.w};
  }
  __device__ static int Column(int fragment, int column) { return 8 * fragment + column; }

  static constexpr int kPadding = 8;
  __device__ __forceinline__ static void Store(uint32_t* row, int lane, uint2 first, uint2 second) {
    reinterpret_cast<uint2*>(row)[lane % 4] = first, reinterpret_cast<uint2*>(row)[4 + lane % 4] = second;
  }
};
