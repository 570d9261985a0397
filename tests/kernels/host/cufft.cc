// A stand-in for cuFFT, which sums by the definition. It refuses or spoils whatever the real one may.
#include <math.h>
#include <stdint.h>
#include <string.h>

#include <complex>
#include <map>
#include <mutex>
#include <vector>

using Complex = std::complex<double>;
enum { INVALID_PLAN = 1, INVALID_VALUE = 4, INVALID_SIZE = 8, NO_WORKSPACE = 13, WORKSPACE_BYTES = 64 };
enum { R2C = 0x2a, C2R = 0x2c, C2C = 0x29, DOUBLE = 0x40 };

struct Plan {
  int64_t length, source_stride, source_distance, target_stride, target_distance, batch;
  int type;
  void* workspace;
};

static std::mutex one_at_a_time;
static std::map<int, Plan> plans;
static int last_handle;

template <class Real> static int transform(int handle, int type, Real* source, Real* target, int sign) {
  std::unique_lock<std::mutex> lock(one_at_a_time);
  if (!plans.count(handle) || plans[handle].type != (sizeof(Real) == 8 ? type | DOUBLE : type)) return INVALID_PLAN;
  const Plan plan = plans[handle];
  plans[handle].workspace = nullptr;  // So a second thread fails if it came between a first one's calls.
  lock.unlock();
  if (!plan.workspace) return NO_WORKSPACE;
  if ((uintptr_t(source) | uintptr_t(target)) % (2 * sizeof(Real))) return INVALID_VALUE;
  memset(plan.workspace, 0xff, WORKSPACE_BYTES);

  const int64_t n = plan.length, bins = n / 2 + 1;
  std::vector<Complex> roots(n), signal(n);
  for (int64_t k = 0; k < n; ++k) roots[k] = std::polar(1.0, sign * 2 * M_PI * k / n);
  for (int64_t row = 0; row < plan.batch; ++row) {
    for (int64_t k = 0; k < (type == C2R ? bins : n); ++k) {
      Real* const at = source + (row * plan.source_distance + k * plan.source_stride) * (type == R2C ? 1 : 2);
      signal[k] = Complex(at[0], type == R2C ? 0 : at[1]);
      if (type != C2R) continue;
      if (2 * k % n == 0 && at[1] != 0) return INVALID_VALUE;  // This is not the spectrum of a real signal.
      signal[(n - k) % n] = conj(signal[k]), at[0] = at[1] = NAN;
    }
    for (int64_t k = 0; k < (type == R2C ? bins : n); ++k) {
      Complex sum = 0;
      for (int64_t j = 0; j < n; ++j) sum += signal[j] * roots[j * k % n];
      Real* const at = target + (row * plan.target_distance + k * plan.target_stride) * (type == C2R ? 1 : 2);
      at[0] = sum.real();
      if (type != C2R) at[1] = sum.imag();
    }
  }
  return 0;
}

template <class Change> static int change_plan(int handle, Change change) {
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  return plans.count(handle) ? (change(plans[handle]), 0) : INVALID_PLAN;
}

extern "C" {

// The tests read this count.
int open_handles() { return plans.size(); }

int cufftCreate(int* handle) {
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  return plans[*handle = ++last_handle] = {}, 0;
}

int cufftDestroy(int handle) { return change_plan(handle, [=](Plan&) { plans.erase(handle); }); }
int cufftSetAutoAllocation(int handle, int) { return change_plan(handle, [](Plan&) {}); }
int cufftSetStream(int handle, void*) { return change_plan(handle, [](Plan&) {}); }
int cufftSetWorkArea(int handle, void* area) { return change_plan(handle, [=](Plan& plan) { plan.workspace = area; }); }

int cufftMakePlanMany64(int handle, int rank, int64_t* length, int64_t*, int64_t source_stride, int64_t source_distance,
                        int64_t*, int64_t target_stride, int64_t target_distance, int type, int64_t batch,
                        size_t* workspace_bytes) {
  const Plan made{*length, source_stride, source_distance, target_stride, target_distance, batch, type, nullptr};
  if (rank != 1 || *length < 1 || batch < 1) return INVALID_SIZE;
  if (source_stride < 1 || source_distance < 1 || target_stride < 1 || target_distance < 1) return INVALID_VALUE;
  *workspace_bytes = WORKSPACE_BYTES;
  return change_plan(handle, [&](Plan& plan) { plan = made; });
}

int cufftExecR2C(int handle, float* x, float* y) { return transform(handle, R2C, x, y, -1); }
int cufftExecC2R(int handle, float* x, float* y) { return transform(handle, C2R, x, y, 1); }
int cufftExecC2C(int handle, float* x, float* y, int sign) { return transform(handle, C2C, x, y, sign); }
int cufftExecD2Z(int handle, double* x, double* y) { return transform(handle, R2C, x, y, -1); }
int cufftExecZ2D(int handle, double* x, double* y) { return transform(handle, C2R, x, y, 1); }
int cufftExecZ2Z(int handle, double* x, double* y, int sign) { return transform(handle, C2C, x, y, sign); }
}
