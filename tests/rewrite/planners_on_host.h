// This is the little of ONNX Runtime and CUDA that the four files of a new kernel need. It runs no kernel. It reads
// nodes from the standard input, and prints what each allocates and launches.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <cuda_on_host.h>
#include <ptx.cuh>

#define asm(...)
#define ORT_RETURN_IF(condition, ...) if (condition) return Status{false}
#define ORT_RETURN_IF_NOT(condition, ...) ORT_RETURN_IF(!(condition))
#define ORT_RETURN_IF_ERROR(status) ORT_RETURN_IF(!(status).ok)
#define ORT_THROW_IF_ERROR(status) if (!(status).ok) throw Status{false}
#define CUDA_CALL(status) (status)
#define CUDA_RETURN_IF_ERROR ORT_RETURN_IF_ERROR

namespace gsl {
using std::span;
}  // namespace gsl

struct Status {
  bool ok;
  bool IsOK() const { return ok; }
  static Status OK() { return {true}; }
};

template <int> struct Narrow {
  Narrow() = default;
  explicit Narrow(float) {}
  explicit operator float() const { return 0; }
  float ToFloat() const { return HalfToFloat(bits); }
  uint16_t bits;
};
using half = Narrow<0>;
using MLFloat16 = half;
using BFloat16 = Narrow<1>;
template <class T> struct ToCudaType {
  using MappedType = T;
};
template <class T> T narrow(int64_t value) { return T(value) == value ? T(value) : throw Status{false}; }
inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }

// Each kernel's files are in a namespace of their own, which starts with this.
#define RUNTIME_NAMES \
  namespace onnxruntime { using ::BFloat16, ::narrow; namespace common { using ::Status; } }

// An address only names a buffer, so a planner that reads device memory crashes.
enum Kind : uint64_t { INPUT = 1, OUTPUT, SCRATCH };
inline char* address_of(Kind kind, uint64_t number) { return reinterpret_cast<char*>(kind << 60 | number << 48); }

template <class... Values> void print(const char* step, const Values&... values) {
  ((std::cout << step), ..., (std::cout << ' ' << values)) << '\n';
}

using cudaStream_t = void*;
enum { cudaMemcpyDeviceToDevice };
inline Status cudaMemsetAsync(void* target, int byte, size_t size, cudaStream_t) {
  return print("memset", uint64_t(target), byte, size), Status::OK();
}
inline Status cudaMemcpyAsync(void* target, const void* source, size_t size, int, cudaStream_t) {
  return print("copy", uint64_t(target), uint64_t(source), size), Status::OK();
}

using cufftResult = int;
using cufftHandle = int;
enum { CUFFT_SUCCESS, CUFFT_FORWARD = -1, CUFFT_INVERSE = 1 };
enum cudaDataType { CUDA_R_32F = 1, CUDA_C_32F, CUDA_R_64F, CUDA_C_64F };
inline std::vector<std::array<int64_t, 10>> fft_plans;
#define CUFFT_RETURN_IF_ERROR ORT_RETURN_IF
inline int cufftCreate(int* plan) { return *plan = fft_plans.size(), fft_plans.emplace_back(), 0; }
inline int cufftDestroy(int) { return 0; }
inline int cufftSetStream(int, cudaStream_t) { return 0; }
inline int cufftXtMakePlanMany(int plan, int, long long* length, long long* read, int64_t stride, int64_t distance,
                               int type, long long* written, int64_t to_stride, int64_t to_distance, int to_type,
                               int64_t batch, size_t*, int) {
  fft_plans[plan] = {*length, batch, type, *read, stride, distance, to_type, *written, to_stride, to_distance};
  return 0;
}
inline int cufftXtExec(int plan, void* source, void* target, int direction) {
  const auto show = [=](auto... made) { print("fft", uint64_t(source), uint64_t(target), direction, made...); };
  return std::apply(show, fft_plans[plan]), 0;
}

// The test lists the kernels that Python's plans name, and calls `record` in place of a launch.
inline std::map<const void*, int> kernel_numbers;
inline int list_kernels(std::initializer_list<const void*> kernels) {
  int number = 0;
  for (const void* kernel : kernels) kernel_numbers[kernel] = ++number;
  return number;
}
inline void print_bytes(const void* value, size_t size) {
  std::string text = " ";
  for (const uint8_t byte : std::span(static_cast<const uint8_t*>(value), size)) {
    text += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  }
  std::cout << text;
}
template <class... Parameters>
void record(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, size_t shared_bytes, cudaStream_t,
            Parameters... arguments) {
  std::cout << "launch " << kernel_numbers[(void*)kernel] << ' ' << blocks << ' ' << threads << ' ' << shared_bytes;
  (print_bytes(&arguments, sizeof arguments), ...);
  std::cout << '\n';
}

struct TensorShape {
  TensorShape(std::span<const int64_t> given = {}) : dims(given.begin(), given.end()) {}
  std::span<const int64_t> GetDims() const { return dims; }
  int64_t Size() const {
    int64_t size = 1;
    for (const int64_t length : dims) size *= length;
    return size;
  }
  std::vector<int64_t> dims;
};

struct Tensor {
  const TensorShape& Shape() const { return shape; }
  const void* DataRaw() const { return address; }
  void* MutableDataRaw() { return address; }
  size_t SizeInBytes() const { return shape.Size() * element_bytes; }
  template <class T> bool IsDataType() const { return sizeof(T) == element_bytes; }
  template <class T> const T* Data() const { return reinterpret_cast<const T*>(host_data.data()); }

  TensorShape shape;
  char* address = nullptr;
  size_t element_bytes = 0;  // An omitted input has none.
  std::vector<uint8_t> host_data;
};

struct OpKernelContext {
  int InputCount() const { return inputs.size(); }
  template <class> const Tensor* Input(int at) const { return inputs[at].element_bytes ? &inputs[at] : nullptr; }
  void* GetComputeStream() const { return nullptr; }
  Tensor* Output(int index, const TensorShape& shape) {
    int64_t size = 1;
    for (const int64_t length : shape.dims) {
      if (length < 0 || __builtin_mul_overflow(size, std::max<int64_t>(length, 1), &size)) throw Status{false};
    }
    std::cout << "output " << index;
    for (const int64_t length : shape.dims) std::cout << ' ' << length;
    std::cout << '\n';
    return &(outputs[index] = {shape, address_of(OUTPUT, index) + output_offset, 1});
  }

  std::vector<Tensor> inputs;
  Tensor outputs[3];
  int output_offset;
};

struct OpKernelInfo {
  const OpKernelInfo& node() const { return *this; }
  int SinceVersion() const { return version; }
  template <class T> std::vector<T> GetAttrsOrDefault(const std::string& name, std::vector<T> fallback = {}) const {
    if (attributes[name].empty()) return fallback;
    std::vector<T> values;
    for (const std::string& word : attributes[name]) {
      if constexpr (std::is_arithmetic_v<T>) values.push_back(std::stold(word));
      else values.push_back(word);
    }
    return values;
  }
  template <class T> T GetAttrOrDefault(const std::string& name, T fallback) const {
    return attributes[name].empty() ? fallback : GetAttrsOrDefault<T>(name)[0];
  }
  template <class T> Status GetAttr(const std::string& name, T* value) const {
    return *value = GetAttrOrDefault(name, T()), Status{!attributes[name].empty()};
  }

  int version;
  mutable std::map<std::string, std::vector<std::string>> attributes;
};

template <class T> struct IAllocatorUniquePtr {
  T* get() const { return address; }
  T* address;
};

struct CudaKernel {
  explicit CudaKernel(const OpKernelInfo&) {}
  virtual ~CudaKernel() = default;
  virtual Status ComputeInternal(OpKernelContext*) const = 0;
  cudaStream_t Stream(OpKernelContext*) const { return nullptr; }
  void* GetComputeStream(OpKernelContext*) const { return nullptr; }
  template <class T> IAllocatorUniquePtr<T> GetScratchBuffer(size_t count, void*) const {
    print("scratch", count * sizeof(T));
    return {reinterpret_cast<T*>(address_of(SCRATCH, scratch_count++))};
  }
  mutable int scratch_count = 0;
};

inline std::map<std::string, CudaKernel* (*)(const OpKernelInfo&)> factories;
#define JOIN(a, b) a##b
#define NUMBERED(number) JOIN(registered_, number)
#define ONNX_OPERATOR_TYPED_KERNEL_EX(op, domain, since, T, provider, builder, Class) \
  auto NUMBERED(__COUNTER__) = factories[#op "-" #since "-" #T] =                     \
      [](const OpKernelInfo& info) -> CudaKernel* { return new Class(info); };
#define ONNX_OPERATOR_VERSIONED_TYPED_KERNEL_EX(op, domain, since, until, T, provider, builder, Class) \
  ONNX_OPERATOR_TYPED_KERNEL_EX(op, domain, since, T, provider, , Class)

template <class T = int64_t> T read_one() {
  T value{};
  return std::cin >> value, value;
}
template <class T> std::vector<T> read_list() {
  std::vector<T> values(read_one());
  for (T& value : values) std::cin >> value;
  return values;
}

// cpp_planners.py writes the nodes.
int main() {
  for (std::string name; std::cin >> name;) {
    OpKernelInfo info{int(read_one())};
    for (int64_t left = read_one(); left > 0; --left) {
      const auto attribute = read_one<std::string>();
      info.attributes[attribute] = read_list<std::string>();
    }
    OpKernelContext context{};
    context.output_offset = read_one();
    for (int64_t number = 0, count = read_one(); number < count; ++number) {
      Tensor& input = context.inputs.emplace_back();
      input.element_bytes = read_one();
      input.address = address_of(INPUT, number) + read_one();
      input.shape.dims = read_list<int64_t>();
      for (const int byte : read_list<int>()) input.host_data.push_back(byte);
    }
    try {
      print(std::unique_ptr<CudaKernel>(factories.at(name)(info))->ComputeInternal(&context).ok ? "done" : "refused");
    } catch (Status) {
      print("refused");
    }
  }
}
