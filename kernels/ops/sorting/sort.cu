// These are two stable sorts: a radix sort for many single elements, and a merge sort for anything else.
#include "ordering.cuh"

// A slice finds its place in the merged run by a binary search of the neighbouring one. `run` is a power of two.
template <typename Word, typename Index, typename SliceAt>
__device__ __forceinline__ Index MergedPlace(Index own, Index place, Index run, const Word* x, const Slices& slices,
                                             SliceAt slice_at) {
  const Index neighbour = (place & -run) ^ run;
  const int is_later = (place & run) != 0;
  Index low = neighbour, high = min(neighbour + run, static_cast<Index>(slices.count));
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (slices.Compare(x, slice_at(middle), own) < is_later) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return (place & ~run) + (low - neighbour);
}

struct MergeParams {
  Slices slices;
  uint64_t run;  // The source has sorted runs of this length.
};

// Without a source, each block sorts its own slices into a first run.
template <typename Word, typename Index>
__global__ void MergeKernel(Index* target, const Index* source, const Word* x, const MergeParams params) {
  const Index start = static_cast<Index>(blockIdx.x) * blockDim.x, count = static_cast<Index>(params.slices.count);
  Index place = start + threadIdx.x, own = place;
  const bool is_inside = place < count;
  if (!source) {
    Index* const order = reinterpret_cast<Index*>(shared_memory);
    const auto slice_at = [=](Index at) { return order[at - start]; };
    for (Index run = 1; run < min(static_cast<Index>(blockDim.x), count); run *= 2) {
      order[place - start] = own;
      __syncthreads();
      if (is_inside) place = MergedPlace(own, place, run, x, params.slices, slice_at);
      __syncthreads();
    }
  } else if (is_inside) {
    own = __ldg(source + place);
    const Index run = static_cast<Index>(params.run);
    place = MergedPlace(own, place, run, x, params.slices, [=](Index at) { return __ldg(source + at); });
  }
  if (is_inside) __stwb(target + place, own);
}

// The radix sort has a pass for each byte, from the lowest up. The first pass notes the bits in which keys differ,
// and a later one is skipped if its byte has none. The passes move the data between two halves of a buffer.
constexpr int kDigits = kTileThreads;
constexpr int kKeysPerThread = 16;
[[maybe_unused]] constexpr int kSortTile = kTileThreads * kKeysPerThread;

struct RadixParams {
  uint64_t count, shift;
  Ordering ordering;

  template <typename Word>
  __device__ uint32_t Digit(Word word) const {
    return static_cast<uint32_t>(ordering.Key(word) >> static_cast<int>(shift)) % kDigits;
  }
  __device__ bool IsSkipped(uint64_t differing) const { return shift && (differing >> shift) % kDigits == 0; }

  // A pass writes to the half that this says, so that the last one to run writes to the first half.
  __device__ bool WritesSecondHalf(uint64_t differing) const {
    bool is_odd = false;
    for (differing >>= shift; differing >>= 8;) is_odd ^= differing % kDigits != 0;
    return is_odd;
  }
};

// `counts` has a row for each digit, with a count for each tile.
template <typename Word, typename Index>
__global__ void CountDigitsKernel(Index* counts, uint64_t* differing, const Word* words, const Word* x,
                                  const RadixParams params) {
  const Index count = static_cast<Index>(params.count);
  const Index first = static_cast<Index>(blockIdx.x) * kSortTile + threadIdx.x;
  if (params.shift) {
    const uint64_t bits = __ldcg(differing);
    if (params.IsSkipped(bits)) return;
    x = words + (params.WritesSecondHalf(bits) ? 0 : count);
  }
  Word own[kKeysPerThread];
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) own[j] = __ldg(x + min(first + j * kTileThreads, count - 1));
  uint32_t* const histogram = reinterpret_cast<uint32_t*>(shared_memory);
  histogram[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) {
    if (first + j * kTileThreads < count) atomicAdd(histogram + params.Digit(own[j]), 1u);
  }
  __syncthreads();
  __stwb(counts + static_cast<Index>(threadIdx.x) * gridDim.x + blockIdx.x, static_cast<Index>(histogram[threadIdx.x]));
  if (params.shift) return;

  const Word any_key = params.ordering.Key(__ldg(x));
  uint64_t bits = 0;
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) bits |= params.ordering.Key(own[j]) ^ any_key;
  uint64_t* const slots = reinterpret_cast<uint64_t*>(histogram + kDigits);
  bits = ReduceLanes<uint64_t>(bits, kTileThreads, slots, 0, [](uint64_t one, uint64_t other) { return one | other; });
  if (threadIdx.x == 0 && bits & ~__ldcg(differing)) atomicOr(differing, bits);
}

// A block sorts its tile in shared memory, so that it writes runs. `order` moves with the words, unless it is null.
template <typename Word, typename Index>
__global__ void __launch_bounds__(kTileThreads, 3)
    ScatterDigitsKernel(Word* words, Index* order, const Index* offsets, const int64_t* totals,
                        const uint64_t* differing, const Word* x, const RadixParams params) {
  const uint64_t bits = __ldg(differing);
  if (params.IsSkipped(bits)) return;
  const Index count = static_cast<Index>(params.count), start = static_cast<Index>(blockIdx.x) * kSortTile;
  const Index to = params.WritesSecondHalf(bits) ? count : 0, from = count - to;
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  const int first = warp * kWarpSize * kKeysPerThread + lane, size = min(count - start, static_cast<Index>(kSortTile));
  auto* const seen = reinterpret_cast<uint16_t (*)[kDigits]>(shared_memory);  // Each warp counts its own digits.
  Index* const shifts = reinterpret_cast<Index*>(seen + kTileWarps);
  Index* const slots = shifts + kDigits;
  Word* const staged = reinterpret_cast<Word*>(slots + 2 * kTileWarps);
  auto* const lanes_with = reinterpret_cast<uint32_t (*)[kDigits]>(staged);  // The ranking borrows that room.

  x = (params.shift ? words + from : x) + start;
  Word own[kKeysPerThread];
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) own[j] = __ldcg(x + min(first + j * kWarpSize, size - 1));
  const Index offset = __ldg(offsets + static_cast<Index>(threadIdx.x) * gridDim.x + blockIdx.x);
#pragma unroll
  for (int other = 0; other < kTileWarps; ++other) seen[other][threadIdx.x] = 0, lanes_with[other][threadIdx.x] = 0;
  Index total;
  const Index of_lower_digits = SumBefore(static_cast<Index>(__ldg(totals + threadIdx.x)), slots, total);

  uint32_t places[kKeysPerThread];  // The high half has the digit until the place in the tile is known.
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) {
    const uint32_t digit = first + j * kWarpSize < size ? params.Digit(own[j]) : kDigits - 1;
    atomicOr(&lanes_with[warp][digit], 1u << lane);
    __syncwarp();
    const uint32_t peers = lanes_with[warp][digit], rank = seen[warp][digit] + __popc(peers & ((1u << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1) seen[warp][digit] = rank + 1, lanes_with[warp][digit] = 0;
    __syncwarp();
    places[j] = digit << 16 | rank;
  }
  __syncthreads();
  Index in_tile = 0;
#pragma unroll
  for (int other = 0; other < kTileWarps; ++other) in_tile += seen[other][threadIdx.x];
  in_tile = SumBefore(in_tile, slots + kTileWarps, total);
  shifts[threadIdx.x] = to + of_lower_digits + offset - in_tile;
#pragma unroll
  for (int other = 0; other < kTileWarps; ++other) {
    const int more = seen[other][threadIdx.x];
    seen[other][threadIdx.x] = in_tile, in_tile += more;
  }
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) {
    places[j] = seen[warp][places[j] >> 16] + (places[j] & 0xffff);
    staged[places[j]] = own[j];
  }
  __syncthreads();
  Index targets[kKeysPerThread];
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) {
    const int at = j * kTileThreads + threadIdx.x;
    targets[j] = shifts[params.Digit(staged[at])] + at;
    if (at < size) __stwb(words + targets[j], staged[at]);
  }
  if (!order) return;

  Index* const staged_order = reinterpret_cast<Index*>(staged);
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) {
    const Index position = start + min(first + j * kWarpSize, size - 1);
    staged_order[places[j]] = params.shift ? __ldcg(order + from + position) : position;
  }
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kKeysPerThread; ++j) {
    const int at = j * kTileThreads + threadIdx.x;
    if (at < size) __stwb(order + targets[j], staged_order[at]);
  }
}
