// This stands in for ops/elementwise/subnormal_ptx.cuh. The host flushes no subnormal.
#pragma once

inline bool IsLess(float a, float b) { return a < b; }
inline bool IsAtMost(float a, float b) { return a <= b; }
inline float RoundedUp(float value) { return ceilf(value); }
inline float RoundedDown(float value) { return floorf(value); }
inline float Narrow(double value) { return float(value); }
