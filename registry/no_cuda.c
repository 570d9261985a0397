/* Stands in for NVIDIA's libraries and for the TensorRT provider, so that a GPU wheel lists its kernels with no GPU. */

#include <dlfcn.h>
#include <string.h>

/* The linker makes every function of NVIDIA's that the CUDA provider imports another name for this one. */
long succeed(void) { return 0; }

/* The wheel's listing also creates the TensorRT provider, which does not survive such answers, so it gets a second CUDA
   provider. A provider is a C++ object. Its first method makes a factory from options, which is how CUDA's is asked,
   and its second makes one from a device's number, which is how TensorRT's is. Both write a shared_ptr to `result`. */
typedef void *Method(void *result, void *self, const void *argument);

static Method *methods[32], *create_factory;
static void *spare_factory[2];

static void *create_two_factories(void *result, void *self, const void *options) {
    create_factory(spare_factory, self, options);
    return create_factory(result, self, options);
}

static void *take_spare_factory(void *result, void *self, const void *device) {
    return memcpy(result, spare_factory, sizeof spare_factory);
}

void *GetProvider(void) {
    Method ***(*get_real)(void) = dlsym(dlopen(REAL_PROVIDER, RTLD_NOW), "GetProvider");
    Method ***provider = get_real();
    if (*provider != methods) {
        memcpy(methods, *provider, sizeof methods);
        create_factory = methods[0];
        methods[0] = create_two_factories;
        methods[1] = take_spare_factory;
        *provider = methods;
    }
    return provider;
}
