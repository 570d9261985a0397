// Elements of any width up to 32 bits, one after another from the low bits up, as ONNX packs them.
#pragma once

#include "words.cuh"

template <int Bits> constexpr u32 LOW_BITS = u32((1ull << Bits) - 1);

// N elements in registers. With a constant `j`, every shift and word index is one too.
template <int Bits, int N> struct Packet {
  static constexpr int BYTES = Bits * N / 8, WORDS = (BYTES + 3) / 4;
  static constexpr int UNIT = BYTES % 16 ? BYTES & -BYTES : 16;  // the widest access that every packet is aligned to
  using Unit = typename WordOf<UNIT>::Type;
  static_assert(Bits * N % 8 == 0);

  u32 words[WORDS];

  __device__ __forceinline__ u32 get(int j) const { return from(j) & LOW_BITS<Bits>; }

  // The element in the low bits, and any later ones above it.
  __device__ __forceinline__ u32 from(int j) const {
    const int word = j * Bits / 32, shift = j * Bits % 32;
    const u32 spilled = shift + Bits > 32 ? words[word + 1] << (32 - shift) : 0;
    return words[word] >> shift | spilled;
  }

  // The element must be zero so far. Adding, unlike or, joins the shift in one instruction.
  __device__ __forceinline__ void put(int j, u32 code) {
    const int word = j * Bits / 32, shift = j * Bits % 32;
    words[word] += code << shift;
    if (shift + Bits > 32) words[word + 1] += code >> (32 - shift);
  }

  // Take the elements from `first` on from another packet.
  __device__ __forceinline__ void splice(int first, const Packet& other) {
#pragma unroll
    for (int w = 0; w < WORDS; ++w) {
      const u32 taken = ~0ull << min(max(first * Bits - 32 * w, 0), 32);
      words[w] = (words[w] & ~taken) | (other.words[w] & taken);
    }
  }

  // `number` counts packets from `base`, which is aligned to 16 bytes.
  template <class Index> __device__ __forceinline__ void load(const u8* base, Index number) {
    const Unit* units = reinterpret_cast<const Unit*>(base + i64(number) * BYTES);
    if constexpr (UNIT < 4) *this = {};
#pragma unroll
    for (int k = 0; k < BYTES / UNIT; ++k) {
      const Unit unit = __ldg(units + k);
      if constexpr (UNIT < 4) {
        words[k * UNIT / 4] += u32(unit) << k * UNIT % 4 * 8;
      } else {
        memcpy(words + k * UNIT / 4, &unit, UNIT);
      }
    }
  }

  template <class Index> __device__ __forceinline__ void store(u8* base, Index number) const {
    Unit* units = reinterpret_cast<Unit*>(base + i64(number) * BYTES);
#pragma unroll
    for (int k = 0; k < BYTES / UNIT; ++k) {
      Unit unit;
      if constexpr (UNIT < 4) {
        unit = words[k * UNIT / 4] >> k * UNIT % 4 * 8;
      } else {
        memcpy(&unit, words + k * UNIT / 4, UNIT);
      }
      __stwb(units + k, unit);
    }
  }
};

// One element. Those below a byte lie `pitch` bits apart: their own width if packed, else 8.
template <int Bits, class Index> __device__ __forceinline__ u32 load_element(const u8* base, Index index, u32 pitch) {
  if constexpr (Bits >= 8) {
    return __ldg(reinterpret_cast<const typename WordOf<Bits / 8>::Type*>(base) + index);
  } else {
    const u32 shift = u32(index) * pitch % 8;
    const Index byte = Bits == 6 ? Index(i64(index) * pitch >> 3) : index >> (pitch == 8 ? 0 : 4 / Bits);
    u32 code = __ldg(base + byte);
    if (Bits == 6 && shift > 2) code |= u32(__ldg(base + byte + 1)) << 8;
    return code >> shift & LOW_BITS<Bits>;
  }
}
