// This copies from any layout to any other, a word at a time.
#include "layout.cuh"

struct CopyParams {
  uint64_t count;
  Layout<StridedAxis> target, source;
};

template <typename Word, typename Index>
__global__ void CopyKernel(Word* target, const Word* source, const CopyParams params) {
  const Index position = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
  if (position >= Index(params.count)) return;
  __stwb(target + params.target.Locate(position).offset, __ldg(source + params.source.Locate(position).offset));
}
