"""Reads the scalar inputs and the output type that the operators of this family have."""

from typing import Any

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.planning import Node
from opgap.registry import dtypes


def scalar(node: Node, name: str, default: int | None = None) -> Any:
    """Return a host input as a Python number. Exporters also write a scalar as a list of one."""
    value = node.host_inputs.get(name)
    if value is not None and value.size != 1:
        raise OpgapError(f"{name} must be one value, not of shape {list(value.shape)}")
    return default if value is None else value.item()


def at_least(least: int, name: str, value: int) -> int:
    if value < least:
        raise OpgapError(f"{name} must be at least {least}, not {value}")
    return value


def output_type(node: Node) -> np.dtype[Any]:
    dtype = node.dtype("output_datatype")
    if dtypes.of(dtype).kind not in ("float", "int", "uint"):
        raise OpgapError(f"output_datatype must be a type of real numbers, not {dtypes.of(dtype).name}")
    return dtype
