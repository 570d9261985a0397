// Det is the product of the pivots of Gaussian elimination with partial pivoting. A small matrix fits in the registers
// of one thread. A larger one loses a panel of columns at a time, and leaves a smaller matrix: its Schur complement.
#include "common.cuh"

// A product keeps its exponent apart, so that only the final result can overflow.
template <typename Value>
struct ScaledProduct {
  Value fraction;
  int exponent;

  __device__ void MultiplyBy(Value factor) {
    int own, carry;
    fraction = frexp(fraction * frexp(factor, &own), &carry);
    exponent += own + carry;
  }
  __device__ Value Result() const { return fraction == 0 ? 0 : ldexp(fraction, exponent); }
};

// Below a pivot of 0 there are only zeros to eliminate, and a NaN must still reach the result.
template <typename Value>
__device__ __forceinline__ Value Multiplier(Value element, Value pivot) {
  return element / (pivot == 0 ? 1 : pivot);
}

struct SmallDetParams {
  uint64_t count;
};

// The matrices pass through shared memory, so that the loads are coalesced. An odd stride avoids bank conflicts there.
template <typename T, int N, typename Index>
__global__ void SmallDetKernel(WordOf<T>* y, const WordOf<T>* x, const SmallDetParams params) {
  using Value = ValueOf<T>;
  constexpr int kSize = N * N, kStride = kSize | 1;
  Value* const staged = reinterpret_cast<Value*>(shared_memory);
  const Index first = static_cast<Index>(blockIdx.x) * blockDim.x;
  const uint32_t count = min(static_cast<Index>(params.count) - first, static_cast<Index>(blockDim.x));
  WordOf<T> words[kSize + 1];
#pragma unroll
  for (int j = 0; j < kSize; ++j) {
    words[j] = __ldg(x + first * kSize + min(j * blockDim.x + threadIdx.x, count * kSize - 1));
  }
#pragma unroll
  for (int j = 0; j < kSize; ++j) {
    const uint32_t at = j * blockDim.x + threadIdx.x;
    staged[kStride == kSize ? at : at + at / max(kSize, 1)] = Decode<T>(words[j]);
  }
  __syncthreads();
  if (threadIdx.x >= count) return;

  Value a[N + 1][N + 1];  // C++ has no array of length 0.
#pragma unroll
  for (int j = 0; j < kSize; ++j) a[j / max(N, 1)][j % max(N, 1)] = staged[threadIdx.x * kStride + j];
  ScaledProduct<Value> product{1, 0};
#pragma unroll
  for (int k = 0; k < N; ++k) {
#pragma unroll
    for (int i = k + 1; i < N; ++i) {
      const bool swaps = fabs(a[i][k]) > fabs(a[k][k]);
#pragma unroll
      for (int j = k; j < N; ++j) {
        const Value upper = a[k][j], lower = a[i][j];
        a[k][j] = swaps ? lower : upper, a[i][j] = swaps ? -upper : lower;  // The minus keeps the determinant's sign.
      }
    }
    product.MultiplyBy(a[k][k]);
#pragma unroll
    for (int i = k + 1; i < N; ++i) {
      const Value multiplier = Multiplier(a[i][k], a[k][k]);
#pragma unroll
      for (int j = k + 1; j < N; ++j) a[i][j] -= multiplier * a[k][j];
    }
  }
  __stwb(y + first + threadIdx.x, Encode<T>(product.Result()));
}

// From here on a matrix is read as column-major, which is its transpose and has the same determinant.
[[maybe_unused]] constexpr int kPanelValues = 32;  // Each thread holds this many elements of a panel.
[[maybe_unused]] constexpr int kUpdateColumns = 32;
[[maybe_unused]] constexpr uint32_t kPanelRowLimit = 1 << 15;

struct DetPanelParams {
  uint64_t size, is_first;
};

// The largest key belongs to a row whose element is within 4% of the largest. No key is 0.
template <typename Value>
__device__ __forceinline__ uint32_t PivotKey(Value element, uint32_t row) {
  const uint32_t magnitude = static_cast<uint32_t>(SameBits<WordOf<Value>>(element) >> (8 * sizeof(Value) - 17));
  return magnitude << 16 | kPanelRowLimit | (kPanelRowLimit - 1 - row);
}

// A block eliminates the first Width columns of its matrix, and no row moves. Each row that did not become a pivot
// has then had a multiple of each pivot's original row added to it. `factors` gets these multiples, and `rows` gets
// those rows' numbers and then the pivots'. `products` carries a fraction and an exponent to the next panel.
template <typename T, typename From, int Width, typename Index>
__global__ void __launch_bounds__(4096 / sizeof(ValueOf<T>))
    DetPanelKernel(WordOf<T>* y, double* products, ValueOf<T>* factors, int* rows, const WordOf<From>* x,
                   const DetPanelParams params) {
  using Value = ValueOf<T>;
  constexpr int kRows = kPanelValues / Width;
  Value* const pivot_row = reinterpret_cast<Value*>(shared_memory);
  uint32_t* const slots = reinterpret_cast<uint32_t*>(pivot_row + kPanelValues);
  const Index matrix = blockIdx.x;
  const int size = static_cast<int>(params.size), rest = size - Width;

  Value a[kRows][Width];
  int ranks[kRows];  // This is a row's place among those that remain, or -1.
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int row = r * blockDim.x + threadIdx.x;
    ranks[r] = row < size ? row : -1;
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      a[r][j] = row < size && j < size ? Decode<From>(__ldg(x + (matrix * size + j) * size + row)) : 0;
    }
  }
  ScaledProduct<Value> product{1, 0};
  if (!params.is_first && threadIdx.x == 0) {
    product = {static_cast<Value>(__ldcg(products + 2 * matrix)), static_cast<int>(__ldcg(products + 2 * matrix + 1))};
  }

  // The columns rotate through the registers, so the current one is always the first, and its factor comes in last.
#pragma unroll 1
  for (int k = 0; k < min(size, Width); ++k) {
    uint32_t key = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (ranks[r] >= 0) key = max(key, PivotKey(a[r][0], ranks[r]));
    }
    key = ReduceLanes(key, blockDim.x, slots, 0u, [](uint32_t one, uint32_t other) { return max(one, other); });
    const int pivot = kPanelRowLimit - 1 - key % kPanelRowLimit;
    const int live = rest > 0 ? Width : size - k;  // The last panel needs no factors, and so has ever fewer columns.
    __syncwarp();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (ranks[r] == pivot) {
#pragma unroll
        for (int j = 0; j < Width; ++j) {
          if (j % 8 == 0 && j >= live) break;
          pivot_row[j] = a[r][j];
        }
        if (rest > 0) __stwb(rows + matrix * size + rest + k, static_cast<int>(r * blockDim.x + threadIdx.x));
      }
      ranks[r] = ranks[r] == pivot ? -1 : ranks[r] - (ranks[r] > pivot);
    }
    __syncthreads();
    // Moving the pivot's row to the top would take one swap for each row above it.
    if (threadIdx.x == 0) product.MultiplyBy(pivot % 2 ? -pivot_row[0] : pivot_row[0]);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Value factor = -Multiplier(a[r][0], pivot_row[0]);
#pragma unroll
      for (int j = 1; j < Width; ++j) {
        if (j % 8 == 0 && j >= live) break;
        a[r][j - 1] = a[r][j] + factor * pivot_row[j];
      }
      a[r][Width - 1] = factor;
    }
  }

  if (rest <= 0) {
    if (threadIdx.x == 0) __stwb(y + matrix, Encode<T>(product.Result()));
    return;
  }
  if (threadIdx.x == 0) {
    __stwb(products + 2 * matrix, static_cast<double>(product.fraction));
    __stwb(products + 2 * matrix + 1, static_cast<double>(product.exponent));
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (ranks[r] < 0) continue;
    __stwb(rows + matrix * size + ranks[r], static_cast<int>(r * blockDim.x + threadIdx.x));
#pragma unroll
    for (int j = 0; j < Width; ++j) __stwb(factors + (matrix * Width + j) * rest + ranks[r], a[r][j]);
  }
}

struct DetUpdateParams {
  uint64_t size;
  Extent row_blocks, column_blocks;
};

// A thread adds the pivots' multiples to some columns of one row.
template <typename From, int Width, typename Index>
__global__ void DetUpdateKernel(ValueOf<From>* complement, const ValueOf<From>* factors, const int* rows,
                                const WordOf<From>* x, const DetUpdateParams params) {
  using Value = ValueOf<From>;
  constexpr int kInFlight = 8;
  Value* const pivots = reinterpret_cast<Value*>(shared_memory);
  const int size = static_cast<int>(params.size), rest = size - Width;
  Index matrix = blockIdx.x;
  const int row = static_cast<int>(params.row_blocks.Take(matrix)) * blockDim.x + threadIdx.x;
  const int first = static_cast<int>(params.column_blocks.Take(matrix)) * kUpdateColumns;
  const int columns = min(rest - first, kUpdateColumns);
  x += (matrix * size + Width + first) * size, rows += matrix * size, complement += (matrix * rest + first) * rest;

  for (int i = threadIdx.x; i < kUpdateColumns * Width; i += blockDim.x) {
    pivots[i] = Decode<From>(__ldg(x + min(i / Width, columns - 1) * size + __ldg(rows + rest + i % Width)));
  }
  __syncthreads();
  if (row >= rest) return;
  x += __ldg(rows + row);
  Value own[Width];
#pragma unroll
  for (int j = 0; j < Width; ++j) own[j] = __ldg(factors + (matrix * Width + j) * rest + row);
#pragma unroll 1
  for (int start = 0; start < columns; start += kInFlight) {
    Value sums[kInFlight];
#pragma unroll
    for (int c = 0; c < kInFlight; ++c) sums[c] = Decode<From>(__ldg(x + min(start + c, columns - 1) * size));
#pragma unroll
    for (int c = 0; c < kInFlight; ++c) {
#pragma unroll
      for (int j = 0; j < Width; ++j) sums[c] += own[j] * pivots[(start + c) * Width + j];
      if (start + c < columns) __stwb(complement + (start + c) * rest + row, sums[c]);
    }
  }
}
