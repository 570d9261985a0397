// From any layout to any other, a word at a time. Only an awkward input or `out` needs it.
#include "elementwise.cuh"

template <class Word, class Index> __global__ void copy_words(Word* to, const Word* from, const Elementwise<2> plan) {
  const Index position = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (position >= Index(plan.count)) return;
  __stwb(to + plan.layouts[0].source(position).offset, __ldg(from + plan.layouts[1].source(position).offset));
}
