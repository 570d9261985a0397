// This scans the innermost axis in one pass. The tensor is scanned as one sequence that starts anew with
// each row, so rows of any length get the same wide accesses. A block holds a tile in shared memory, where each thread
// has a stretch of consecutive packs.
#include "totals.cuh"

// A block fetches the tile this far ahead into the cache, so that later blocks wait less for its total.
constexpr int kPrefetchTiles = 128;
constexpr int kWarps = 8, kThreads = kWarps * kWarpSize, kLevelBits = 5, kMaxLevels = 6;
static_assert(kMaxLevels < kWarps, "each level has a warp, and so has PublishTile");
#if __CUDA_ARCH__ >= 800
constexpr int kResidentBlocks = 5;  // A multiprocessor should hold this many blocks at once.
#else
constexpr int kResidentBlocks = 4;
#endif

// Positions count in the order of the scan, over the tensor padded to whole packs.
struct RowsParams {
  uint64_t count, padded;
  uint64_t first_column;  // Position 0 is in this column.
  uint64_t row_starts;    // It has a bit at each multiple of the length.
  uint64_t exclusive, reverse;
  Extent length;
  uint64_t levels;
};

// A tile looks back for the totals of earlier tiles. Level 0 has an entry for each tile, and each further level has
// one for 32 entries below it: the total of their last row's elements. No tile waits for a chain of others, and the
// order of the joins is fixed, so results repeat exactly.
template <typename Total>
struct LookBack {
  uint64_t* entries;
  int levels, tile;

  __device__ uint64_t* Entry(int level, int number) const {
    for (int below = 0; below < level; ++below) number += (gridDim.x >> below * kLevelBits) + 1;
    return entries + int64_t(number) * kWordsOf<Total>;
  }

  // Each word has a flag of its own, so no fence is needed.
  __device__ void PublishEntry(int level, Total total) const {
    if (threadIdx.x % kWarpSize) return;
    const Words<Total> words = SameBits<Words<Total>>(total);
    uint64_t* const slot = Entry(level, tile >> level * kLevelBits);
#pragma unroll
    for (int w = 0; w < kWordsOf<Total>; ++w) Publish(slot + w, 1ull << 32 | words.at[w]);
  }

  // A warp joins the entries before this tile's, among its 32, that hold a row which began in tile `origin`.
  __device__ Total TotalBefore(int level, int origin) const {
    const int own = tile >> level * kLevelBits, least = max(origin >> level * kLevelBits, own & -kWarpSize);
    if (least == own) return Total::Empty();
    const int number = least + threadIdx.x % kWarpSize;
    const uint64_t* const slot = Entry(level, number);
    Words<Total> words = SameBits<Words<Total>>(Total::Empty());
    for (bool is_there = number >= own; !is_there;) {
      is_there = true;
#pragma unroll
      for (int w = 0; w < kWordsOf<Total>; ++w) {
        const uint64_t word = Peek(slot + w);
        words.at[w] = uint32_t(word), is_there &= word >> 32 != 0;
      }
    }
    return FromLane(ScanLanes(SameBits<Total>(words)), kWarpSize - 1).Normalized();
  }

  // The last of 32 entries also publishes their entry of the next level.
  __device__ void PublishTile(Total total, int origin) const {
    PublishEntry(0, total);
    for (int level = 0; level + 1 < levels && (~tile >> level * kLevelBits & (kWarpSize - 1)) == 0; ++level) {
      total = TotalBefore(level, origin).Then(total).Normalized();
      PublishEntry(level + 1, total);
    }
  }
};

template <typename T, int N>
__device__ __forceinline__ PackWord<T, N> Mirrored(const PackWord<T, N>& pack) {
  Pack<T, N> result;
#pragma unroll
  for (int j = 0; j < N; ++j) result.at[j] = ElementOf<T, N>(pack, N - 1 - j);
  return SameBits<PackWord<T, N>>(result);
}

template <typename T, typename Total, int Packs, typename Index, typename Word = WordOf<T>>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    ScanRowsKernel(Word* y, const Word* x, uint64_t* entries, const RowsParams params) {
  constexpr int N = kPerPack<Word>, kStretch = Packs * N, kRun = kWarpSize * kStretch, kTile = kWarps * kRun;
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize, own = threadIdx.x * kStretch;
  const Index base = Index(blockIdx.x) * kTile, count = Index(params.count), padded = Index(params.padded);
  Total* const run_totals = reinterpret_cast<Total*>(shared_memory);
  Total* const level_totals = run_totals + kWarps;
  // A gap after every 8 packs keeps the stretches in different banks.
  const auto staged = [&](uint32_t offset) -> uint4& {
    return shared_memory[2 * kWarps + offset / N + offset / N / 8];
  };

  // Memory is read and written with a warp's lanes side by side.
  const auto coalesced = [&](int c) { return warp * kRun + (c * kWarpSize + lane) * N; };
  const auto first = [&](Index position) { return params.reverse ? padded - N - position : position; };
  const auto ordered = [&](uint4 pack) { return params.reverse ? Mirrored<Word, N>(pack) : pack; };
  const auto column_at = [&](int offset) {
    Index position = base + offset + Index(params.first_column);
    return params.length.Take(position);
  };
  // This counts the units of `size` elements, before the one that ends at `end`, that hold a part of its last row.
  const auto reach = [&](int end, uint32_t size) {
    return int(uint32_t(min(column_at(end - 1), Index(kTile))) / size);
  };
  const auto origin = [&](int offset) { return int(max(base + offset - column_at(offset), Index(0)) / kTile); };
  // The result has a bit for each element of a pack that begins a row.
  const auto row_starts_in = [&](int offset) {
    const Index column = column_at(offset);
    return uint32_t(params.row_starts) << int(min(column ? Index(params.length.size) - column : 0, Index(N)));
  };

  uint4 packs[Packs] = {};
#pragma unroll
  for (int c = 0; c < Packs; ++c) {
    if (base + coalesced(c) < padded) packs[c] = LoadUpTo<N>(x, first(base + coalesced(c)), count);
  }
  if (base + own < padded - kPrefetchTiles * kTile) Prefetch(x + first(base + own + kPrefetchTiles * kTile));
#pragma unroll
  for (int c = 0; c < Packs; ++c) staged(coalesced(c)) = ordered(packs[c]);
  __syncwarp();

  Total total = Total::Empty();
#pragma unroll 2
  for (int offset = own; offset < own + kStretch; offset += N) {
    const uint4 pack = staged(offset);
    const uint32_t starts = row_starts_in(offset);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const Total next = Total::Of(Decode<T>(ElementOf<Word, N>(pack, j)));
      total = starts >> j & 1 ? next : total.Then(next);
    }
    total = total.Normalized();
  }
  total = ScanLanes(total, reach(own + kStretch, kStretch));
  if (lane == kWarpSize - 1) run_totals[warp] = total.Normalized();
  const Total earlier_lanes = FromLane(total, lane - 1);
  __syncthreads();

  const Total in_tile = ScanLanes(run_totals[lane % kWarps], reach((lane % kWarps + 1) * kRun, kRun));
  const Total earlier_runs = FromLane(in_tile, warp - 1);
  const Index column = column_at(own);
  Total carry = lane ? earlier_lanes : Total::Empty();
  if (warp && column > lane * kStretch) carry = earlier_runs.Then(carry);
  if (params.levels) {
    const LookBack<Total> look_back{entries, int(params.levels), int(blockIdx.x)};
    if (warp == kMaxLevels) look_back.PublishTile(FromLane(in_tile, kWarps - 1).Normalized(), origin(kTile - 1));
    if (warp < look_back.levels) {
      total = look_back.TotalBefore(warp, origin(0));
      if (lane == 0) level_totals[warp] = total;
    }
    __syncthreads();
    for (int level = 0; level < look_back.levels && column > own; ++level) carry = level_totals[level].Then(carry);
  }

  auto running = carry.Decode();
#pragma unroll 2
  for (int offset = own; offset < own + kStretch; offset += N) {
    auto elements = SameBits<Pack<Word, N>>(staged(offset));
    const uint32_t starts = row_starts_in(offset);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto before = starts >> j & 1 ? Total::Empty().Decode() : running;
      running = Total::Step(before, Decode<T>(elements.at[j]));
      elements.at[j] = Encode<T>(params.exclusive ? before : running);
    }
    staged(offset) = SameBits<uint4>(elements);
  }
  __syncwarp();
#pragma unroll
  for (int c = 0; c < Packs; ++c) {
    const auto results = SameBits<Pack<Word, N>>(ordered(staged(coalesced(c))));
    if (base + coalesced(c) < padded) StoreUpTo(y, first(base + coalesced(c)), count, results);
  }
}
