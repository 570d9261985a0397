// Tests of several operators, among things that new tests must stay out of.

#include "gtest/gtest.h"
#include "test/providers/provider_test_utils.h"
#ifdef USE_OTHER
#include "test/util/include/default_providers.h"
#endif

namespace onnxruntime {
namespace test {

TEST(MathOpTest, Sin) {
  OpTester test("Sin", 7);
  test.Discard("}");
}

namespace {
TEST(MathOpTest, Equal) {
  OpTester test("Equal", 13);
  test.Discard();
}
}  // namespace

#ifdef USE_OTHER
TEST(MathOpTest, Round) {
#if USE_OTHER > 1
  if (true) {
#else
  if (false) {
#endif
    OpTester test("Round", 11);
  }
}
#endif

// OpTester test("Resize", 18);
TEST(OtherTest, Last) {
}

}  // namespace test
}  // namespace onnxruntime
