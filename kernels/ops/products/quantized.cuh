// A quantized product subtracts zero points from its operands, and may scale its sums to a quantized output.
#pragma once

#include "numbers.cuh"

#include <products_ptx.cuh>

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

// This scales sums, rounds them half to even, adds the zero point and saturates. NaN gives the lowest value.
struct Quantizer {
  uint32_t sign_bits, shift;

  // A signed byte is an unsigned one with its top bit flipped.
  __device__ Quantizer(const uint8_t* y_zero, const Formats& formats)
      : sign_bits(formats.y_is_signed ? 0x80808080 : 0), shift(uint8_t(LoadByte(y_zero, 0, false) ^ sign_bits)) {
    shift -= kRounderBits;
  }

  // The result has a byte for each sum.
  __device__ __forceinline__ uint32_t Four(Pack<uint32_t, 4> sums, Pack<float, 4> multipliers) const {
    Pack<int32_t, 4> whole;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float quotient = Multiply(float(int32_t(sums.at[j])), multipliers.at[j]);
      whole.at[j] = AsBits(fmaxf(quotient, -256) + kRounder) + shift;
    }
    return SaturatedBytes(whole) ^ sign_bits;
  }
};
