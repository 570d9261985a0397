// The library uses no libc, so its memory on the host comes from ONNX Runtime, and its errors are that runtime's too.
#pragma once
#include "imports.h"

#define TRY(call)                   \
  do {                              \
    Status* const failure = (call); \
    if (failure) return failure;    \
  } while (0)

// ORT_FAIL is not ORT_EP_FAIL, after which the Python API would run the model again on the CPU.
enum { ORT_FAIL = 1, INLINE_WORDS = 64 };

static Allocator* heap;

static void* allocate(size_t bytes) { return heap->allocate(heap, bytes + 1); }

static void release(void* memory) {
  if (memory) heap->release(heap, memory);
}

static void copy_bytes(void* target, const void* source, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) ((char*)target)[i] = ((const char*)source)[i];
}

// A lock is held only briefly, and never while Python runs.
static void lock(void* is_locked) {
  while (__atomic_test_and_set((char*)is_locked, __ATOMIC_ACQUIRE)) {
  }
}

static void unlock(void* is_locked) { __atomic_clear((char*)is_locked, __ATOMIC_RELEASE); }

static size_t words_for(size_t bytes) { return (bytes + sizeof(Word) - 1) / sizeof(Word); }

static Status* cuda_status(int error) {
  const char* text = 0;
  if (!error) return 0;
  cuGetErrorString(error, &text);
  return CreateStatus(ORT_FAIL, text ? text : "CUDA gave an unknown error");
}

// A list lives on the stack while it is short, so that a usual run allocates nothing.
typedef struct List {
  Word* words;
  size_t count, capacity;
  Word inline_words[INLINE_WORDS];
} List;

static void open_list(List* list) { list->words = list->inline_words, list->count = 0, list->capacity = INLINE_WORDS; }

static void close_list(List* list) {
  if (list->words != list->inline_words) release(list->words);
}

// Returns the new words, which are valid until the list grows again.
static Word* extend(List* list, size_t more) {
  if (list->count + more > list->capacity) {
    list->capacity = 2 * (list->count + more);
    Word* const grown = allocate(list->capacity * sizeof(Word));
    copy_bytes(grown, list->words, list->count * sizeof(Word));
    close_list(list);
    list->words = grown;
  }
  list->count += more;
  return list->words + list->count - more;
}

static void append(List* list, Word word) { *extend(list, 1) = word; }

EXPORT void reply_with(Reply* reply, const Word* words, size_t count) {
  copy_bytes(reply->words = allocate(count * sizeof(Word)), words, count * sizeof(Word));
  reply->count = count;
}

EXPORT void reply_with_error(Reply* reply, const char* message) { reply->error = CreateStatus(ORT_FAIL, message); }

static Status* status_of(const Reply* reply) {
  return reply->error || reply->words ? reply->error : CreateStatus(ORT_FAIL, "opgap was interrupted");
}
