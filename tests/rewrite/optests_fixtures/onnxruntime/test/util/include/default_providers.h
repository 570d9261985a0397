#pragma once

#include "test/providers/provider_test_utils.h"

namespace onnxruntime::test {

inline std::unique_ptr<IExecutionProvider> Make(const char* name) {
  return Scenario("no provider") ? nullptr : std::make_unique<IExecutionProvider>(IExecutionProvider{name});
}

inline auto DefaultCpuExecutionProvider() { return Make("cpu"); }
inline auto DefaultCudaExecutionProvider() { return Make("cuda"); }
inline auto DefaultAcmeExecutionProvider() { return Make("acme"); }
// inline auto DefaultWebGpuExecutionProvider() { return Make("webgpu"); }

}  // namespace onnxruntime::test
