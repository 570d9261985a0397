// This is the inline PTX of products. The host tests supply their own <products_ptx.cuh>.
#pragma once

// The functions below take addresses in shared memory as numbers. This is the first one, shuffled so that the
// compiler does not read a slow register for it again at each use.
__device__ __forceinline__ uint32_t SharedStart() {
  const uint32_t address = __cvta_generic_to_shared(shared_memory);
  return __shfl_sync(kAllLanes, address, 0);
}

// This starts to copy a pack to shared memory, or zeros if it is not `wanted`. A `kReused` one stays in the L1 cache.
template <bool kReused> __device__ __forceinline__ void StartCopy(uint32_t target, const uint8_t* source, bool wanted) {
#if __CUDA_ARCH__ >= 800
  const uint32_t size = wanted ? 16 : 0;
  if constexpr (kReused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(size) : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(size) : "memory");
  }
#else
  const uint4 pack = wanted ? __ldg(reinterpret_cast<const uint4*>(source)) : uint4{};
  *static_cast<uint4*>(__cvta_shared_to_generic(target)) = pack;
#endif
}

// The copies that the thread has started since its last call become a group.
__device__ __forceinline__ void GroupCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// This waits for all but the thread's `kPending` latest groups.
template <int kPending> __device__ __forceinline__ void AwaitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// A warp loads four matrices of 8 by 8 byte pairs, of which each lane names one row. Lane 4r + c gets the pairs 2c and
// 2c + 1 of each matrix's row r, or of its column r if they are transposed.
template <bool kTransposed> __device__ __forceinline__ uint4 LoadMatrices(uint32_t row) {
  uint4 m;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(row)
                 : "memory");
  }
  return m;
}

#if __CUDA_ARCH__ >= 800
#define MULTIPLY_FRAGMENTS(types)                                                                           \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." types ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
      "{%0, %1, %2, %3};"                                                                                   \
      : "+r"(sums.x), "+r"(sums.y), "+r"(sums.z), "+r"(sums.w)                                              \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
#else
#define MULTIPLY_QUARTER(types, first, second, a, b)                                     \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(first), "+r"(second)                                                        \
      : "r"(a), "r"(b))
#define MULTIPLY_FRAGMENTS(types)                    \
  MULTIPLY_QUARTER(types, sums.x, sums.y, a.x, b.x); \
  MULTIPLY_QUARTER(types, sums.z, sums.w, a.y, b.x); \
  MULTIPLY_QUARTER(types, sums.x, sums.y, a.z, b.y); \
  MULTIPLY_QUARTER(types, sums.z, sums.w, a.w, b.y)
#endif

// A warp adds the product of 16 by 32 and 32 by 8 bytes to its sums, which wrap. Lane 4r + c has
// - in a.x the bytes from 4c on of row r, in a.y those of row r + 8, and in a.z and a.w those 16 further on;
// - in b.x the bytes from 4c on of column r, and in b.y those 16 further on;
// - in sums.x and sums.y the columns 2c and 2c + 1 of row r, and in sums.z and sums.w those of row r + 8.
template <typename A, typename B> __device__ __forceinline__ void MultiplyFragments(uint4& sums, uint4 a, uint2 b) {
  if constexpr (kSame<A, int8_t> && kSame<B, int8_t>) {
    MULTIPLY_FRAGMENTS("s8.s8");
  } else if constexpr (kSame<A, int8_t>) {
    MULTIPLY_FRAGMENTS("s8.u8");
  } else if constexpr (kSame<B, int8_t>) {
    MULTIPLY_FRAGMENTS("u8.s8");
  } else {
    MULTIPLY_FRAGMENTS("u8.u8");
  }
}

// This adds the four bytes of a word, which have the type T, to a sum.
template <typename T> __device__ __forceinline__ uint32_t AddBytes(uint32_t sum, uint32_t word) {
  if constexpr (kSame<T, int8_t>) asm("dp4a.s32.s32 %0, %1, 0x01010101, %0;" : "+r"(sum) : "r"(word));
  else asm("dp4a.u32.u32 %0, %1, 0x01010101, %0;" : "+r"(sum) : "r"(word));
  return sum;
}

// This adds the products of four signed 16-bit weights and four unsigned bytes to a sum.
__device__ __forceinline__ uint32_t AddWeighted(uint32_t sum, uint2 weights, uint32_t bytes) {
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights.x), "r"(bytes));
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights.y), "r"(bytes));
  return sum;
}

// This clamps four integers to unsigned bytes, and returns those in a word.
__device__ __forceinline__ uint32_t SaturatedBytes(Pack<int32_t, 4> values) {
  uint32_t word;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(word) : "r"(values.at[3]), "r"(values.at[2]));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(values.at[1]), "r"(values.at[0]));
  return word;
}

// The compiler does not fuse this product with a sum.
__device__ __forceinline__ double MultiplyDoubles(double a, double b) { return __dmul_rn(a, b); }
