"""Dropout: the host half of cuda/dropout.cu."""

import math
import secrets
from dataclasses import replace
from enum import IntEnum
from typing import Any

import ml_dtypes
import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import elementwise
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.copying import copy
from opgap.kernels.device import DeviceArray
from opgap.kernels.fields import holding
from opgap.kernels.launch import Filling, Launch, Output, structure

_BOOL_MASK_SINCE = 10
_DEFAULT_RATIO = 0.5
_TABLE_BYTES = 512


class _Mask(IntEnum):
    NONE = 0
    BOOLS = 1
    NUMBERS = 2


def _scalar(call: Call, name: str, default: float) -> float:
    value = call.values.get(name, np.array(default))
    if value.size != 1:
        raise OpgapError(f"{name} must be one value, not of shape {list(value.shape)}")
    return float(value.item())


def _dropped_share(call: Call) -> float:
    """Outside training it is 0, whatever the ratio."""
    if "is_test" in call.attributes:
        is_training, ratio = not call.attributes["is_test"], float(call.attributes["ratio"])
    else:
        is_training, ratio = bool(_scalar(call, "training_mode", False)), _scalar(call, "ratio", _DEFAULT_RATIO)
    if is_training and not 0 <= ratio < 1:
        raise OpgapError(f"ratio must lie in [0, 1), not {ratio}")
    return ratio if is_training else 0


@np.errstate(invalid="ignore")
def _table(dtype: np.dtype[Any], scale: float) -> list[int]:
    """What each float8 code becomes when it is dropped, and when it is kept. Finite values saturate."""
    if dtype.itemsize > 1:
        return [0] * (_TABLE_BYTES // 8)
    values, most = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float64), float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    kept = np.where(np.isfinite(values), (values * scale).clip(-most, most), values)
    return [int(field) for field in np.concatenate([values * 0, kept]).astype(dtype).view(np.uint64)]


def dropout(call: Call) -> Plan:
    (x,), ratio = call.operands, _dropped_share(call)
    mask = _Mask.NONE if call.outputs == 1 else _Mask.BOOLS if call.version >= _BOOL_MASK_SINCE else _Mask.NUMBERS
    outputs = Output(x.shape, x.dtype), Output(x.shape, np.dtype(bool) if mask is _Mask.BOOLS else x.dtype)
    if not ratio and not mask:
        return Filling(outputs[:1], copy)

    scale, one = 1 / (1 - ratio), int(np.ones((), x.dtype).view(f"u{x.dtype.itemsize}"))
    threshold = min(math.ceil(ratio * 2**32), 2**32 - 1)
    fields = [mask, one, threshold, holding(scale, np.float64), *_table(x.dtype, scale)]
    element = elementwise.FLOAT_FORMATS.get(x.dtype.name, "Float8")
    kernel = elementwise.kernel("dropout.cu", "drop_out", element, x.dtype.itemsize)
    launch = elementwise.plan(kernel, call.operands, x.shape, x.dtype, fields)
    if isinstance(launch, Launch) and element == "Float8":
        launch = replace(launch, shared_bytes=_TABLE_BYTES)
    seed = call.attributes.get("seed") if ratio else 0
    fixed = None if seed is None else structure([seed])

    def fill(*arrays: DeviceArray) -> None:
        """With no mask, the output stands in for it and the kernel does not write it as one."""
        launch(*arrays[-2:], structure([secrets.randbits(64)]) if fixed is None else fixed, out=arrays[0])

    return Filling(outputs[: call.outputs], fill)


OPERATORS = {"Dropout": Operator(dropout, frozenset({"ratio", "training_mode"}), versions=(1, 6, 7, 10, 12, 13, 22))}
