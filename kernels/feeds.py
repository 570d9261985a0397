"""Matches the arrays that a caller gives the backend to the inputs of a graph."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.registry import dtypes

Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any]
"""Inputs are given by name or in order. A single one may be given on its own."""


def by_name(inputs: Inputs, required: Sequence[str], known: Collection[str]) -> dict[str, NDArray[Any]]:
    if not isinstance(inputs, Mapping):
        arrays = [inputs] if isinstance(inputs, np.ndarray | np.generic) else inputs
        if len(arrays) != len(required):
            raise OpgapError(f"expected the inputs {list(required)}, but {len(arrays)} were given")
        inputs = dict(zip(required, arrays, strict=True))
    if not set(required) <= inputs.keys() <= set(known):
        raise OpgapError(f"expected the inputs {list(required)}, not {list(inputs)}")
    return {name: np.asarray(array) for name, array in inputs.items()}


def check_feed(name: str, array: NDArray[Any], declared: onnx.TypeProto) -> None:
    """Require the element type that the graph declares, and the rank and lengths where it gives them."""
    if not declared.HasField("tensor_type"):
        raise UnsupportedError(f"input {name} is not a tensor, which is unsupported")
    actual, expected = dtypes.of(array.dtype), onnx.TensorProto.DataType.Name(declared.tensor_type.elem_type).lower()
    if actual.name != expected:
        raise OpgapError(f"input {name} is {actual.tensor}, but the model declares tensor({expected})")
    if not declared.tensor_type.HasField("shape"):
        return
    lengths = [dim.dim_value if dim.dim_value > 0 else None for dim in declared.tensor_type.shape.dim]
    if len(lengths) != array.ndim or any(m not in (None, n) for m, n in zip(lengths, array.shape, strict=True)):
        raise OpgapError(f"input {name} has shape {list(array.shape)}, but the model declares {lengths}")
