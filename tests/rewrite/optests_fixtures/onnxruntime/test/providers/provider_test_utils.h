// A stand-in for gtest and OpTester. It runs no kernel: it prints each test as a line of JSON, with the status
// that the runtime's placement rules would give it. SCENARIO is "kernel", "no kernel" or "no provider".
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <string>
#include <vector>

inline std::string status, record;
inline bool Scenario(const std::string& name) { return name == std::getenv("SCENARIO"); }

inline bool RunTest(const char* name, void (*body)()) {
  status = "pass", record = "";
  body();
  return std::printf("{\"name\": \"%s\", \"status\": \"%s\", \"calls\": [%s[]]}\n", name, status.c_str(), record.c_str());
}

struct Skip {
  void operator<<(const char*) { status = "skip"; }
};

#define TEST(suite, name)                                                             \
  static void suite##_##name();                                                       \
  static const bool suite##_##name##_ran = RunTest(#suite "." #name, suite##_##name); \
  static void suite##_##name()
#define GTEST_SKIP() return Skip()
#define EXPECT_TRUE(condition) void((condition) || (status = "fail", true))
#define ASSERT_TRUE EXPECT_TRUE
#define ASSERT_EQ(a, b) EXPECT_TRUE((a) == (b))
#define EXPECT_GE(a, b) EXPECT_TRUE((a) >= (b))
#define EXPECT_LE(a, b) EXPECT_TRUE((a) <= (b))

struct Status {
  bool IsOK() const { return true; }
};

inline std::string Json(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.17g", value);
  return std::isnan(value) ? "NaN" : !std::isinf(value) ? text : value < 0 ? "-Infinity" : "Infinity";
}

inline std::string Json(std::string text) {
  std::replace(text.begin(), text.end(), '\n', ' ');
  return '"' + text + '"';
}

// The narrow types keep the numbers that they were built from.
template <int Id, typename T, size_t Count>
struct Narrow {
  template <typename... Values>
  explicit Narrow(Values... values) : values{T(values)...} { static_assert(sizeof...(values) == Count); }
  T values[Count];
  T val = values[0];  // The real one holds the bits.
};

template <int Id, typename T, size_t Count>
std::string Json(const Narrow<Id, T, Count>& narrow) {
  std::string text;
  for (T value : narrow.values) text += (text.empty() ? "" : ",") + Json(value);
  return text;
}

template <typename T>
std::string Json(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : ",") + Json(value);
  return "[" + text + "]";
}

namespace ONNX_NAMESPACE {
using GraphProto = std::string;
struct OnnxParser {
  static Status Parse(GraphProto& graph, const char* text) { return graph = text, Status(); }
};
enum { TensorProto_DataType_FLOAT = 1, TensorProto_DataType_INT32 = 6, TensorProto_DataType_BFLOAT16 = 16 };
struct TensorProto {
  void set_data_type(int code) { type = code; }
  void add_dims(int64_t size) { dims.push_back(size); }
  void add_float_data(float value) { values.push_back(value); }
  void add_int32_data(int32_t value) { values.push_back(value); }
  int type;
  std::vector<double> dims, values;
};
inline std::string Json(const TensorProto& t) { return "[" + ::Json(t.type) + "," + ::Json(t.dims) + "," + ::Json(t.values) + "]"; }
}  // namespace ONNX_NAMESPACE

namespace onnxruntime {

using MLFloat16 = Narrow<0, float, 1>;
using BFloat16 = Narrow<1, float, 1>;
#ifndef DISABLE_FLOAT8_TYPES
using Float8E4M3FN = Narrow<2, float, 1>;
using Float8E5M2 = Narrow<3, float, 1>;
#endif
using Int4x2 = Narrow<4, int8_t, 2>;
using UInt4x2 = Narrow<5, uint8_t, 2>;

template <typename T>
extern const char* const kType;
#define NAME(T, name) template <> inline const char* const kType<T> = #name;
NAME(float, float) NAME(double, double) NAME(bool, bool) NAME(MLFloat16, float16) NAME(BFloat16, bfloat16)
NAME(int8_t, int8) NAME(uint8_t, uint8) NAME(int32_t, int32) NAME(int64_t, int64) NAME(Int4x2, int4) NAME(UInt4x2, uint4)
NAME(int16_t, int16) NAME(uint16_t, uint16) NAME(uint32_t, uint32) NAME(uint64_t, uint64)
#ifndef DISABLE_FLOAT8_TYPES
NAME(Float8E4M3FN, float8e4m3fn) NAME(Float8E5M2, float8e5m2)
#endif

using TensorShape = std::vector<int64_t>;
struct Tensor {
  const TensorShape& Shape() const { return shape; }
  template <typename T>
  std::vector<T> DataAsSpan() const { return {T(std::atof(std::getenv("RANDOM_VALUE")))}; }
  template <typename T>
  const T& Get() const { return *this; }
  TensorShape shape;
};
using OrtValue = Tensor;

// Without the new kernel the old one remains, in an open range.
inline std::string current_op;
inline int current_opset;
struct KernelDef {
  std::string OpName() const { return current_op; }
  std::pair<int, int> SinceVersion() const { return {current_opset - !Scenario("kernel"), INT_MAX}; }
};
struct KernelCreateInfo {
  std::shared_ptr<KernelDef> kernel_def = std::make_shared<KernelDef>();
};
struct KernelRegistry {
  std::vector<std::pair<int, KernelCreateInfo>> GetKernelCreateMap() const { return {{}}; }
};
struct IExecutionProvider {
  std::shared_ptr<KernelRegistry> GetKernelRegistry() const { return std::make_shared<KernelRegistry>(); }
  std::string name;
};

enum class TransformerLevel { Default, Level3 };
struct SessionOptions {
  TransformerLevel graph_optimization_level = TransformerLevel::Level3;
  struct {
    Status AddConfigEntry(const std::string& key, const std::string& value) {
      return no_fallback = key == "session.disable_cpu_ep_fallback" && value == "1", Status();
    }
    bool no_fallback = false;
  } config_options;
};

namespace test {

class OpTester {
 public:
  enum class ExpectResult { kExpectSuccess };

  OpTester(std::string op, int opset) { Record("node", current_op = op, Json(current_opset = opset)); }
  // A debug build of the real one traps if the test never ran.
  ~OpTester() { EXPECT_TRUE(ran_); }
  void Discard(const char* = "") { ran_ = true; }

  template <typename T>
  void AddAttribute(const char* name, T value) { Record("attribute", name, Json(value)); }
  template <typename T>
  void AddInput(const char* name, TensorShape dims, std::initializer_list<T> values) { Add<T>("input", name, dims, values); }
  template <typename T>
  void AddOutput(const char* name, TensorShape dims, std::initializer_list<T> values) { Add<T>("output", name, dims, values); }
  template <typename T>
  void AddOptionalInputEdge() { Add<T>("input", "", {}, {}); }
  template <typename T>
  void AddOptionalOutputEdge() { Add<T>("output", "", {}, {}); }
  void SetOutputAbsErr(const char* name, float error) { Record("tolerance", name, Json(error)); }
  void SetOutputRelErr(const char* name, float error) { Record("relative tolerance", name, Json(error)); }
  void SetCustomOutputVerifier(void (*verify)(const std::vector<OrtValue>&, const std::string&)) {
    Record("verifier", "", "0");
    verify({{last_dims_}}, "");
  }

  void Run(SessionOptions options, ExpectResult, const char*, std::vector<int>, void*,
           std::vector<std::unique_ptr<IExecutionProvider>>* providers) {
    ran_ = true;
    const bool cpu = providers->at(0)->name == "cpu", no_fallback = options.config_options.no_fallback;
    const bool optimized_away = options.graph_optimization_level != TransformerLevel::Default;
    const bool expanded = current_op == "Elu" || current_op == "Attention";
    EXPECT_TRUE(!(cpu && no_fallback));  // The runtime rejects this as a conflict.
    EXPECT_TRUE(Scenario("kernel") || optimized_away || expanded || !(cpu || no_fallback));
  }

 private:
  void Record(std::string kind, std::string name, std::string rest) {
    record += "[" + Json(kind) + "," + Json(name) + "," + rest + "],";
  }
  template <typename T>
  void Add(const char* kind, const char* name, TensorShape dims, std::vector<T> values) {
    Record(kind, name, Json(kType<T>) + "," + Json(last_dims_ = dims) + "," + Json(values));
  }

  TensorShape last_dims_;
  bool ran_ = false;
};

}  // namespace test
}  // namespace onnxruntime
