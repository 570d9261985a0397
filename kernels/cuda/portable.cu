// Gives the kernels that `opgap register` ships the few names that they get from ONNX Runtime's headers.
// The files included at the end go into a patch as they are: they include nothing, and follow its style.
#include "floats.cuh"

#define int32_t i32
#define int64_t i64

template <class Format> struct Narrow {
  u16 word;

  Narrow() = default;
  __device__ explicit Narrow(float value) : word(Format::word(value)) {}
  __device__ explicit operator float() const { return Format::value(word); }
};

#include "packs.cuh"

#include "hardmax.cuh"
#include "mean.cuh"
