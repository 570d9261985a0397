// A stand-in for CUDA's driver. A function is what EXPORT_KERNEL defines for it, and device memory is the host's.
#include <stdint.h>
#include <string.h>

#include <mutex>

using Function = const char* (*)(unsigned blocks, unsigned threads, unsigned shared_bytes, void** values);

static std::mutex one_at_a_time;  // The harness keeps a kernel's state in globals.
static int primary_context;
static thread_local void* current_context;
static thread_local const char* last_fault;

extern "C" {

// The tests read these counts.
int64_t launches, copies, waits;
// A test sets this, as the CPU provider captures no graph.
int is_capturing;

int cuGetErrorString(int, const char** text) { return *text = last_fault, 0; }
int cuDeviceGet(int* device, int number) { return *device = number, 0; }
int cuDeviceGetName(char* name, int size, int) { return strncpy(name, "the host", size), 0; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &primary_context, 0; }
int cuCtxGetCurrent(void** context) { return *context = current_context, 0; }
int cuCtxPushCurrent_v2(void* context) { return current_context = context, 0; }
int cuCtxPopCurrent_v2(void** context) { return *context = current_context, current_context = nullptr, 0; }
int cuStreamSynchronize(void*) { return __atomic_add_fetch(&waits, 1, __ATOMIC_RELAXED), 0; }
int cuStreamIsCapturing(void*, int* status) { return *status = is_capturing, 0; }
int cuMemsetD8Async(void* target, unsigned char byte, size_t size, void*) { return memset(target, byte, size), 0; }

int cuMemcpyAsync(void* target, const void* source, size_t size, void*) {
  __atomic_add_fetch(&copies, 1, __ATOMIC_RELAXED);
  return memcpy(target, source, size), 0;
}

int cuLaunchKernel(Function function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, void*, void** values, void**) {
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  ++launches;
  if (current_context != &primary_context) last_fault = "no context is current";
  else if (!blocks || !threads) last_fault = "an empty grid";
  else last_fault = function(blocks, threads, shared_bytes, values);
  return last_fault != nullptr;
}
}
