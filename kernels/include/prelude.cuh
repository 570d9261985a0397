// CuPy's stand-in for the toolkit's and ONNX Runtime's headers, which supply these names to a kernel in a patch.
//
// Kernels are written in ONNX Runtime's style, and take their element type as registry/dtypes.py spells it. A patch
// holds what it uses of the other headers. The host tests replace those in angle brackets. Global memory is touched
// only through __ldg, __ldcg, __ldcs, __stwb and __stcs, where the host tests check each address.
#pragma once

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long long;
#endif

#include <ptx.cuh>

template <float (*ToFloat)(uint16_t), uint16_t (*FromFloat)(float)> struct NarrowFloat {
  uint16_t bits;

  NarrowFloat() = default;
  __device__ explicit NarrowFloat(float value) : bits(FromFloat(value)) {}
  __device__ explicit operator float() const { return ToFloat(bits); }
};

using half = NarrowFloat<HalfToFloat, FloatToHalf>;
using BFloat16 = NarrowFloat<BFloat16ToFloat, FloatToBFloat16>;
