// The little of ONNX Runtime that a generated .cu file needs, on top of the kernels' host harness.
#pragma once

#include <cuda_on_host.h>

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#define __ldg __ldcg  // What one launch writes, the next may read.
#define cudaStream_t void*
#define ORT_RETURN_IF(condition, ...) if (condition) return Status{false}

namespace gsl {
using std::span;
}  // namespace gsl

// They only have to compile.
template <int> struct Narrow {
  Narrow() = default;
  explicit Narrow(float) {}
  explicit operator float() const { return 0; }
  unsigned short bits;
};
using half = Narrow<0>;
namespace onnxruntime {
using BFloat16 = Narrow<1>;
}  // namespace onnxruntime

struct Status {
  bool ok;
  static Status OK() { return {true}; }
};
template <class A, class B> A CeilDiv(A a, B b) { return (a + b - 1) / b; }

// The test writes `kernel<<<...>>>(arguments);` as `run_grid({...}, [&] { kernel(arguments); });`.
struct Grid {
  unsigned blocks, threads;
  size_t shared_bytes;
  void* stream;
};
inline void run_grid(Grid grid, std::function<void()> body) {
  static std::function<void()> current;
  current = body, thread_body = [] { current(); };
  gridDim.x = grid.blocks, blockDim.x = grid.threads;
  for (blockIdx.x = 0; blockIdx.x < grid.blocks && !fault; ++blockIdx.x) run_block(grid.shared_bytes);
}

// The arrays that the next launches may touch. They may write the first two.
extern "C" void allow(const Argument* given, int count) {
  arguments = given, argument_count = count, writable = 3, fault = nullptr;
}
extern "C" const char* last_fault() { return fault; }
