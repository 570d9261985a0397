// The host tests supply their own <address_ptx.cuh>.
#pragma once

// Hides how a pointer was made. The compiler would otherwise add up its parts again, in 64 bits, for every load.
template <class T> __device__ __forceinline__ const T* settled(const T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}
