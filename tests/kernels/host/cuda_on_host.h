// Enough of CUDA for a host compiler to run a kernel, one thread after another, each as far as its next barrier.
// Shared memory must be dynamic, and named `shared_memory`. A kernel with warp operations does not compile.
#define _XOPEN_SOURCE 700
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(...)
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
inline float __fmaf_ieee_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}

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

template <class T> void __stcs(T* pointer, T value) { __stwb(pointer, value); }

// Each block finds it full of NaN, so that a missing barrier or a stray read spoils the result.
constexpr unsigned SHARED_LIMIT = 48 * 1024, SHARED_GUARD = 4096;
uint4 shared_memory[(SHARED_LIMIT + SHARED_GUARD) / sizeof(uint4)];

// A thread that may wait at a barrier has a stack of its own.
static struct Fiber {
  ucontext_t context;
  bool is_done;
  alignas(16) char stack[64 * 1024];
} fibers[1024];
static ucontext_t scheduler;
static bool is_in_fiber;
static void (*thread_body)();

inline void __syncthreads() {
  if (is_in_fiber) swapcontext(&fibers[threadIdx.x].context, &scheduler);
  else fault = "a barrier that not every thread reaches";
}

// Runs a thread as far as its next barrier, and says whether it ended instead.
static bool resume(unsigned thread, bool from_start) {
  Fiber& fiber = fibers[threadIdx.x = thread];
  if (from_start) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {}, fiber.context.uc_link = &scheduler, fiber.is_done = false;
    fiber.context.uc_stack.ss_sp = fiber.stack, fiber.context.uc_stack.ss_size = sizeof fiber.stack;
    makecontext(&fiber.context, +[] { thread_body(), fibers[threadIdx.x].is_done = true; }, 0);
  }
  is_in_fiber = true;
  swapcontext(&scheduler, &fiber.context);
  is_in_fiber = false;
  return fiber.is_done;
}

static void run_block(unsigned shared_bytes) {
  unsigned char* shared = reinterpret_cast<unsigned char*>(shared_memory);
  memset(shared, 0xff, shared_bytes + SHARED_GUARD);
  bool is_done = resume(0, true);
  if (is_done) {  // No barriers, so the other threads can do without the cost of a fiber.
    for (threadIdx.x = 1; threadIdx.x < blockDim.x; ++threadIdx.x) thread_body();
  }
  for (bool from_start = true, goes_on = !is_done; goes_on && !fault; from_start = false) {
    for (unsigned thread = 1; thread < blockDim.x; ++thread) {
      if (resume(thread, from_start) != is_done) fault = "a barrier that not every thread reaches";
    }
    if ((goes_on = !is_done)) is_done = resume(0, false);
  }
  for (unsigned i = 0; i < SHARED_GUARD; ++i) {
    if (shared[shared_bytes + i] != 0xff) fault = "a write beyond its shared memory";
  }
}

template <auto Kernel, class... Parameters, size_t... I> void bind(void (*)(Parameters...), std::index_sequence<I...>) {
  if (argument_count != sizeof...(I) || ((arguments[I].size != sizeof(Parameters)) || ...)) {
    fault = "arguments that do not match the kernel's parameters";
  }
  thread_body = [] { Kernel(*static_cast<const Parameters*>(arguments[I].value)...); };
}

template <auto Kernel, class... Parameters>
void run_blocks(void (*kernel)(Parameters...), unsigned first, unsigned end, unsigned shared_bytes) {
  bind<Kernel>(kernel, std::index_sequence_for<Parameters...>{});
  if (blockDim.x > 1024 || shared_bytes > SHARED_LIMIT) fault = "a block larger than a GPU allows";
  for (blockIdx.x = first; blockIdx.x < end && !fault; ++blockIdx.x) run_block(shared_bytes);
}

// Defines a C function that runs blocks [first, end) of a kernel, and returns what went wrong, or null.
#define EXPORT_KERNEL(symbol, ...)                                                                   \
  extern "C" const char* symbol(unsigned first, unsigned end, unsigned threads, unsigned shared_bytes, \
                                const Argument* given, int count) {                                  \
    arguments = given, argument_count = count, blockDim.x = threads, fault = nullptr;                \
    run_blocks<&__VA_ARGS__>(&__VA_ARGS__, first, end, shared_bytes);                                \
    return fault;                                                                                    \
  }
