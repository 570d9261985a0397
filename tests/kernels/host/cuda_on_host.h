// Enough of CUDA for a host compiler to run a kernel, one thread after another.
// A kernel with barriers, shared memory or warp operations does not compile against it.
#include <math.h>
#include <stdint.h>
#include <string.h>

#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
static struct {
  unsigned x;
} blockIdx, blockDim, threadIdx;

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned long long __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }

// One kernel argument. For an array, [begin, end) is its allocation.
struct Argument {
  const void* value;
  uint64_t size, begin, end;
};

// The first argument is the output, and the only one that may be written.
static const Argument* arguments;
static int argument_count;
static const char* fault;

template <class T> bool may_touch(const T* pointer, int first, int end) {
  const uint64_t address = uint64_t(pointer);
  if (address % sizeof(T)) return fault = "a misaligned access", false;
  for (int i = first; i < end; ++i) {
    if (arguments[i].begin <= address && address + sizeof(T) <= arguments[i].end) return true;
  }
  return fault = "an access out of bounds", false;
}

template <class T> T __ldg(const T* pointer) { return may_touch(pointer, 1, argument_count) ? *pointer : T{}; }
template <class T> void __stwb(T* pointer, T value) {
  if (may_touch(pointer, 0, 1)) *pointer = value;
}

template <class... Parameters, size_t... I>
void run_threads(void (*kernel)(Parameters...), unsigned first, unsigned end, std::index_sequence<I...>) {
  if (argument_count != sizeof...(I) || ((arguments[I].size != sizeof(Parameters)) || ...)) {
    fault = "arguments that do not match the kernel's parameters";
  }
  for (blockIdx.x = first; blockIdx.x < end && !fault; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      kernel(*static_cast<const Parameters*>(arguments[I].value)...);
    }
  }
}

template <class... Parameters> void run_blocks(void (*kernel)(Parameters...), unsigned first, unsigned end) {
  run_threads(kernel, first, end, std::index_sequence_for<Parameters...>{});
}

// Defines a C function that runs blocks [first, end) of a kernel, and returns what went wrong, or null.
#define EXPORT_KERNEL(symbol, ...)                                                                                  \
  extern "C" const char* symbol(unsigned first, unsigned end, unsigned threads, const Argument* given, int count) { \
    arguments = given, argument_count = count, blockDim.x = threads, fault = nullptr;                               \
    run_blocks(&__VA_ARGS__, first, end);                                                                           \
    return fault;                                                                                                   \
  }
