// Runs one node: it describes the inputs, finds their plan, and replays it. encoding.py has the layout of the words.
#pragma once
#include "cache.h"

enum { PACK_BYTES = 16 };
enum Reading { IGNORED, SHAPE, HOST_VALUES, DEVICE_VALUES };
enum Step { LAUNCH, MEMSET, COPY, CALLS, READ_LENGTH };

typedef struct Node {
  void* cuda_context;
  Word seed, runs;  // Every run advances them.
  size_t input_count;
  struct Input {
    Word reading, element_bytes;
  } const* inputs;
  Reply description;
  Allocator* device;
  Cache cache;
} Node;

typedef struct Run {
  Node* node;
  void *context, *stream;
  Plan* plan;
  int is_new;
  List key;
  const Word *input_bytes, *outputs;  // These are parts of the plan's program.
  List slots;                         // encoding.py has their order.
  List buffers;    // These are freed at the end.
  List detours;    // Each has three words: where an output belongs, where it is written, and its size.
  List arguments;  // These belong to one launch, or are the shape of one output.
} Run;

static Status* append_shape(List* key, const void* value) {
  size_t rank;
  if (GetTensorElementTypeAndShapeDataReference) {
    int type;
    const Word* shape;
    TRY(GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank));
    append(key, rank);
    for (size_t axis = 0; axis < rank; ++axis) append(key, shape[axis]);
    return 0;
  }
  void* info;
  TRY(GetTensorTypeAndShape(value, &info));
  Status* status = GetDimensionsCount(info, &rank);
  if (!status) append(key, rank), status = GetDimensions(info, extend(key, rank), rank);
  ReleaseTensorTypeAndShapeInfo(info);
  return status;
}

static Status* read_input(Run* run, size_t index) {
  const struct Input input = run->node->inputs[index];
  List* const key = &run->key;
  void *value, *data = 0;
  if (input.reading != IGNORED) {
    TRY(KernelContext_GetInput(run->context, index, &value));
    if (!value) return CreateStatus(ORT_FAIL, "an input has no value");
    TRY(GetTensorMutableData(value, &data));
  }
  append(&run->slots, (Word)data);
  if (input.reading == IGNORED) return 0;

  const size_t first_axis = key->count + 1;
  TRY(append_shape(key, value));
  if (input.reading == SHAPE) {
    append(key, (Word)data % PACK_BYTES);
    return 0;
  }

  size_t bytes = input.element_bytes;
  for (size_t i = first_axis; i < key->count; ++i) bytes *= key->words[i];
  if (!bytes) return 0;
  Word* const values = extend(key, words_for(bytes));
  values[words_for(bytes) - 1] = 0;
  if (input.reading == HOST_VALUES) {
    copy_bytes(values, data, bytes);
    return 0;
  }
  TRY(cuda_status(cuMemcpyAsync((Word)values, (Word)data, bytes, run->stream)));
  return cuda_status(cuStreamSynchronize(run->stream));
}

static Status* choose_plan(Run* run) {
  Node* const node = run->node;
  if ((run->plan = find_plan(&node->cache, &run->key))) return 0;
  Reply reply = {0};
  plan_node(&reply, node->description.words, node->description.count, run->key.words, run->key.count);
  TRY(status_of(&reply));
  run->plan = add_plan(&node->cache, &run->key, (Program*)reply.words), run->is_new = 1;
  return 0;
}

// The buffer belongs to the stream, so it may be freed as soon as its last use has been queued.
static Status* add_buffer(Run* run, size_t bytes, Word* slot) {
  Allocator* const device = run->node->device;
  void* buffer = 0;
  if (run->is_new && bytes) {
    // GetScratchBuffer ends the process when the memory runs out, and this call returns an error.
    TRY(AllocatorAlloc(device, bytes, &buffer));
    device->release(device, buffer);
  }
  TRY(KernelContext_GetScratchBuffer(run->context, device->memory_info(device), bytes, &buffer));
  if (buffer) append(&run->buffers, (Word)buffer);
  *slot = (Word)buffer;
  return 0;
}

// A kernel needs an aligned output that is apart from its inputs. With IO binding, the caller may give any address.
static int can_write(const Run* run, Word address, Word bytes) {
  for (size_t i = 0; i < run->node->input_count; ++i) {
    const Word input = run->slots.words[i];
    if (address < input + run->input_bytes[i] && input < address + bytes) return 0;
  }
  return address && address % PACK_BYTES == 0;
}

static Status* add_output(Run* run, size_t index, const Word* shape, Word rank, Word bytes, int is_view) {
  void *value, *data = 0;
  TRY(KernelContext_GetOutput(run->context, index, shape, rank, &value));
  if (value) TRY(GetTensorMutableData(value, &data));  // An omitted output has no value.
  Word* const slot = run->slots.words + run->node->input_count + index;
  *slot = (Word)data;
  if (!bytes || (is_view && *slot == run->slots.words[0]) || can_write(run, *slot, bytes)) return 0;
  TRY(add_buffer(run, bytes, slot));
  if (data) {
    Word* const detour = extend(&run->detours, 3);
    detour[0] = (Word)data, detour[1] = *slot, detour[2] = bytes;
  }
  return 0;
}

// With a length, this adds the outputs that have an open axis. Without one, it adds the others.
static Status* add_outputs(Run* run, const Word** cursor, const Word* length) {
  for (Word index = 0; index < run->plan->program->output_count; ++index) {
    const Word *at = *cursor, bytes = at[0], is_view = at[1], open_axis = at[2], rank = at[3], *shape = at + 4;
    *cursor = shape + rank;
    if (!length && open_axis == rank) TRY(add_output(run, index, shape, rank, bytes, is_view));
    if (length && open_axis < rank) {
      run->arguments.count = 0;
      for (Word axis = 0; axis < rank; ++axis) append(&run->arguments, axis == open_axis ? *length : shape[axis]);
      TRY(add_output(run, index, run->arguments.words, rank, bytes * *length, 0));
    }
  }
  return 0;
}

static Status* read_length(Run* run, Word source) {
  Word length;
  TRY(cuda_status(cuMemcpyAsync((Word)&length, source, sizeof length, run->stream)));
  TRY(cuda_status(cuStreamSynchronize(run->stream)));
  const Word* cursor = run->outputs;
  return add_outputs(run, &cursor, &length);
}

// This is SplitMix64.
static Word next_seed(Node* node) {
  Word bits = __atomic_add_fetch(&node->seed, 0x9e3779b97f4a7c15, __ATOMIC_RELAXED);
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

static int launch(Run* run, const Word** cursor) {
  const Word* at = *cursor;
  const Word function = at[0], blocks = at[1], threads = at[2], shared_bytes = at[3], count = at[4];
  at += 5;
  run->arguments.count = 0;
  for (Word i = 0; i < count; ++i) {
    const Word length = *at++;  // An argument is so many words of its own, or else the number of a slot.
    append(&run->arguments, (Word)(length ? at : run->slots.words + *at));
    at += length ? length : 1;
  }
  *cursor = at;
  return cuLaunchKernel((void*)function, blocks, 1, 1, threads, 1, 1, shared_bytes, run->stream,
                        (void**)run->arguments.words, 0);
}

static Status* call_library(Run* run, Handle* handle, const Word** cursor) {
  int is_capturing;
  TRY(cuda_status(cuStreamIsCapturing(run->stream, &is_capturing)));
  if (is_capturing) __atomic_store_n(&run->plan->is_captured, 1, __ATOMIC_RELAXED);
  return make_calls(handle, run->slots.words, cursor);
}

static Status* take_step(Run* run, const Word** cursor) {
  const Word kind = *(*cursor)++, *at = *cursor, *slots = run->slots.words;
  if (kind == LAUNCH) return cuda_status(launch(run, cursor));
  if (kind == CALLS) return call_library(run, run->plan->program->handles + *(*cursor)++, cursor);
  if (kind == READ_LENGTH) return read_length(run, slots[*(*cursor)++]);
  *cursor += 3;
  if (!at[2]) return 0;
  if (kind == MEMSET) return cuda_status(cuMemsetD8Async(slots[at[0]], at[1], at[2], run->stream));
  return slots[at[0]] == slots[at[1]] ? 0 : cuda_status(cuMemcpyAsync(slots[at[0]], slots[at[1]], at[2], run->stream));
}

static Status* replay(Run* run) {
  TRY(KernelContext_GetGPUComputeStream(run->context, &run->stream));
  for (size_t index = 0; index < run->node->input_count; ++index) TRY(read_input(run, index));
  TRY(choose_plan(run));

  const Program* const program = run->plan->program;
  run->input_bytes = (const Word*)(program->handles + program->handle_count);
  const Word* cursor = run->outputs = run->input_bytes + run->node->input_count;
  extend(&run->slots, program->output_count);
  TRY(add_outputs(run, &cursor, 0));
  for (Word index = 0; index < program->buffer_count; ++index) TRY(add_buffer(run, *cursor++, extend(&run->slots, 1)));
  append(&run->slots, next_seed(run->node));
  append(&run->slots, __atomic_fetch_add(&run->node->runs, 1, __ATOMIC_RELAXED));
  append(&run->slots, (Word)run->stream);
  for (Word index = 0; index < program->handle_count; ++index) {
    TRY(add_buffer(run, program->handles[index].workspace_bytes, extend(&run->slots, 1)));
  }
  for (Word index = 0; index < program->step_count; ++index) TRY(take_step(run, &cursor));
  for (const Word* detour = run->detours.words; detour < run->detours.words + run->detours.count; detour += 3) {
    TRY(cuda_status(cuMemcpyAsync(detour[0], detour[1], detour[2], run->stream)));
  }
  return 0;
}

static Status* compute(Node* node, void* context) {
  // A thread of the runtime's own pool may not have used CUDA yet.
  void* current = 0;
  TRY(cuda_status(cuCtxGetCurrent(&current)));
  const int is_elsewhere = current != node->cuda_context;
  if (is_elsewhere) TRY(cuda_status(cuCtxPushCurrent_v2(node->cuda_context)));

  Run run;
  run.node = node, run.context = context, run.plan = 0, run.is_new = 0;
  List* const lists[] = {&run.key, &run.slots, &run.buffers, &run.detours, &run.arguments};
  for (size_t i = 0; i < sizeof lists / sizeof *lists; ++i) open_list(lists[i]);
  Status* const status = replay(&run);
  for (size_t i = 0; i < run.buffers.count; ++i) node->device->release(node->device, (void*)run.buffers.words[i]);
  for (size_t i = 0; i < sizeof lists / sizeof *lists; ++i) close_list(lists[i]);
  let_go(run.plan);

  if (is_elsewhere) cuCtxPopCurrent_v2(&current);
  return status;
}
