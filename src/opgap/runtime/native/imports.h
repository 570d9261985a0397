// These are the functions that the library calls. Python binds each by its name, so the library links against nothing.
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

#define IMPORT(result, name, ...)     \
  static result (*name)(__VA_ARGS__); \
  EXPORT void bind_##name(result (*address)(__VA_ARGS__)) { name = address; }

typedef uint64_t Word;
typedef struct Status Status;  // A null status means success.

// This is the start of an OrtAllocator.
typedef struct Allocator {
  uint32_t version;
  void* (*allocate)(struct Allocator*, size_t);
  void (*release)(struct Allocator*, void*);
  const void* (*memory_info)(const struct Allocator*);
} Allocator;

// These belong to ONNX Runtime's C API.
IMPORT(Status*, CreateStatus, int code, const char* message)
IMPORT(Status*, GetAllocatorWithDefaultOptions, Allocator**)
IMPORT(Status*, AllocatorAlloc, Allocator*, size_t, void**)
IMPORT(void, ReleaseAllocator, Allocator*)
IMPORT(Status*, KernelInfoGetAllocator, const void* info, int memory_type, Allocator**)
IMPORT(Status*, KernelContext_GetInput, const void* context, size_t, void** value)
IMPORT(Status*, KernelContext_GetOutput, void* context, size_t, const Word* shape, size_t rank, void** value)
IMPORT(Status*, KernelContext_GetGPUComputeStream, const void* context, void** stream)
IMPORT(Status*, KernelContext_GetScratchBuffer, const void* context, const void* memory_info, size_t, void**)
IMPORT(Status*, GetTensorMutableData, void* value, void** data)
IMPORT(Status*, GetTensorTypeAndShape, const void* value, void** info)
IMPORT(Status*, GetDimensionsCount, const void* info, size_t*)
IMPORT(Status*, GetDimensions, const void* info, Word* shape, size_t rank)
IMPORT(void, ReleaseTensorTypeAndShapeInfo, void* info)
// This one stays null before release 1.24.
IMPORT(Status*, GetTensorElementTypeAndShapeDataReference, const void* value, int* type, const Word** shape, size_t*)

// These belong to CUDA's driver, and return 0 for success.
IMPORT(int, cuGetErrorString, int error, const char** text)
IMPORT(int, cuCtxGetCurrent, void** context)
IMPORT(int, cuCtxPushCurrent_v2, void* context)
IMPORT(int, cuCtxPopCurrent_v2, void** context)
IMPORT(int, cuStreamSynchronize, void* stream)
IMPORT(int, cuStreamIsCapturing, void* stream, int* status)
IMPORT(int, cuMemcpyAsync, Word target, Word source, size_t, void* stream)
IMPORT(int, cuMemsetD8Async, Word target, unsigned char, size_t, void* stream)
IMPORT(int, cuLaunchKernel, void* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
       unsigned shared_bytes, void* stream, void** arguments, void** extra)

// This one belongs to the interpreter, and needs no GIL.
IMPORT(unsigned long, PyThread_get_thread_ident, void)

// These are opgap's Python. They answer through a Reply, since an interrupted callback would return garbage.
typedef struct Reply {
  Status* error;
  Word* words;
  size_t count;
} Reply;
IMPORT(void, describe_node, Reply*, Word operator_number, const void* info)
IMPORT(void, plan_node, Reply*, const Word* description, size_t, const Word* key, size_t)
