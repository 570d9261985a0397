"""Describes how indices select elements of the data, for indexing.cuh."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from opgap.errors import OpgapError
from opgap.kernels.layout import MAX_AXES, StridedAxis, ceil_div, contiguous_strides, extent, layout
from opgap.kernels.planning import PACK_BYTES, Argument, Kernel, PlanBuilder, Tensor, index_bits
from opgap.kernels.structs import array, struct

THREADS = 256
_PER_BLOCK = 4 * THREADS


class WalkedAxis(NamedTuple):
    """This is an axis of the gathered output or of the updates."""

    size: int
    data_stride: int
    index_stride: int


@dataclass(frozen=True)
class Indexing:
    """The data and the indices are contiguous."""

    walked: Sequence[WalkedAxis]
    selected: Sequence[StridedAxis]
    """Each index of a tuple selects a position on one of these axes of the data."""
    indices: Tensor
    data_size: int
    slice_size: int = 1
    """A tuple selects this many neighbouring elements, which follow the walked axes."""
    parts: int = 1
    """The walk and the data both divide into this many equal parts, and each part of one meets only its counterpart."""

    @property
    def count(self) -> int:
        return math.prod(axis.size for axis in self.walked) * self.slice_size

    def grouped(self, factor: int) -> Self:
        """Count this many neighbours of a slice as one element."""
        return replace(
            self,
            walked=[axis._replace(data_stride=axis.data_stride // factor) for axis in self.walked],
            selected=[StridedAxis(size, stride // factor) for size, stride in self.selected],
            data_size=self.data_size // factor,
            slice_size=self.slice_size // factor,
        )

    def widest_word(self, *tensors: Tensor) -> int:
        """Return the bytes of the widest access that suits the slices of these tensors."""
        return math.gcd(PACK_BYTES, self.slice_size * tensors[0].dtype.itemsize, *(x.misalignment for x in tensors))

    def launch(
        self, plan: PlanBuilder, kernel: Kernel, blocks: int = 0, shared_bytes: int = 0, /, **given: Argument
    ) -> None:
        """The kernel's last parameters, after the given ones, are `indices` and `indexing`."""
        bits = index_bits(2 * self.count + _PER_BLOCK, self.data_size, self.indices.size)
        walked = [
            struct(extent=extent(size, bits), data_stride=data_stride, index_stride=index_stride)
            for size, data_stride, index_stride in self._merged()
        ]
        selected = [struct(length=size, stride=stride) for size, stride in self.selected]
        nothing = struct(rank=0, axes=array([struct(length=0, stride=0)], MAX_AXES))
        indexing = struct(
            count=self.count,
            index_bytes=self.indices.dtype.itemsize,
            walked=layout(walked),
            selected=layout(selected) if selected else nothing,
        )
        blocks = blocks or ceil_div(self.count, _PER_BLOCK)
        plan.launch(kernel, bits, blocks, THREADS, shared_bytes, **given, indices=self.indices, indexing=indexing)

    def _merged(self) -> list[WalkedAxis]:
        result: list[WalkedAxis] = []
        for axis in *self.walked, WalkedAxis(self.slice_size, 1, 0):
            if result and result[-1][1:] == (axis.size * axis.data_stride, axis.size * axis.index_stride):
                result[-1] = axis._replace(size=result[-1].size * axis.size)
            elif axis.size > 1:
                result.append(axis)
        return result or [WalkedAxis(1, 0, 0)]


def by_tuples(shape: tuple[int, ...], indices: Tensor, batch_axes: int = 0) -> tuple[Indexing, tuple[int, ...]]:
    """The last axis of `indices` holds the tuples. Also return the shape of all that they select."""
    if not 0 <= batch_axes < min(len(shape), len(indices.shape)) or shape[:batch_axes] != indices.shape[:batch_axes]:
        raise OpgapError(
            f"data of shape {list(shape)} and indices of shape {list(indices.shape)} "
            f"must each have an axis after {batch_axes} equal batch axes"
        )
    depth, strides = indices.shape[-1], contiguous_strides(shape)
    end = batch_axes + depth
    if end > len(shape):
        raise OpgapError(f"tuples of {depth} indices are too long for data of shape {list(shape)}")
    tuples = math.prod(indices.shape[batch_axes:-1])
    batch = WalkedAxis(math.prod(shape[:batch_axes]), math.prod(shape[batch_axes:]), tuples * depth)
    selected = list(map(StridedAxis, shape[batch_axes:end], strides[batch_axes:end]))
    walked = [batch, WalkedAxis(tuples, 0, depth)]
    indexing = Indexing(walked, selected, indices, math.prod(shape), math.prod(shape[end:]))
    return indexing, (*indices.shape[:-1], *shape[end:])


def along_axis(shape: tuple[int, ...], indices: Tensor, axis: int) -> Indexing:
    """Each index replaces its own position on this axis."""
    fits = len(indices.shape) == len(shape) and all(
        own <= size or k == axis for k, (own, size) in enumerate(zip(indices.shape, shape, strict=True))
    )
    if not fits:
        raise OpgapError(f"indices of shape {list(indices.shape)} do not fit in data of shape {list(shape)}")
    strides = contiguous_strides(shape)
    kept = [0 if k == axis else stride for k, stride in enumerate(strides)]
    walked = list(map(WalkedAxis, indices.shape, kept, contiguous_strides(indices.shape)))
    parts = math.prod(shape[:axis]) if indices.shape[:axis] == shape[:axis] else 1
    return Indexing(walked, [StridedAxis(shape[axis], strides[axis])], indices, math.prod(shape), parts=parts)
