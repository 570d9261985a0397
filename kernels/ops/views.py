"""Squeeze, Unsqueeze and BitCast. Adding or dropping axes of length 1 never makes `reshape` copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import device, packed
from opgap.kernels.call import Call, Operator, Plan, named_dtype, normal_axes
from opgap.kernels.device import DeviceArray

_NEGATIVE_AXES_SINCE = 11


@dataclass(frozen=True)
class _View:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_packed: bool

    def __call__(self, *inputs: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        """A view ignores `out`: the dispatcher copies it there."""
        return packed.trusted(inputs[0], self.shape, self.dtype) if self.is_packed else inputs[0].reshape(self.shape)


class _Relabelled(_View):
    def __call__(self, *inputs: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        if self.is_packed:
            return super().__call__(*inputs)
        return device.cupy().ndarray(self.shape, self.dtype, inputs[0].data, inputs[0].strides)


def bit_cast(call: Call) -> Plan:
    (x,), dtype = call.operands, named_dtype(call, "to")
    widths = [packed.PACKED_BITS.get(each, each.itemsize * 8) for each in (x.dtype, dtype)]
    if widths[0] != widths[1] or dtype.kind == "O":
        raise OpgapError(f"{x.dtype} has {widths[0]} bits, so it cannot be read as {dtype}")
    return _Relabelled(x.shape, dtype, x.is_packed)


def squeeze(call: Call) -> Plan:
    (x,) = call.operands
    shape = x.shape
    given = _given_axes(call)
    if given is None:
        given = [axis for axis, size in enumerate(shape) if size == 1]
    axes = normal_axes(given, len(shape), allow_negative=call.version >= _NEGATIVE_AXES_SINCE)
    if any(shape[axis] != 1 for axis in axes):
        raise OpgapError(f"axes {given} of shape {list(shape)} are not all of length 1")
    return _View(tuple(size for axis, size in enumerate(shape) if axis not in axes), x.dtype, x.is_packed)


def unsqueeze(call: Call) -> Plan:
    (x,) = call.operands
    shape = list(x.shape)
    given = _given_axes(call) or []
    for axis in sorted(
        normal_axes(given, len(shape) + len(given), allow_negative=call.version >= _NEGATIVE_AXES_SINCE)
    ):
        shape.insert(axis, 1)
    return _View(tuple(shape), x.dtype, x.is_packed)


def _given_axes(call: Call) -> list[int] | None:
    """From the input, or from the attribute that older versions have. An empty list is not an omitted one."""
    if "axes" not in call.values:
        attribute = call.attributes.get("axes")
        return None if attribute is None else list(attribute)
    axes = call.values["axes"]
    # Exporters write one axis as a scalar, and ONNX's own function bodies do too.
    if axes.ndim > 1:
        raise OpgapError(f"axes must be a list, not of shape {list(axes.shape)}")
    return [int(axis) for axis in axes.flat]


OPERATORS = {
    "BitCast": Operator(bit_cast, reads_data=False, versions=(26,)),
    "Squeeze": Operator(squeeze, frozenset({"axes"}), reads_data=False),
    "Unsqueeze": Operator(unsqueeze, frozenset({"axes"}), reads_data=False),
}
