// A product walks several tensors along the same axes. joint_axes.py fills in these structs.
#pragma once

#include "common.cuh"

// These name the tensors of y = a b. Only a quantized product has the later ones.
enum Operand { kA, kB, kY, kAZero, kBZero, kAScale, kBScale, kBias };
constexpr int kPlainOperands = kY + 1, kQuantizedOperands = kBias + 1;

template <int Operands> struct JointAxis {
  Extent extent;
  int64_t strides[Operands];
};

template <int Operands, int MaxAxes> struct JointLayout {
  uint64_t rank;
  JointAxis<Operands> axes[MaxAxes];  // The innermost comes first.

  // This gives each operand's offset. Positions past the end wrap around, so reading for them is harmless.
  template <typename Index> __device__ __forceinline__ Pack<Index, Operands> Locate(Index position) const {
    Pack<Index, Operands> offsets{};
    const auto add = [&](const JointAxis<Operands>& axis) {
      const Index along = axis.extent.Take(position);
#pragma unroll
      for (int j = 0; j < Operands; ++j) offsets.at[j] += along * Index(axis.strides[j]);
    };
    add(axes[0]);
#pragma unroll 1
    for (int k = 1; k < int32_t(rank); ++k) add(axes[k]);
    return offsets;
  }
};

// A grid has a block for each tile of each matrix of a batch.
struct TileGrid {
  Extent inner, outer;
  uint64_t rows_are_inner;

  // Take leaves the number of the matrix in `block`.
  __device__ __forceinline__ void Take(int32_t& block, int32_t& row, int32_t& column) const {
    const int32_t first = inner.Take(block), second = outer.Take(block);
    row = rows_are_inner ? first : second, column = rows_are_inner ? second : first;
  }
};
