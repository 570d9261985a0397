// A plugin provider that runs on the CPU. It needs no headers, as it calls ONNX Runtime's C API by position.
//
// By default it registers a right Neg, a wrong Abs, an Identity for every element type, and a Relu behind the option
// withRelu. With -DCOMPILES it compiles Neg instead, and with -DEMPTY it takes nothing. -DNO_DEVICE and -DCRASHES say
// what else can go wrong, and -DNAME renames the provider.
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef NAME
#define NAME "TinyExecutionProvider"
#endif

typedef void* (*Function)();
static Function *api, *ep_api;

enum {  // OrtApi
  GetTensorMutableData = 51, GetDimensionsCount = 61, GetDimensions = 62, GetTensorShapeElementCount = 64,
  GetTensorTypeAndShape = 65, KernelContext_GetInput = 90, KernelContext_GetOutput = 91, HasSessionConfigEntry = 237,
  Logger_LogMessage = 247, GetEpApi = 317, Graph_GetNumNodes = 344, Graph_GetNodes = 345, Node_GetOperatorType = 350,
};
enum {  // OrtEpApi
  CreateEpDevice = 0, AddNodesToFuse = 2, AddSingleNode = 3, CreateKernelRegistry = 18, AddKernel = 20,
  CreateKernelDefBuilder = 21, ReleaseKernelDefBuilder = 22, SetOperatorType = 23, SetDomain = 24,
  SetSinceVersion = 25, SetExecutionProvider = 26, SetInputMemType = 27, AddTypeConstraint = 29, Build = 32,
  ReleaseKernelDef = 33, GetTensorDataType = 40, LookUpKernel = 41,
};
enum { API_VERSION = 24, FLOAT = 1, CPU_INPUT = -2, MOST = 64 };

// Each struct of a plugin starts with a version, and goes on with functions.
typedef struct {
  uint32_t version;
  void* functions[MOST];
  void* state;
} Struct;

static Struct* make(size_t count, void** functions) {
  Struct* made = calloc(1, sizeof(Struct));
  made->version = API_VERSION;
  memcpy(made->functions, functions, count * sizeof(void*));
  return made;
}
#define MAKE(...) make(sizeof((void*[]){__VA_ARGS__}) / sizeof(void*), (void*[]){__VA_ARGS__})

static void* nothing(void) { return NULL; }
static const char* name(void) { return NAME; }
static const char* version(void) { return "0.1.0"; }

static void* apply(const char* op, void* context) {
  void *input, *output, *info;
  float *x, *y;
  int64_t shape[MOST];
  size_t rank, count;
  api[KernelContext_GetInput](context, (size_t)0, &input);
  api[GetTensorTypeAndShape](input, &info);
  api[GetDimensionsCount](info, &rank);
  api[GetDimensions](info, shape, rank);
  api[GetTensorShapeElementCount](info, &count);
  api[KernelContext_GetOutput](context, (size_t)0, shape, rank, &output);
  api[GetTensorMutableData](input, &x);
  api[GetTensorMutableData](output, &y);
  for (size_t i = 0; i < count; i++) y[i] = !strcmp(op, "Neg") ? -x[i] : !strcmp(op, "Relu") && x[i] < 0 ? 0 : x[i];
  return NULL;
}

static void* compute(Struct* kernel, void* context) { return apply(kernel->state, context); }

static void* create_kernel(void* op, void* info, Struct** kernel) {
  *kernel = MAKE(compute, free);
  (*kernel)->state = op;
  return NULL;
}

static void add_kernel(void* registry, const char* op, int since, int last_element) {
  void *builder, *definition, *types[MOST];
  size_t count = 0;
  for (int element = FLOAT; element <= last_element; element++) {
    if (!ep_api[GetTensorDataType](element, &types[count])) count++;
  }
  ep_api[CreateKernelDefBuilder](&builder);
  ep_api[SetOperatorType](builder, op);
  ep_api[SetDomain](builder, "");
  ep_api[SetSinceVersion](builder, since, INT_MAX);
  ep_api[SetExecutionProvider](builder, name());
  ep_api[AddTypeConstraint](builder, "T", types, count);
  if (!strcmp(op, "Abs")) ep_api[SetInputMemType](builder, (size_t)0, CPU_INPUT);
  ep_api[Build](builder, &definition);
  ep_api[ReleaseKernelDefBuilder](builder);
  ep_api[AddKernel](registry, definition, create_kernel, op);
  ep_api[ReleaseKernelDef](definition);
}

static void* get_registry(Struct* ep, void** registry) {
  ep_api[CreateKernelRegistry](registry);
#if !defined(EMPTY) && !defined(COMPILES)
  add_kernel(*registry, "Neg", 13, FLOAT);
  add_kernel(*registry, "Abs", 13, FLOAT);
  // The list stops among the types that the C API and ONNX number differently.
  add_kernel(*registry, "Identity", 1, 25);
  if (ep->state) add_kernel(*registry, "Relu", 14, FLOAT);
#endif
  return NULL;
}

static void* get_capability(Struct* ep, void* graph, void* support) {
  size_t count;
  api[Graph_GetNumNodes](graph, &count);
  void* nodes[count + 1];
  api[Graph_GetNodes](graph, nodes, count);
  for (size_t i = 0; i < count; i++) {
#ifdef COMPILES
    const char* op;
    api[Node_GetOperatorType](nodes[i], &op);
    if (!strcmp(op, "Neg")) ep_api[AddNodesToFuse](support, &nodes[i], (size_t)1, NULL);
#else
    void* definition = NULL;
    ep_api[LookUpKernel](support, nodes[i], &definition);
    if (definition) ep_api[AddSingleNode](support, nodes[i]);
#endif
  }
  return NULL;
}

#ifdef COMPILES
static void* compute_compiled(Struct* info, void* state, void* context) { return apply("Neg", context); }

static void* compile(Struct* ep, void** graphs, void** fused, size_t count, Struct** infos, void** contexts) {
  for (size_t i = 0; i < count; i++) infos[i] = MAKE(nothing, compute_compiled, nothing);
  return NULL;
}
#else
#define compile NULL
#endif

static void* create_ep(Struct* factory, void* devices, void* metadata, size_t count, void* options, void* logger,
                       Struct** ep) {
  int with_relu;
  api[Logger_LogMessage](logger, 0, "making a provider", __FILE__, __LINE__, __func__);
  api[HasSessionConfigEntry](options, "ep.tinyexecutionprovider.withRelu", &with_relu);
  *ep = MAKE(name, get_capability, compile, nothing, [12] = get_registry);
  (*ep)->state = with_relu ? *ep : NULL;
  return NULL;
}

static void* get_devices(Struct* factory, void** hardware, size_t count, void** devices, size_t room, size_t* found) {
#ifdef NO_DEVICE
  *found = 0;
  return NULL;
#else
  *found = 1;
  return ep_api[CreateEpDevice](factory, hardware[0], NULL, NULL, devices);
#endif
}

static void* no_data_transfer(Struct* factory, void** transfer) { return *transfer = NULL; }

void* CreateEpFactories(const char* registered, Function* base, void* logger, Struct** factories, size_t room,
                        size_t* count) {
#ifdef CRASHES
  abort();
#endif
  api = base[0](API_VERSION);
  ep_api = api[GetEpApi]();
  factories[0] = MAKE(name, name, get_devices, create_ep, nothing, nothing, version, NULL, nothing, nothing,
                      no_data_transfer, nothing);
  *count = 1;
  return NULL;
}

void* ReleaseEpFactory(Struct* factory) { return NULL; }

// A test tells from this file whether the library was loaded.
__attribute__((constructor)) static void leave_a_trace(void) {
  if (getenv("TINY_PLUGIN_TRACE")) fclose(fopen(getenv("TINY_PLUGIN_TRACE"), "w"));
}
