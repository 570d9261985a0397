"""The samples and workloads of an elementwise device function follow from its schema."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgap.kernels.functions import SHIPPED, SUFFIX, DeviceFunction
from opgap.opinfo.core import oracle
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, new_kernel_sample
from opgap.opinfo.core.sweeps import Draw, integer_boundaries
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, is_integer, ones
from opgap.opinfo.core.workloads import NETWORKS, SQUARE, Tensor, Workload
from opgap.registry import dtypes
from opgap.registry.model import element_name
from opgap.registry.schemas import Schema

_SWEEP_RANGES = ((-8, 8), (-1, 1), (1, 20), (-0.05, 0.05), (-80, 80))
_TIMED_TYPES = ("float", "float16", "int32", "bool")
_REALS = (-2.5, -0.75, 0.25, 0.5, 1.25, 3, 2, 5, 1.5, 4, 0, 0.875, -0.125, 0.75)
_INTEGERS = (12, 7, 5, 9, 3, 6)
_SECOND_INPUT = (2, 3, 1)
_FLOAT_ATTRIBUTES = (0.5, 1.5, 0.25, 2.0, 0.75, 3.0, 1.25, 2.5)


def function_opinfo(declared: OpInfo | None, function: DeviceFunction) -> OpInfo:
    """A declared record keeps its reference and its networks' shapes. Other rows suit another kernel.

    It keeps its sweep only if that was written for a device function, which takes a subnormal for zero.
    """
    info = declared or OpInfo(function.op, accuracy=Accuracy.ACTIVATION)
    opgap_has_one = (SHIPPED / f"{function.op}{SUFFIX}").exists()
    sweep = info.sweep if info.sweep and opgap_has_one else partial(function_sweep, special=False)
    if not opgap_has_one and info.accuracy is Accuracy.ELEMENTWISE:
        info = replace(info, accuracy=Accuracy.ACTIVATION)
    workloads = [*_workloads(info, function), *(one for one in info.workloads if one.set == NETWORKS)]
    # A user's plain formula may overflow far outside the values of any model, which should not stop the patch.
    return replace(
        info, sweep=sweep, is_hard_by_default=function.is_shipped, workloads=workloads, new_kernel_samples=_samples
    )


def function_sweep(draw: Draw, *, special: bool = True) -> Sample:
    """This suits any function of one or two inputs. The ranges take turns, as many are defined on only some."""
    shape, (low, high) = draw.shape(), _SWEEP_RANGES[draw.number % len(_SWEEP_RANGES)]
    shapes = [shape, *(draw.broadcastable(shape) for _ in draw.schema.inputs[1:])]
    shapes = draw.choice(shapes, shapes[::-1])
    attributes: dict[str, Any] = {
        name: 1 if one.type == "int" else draw.choice(0.25, 1.5, 3.0)
        for name, one in draw.schema.attributes.items()
        if one.required or (one.type == "float" and draw.choice(True, True, False))
    }
    inputs = [draw.array(i, own, low, high, special=special) for i, own in enumerate(shapes)]
    if special and is_integer(inputs[0].dtype):
        draw.sprinkle(inputs[0], integer_boundaries(inputs[0].dtype))
    return draw.node(*inputs, **attributes)


def _required_attributes(schema: Schema) -> dict[str, Any]:
    return {name: 1 for name, one in schema.attributes.items() if one.required}


def _workloads(info: OpInfo, function: DeviceFunction) -> Iterator[Workload]:
    """A function is timed in the first two common types that it takes, or else in one other."""
    schema = function.versions[-1]
    allowed = schema.constraints[schema.inputs[0].type] & {one.tensor for one in dtypes.STANDARD}
    names = [name for name in _TIMED_TYPES if f"tensor({name})" in allowed][:2] or [element_name(min(allowed))]
    for element in (dtypes.BY_NAME[name] for name in names):
        low, high = info.input_range or {"float": (-8, 8), "bool": (0, 1)}.get(element.kind, (1, 100))
        inputs = [Tensor(element.numpy_name, SQUARE, low, high, seed=seed) for seed in range(function.arity)]
        torch = info.torch or partial(_torch_function, info.op)
        yield Workload(info.op, str(inputs[0]), inputs, _required_attributes(schema), opset=schema.version, torch=torch)


def _torch_function(op: str, torch: Any) -> Any:
    """Returns PyTorch's operator of the same name. The spot check shows whether it computes the same function."""
    for library in (torch.nn.functional, torch):
        for name in dir(library):
            if name.replace("_", "") == op.lower() and "_" not in (name[0], name[-1]):
                return getattr(library, name)
    return None


def _samples(schema: Schema, element: str) -> dict[str, Sample | None]:
    """The plain sample has six values at which the function is finite. A second input is broadcast."""
    # Each float differs from its default and from the others, so a test fails if one is not passed on.
    names = [name for name, one in schema.attributes.items() if one.type == "float"]
    attributes = _required_attributes(schema) | dict(zip(names, _FLOAT_ATTRIBUTES, strict=False))

    def sample(first: Any, second: Any = _SECOND_INPUT) -> Sample:
        return new_kernel_sample(schema, element, *[first, second][: len(schema.inputs)], **attributes)

    values: Array = np.array({"float": _REALS, "bool": (1, 0) * 3}.get(dtypes.BY_NAME[element].kind, _INTEGERS))
    second = (1, 0, 0) if element == "bool" else _SECOND_INPUT
    tried = oracle.answer(sample(values[:, None], second))
    finite = values[np.isfinite(tried.sample.expected[0].astype(np.float64)).all(1)] if tried else ()
    samples = {"": sample(np.resize(finite, (2, 3)), second) if len(finite) else None}
    if len(schema.inputs) > 1:
        samples["same shapes"] = sample(_INTEGERS[:3])
    return samples | {"empty": sample(ones(0, 3))}
