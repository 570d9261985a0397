"""Which elements share a scale in QuantizeLinear and DequantizeLinear."""

from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.call import Call, Operand, normal_axes
from opgap.kernels.layout import ceil_div


class Granularity(NamedTuple):
    axis: int | None = None
    """None for one scale per tensor."""
    block: int | None = None
    """None for one scale per position of the axis."""

    def strides(self, parameter: Operand, rank: int) -> tuple[int, ...]:
        """A scale's or zero point's stride along each axis of x. On a blocked axis it is that of a block."""
        if self.block:
            return parameter.strides
        return tuple(parameter.strides[0] if axis == self.axis else 0 for axis in range(rank))


def granularity(call: Call) -> Granularity:
    x, scale, *zero = call.operands
    # ONNX's own node cases give a scalar scale a zero point of shape [1].
    if zero and zero[0].shape != scale.shape and not {zero[0].shape, scale.shape} <= {(), (1,)}:
        raise OpgapError(f"the zero point has shape {list(zero[0].shape)}, but the scale {list(scale.shape)}")
    block = call.attributes.get("block_size", 0)
    if block < 0:
        raise OpgapError(f"block_size {block} is negative")
    if scale.shape == () or (scale.shape == (1,) and not (block and len(x.shape) == 1)):
        return Granularity()
    if "axis" not in call.attributes or not x.shape:
        raise OpgapError(f"the scale must be a scalar, not of shape {list(scale.shape)}")
    (axis,) = normal_axes([call.attributes["axis"]], len(x.shape))
    length = x.shape[axis]
    expected = (*x.shape[:axis], ceil_div(length, block), *x.shape[axis + 1 :]) if block else (length,)
    if scale.shape != expected:
        how = f"blocks of {block} on axis {axis}" if block else f"axis {axis} with no blocks"
        raise OpgapError(
            f"for x of shape {list(x.shape)} and {how}, the scale must have shape {list(expected)}, "
            f"not {list(scale.shape)}"
        )
    return Granularity(axis, min(block, max(length, 1)) or None)
