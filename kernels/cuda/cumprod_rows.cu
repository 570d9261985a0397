// CumProd along the innermost axis, in one pass. The tensor is scanned as one sequence that starts anew with each
// row, so rows of any length get the same wide accesses. A warp scans runs of 32 chunks, and a block a tile of 32 runs.
#include <relay_ptx.cuh>

#include "layout.cuh"
#include "products.cuh"

extern __shared__ uint4 shared_memory[];

constexpr int LEVEL_BITS = 5, MOST_LEVELS = 6;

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
__global__ void __launch_bounds__(WARP* WARP / Chunks)
    scan_rows(Word* y, const Word* x, u64* entries, const Rows plan) {
  using P = Product<Format>;
  constexpr int N = PER_CHUNK<Word>, RUN = WARP * N, TILE = WARP * RUN;
  static_assert(MOST_LEVELS < WARP / Chunks, "each level has a warp, and so has pass_on");
  P* const run_products = reinterpret_cast<P*>(shared_memory);
  P* const level_products = run_products + WARP;
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const Index base = Index(blockIdx.x) * TILE;

  const auto offset = [&](int c) { return (warp * Chunks + c) * RUN + lane * N; };
  const auto first = [&](int c) {
    return plan.reverse ? Index(plan.padded) - N - (base + offset(c)) : base + offset(c);
  };
  const auto column_at = [&](int offset) {
    Index position = base + offset + Index(plan.phase);
    return plan.length.take(position);
  };
  // How many units of this size, before the one that ends at this offset, hold a part of its last row.
  const auto reach = [&](int end, int size) { return int(min(column_at(end - 1), Index(TILE))) / u32(size); };
  const auto origin = [&](int offset) { return int(max(base + offset - column_at(offset), Index(0)) / TILE); };
  // A bit for each element that begins a row.
  const auto heads = [&](Index column) {
    return u32(plan.pattern) << int(min(column ? Index(plan.length.size) - column : 0, Index(N)));
  };

  Chunk<Word, N> chunks[Chunks] = {};
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    if (base + offset(c) < Index(plan.padded)) chunks[c] = load_dense<N>(x, first(c), Index(plan.count));
  }
  P in_run[Chunks];
#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    if (plan.reverse) chunks[c] = mirrored<Word, N>(chunks[c]);
    const u32 starts = heads(column_at(offset(c)));
    P product = P::one();
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const P factor = P::of(Format::value(element<Word, N>(chunks[c], j)));
      product = j == 0 || starts >> j & 1 ? factor : product * factor;
    }
    product = scan_lanes(product.normal(), reach(offset(c) + N, N));
    if (lane == WARP - 1) run_products[warp * Chunks + c] = product.normal();
    in_run[c] = from_lane(product, lane - 1);
  }
  __syncthreads();

  const P in_tile = scan_lanes(run_products[lane], reach((lane + 1) * RUN, RUN));
  P earlier_tiles = P::one();
  if (plan.levels) {
    const Relay<P> relay{entries, int(plan.levels), int(blockIdx.x)};
    if (warp == MOST_LEVELS) relay.pass_on(from_lane(in_tile, WARP - 1).normal(), origin(TILE - 1));
    if (warp < int(plan.levels)) {
      const P product = relay.before(warp, origin(0));
      if (lane == 0) level_products[warp] = product;
    }
    __syncthreads();
    for (int level = 0; level < int(plan.levels); ++level) earlier_tiles = level_products[level] * earlier_tiles;
  }

#pragma unroll
  for (int c = 0; c < Chunks; ++c) {
    const int run = warp * Chunks + c;
    const Index column = column_at(offset(c));
    const P earlier_runs = from_lane(in_tile, run - 1);
    P carry = lane ? in_run[c] : P::one();
    if (run && column > lane * N) carry = earlier_runs * carry;
    if (column > offset(c)) carry = earlier_tiles * carry;

    const u32 starts = heads(column);
    auto running = carry.value();
    Elements<Word, N> results;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto before = starts >> j & 1 ? 1 : running;
      running = times(before, Format::value(element<Word, N>(chunks[c], j)));
      results.at[j] = Format::word(plan.exclusive ? before : running);
    }
    if (plan.reverse) results = bit_cast<Elements<Word, N>>(mirrored<Word, N>(bit_cast<Chunk<Word, N>>(results)));
    if (base + offset(c) < Index(plan.padded)) store_chunk(y, first(c), Index(plan.count), results);
  }
}
