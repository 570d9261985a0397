// CumProd along the innermost axis, in one pass. The tensor is scanned as one sequence that starts anew with each
// row, so rows of any length get the same wide accesses. A block holds a tile in shared memory, where each thread
// has a stretch of consecutive chunks.
#include <relay_ptx.cuh>

#include "layout.cuh"
#include "products.cuh"

extern __shared__ uint4 shared_memory[];

// A block fetches the tile this far ahead into the cache, so that later blocks wait less for its product.
constexpr int LEAD = 128;
constexpr int WARPS = 8, THREADS = WARPS * WARP, LEVEL_BITS = 5, MOST_LEVELS = 6;
static_assert(MOST_LEVELS < WARPS, "each level has a warp, and so has pass_on");
#if __CUDA_ARCH__ >= 800
constexpr int RESIDENT = 5;  // blocks on a multiprocessor
#else
constexpr int RESIDENT = 4;
#endif

// Positions count in the order of the scan, over the tensor padded to whole chunks.
struct Rows {
  u64 count, padded;
  u64 phase;    // the column of position 0
  u64 pattern;  // a bit at each multiple of the length
  u64 exclusive, reverse;
  Extent length;
  u64 levels;
};

// What a tile needs of earlier tiles. Level 0 has an entry for each tile, and each further level one for 32 entries
// of the level below: the product of their last row's elements. No tile waits for a chain of others, and the order
// of the multiplications is fixed, so results repeat exactly.
template <class P> struct Relay {
  u64* entries;
  int levels, tile;

  __device__ u64* entry(int level, int number) const {
    for (int below = 0; below < level; ++below) number += (gridDim.x >> below * LEVEL_BITS) + 1;
    return entries + i64(number) * WORDS_OF<P>;
  }

  // Each word has a flag of its own, so no fence is needed.
  __device__ void leave(int level, P product) const {
    if (threadIdx.x % WARP) return;
    const Words<P> words = bit_cast<Words<P>>(product);
    u64* const slot = entry(level, tile >> level * LEVEL_BITS);
#pragma unroll
    for (int w = 0; w < WORDS_OF<P>; ++w) publish(slot + w, 1ull << 32 | words.at[w]);
  }

  // A warp multiplies the entries before this tile's, among its 32, that hold a row which began in tile `origin`.
  __device__ P before(int level, int origin) const {
    const int own = tile >> level * LEVEL_BITS, least = max(origin >> level * LEVEL_BITS, own & -WARP);
    if (least == own) return P::one();
    const int number = least + threadIdx.x % WARP;
    const u64* const slot = entry(level, number);
    Words<P> words = bit_cast<Words<P>>(P::one());
    for (bool is_there = number >= own; !is_there;) {
      is_there = true;
#pragma unroll
      for (int w = 0; w < WORDS_OF<P>; ++w) {
        const u64 word = peek(slot + w);
        words.at[w] = u32(word), is_there &= word >> 32 != 0;
      }
    }
    return from_lane(scan_lanes(bit_cast<P>(words)), WARP - 1).normal();
  }

  // The last of 32 entries also leaves their entry of the next level.
  __device__ void pass_on(P product, int origin) const {
    leave(0, product);
    for (int level = 0; level + 1 < levels && (~tile >> level * LEVEL_BITS & (WARP - 1)) == 0; ++level) {
      product = (before(level, origin) * product).normal();
      leave(level + 1, product);
    }
  }
};

template <class T, int N> __device__ __forceinline__ Chunk<T, N> mirrored(const Chunk<T, N>& chunk) {
  Elements<T, N> result;
#pragma unroll
  for (int j = 0; j < N; ++j) result.at[j] = element<T, N>(chunk, N - 1 - j);
  return bit_cast<Chunk<T, N>>(result);
}

template <class Format, int Chunks, class Index, class Word = typename Format::Word>
__global__ void __launch_bounds__(THREADS, RESIDENT) scan_rows(Word* y, const Word* x, u64* entries, const Rows plan) {
  using P = Product<Format>;
  constexpr int N = PER_CHUNK<Word>, STRETCH = Chunks * N, RUN = WARP * STRETCH, TILE = WARPS * RUN;
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, own = threadIdx.x * STRETCH;
  const Index base = Index(blockIdx.x) * TILE, count = Index(plan.count), padded = Index(plan.padded);
  P* const run_products = reinterpret_cast<P*>(shared_memory);
  P* const level_products = run_products + WARPS;
  // A gap after every 8 chunks keeps the stretches in different banks.
  const auto held = [&](u32 offset) -> uint4& { return shared_memory[2 * WARPS + offset / N + offset / N / 8]; };

  // Memory is read and written with a warp's lanes side by side.
  const auto abreast = [&](int c) { return warp * RUN + (c * WARP + lane) * N; };
  const auto first = [&](Index position) { return plan.reverse ? padded - N - position : position; };
  const auto ordered = [&](uint4 chunk) { return plan.reverse ? mirrored<Word, N>(chunk) : chunk; };
  const auto column_at = [&](int offset) {
    Index position = base + offset + Index(plan.phase);
    return plan.length.take(position);
  };
  // How many units of this size, before the one that ends at this offset, hold a part of its last row.
  const auto reach = [&](int end, u32 size) { return int(u32(min(column_at(end - 1), Index(TILE))) / size); };
  const auto origin = [&](int offset) { return int(max(base + offset - column_at(offset), Index(0)) / TILE); };
  // A bit for each element of a chunk that begins a row.
  const auto heads = [&](int offset) {
    const Index column = column_at(offset);
    return u32(plan.pattern) << int(min(column ? Index(plan.length.size) - column : 0, Index(N)));
  };

  uint4 chunks[Chunks] = {};
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    if (base + abreast(c) < padded) chunks[c] = load_dense<N>(x, first(base + abreast(c)), count);
  }
  if (base + own < padded - LEAD * TILE) prefetch(x + first(base + own + LEAD * TILE));
#pragma unroll
  for (int c = 0; c < Chunks; ++c) held(abreast(c)) = ordered(chunks[c]);
  __syncwarp();

  P product = P::one();
#pragma unroll 2
  for (int offset = own; offset < own + STRETCH; offset += N) {
    const uint4 chunk = held(offset);
    const u32 starts = heads(offset);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const P factor = P::of(Format::value(element<Word, N>(chunk, j)));
      product = starts >> j & 1 ? factor : product * factor;
    }
    product = product.normal();
  }
  product = scan_lanes(product, reach(own + STRETCH, STRETCH));
  if (lane == WARP - 1) run_products[warp] = product.normal();
  const P earlier_lanes = from_lane(product, lane - 1);
  __syncthreads();

  const P in_tile = scan_lanes(run_products[lane % WARPS], reach((lane % WARPS + 1) * RUN, RUN));
  const P earlier_runs = from_lane(in_tile, warp - 1);
  const Index column = column_at(own);
  P carry = lane ? earlier_lanes : P::one();
  if (warp && column > lane * STRETCH) carry = earlier_runs * carry;
  if (plan.levels) {
    const Relay<P> relay{entries, int(plan.levels), int(blockIdx.x)};
    if (warp == MOST_LEVELS) relay.pass_on(from_lane(in_tile, WARPS - 1).normal(), origin(TILE - 1));
    if (warp < relay.levels) {
      product = relay.before(warp, origin(0));
      if (lane == 0) level_products[warp] = product;
    }
    __syncthreads();
    for (int level = 0; level < relay.levels && column > own; ++level) carry = level_products[level] * carry;
  }

  auto running = carry.value();
#pragma unroll 2
  for (int offset = own; offset < own + STRETCH; offset += N) {
    auto elements = bit_cast<Elements<Word, N>>(held(offset));
    const u32 starts = heads(offset);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto before = starts >> j & 1 ? 1 : running;
      running = times(before, Format::value(elements.at[j]));
      elements.at[j] = Format::word(plan.exclusive ? before : running);
    }
    held(offset) = bit_cast<uint4>(elements);
  }
  __syncwarp();
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    const auto results = bit_cast<Elements<Word, N>>(ordered(held(abreast(c))));
    if (base + abreast(c) < padded) store_chunk(y, first(base + abreast(c)), count, results);
  }
}
