// These kernels come before and after a product in double, for a QLinearMatMul that has a float8 type.
#include "joint_axes.cuh"
#include "quantized.cuh"

struct Float8Params {
  uint64_t count;
  Formats formats;
  JointLayout<kQuantizedOperands, 16> layout;
};

// This subtracts an operand's zero point. The difference of two codes is always a double.
template <typename T, typename Index>
__global__ void SubtractZeroKernel(double* y, const uint8_t* a, const uint8_t* a_zero, const Float8Params params) {
  const Index position = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (position >= Index(params.count)) return;
  const Pack<Index, kQuantizedOperands> offsets = params.layout.Locate(position);
  const double value = Number<T>::Decode(__ldg(a + offsets.at[kA]));
  __stwb(y + position, value - Number<T>::Decode(__ldg(a_zero + offsets.at[kAZero])));
}

template <typename T, typename Index>
__global__ void RequantizeKernel(uint8_t* y, const double* sums, const uint8_t* y_zero, const void* a_scale,
                                 const void* b_scale, const void* y_scale, const Float8Params params) {
  const Index position = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (position >= Index(params.count)) return;
  const Pack<Index, kQuantizedOperands> offsets = params.layout.Locate(position);
  const uint64_t type = params.formats.scale_type;
  const float down = LoadScale(a_scale, offsets.at[kAScale], type);
  const float across = LoadScale(b_scale, offsets.at[kBScale], type);
  const float quotient = Multiply(float(__ldg(sums + position)), Multiplier(down, across, LoadScale(y_scale, 0, type)));
  const float zero = Number<T>::Decode(__ldg(y_zero));
  if constexpr (Number<T>::kIsInteger) __stwb(y + position, uint8_t(Number<T>::Encode(quotient, zero)));
  else __stwb(y + position, uint8_t(Number<T>::Encode(Add(quotient, zero), true)));
}
