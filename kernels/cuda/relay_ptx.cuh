// A word that one block leaves for others of the same launch. The host tests supply their own <relay_ptx.cuh>.
#pragma once

__device__ __forceinline__ void publish(unsigned long long* slot, unsigned long long word) {
  asm volatile("st.volatile.global.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
}

// Zero until it is published.
__device__ __forceinline__ unsigned long long peek(const unsigned long long* slot) {
  unsigned long long word;
  asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
  return word;
}
