// Enough of CUDA for a host compiler to run a kernel, one thread after another, each as far as its next barrier.
// Shared memory must be dynamic, and named `shared_memory`. A warp operation takes every thread of its warp.
#define _XOPEN_SOURCE 700
#undef _FORTIFY_SOURCE  // It forbids a jump to another stack.
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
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
} blockIdx, blockDim, gridDim, threadIdx;

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned long long __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
#define __logf logf
#define __expf expf
#define __powf powf
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __fdividef(float a, float b) { return a / b; }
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

static const Argument* arguments;
static int argument_count;
static uint64_t writable;  // a bit for each parameter that points to something not const
static const char* fault;

template <class T> bool may_touch(const T* pointer, uint64_t allowed) {
  const uint64_t address = uint64_t(pointer);
  if (address % sizeof(T)) return fault = "a misaligned access", false;
  for (int i = 0; i < argument_count; ++i) {
    if (allowed >> i & 1 && arguments[i].begin <= address && address + sizeof(T) <= arguments[i].end) return true;
  }
  return fault = "an access out of bounds", false;
}

// __ldg is for what no thread of the launch writes, and __ldcg for anything.
template <class T> T __ldg(const T* pointer) { return may_touch(pointer, ~writable) ? *pointer : T{}; }
template <class T> T __ldcg(const T* pointer) { return may_touch(pointer, ~0ull) ? *pointer : T{}; }
template <class T> T __ldcs(const T* pointer) { return __ldcg(pointer); }
template <class T> void __stwb(T* pointer, T value) {
  if (may_touch(pointer, writable)) *pointer = value;
}

template <class T> void __stcs(T* pointer, T value) { __stwb(pointer, value); }

// Each block finds it full of NaN, so that a missing barrier or a stray read spoils the result.
constexpr unsigned SHARED_LIMIT = 48 * 1024, SHARED_GUARD = 4096;
uint4 shared_memory[(SHARED_LIMIT + SHARED_GUARD) / sizeof(uint4)];

template <class T, class Change> T atomically(T* pointer, Change change) {
  if (uint64_t(pointer) - uint64_t(shared_memory) < sizeof shared_memory) return std::exchange(*pointer, change(*pointer));
  const T old = __ldcg(pointer);
  __stwb(pointer, change(old));
  return old;
}
template <class T> T atomicAdd(T* pointer, T value) { return atomically(pointer, [&](T old) { return T(old + value); }); }
template <class T> T atomicMax(T* pointer, T value) { return atomically(pointer, [&](T old) { return max(old, value); }); }
template <class T> T atomicMin(T* pointer, T value) { return atomically(pointer, [&](T old) { return min(old, value); }); }
template <class T> T atomicCAS(T* pointer, T expected, T value) {
  return atomically(pointer, [&](T old) { return old == expected ? value : old; });
}
template <class T> T atomicOr(T* pointer, T value) { return atomically(pointer, [&](T old) { return T(old | value); }); }
inline void __threadfence() {}

// A thread that may wait has a stack of its own. Threads switch by jumps, as swapcontext makes a system call.
enum class State { NEW, READY, AT_WARP, AT_BLOCK, DONE };
static struct Fiber {
  jmp_buf start, barrier;
  bool has_stack;
  State state;
  uint64_t offered;
  alignas(16) char stack[64 * 1024];
} fibers[1024];
static jmp_buf scheduler;
static bool is_in_fiber;
static void (*thread_body)();
constexpr const char* UNEVEN_BARRIER = "a barrier that not every thread reaches";

inline void wait_at(State state) {
  fibers[threadIdx.x].state = state;
  if (!is_in_fiber) fault = UNEVEN_BARRIER;
  else if (!_setjmp(fibers[threadIdx.x].barrier)) _longjmp(scheduler, 1);
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline void __syncthreads() { wait_at(State::AT_BLOCK); }
inline void __syncwarp(unsigned = ~0u) { wait_at(State::AT_WARP); }

template <class T> T __shfl_sync(unsigned, T value, int lane, int width = 32) {
  memcpy(&fibers[threadIdx.x].offered, &value, sizeof value);
  __syncwarp();
  memcpy(&value, &fibers[threadIdx.x / width * width + (lane & (width - 1))].offered, sizeof value);
  __syncwarp();
  return value;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits, width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {
  return __shfl_sync(mask, value, threadIdx.x % width < by ? threadIdx.x : threadIdx.x - by, width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
  return __shfl_sync(mask, value, threadIdx.x % width + by < unsigned(width) ? threadIdx.x + by : threadIdx.x, width);
}

static void run_fiber() {
  _setjmp(fibers[threadIdx.x].start);
  thread_body();
  fibers[threadIdx.x].state = State::DONE;
  _longjmp(scheduler, 1);
}

// Runs a thread until it waits or ends.
static void resume(unsigned thread) {
  Fiber& fiber = fibers[threadIdx.x = thread];
  is_in_fiber = true;
  if (!_setjmp(scheduler)) {
    if (fiber.has_stack) _longjmp(fiber.state == State::NEW ? fiber.start : fiber.barrier, 1);
    static ucontext_t context;
    fiber.has_stack = true, getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack, context.uc_stack.ss_size = sizeof fiber.stack;
    makecontext(&context, run_fiber, 0), setcontext(&context);
  }
  is_in_fiber = false;
}

// Runs a warp as far as the block's next barrier, so that the next warp sees a missing one.
static State run_warp(unsigned first, unsigned end) {
  while (!fault) {
    for (unsigned thread = first; thread < end; ++thread) {
      if (fibers[thread].state <= State::READY) resume(thread);
      if (fibers[thread].state != fibers[first].state) fault = UNEVEN_BARRIER;
    }
    if (fibers[first].state != State::AT_WARP) break;
    for (unsigned thread = first; thread < end; ++thread) fibers[thread].state = State::READY;
  }
  return fibers[first].state;
}

static void run_block(unsigned shared_bytes) {
  unsigned char* shared = reinterpret_cast<unsigned char*>(shared_memory);
  memset(shared, 0xff, shared_bytes + SHARED_GUARD);
  for (unsigned thread = 0; thread < blockDim.x; ++thread) fibers[thread].state = State::NEW;
  resume(0);
  bool goes_on = fibers[0].state != State::DONE;
  // If the first thread never waits, the others can do without the cost of a fiber.
  for (threadIdx.x = 1; threadIdx.x < blockDim.x && !goes_on; ++threadIdx.x) thread_body();
  while (goes_on && !fault) {
    for (unsigned first = 0; first < blockDim.x; first += 32) {
      if (run_warp(first, min(first + 32, blockDim.x)) != fibers[0].state) fault = fault ? fault : UNEVEN_BARRIER;
    }
    goes_on = fibers[0].state != State::DONE;
    for (unsigned thread = 0; thread < blockDim.x; ++thread) fibers[thread].state = State::READY;
  }
  for (unsigned i = 0; i < SHARED_GUARD; ++i) {
    if (shared[shared_bytes + i] != 0xff) fault = "a write beyond its shared memory";
  }
}

template <auto Kernel, class... Parameters, size_t... I> void bind(void (*)(Parameters...), std::index_sequence<I...>) {
  if (argument_count != sizeof...(I) || ((arguments[I].size != sizeof(Parameters)) || ...)) {
    fault = "arguments that do not match the kernel's parameters";
  }
  writable = ((uint64_t(std::is_pointer_v<Parameters> && !std::is_const_v<std::remove_pointer_t<Parameters>>) << I) | ...);
  thread_body = [] { Kernel(*static_cast<const Parameters*>(arguments[I].value)...); };
}

template <auto Kernel, class... Parameters>
void run_blocks(void (*kernel)(Parameters...), unsigned first, unsigned end, unsigned shared_bytes) {
  bind<Kernel>(kernel, std::index_sequence_for<Parameters...>{});
  if (blockDim.x > 1024 || shared_bytes > SHARED_LIMIT) fault = "a block larger than a GPU allows";
  for (blockIdx.x = first; blockIdx.x < end && !fault; ++blockIdx.x) run_block(shared_bytes);
}

// CUDA's driver is given only the address of each argument, so any address counts as being within its allocation.
template <class... Parameters, class Run>
const char* run_as_driver(void (*)(Parameters...), void** values, Run run) {
  const Argument given[] = {{*values++, sizeof(Parameters), 1, ~0ull}...};
  return run(given, sizeof...(Parameters));
}

// Defines a C function that runs blocks [first, end) of a kernel, and returns what went wrong, or null.
// A second function runs all the blocks for driver.cc.
#define EXPORT_KERNEL(symbol, ...)                                                                   \
  extern "C" const char* symbol(unsigned first, unsigned end, unsigned blocks, unsigned threads,     \
                                unsigned shared_bytes, const Argument* given, int count) {           \
    gridDim.x = blocks;                                                                              \
    arguments = given, argument_count = count, blockDim.x = threads, fault = nullptr;                \
    run_blocks<&__VA_ARGS__>(&__VA_ARGS__, first, end, shared_bytes);                                \
    return fault;                                                                                    \
  }                                                                                                  \
  extern "C" const char* symbol##_for_driver(unsigned blocks, unsigned threads,                      \
                                             unsigned shared_bytes, void** values) {                 \
    return run_as_driver(&__VA_ARGS__, values, [=](const Argument* given, int count) {               \
      return symbol(0, blocks, blocks, threads, shared_bytes, given, count);                         \
    });                                                                                              \
  }
