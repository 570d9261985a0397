// This stands in for ops/products/products_ptx.cuh, which a host compiler cannot read.
#pragma once

inline uint32_t SharedStart() { return 0; }

// A copy lands only when it is awaited, and spoils its target until then, so that a missing wait or barrier shows.
static struct Copies {
  static constexpr unsigned kRoom = 64;
  struct {
    uint4 *target, value;
    unsigned group;
  } started[kRoom];
  unsigned first, end, groups;
} copies[1024];

template <bool kReused> void StartCopy(uint32_t address, const uint8_t* source, bool wanted) {
  uint4* const target = shared_memory + address / sizeof(uint4);
  Copies& own = copies[threadIdx.x];
  const uint4 value = wanted ? __ldg(reinterpret_cast<const uint4*>(source)) : uint4{};
  own.started[own.end++ % Copies::kRoom] = {target, value, own.groups};
  memset(target, 0x5a, sizeof *target);
}

inline void GroupCopies() { ++copies[threadIdx.x].groups; }

template <int kPending> void AwaitCopies() {
  for (Copies& own = copies[threadIdx.x]; own.first != own.end; ++own.first) {
    const auto& copy = own.started[own.first % Copies::kRoom];
    if (own.groups - copy.group <= kPending) return;
    *copy.target = copy.value;
  }
}

// This returns the values of all the warp's lanes. Two buffers take turns, so that one wait is enough.
template <typename T> const T* Exchange(T value) {
  static T offers[2][1024];
  static bool turns[1024];
  const bool turn = turns[threadIdx.x] = threadIdx.x % 32 ? turns[threadIdx.x - 1] : !turns[threadIdx.x];
  offers[turn][threadIdx.x] = value;
  __syncwarp();
  return offers[turn] + threadIdx.x / 32 * 32;
}

template <bool kTransposed> uint4 LoadMatrices(uint32_t row) {
  const auto* const rows = Exchange(__builtin_bit_cast(Pack<uint16_t, 8>, shared_memory[row / sizeof(uint4)]));
  const int r = threadIdx.x % 32 / 4, c = threadIdx.x % 4;
  Pack<uint16_t, 8> pairs;
  for (int j = 0; j < 8; ++j) {
    const int first = j / 2 * 8, along = 2 * c + j % 2;
    pairs.at[j] = kTransposed ? rows[first + along].at[r] : rows[first + r].at[along];
  }
  return __builtin_bit_cast(uint4, pairs);
}

template <typename A, typename B> void MultiplyFragments(uint4& sums, uint4 a, uint2 b) {
  struct Fragments {
    Pack<A, 16> a;
    Pack<B, 8> b;
  };
  const Fragments* const lanes = Exchange(Fragments{SameBits<Pack<A, 16>>(a), SameBits<Pack<B, 8>>(b)});
  const int r = threadIdx.x % 32 / 4, c = threadIdx.x % 4;
  const auto product = [&](int half, int column) {
    int sum = 0;
    for (int lane = 0; lane < 4; ++lane) {
      const A* const row = lanes[4 * r + lane].a.at + 4 * half;
      const B* const down = lanes[4 * column + lane].b.at;
      for (int j = 0; j < 4; ++j) sum += row[j] * down[j] + row[8 + j] * down[4 + j];
    }
    return sum;
  };
  sums.x += product(0, 2 * c), sums.y += product(0, 2 * c + 1);
  sums.z += product(1, 2 * c), sums.w += product(1, 2 * c + 1);
}

template <typename T> uint32_t AddBytes(uint32_t sum, uint32_t word) {
  return sum + T(word) + T(word >> 8) + T(word >> 16) + T(word >> 24);
}

inline uint32_t AddWeighted(uint32_t sum, uint2 weights, uint32_t bytes) {
  for (int j = 0; j < 4; ++j) sum += SameBits<Pack<int16_t, 4>>(weights).at[j] * uint8_t(bytes >> 8 * j);
  return sum;
}

inline uint32_t SaturatedBytes(Pack<int32_t, 4> values) {
  uint32_t word = 0;
  for (int j = 0; j < 4; ++j) word |= uint32_t(min(max(values.at[j], 0), 255)) << 8 * j;
  return word;
}

inline double MultiplyDoubles(double a, double b) { return a * b; }
