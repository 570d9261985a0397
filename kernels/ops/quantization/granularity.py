"""Works out which elements share a scale in QuantizeLinear and DequantizeLinear."""

from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div
from opgap.kernels.planning import Node, Tensor, normal_axes


class Granularity(NamedTuple):
    axis: int | None = None
    """This is None if the whole tensor has one scale."""
    block: int | None = None
    """This is None if each position along the axis has its own scale."""

    def strides(self, parameter: Tensor, rank: int) -> tuple[int, ...]:
        """Return a scale's or zero point's stride along each axis of x. On a blocked axis it is that of a block."""
        if self.block:
            return parameter.strides
        return tuple(parameter.strides[0] if axis == self.axis else 0 for axis in range(rank))


def granularity(node: Node) -> Granularity:
    x, scale, zero = node.inputs[0], node.inputs[1], node.inputs.get(2)
    # ONNX's own node cases give a scalar scale a zero point of shape [1].
    if zero and zero.shape != scale.shape and not {zero.shape, scale.shape} <= {(), (1,)}:
        raise OpgapError(f"the zero point has shape {list(zero.shape)}, but the scale {list(scale.shape)}")
    block = node.attributes.get("block_size", 0)
    if block < 0:
        raise OpgapError(f"block_size {block} is negative")
    if scale.shape == () or (scale.shape == (1,) and not (block and len(x.shape) == 1)):
        return Granularity()
    if "axis" not in node.attributes or not x.shape:
        raise OpgapError(f"the scale must be a scalar, not of shape {list(scale.shape)}")
    (axis,) = normal_axes([node.attributes["axis"]], len(x.shape))
    length = x.shape[axis]
    expected = (*x.shape[:axis], ceil_div(length, block), *x.shape[axis + 1 :]) if block else (length,)
    if scale.shape != expected:
        how = f"blocks of {block} on axis {axis}" if block else f"axis {axis} with no blocks"
        raise OpgapError(
            f"for x of shape {list(x.shape)} and {how}, the scale must have shape {list(expected)}, "
            f"not {list(scale.shape)}"
        )
    return Granularity(axis, min(block, max(length, 1)) or None)
