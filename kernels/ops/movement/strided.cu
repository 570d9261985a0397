// These kernels fill a contiguous output from an input with any strides. They know only the size of an element.
#include "packing.cuh"
#include "widths.cuh"

struct MoveParams {
  uint64_t count;
  uint32_t pitch;  // Sub-byte elements lie this many bits apart in the input.
  Layout<StridedAxis> source;
};

// This serves long rows that are contiguous in the input too, or that repeat one element.
template <typename Word, int kPacks, typename Index>
__global__ void MoveRowsKernel(Word* y, const Word* x, const MoveParams params) {
  constexpr int N = kPerPack<Word>;
  const Index step = Index(blockDim.x) * N, first = Index(blockIdx.x) * step * kPacks + Index(threadIdx.x) * N;
  if (first >= Index(params.count)) return;
  PackWord<Word, N> packs[kPacks];
#pragma unroll
  for (int c = 0; c < kPacks; ++c) packs[c] = LoadStrided<N>(x, params.source, first + c * step);
#pragma unroll
  for (int c = 0; c < kPacks; ++c) {
    StoreUpTo(y, first + c * step, Index(params.count), SameBits<Pack<Word, N>>(packs[c]));
  }
}

// This serves packed rows that start inside a byte. A thread writes one byte.
template <int kBits, typename Index>
__global__ void MoveSubByteKernel(uint8_t* y, const uint8_t* x, const MoveParams params) {
  constexpr int N = 8 / kBits;
  const Index byte = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (byte * N >= Index(params.count)) return;
  uint32_t codes = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const uint32_t code = LoadElement<kBits>(x, params.source.Locate(byte * N + j).offset, params.pitch);
    if (byte * N + j < Index(params.count)) codes |= code << j * kBits;
  }
  __stwb(y + byte, uint8_t(codes));
}

constexpr int kMaxTileAxes = 8;
using TileLayout = Layout<StridedAxis, kMaxTileAxes>;

// Tiles start `step` apart on this axis. The last starts at `last` and overlaps its neighbour, so every tile is whole.
struct TiledAxis {
  Extent tiles;
  int64_t step, last, source_stride, target_stride;
};

// A tile is a box of elements. It is read and staged in the input's order, and written in the output's.
struct MoveTilesParams {
  uint32_t loads, load_bytes, stores, store_bytes, swizzle_shift, swizzle_mask;
  // A thread's vectors may lie evenly apart, which saves it the divisions. Otherwise these steps are 0.
  int64_t source_step, staged_step, target_step;
  TileLayout source, staged, target;
  Layout<TiledAxis> grid;

  // High bits of an address in shared memory choose its bank, which spreads a column over the banks.
  __device__ __forceinline__ uint8_t* Staged(uint32_t byte) const {
    return reinterpret_cast<uint8_t*>(shared_memory) + (byte ^ (byte >> swizzle_shift & swizzle_mask));
  }
};

template <int kBits> using Unit = WordOfSize<(kBits + 7) / 8>;
template <int kBits> constexpr int kPacking = kBits == 2 ? 2 : kBits == 4 ? 1 : 0;

template <typename Index> __device__ __forceinline__ Index OffsetInTile(const TileLayout& layout, Index position) {
  const Source<Index> column = layout.Take(0, position);
  return (column + layout.LocateRow<1>(position)).offset;
}

template <int kBits, typename Vector, typename Index>
__device__ __forceinline__ void StageTile(const Unit<kBits>* x, const MoveTilesParams& params) {
  constexpr int N = 8 * sizeof(Vector) / kBits, kInFlight = sizeof(Vector) > 4 ? 4 : 8;
#pragma unroll 1
  for (uint32_t first = threadIdx.x; first < params.loads; first += kInFlight * blockDim.x) {
    Vector vectors[kInFlight];
    const auto load = [&](Index at) { return __ldg(reinterpret_cast<const Vector*>(x + (at >> kPacking<kBits>))); };
    if (Index(params.source_step) && first + (kInFlight - 1) * blockDim.x < params.loads) {
      const Index start = OffsetInTile(params.source, Index(first) * N);
#pragma unroll
      for (int c = 0; c < kInFlight; ++c) vectors[c] = load(start + c * Index(params.source_step));
    } else {
      // A position past the end wraps around, so no branch stands between the loads.
#pragma unroll
      for (int c = 0; c < kInFlight; ++c) {
        vectors[c] = load(OffsetInTile(params.source, Index(first + c * blockDim.x) * N));
      }
    }
#pragma unroll
    for (int c = 0; c < kInFlight; ++c) {
      const uint32_t number = first + c * blockDim.x;
      if (number < params.loads) *reinterpret_cast<Vector*>(params.Staged(number * sizeof(Vector))) = vectors[c];
    }
  }
}

// A vector spans at most the two innermost axes of the staged tile.
template <int kBits, typename Vector, typename Index>
__device__ __forceinline__ void WriteTile(Unit<kBits>* y, const MoveTilesParams& params) {
  constexpr int N = 8 * sizeof(Vector) / kBits, kSize = sizeof(Unit<kBits>), kPerUnit = 1 << kPacking<kBits>;
  const StridedAxis& inner = params.staged.axes[0];
  const int width = inner.extent.size, step = int(inner.stride) * kSize;
  const int step_to_next_row = int(params.staged.axes[1].stride) * kSize - (width - 1) * step;
  const auto write = [&](uint32_t at, int left, Index offset) {
    Pack<Unit<kBits>, N / kPerUnit> units{};
    const auto take = [&](int j) {
      const auto unit = *reinterpret_cast<const Unit<kBits>*>(params.Staged(at / kPerUnit));
      if constexpr (kBits >= 8) units.at[j] = unit;
      else units.at[j / kPerUnit] |= (unit >> at % kPerUnit * kBits & kLowBits<kBits>) << j % kPerUnit * kBits;
    };
    if (width % N == 0) {
#pragma unroll
      for (int j = 0; j < N; ++j, at += step) take(j);
    } else {
#pragma unroll
      for (int j = 0, end = left - 1; j < N; ++j) {
        take(j);
        at += j == end ? step_to_next_row : step;
        end += j == end ? width : 0;
      }
    }
    __stwb(reinterpret_cast<Vector*>(y + (offset >> kPacking<kBits>)), SameBits<Vector>(units));
  };
#pragma unroll 1
  for (uint32_t number = threadIdx.x; number < params.stores;) {
    int row = number * N;
    const int column = inner.extent.Take(row);
    uint32_t at = column * step + params.staged.LocateRow<1>(row).offset * kSize;
    Index offset = OffsetInTile(params.target, Index(number) * N);
    const uint32_t end = Index(params.target_step) ? params.stores : number + 1;
#pragma unroll 1
    for (; number < end; number += blockDim.x) {
      write(at, width - column, offset);
      at += int(params.staged_step) * kSize, offset += Index(params.target_step);
    }
  }
}

// A block moves one tile through shared memory, so that its reads and its writes both come in long runs.
template <int kBits, typename Index>
__global__ void MoveTilesKernel(Unit<kBits>* y, const Unit<kBits>* x, const MoveTilesParams params) {
  Index tile = blockIdx.x, source = 0, target = 0;
#pragma unroll 1
  for (int k = 0; k < int(params.grid.rank); ++k) {
    const TiledAxis& axis = params.grid.axes[k];
    const Index start = min(axis.tiles.Take(tile) * Index(axis.step), Index(axis.last));
    source += start * Index(axis.source_stride), target += start * Index(axis.target_stride);
  }
  WithWord<sizeof(Unit<kBits>)>(params.load_bytes, [&](auto vector) {
    StageTile<kBits, decltype(vector), Index>(Opaque(x + (source >> kPacking<kBits>)), params);
  });
  __syncthreads();
  WithWord<sizeof(Unit<kBits>)>(params.store_bytes, [&](auto vector) {
    WriteTile<kBits, decltype(vector), Index>(y + (target >> kPacking<kBits>), params);
  });
}
