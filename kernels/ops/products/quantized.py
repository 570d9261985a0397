"""Holds the tensors of a quantized product, as quantized.cuh reads them."""

from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.planning import Tensor
from opgap.kernels.structs import Struct, struct

_SCALE_TYPES = "float", "float16", "bfloat16"


class Operands(NamedTuple):
    """These are the first parameters of each quantized kernel, in order. A convolution's weights are `a`."""

    y: Tensor
    a: Tensor
    b: Tensor
    a_zero: Tensor | None = None
    b_zero: Tensor | None = None
    y_zero: Tensor | None = None
    a_scale: Tensor | None = None
    b_scale: Tensor | None = None
    y_scale: Tensor | None = None
    bias: Tensor | None = None

    @property
    def formats(self) -> Struct:
        signs = {f"{name}_is_signed": int(getattr(self, name).element.name == "int8") for name in "aby"}
        return struct(**signs, scale_type=_SCALE_TYPES.index(self.y_scale.element.name) if self.y_scale else 0)

    def step(self, name: str) -> int:
        """Return the stride of a vector, or 0 for a scalar and for an omitted tensor."""
        vector: Tensor | None = getattr(self, name)
        return vector.strides[0] if vector and vector.shape else 0


def scalar(name: str, x: Tensor | None) -> Tensor | None:
    """Return a view with no axes of a scale or a zero point that must have one element."""
    if x and x.size != 1:
        raise OpgapError(f"{name} must have one element, not the shape {list(x.shape)}")
    return x and x._replace(shape=(), byte_strides=())
