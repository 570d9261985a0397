"""Reads the scalar inputs and the output type that the operators of this family have."""

from typing import Any

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.planning import Node
from opgap.registry import dtypes


def scalar(node: Node, name: str, default: int | None = None) -> Any:
    """Return a host input as a Python number, or `default` if it is omitted."""
    return node.number(name) if name in node.host_inputs else default


def at_least(least: int, name: str, value: int) -> int:
    if value < least:
        raise OpgapError(f"{name} must be at least {least}, not {value}")
    return value


def output_type(node: Node) -> np.dtype[Any]:
    dtype = node.dtype("output_datatype")
    if dtypes.of(dtype).kind not in ("float", "int", "uint"):
        raise OpgapError(f"output_datatype must be a type of real numbers, not {dtypes.of(dtype).name}")
    return dtype
