#pragma once

#include "layout.cuh"

// A flat input is one element, with a stride of 0. Or it has the output's layout and starts on a pack.
struct FlatLayout {
  uint64_t stride;
};

using StridedLayout = Layout<StridedAxis>;

template <int N, typename Word, typename Index>
__device__ __forceinline__ PackWord<Word, N> LoadInput(const Word* in, FlatLayout layout, Index first, Index count) {
  if (layout.stride) return LoadUpTo<N>(in, first, count);
  const Word word = __ldg(in);
  Pack<Word, N> pack;
#pragma unroll
  for (int j = 0; j < N; ++j) pack.at[j] = word;
  return SameBits<PackWord<Word, N>>(pack);
}

template <int N, typename Word, typename Index>
__device__ __forceinline__ PackWord<Word, N> LoadInput(const Word* in, const StridedLayout& layout, Index first,
                                                       Index) {
  return LoadStrided<N>(in, layout, first);
}

// A thread computes `Packs` packs of N elements, and issues all its loads before it uses any.
// Each input has its own layout, so a contiguous one keeps its wide loads beside a broadcast one.
template <typename InputLayout, int N, int Packs>
struct ElementwiseLoop {
  using LayoutType = InputLayout;
  static constexpr int kThreads = 256 / Packs, kPerBlock = kThreads * Packs * N;

  template <typename Word>
  struct Loaded {
    PackWord<Word, N> packs[Packs];

    __device__ Word At(int p, int j) const { return SameBits<Pack<Word, N>>(packs[p]).at[j]; }
  };

  // This is the position of the first element of the thread's pack `p`.
  template <typename Index>
  __device__ __forceinline__ static Index Start(int p) {
    const Index step = static_cast<Index>(blockDim.x) * N;
    return static_cast<Index>(blockIdx.x) * step * Packs + static_cast<Index>(threadIdx.x) * N + p * step;
  }

  template <typename Index>
  __device__ __forceinline__ static bool IsPast(Index count) {
    return Start<Index>(0) >= count;
  }

  template <typename Word, typename Index>
  __device__ __forceinline__ static Loaded<Word> Load(const Word* in, const InputLayout& layout, Index count) {
    Loaded<Word> loaded;
#pragma unroll
    for (int p = 0; p < Packs; ++p) loaded.packs[p] = LoadInput<N>(in, layout, Start<Index>(p), count);
    return loaded;
  }

  // An Op can Apply itself to one word of each input. `out` is aligned to N elements.
  template <typename Out, typename Index, typename Op, typename... Inputs>
  __device__ __forceinline__ static void Store(Out* out, Index count, const Op op, const Inputs... inputs) {
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      Pack<Out, N> results;
#pragma unroll
      for (int j = 0; j < N; ++j) results.at[j] = op.Apply(inputs.At(p, j)...);
      StoreUpTo(out, Start<Index>(p), count, results);
    }
  }
};

template <typename InputLayout, typename Op, int Inputs>
struct ElementwiseParams {
  uint64_t count;
  Op op;
  InputLayout layouts[Inputs];
};

template <typename Loop, typename Op, int Inputs>
using ParamsOf = ElementwiseParams<typename Loop::LayoutType, Op, Inputs>;

// Y, A, B and C are the words of the output and of the inputs.
template <typename Loop, typename Op, typename Y, typename A, typename Index>
__global__ void UnaryKernel(Y* y, const A* a, const ParamsOf<Loop, Op, 1> params) {
  const Index count = static_cast<Index>(params.count);
  if (Loop::IsPast(count)) return;
  Loop::Store(y, count, params.op, Loop::Load(a, params.layouts[0], count));
}

template <typename Loop, typename Op, typename Y, typename A, typename B, typename Index>
__global__ void BinaryKernel(Y* y, const A* a, const B* b, const ParamsOf<Loop, Op, 2> params) {
  const Index count = static_cast<Index>(params.count);
  if (Loop::IsPast(count)) return;
  Loop::Store(y, count, params.op, Loop::Load(a, params.layouts[0], count), Loop::Load(b, params.layouts[1], count));
}

template <typename Loop, typename Op, typename Y, typename A, typename B, typename C, typename Index>
__global__ void TernaryKernel(Y* y, const A* a, const B* b, const C* c, const ParamsOf<Loop, Op, 3> params) {
  const Index count = static_cast<Index>(params.count);
  if (Loop::IsPast(count)) return;
  Loop::Store(y, count, params.op, Loop::Load(a, params.layouts[0], count), Loop::Load(b, params.layouts[1], count),
              Loop::Load(c, params.layouts[2], count));
}
