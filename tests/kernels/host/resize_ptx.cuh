// Stands in for cuda/resize_ptx.cuh, which a host compiler cannot read.
#pragma once

inline void add_with_carry(int& whole, unsigned long long& fraction, int whole_step, unsigned long long step) {
  fraction += step;
  whole = unsigned(whole) + whole_step + (fraction < step);
}
