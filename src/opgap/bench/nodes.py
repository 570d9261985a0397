"""A workload, and how to describe one for each operator."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

from opgap.bench.tensors import Shape, Tensor
from opgap.conformance.samples import Sample, sample

OPSET = 22
SQUARE = (8192, 8192)
AMPLITUDE = 100
"""Floating data lies within this distance of zero."""


@dataclass(frozen=True)
class Workload:
    """One node on random data."""

    op: str
    detail: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    attributes: Mapping[str, Any] = field(default_factory=dict)
    scales: tuple[float, ...] = ()
    """Resize's factor for each axis."""
    constants: Mapping[int, NDArray[Any] | None] = field(default_factory=dict)
    """The node's other inputs, by position: on the host, or None if omitted."""
    more: tuple[Tensor, ...] = ()
    """Further outputs. They are timed, and conformance checks them."""
    opset: int = OPSET
    torch: Callable[[Any], Callable[..., Any] | None] | None = None
    """Given the module, PyTorch's own operator as a function of `inputs`."""
    answer: Callable[["Workload"], Any] | None = None
    """A `reference.Sample`, where the two ends of the first axis cannot be worked out alone."""
    moved: int = 0
    """The bytes that a kernel must move, if that is not each tensor once."""

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.output, *self.more

    def arguments(
        self, data: Iterable[Any], constant: Callable[[NDArray[Any]], Any] = lambda value: value
    ) -> list[Any]:
        """The node's inputs in order, with `data` standing for `inputs`."""
        merged = list(data)
        for position, value in sorted(self.constants.items()):
            merged.insert(position, None if value is None else constant(value))
        return merged

    @property
    def name(self) -> str:
        return f"{self.op} {self.detail}"


def resize(
    mode: str, type: str, shape: Shape, scale: float, *, antialias: bool = False, last: bool = False
) -> Workload:
    """Scales every axis but the batch and the channels, which are the second axis or the `last`."""
    spatial = (scale,) * (len(shape) - 2)
    scales = (1, *spatial, 1) if last else (1, 1, *spatial)
    attributes: dict[str, object] = {"mode": mode}
    if mode == "nearest":
        attributes |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if antialias:  # With these the filter is PyTorch's, so that every runner computes the same function.
        attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    detail = f"{mode}{' antialias' * antialias} {type} {spelled(shape)}{' channels-last' * last} x{scale}"
    lengths = tuple(math.floor(length * factor) for length, factor in zip(shape, scales, strict=True))
    constants = {1: None, 2: np.array(scales, np.float32)}
    return Workload("Resize", detail, (_data(type, shape),), Tensor(type, lengths), attributes, scales, constants)


def rounding(type: str, shape: Shape) -> Workload:
    return Workload("Round", f"{type} {spelled(shape)}", (_data(type, shape),), Tensor(type, shape))


def equal(type: str, shape: Shape, other: Shape) -> Workload:
    """Few distinct values, so that many pairs are equal."""
    inputs = tuple(Tensor(type, each, 0, 3, whole=True, seed=seed) for seed, each in enumerate((shape, other)))
    return Workload("Equal", f"{type} {spelled(shape)} and {spelled(other)}", inputs, Tensor("bool", shape))


def quantize(real: str, narrow: str, shape: Shape, axis: int | None = None, block: int = 0) -> Workload:
    how, parameters, attributes = _quantization(real, narrow, shape, axis, block)
    inputs = (_data(real, shape), *parameters)
    return Workload("QuantizeLinear", f"{real} to {narrow} {how}", inputs, Tensor(narrow, shape), attributes)


def dequantize(narrow: str, real: str, shape: Shape, axis: int | None = None, block: int = 0) -> Workload:
    how, parameters, attributes = _quantization(real, narrow, shape, axis, block)
    inputs = (_data(narrow, shape), *parameters)
    return Workload("DequantizeLinear", f"{narrow} to {real} {how}", inputs, Tensor(real, shape), attributes)


def limits(tensor: Tensor) -> tuple[int, int]:
    """Where a quantized type saturates."""
    info = ml_dtypes.finfo(tensor.dtype) if tensor.floating else ml_dtypes.iinfo(tensor.dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def as_sample(workload: Workload, data: Iterable[NDArray[Any]]) -> Sample:
    arguments = workload.arguments(data)
    return sample(workload.op, workload.name, workload.opset, arguments, len(workload.outputs), **workload.attributes)


def model(workload: Workload) -> onnx.ModelProto:
    """The node as a model, with its constants as initializers."""
    data, results = (
        [np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape) for tensor in side]
        for side in (workload.inputs, workload.outputs)
    )
    node = as_sample(workload, data)
    constants = {node.node.input[at]: value for at, value in workload.constants.items() if value is not None}
    inputs = {name: value for name, value in node.inputs.items() if name not in constants}
    result = replace(node, inputs=inputs, outputs=dict(zip(node.node.output, results, strict=True))).model(
        workload.opset
    )
    result.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    return result


def _data(type: str, shape: Shape) -> Tensor:
    blank = Tensor(type, shape)
    return Tensor(type, shape, *((-AMPLITUDE, AMPLITUDE) if blank.floating else limits(blank)))


def _quantization(
    real: str, narrow: str, shape: Shape, axis: int | None, block: int
) -> tuple[str, tuple[Tensor, Tensor], dict[str, int]]:
    """The words, the scale and zero point, and the attributes. The data fills the range, and a little saturates."""
    each: Shape
    if axis is None:
        how, each, attributes = "per tensor", (), {}
    elif block:
        each = (*shape[:axis], shape[axis] // block, *shape[axis + 1 :])
        how, attributes = f"blocks of {block} on axis {axis}", {"axis": axis, "block_size": block}
    else:
        how, each, attributes = f"axis {axis}", (shape[axis],), {"axis": axis}
    blank = Tensor(narrow, each)
    low, high = limits(blank)
    step, middle, spread = 2 * AMPLITUDE / (high - low), (low + high + 1) // 2, 0 if blank.floating else 2
    scale = Tensor(real, each, 0.8 * step, 1.4 * step, seed=1)
    zero = Tensor(narrow, each, middle - spread, middle + spread, seed=2)
    return f"{spelled(shape)} {how}", (scale, zero), attributes


def spelled(shape: Shape) -> str:
    return f"[{','.join(map(str, shape))}]"
