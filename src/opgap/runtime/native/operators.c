// This is the library's one source file. It gives ONNX Runtime custom operators whose nodes replay.h runs.
// An operator is never freed, and no Python runs when a node is destroyed, so a session may outlive the interpreter.
#include "replay.h"

enum { CUSTOM_OP_VERSION = 18, OPTIONAL = 1, DEFAULT_MEMORY = 0, CPU_INPUT_MEMORY = -2 };

typedef struct Operator Operator;
struct Operator {
  // These members are those of an OrtCustomOp, in its order.
  uint32_t api_version;
  void* create_without_status;
  const char* (*get_name)(const Operator*);
  const char* (*get_provider)(const Operator*);
  int (*get_input_type)(const Operator*, size_t);
  size_t (*get_input_count)(const Operator*);
  int (*get_output_type)(const Operator*, size_t);
  size_t (*get_output_count)(const Operator*);
  void* compute_without_status;
  void (*destroy)(Node*);
  int (*get_input_option)(const Operator*, size_t);
  int (*get_output_option)(const Operator*, size_t);
  int (*get_input_memory)(const Operator*, size_t);
  void* variadic_getters[4];
  Status* (*create)(const Operator*, const void* api, const void* info, Node**);
  Status* (*compute)(Node*, void* context);
  void* infer_shapes;
  int (*get_first_version)(const Operator*);
  int (*get_last_version)(const Operator*);
  void* in_place_getters[2];
  size_t (*get_aliases)(const int** inputs, const int** outputs);
  void (*release_aliases)(const int* inputs, const int* outputs);

  // The rest are opgap's own.
  const struct Signature {
    const char *name, *provider;
    Word number, version, is_view, needs_claim, input_count, output_count;
    const Word *input_types, *input_is_on_host, *output_types;
  }* signature;
  unsigned long claimant;  // This thread is making a session that wants the operator.
};

static const char* get_name(const Operator* op) { return op->signature->name; }
static int get_version(const Operator* op) { return op->signature->version; }
static size_t get_input_count(const Operator* op) { return op->signature->input_count; }
static size_t get_output_count(const Operator* op) { return op->signature->output_count; }
static int get_input_type(const Operator* op, size_t index) { return op->signature->input_types[index]; }
static int get_output_type(const Operator* op, size_t index) { return op->signature->output_types[index]; }
static int get_option(const Operator* op, size_t index) { return (void)op, (void)index, OPTIONAL; }

static int get_input_memory(const Operator* op, size_t index) {
  return op->signature->input_is_on_host[index] ? CPU_INPUT_MEMORY : DEFAULT_MEMORY;
}

// Operators cannot be taken out of a SessionOptions. So one that is not claimed names a provider that no session has.
static const char* get_provider(const Operator* op) {
  const int is_wanted = !op->signature->needs_claim || op->claimant == PyThread_get_thread_ident();
  return is_wanted ? op->signature->provider : "NoExecutionProvider";
}

// A view's output may share the memory of its first input.
static size_t get_aliases(const int** inputs, const int** outputs) {
  static const int first = 0;
  *inputs = *outputs = &first;
  return 1;
}

static void release_aliases(const int* inputs, const int* outputs) { (void)inputs, (void)outputs; }

static void destroy(Node* node) {
  // A library's handle is closed in the context in which it was opened.
  void* context = node->cuda_context;
  const int has_pushed = node->cache.first && !cuCtxPushCurrent_v2(context);
  clear_cache(&node->cache);
  if (has_pushed) cuCtxPopCurrent_v2(&context);
  if (node->device) ReleaseAllocator(node->device);
  release(node->description.words);
  release(node);
}

static void* allocate_zeros(size_t bytes) {
  char* const memory = allocate(bytes);
  for (size_t i = 0; i < bytes; ++i) memory[i] = 0;
  return memory;
}

static Status* create(const Operator* op, const void* api, const void* info, Node** created) {
  (void)api;
  Node* const node = allocate_zeros(sizeof(Node));
  describe_node(&node->description, op->signature->number, info);
  Status* status = status_of(&node->description);
  if (!status) status = KernelInfoGetAllocator(info, DEFAULT_MEMORY, &node->device);
  if (status) {
    destroy(node);
    return status;
  }
  const Word* const words = node->description.words;
  node->cuda_context = (void*)words[0], node->seed = words[1], node->input_count = words[2];
  node->inputs = (const struct Input*)(words + 3);
  node->description.words[1] = 0;  // Without its seed, the description is the same for all nodes of one form.
  *created = node;
  return 0;
}

// The caller keeps the signature alive for as long as sessions can be made.
EXPORT Operator* new_operator(const struct Signature* signature) {
  Operator* const op = allocate_zeros(sizeof(Operator));
  op->api_version = CUSTOM_OP_VERSION, op->signature = signature;
  op->get_name = get_name, op->get_provider = get_provider;
  op->get_first_version = op->get_last_version = get_version;
  op->get_input_count = get_input_count, op->get_input_type = get_input_type, op->get_input_memory = get_input_memory;
  op->get_output_count = get_output_count, op->get_output_type = get_output_type;
  op->get_input_option = op->get_output_option = get_option;
  op->create = create, op->compute = compute, op->destroy = destroy;
  if (signature->is_view) op->get_aliases = get_aliases, op->release_aliases = release_aliases;
  return op;
}

EXPORT void set_claim(Operator* op, int is_claimed) { op->claimant = is_claimed ? PyThread_get_thread_ident() : 0; }

EXPORT struct {
  void* options;
  const void* api_base;
} last_registration;

// This needs ONNX Runtime's functions to be bound.
EXPORT Status* open_heap(void) { return GetAllocatorWithDefaultOptions(&heap); }

// ONNX Runtime calls this from `register_custom_ops_library`, which is how Python learns the two addresses.
EXPORT Status* RegisterCustomOps(void* options, const void* api_base) {
  last_registration.options = options, last_registration.api_base = api_base;
  return 0;
}

#if defined(_WIN32) && !__STDC_HOSTED__
// Windows calls this when it loads a library, and the C runtime that would define it is left out.
int DllMainCRTStartup(void) { return 1; }
#endif
