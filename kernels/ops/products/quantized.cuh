// A quantized product subtracts zero points from its operands, and may scale its sums to a quantized output.
#pragma once

#include "numbers.cuh"

enum ScaleType { kFloatScales, kHalfScales, kBFloat16Scales };

// These types are chosen at run time, as they cost little and would multiply the kernels to compile.
struct Formats {
  uint64_t a_is_signed, b_is_signed, y_is_signed, scale_type;
};

// An omitted zero point or bias is 0.
template <typename Index> __device__ __forceinline__ int32_t LoadByte(const uint8_t* bytes, Index at, bool is_signed) {
  const uint8_t byte = bytes ? __ldg(bytes + at) : 0;
  return is_signed ? int8_t(byte) : byte;
}

template <typename Index> __device__ __forceinline__ uint32_t LoadBias(const uint32_t* bias, Index at) {
  return bias ? __ldg(bias + at) : 0;
}

template <typename Index> __device__ __forceinline__ float LoadScale(const void* scales, Index at, uint64_t type) {
  if (type == kFloatScales) return __ldg(static_cast<const float*>(scales) + at);
  const uint16_t code = __ldg(static_cast<const uint16_t*>(scales) + at);
  return type == kHalfScales ? Number<half>::Decode(code) : Number<BFloat16>::Decode(code);
}

// A sum is multiplied by this. The order of the roundings is that of ONNX Runtime's CPU provider.
__device__ __forceinline__ float Multiplier(float a_scale, float b_scale, float y_scale) {
  return Divide(Multiply(a_scale, b_scale), y_scale);
}

// This writes the sums as they are, or as bytes if the output has a zero point.
struct SumWriter {
  void* y;
  bool quantizes;
  float zero;
  uint32_t sign_bits;

  __device__ SumWriter(void* y, const uint8_t* y_zero, const Formats& formats)
      : y(y), quantizes(y_zero), sign_bits(formats.y_is_signed ? 0x80808080 : 0) {
    // A signed byte is an unsigned one with its top bit flipped.
    zero = uint8_t(LoadByte(y_zero, 0, false) ^ sign_bits);
  }

  __device__ __forceinline__ uint32_t Unsigned(uint32_t sum, float multiplier) const {
    return Integer<8, false>::Encode(Multiply(float(int32_t(sum)), multiplier), zero);
  }

  template <typename Index> __device__ __forceinline__ void WriteOne(Index at, uint32_t sum, float multiplier) const {
    if (quantizes) __stwb(static_cast<uint8_t*>(y) + at, uint8_t(Unsigned(sum, multiplier) ^ sign_bits));
    else __stwb(static_cast<uint32_t*>(y) + at, sum);
  }

  // `at` is a multiple of 4.
  template <typename Index>
  __device__ __forceinline__ void WriteFour(Index at, const Pack<uint32_t, 4>& sums, Pack<float, 4> multipliers) const {
    if (!quantizes) return StorePack(static_cast<uint32_t*>(y) + at, sums);
    const auto pair = [&](int j) {
      return __byte_perm(Unsigned(sums.at[j], multipliers.at[j]), Unsigned(sums.at[j + 1], multipliers.at[j + 1]), 0x40);
    };
    __stwb(reinterpret_cast<uint32_t*>(static_cast<uint8_t*>(y) + at), __byte_perm(pair(0), pair(2), 0x5410) ^ sign_bits);
  }
};
