#pragma once

#include "marks.cuh"

// An Ordering gives each element an unsigned key that sorts as the element does. Both zeros have one key, and so do
// all NaNs, which come last.
struct Ordering {
  uint64_t sign;      // An unsigned type has none.
  uint64_t infinity;  // An integer type has none.

  template <typename Word>
  __device__ __forceinline__ Word Key(Word word) const {
    const Word top = static_cast<Word>(sign), magnitude = word & ~top;
    if (!infinity) return word ^ top;
    if (magnitude > static_cast<Word>(infinity)) return static_cast<Word>(~0ull);
    return word & top ? top - magnitude : top + magnitude;
  }
};

// The tensor has `count` slices along its middle axis. They compare as words do in a dictionary.
struct Slices {
  uint64_t outer, count, inner;
  Ordering ordering;

  // The result is negative, zero or positive, as the first slice is less than, equal to or greater than the second.
  template <typename Word, typename Index>
  __device__ __forceinline__ int Compare(const Word* x, Index one, Index other) const {
    const Index length = static_cast<Index>(inner);
    for (Index row = 0; row < static_cast<Index>(outer); ++row, x += count * inner) {
      for (Index i = 0; i < length; ++i) {
        const Word a = ordering.Key(__ldg(x + one * length + i)), b = ordering.Key(__ldg(x + other * length + i));
        if (a != b) return a < b ? -1 : 1;
      }
    }
    return 0;
  }
};
