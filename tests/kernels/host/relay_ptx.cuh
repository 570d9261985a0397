// Stands in for cuda/relay_ptx.cuh. Blocks run in order here, so a word that is not yet there never will be.
#pragma once

inline void publish(unsigned long long* slot, unsigned long long word) { __stwb(slot, word); }

inline unsigned long long peek(const unsigned long long* slot) {
  if (const unsigned long long word = __ldcg(slot)) return word;
  fault = fault ? fault : "a wait that never ends";
  return ~0ull;
}
