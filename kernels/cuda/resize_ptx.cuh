// Resize's inline PTX. The host tests supply their own <resize_ptx.cuh>.
#pragma once

// fraction += step, and the carry into `whole`: half the instructions of the same in C++.
__device__ __forceinline__ void add_with_carry(int& whole, unsigned long long& fraction, int whole_step,
                                               unsigned long long step) {
  asm("add.cc.u64 %1, %1, %3; addc.s32 %0, %0, %2;" : "+r"(whole), "+l"(fraction) : "r"(whole_step), "l"(step));
}
