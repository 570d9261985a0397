"""Squeeze and Unsqueeze. Adding or dropping axes of length 1 never makes `reshape` copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import packed
from opgap.kernels.call import Call, Plan, normal_axes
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
