#pragma once

#include "common.cuh"

struct Seed {
  uint32_t low, high;
};

// This is the generator Philox4x32 of Salmon, Moraes, Dror and Shaw.
template <int Rounds>
__device__ __forceinline__ Pack<uint32_t, 4> Philox(uint64_t counter, Seed key) {
  uint32_t a = uint32_t(counter), b = counter >> 32, c = 0, d = 0;
#pragma unroll
  for (int round = 0; round < Rounds; ++round) {
    const uint64_t first = uint64_t(a) * 0xD2511F53u, second = uint64_t(c) * 0xCD9E8D57u;
    a = uint32_t(second >> 32) ^ b ^ key.low, b = uint32_t(second);
    c = uint32_t(first >> 32) ^ d ^ key.high, d = uint32_t(first);
    key.low += 0x9E3779B9u, key.high += 0xBB67AE85u;
  }
  return {{a, b, c, d}};
}
