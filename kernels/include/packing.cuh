// Elements of any width up to 32 bits follow each other from the low bits up, as ONNX packs them.
#pragma once

#include "common.cuh"

template <int Bits>
constexpr uint32_t kLowBits = uint32_t((1ull << Bits) - 1);

// A Packet holds N elements in registers. If `j` is a constant, so is every shift and word index.
template <int Bits, int N>
struct Packet {
  static constexpr int kBytes = Bits * N / 8, kWords = (kBytes + 3) / 4;
  static constexpr int kUnit = kBytes % 16 ? kBytes & -kBytes : 16;  // Every packet is aligned to this size.
  using Unit = typename PackBits<kUnit>::Type;
  static_assert(Bits * N % 8 == 0);

  uint32_t words[kWords];

  __device__ __forceinline__ uint32_t Get(int j) const { return From(j) & kLowBits<Bits>; }

  // The result has element `j` in its low bits, and any later ones above it.
  __device__ __forceinline__ uint32_t From(int j) const {
    const int word = j * Bits / 32, shift = j * Bits % 32;
    const uint32_t spilled = shift + Bits > 32 ? words[word + 1] << (32 - shift) : 0;
    return words[word] >> shift | spilled;
  }

  // The element must be zero so far. Adding, unlike or, joins the shift in one instruction.
  __device__ __forceinline__ void Put(int j, uint32_t code) {
    const int word = j * Bits / 32, shift = j * Bits % 32;
    words[word] += code << shift;
    if (shift + Bits > 32) words[word + 1] += code >> (32 - shift);
  }

  // This takes the elements from `first` on from another packet.
  __device__ __forceinline__ void Splice(int first, const Packet& other) {
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      const uint32_t taken = ~uint64_t(0) << min(max(first * Bits - 32 * w, 0), 32);
      words[w] = (words[w] & ~taken) | (other.words[w] & taken);
    }
  }

  // `number` counts packets from `base`, which is aligned to 16 bytes.
  template <typename Index>
  __device__ __forceinline__ void Load(const uint8_t* base, Index number) {
    const Unit* units = reinterpret_cast<const Unit*>(base + int64_t(number) * kBytes);
    if constexpr (kUnit < 4) *this = {};
#pragma unroll
    for (int k = 0; k < kBytes / kUnit; ++k) {
      const Unit unit = __ldg(units + k);
      if constexpr (kUnit < 4) {
        words[k * kUnit / 4] += uint32_t(unit) << k * kUnit % 4 * 8;
      } else {
        memcpy(words + k * kUnit / 4, &unit, kUnit);
      }
    }
  }

  template <typename Index>
  __device__ __forceinline__ void Store(uint8_t* base, Index number) const {
    Unit* units = reinterpret_cast<Unit*>(base + int64_t(number) * kBytes);
#pragma unroll
    for (int k = 0; k < kBytes / kUnit; ++k) {
      Unit unit;
      if constexpr (kUnit < 4) {
        unit = words[k * kUnit / 4] >> k * kUnit % 4 * 8;
      } else {
        memcpy(&unit, words + k * kUnit / 4, kUnit);
      }
      __stwb(units + k, unit);
    }
  }
};

// Elements that are narrower than a byte lie `pitch` bits apart: their own width if they are packed, or else 8.
template <int Bits, typename Index>
__device__ __forceinline__ uint32_t LoadElement(const uint8_t* base, Index index, uint32_t pitch) {
  if constexpr (Bits >= 8) {
    return __ldg(reinterpret_cast<const typename PackBits<Bits / 8>::Type*>(base) + index);
  } else {
    const uint32_t shift = uint32_t(index) * pitch % 8;
    const Index byte = Bits == 6 ? Index(int64_t(index) * pitch >> 3) : index >> (pitch == 8 ? 0 : 4 / Bits);
    uint32_t code = __ldg(base + byte);
    if (Bits == 6 && shift > 2) code |= uint32_t(__ldg(base + byte + 1)) << 8;
    return code >> shift & kLowBits<Bits>;
  }
}
