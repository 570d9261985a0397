"""These operators compute each output element from the input elements at the same position."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from opgap.opinfo import pointwise_sweeps
from opgap.opinfo.core.broadcasting import VARIADIC_BROADCASTS_SINCE, listed, variadic_shapes
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case, new_kernel_sample
from opgap.opinfo.core.spot_checks import by_elements
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, floats, ones
from opgap.opinfo.core.workloads import (
    ODD_SQUARE,
    SQUARE,
    STANDARD,
    VARIED,
    Shape,
    Tensor,
    Workload,
    full_range,
    functional,
    in_network,
    in_set,
    shape_text,
)
from opgap.opinfo.device_functions import function_sweep
from opgap.registry.schemas import Schema

_MEAN_INPUT_COUNTS = (2, 3, 1, 4, 2, 9, 5, 17)


def function_record(
    op: str, formula: Callable[..., Array], accuracy: Accuracy = Accuracy.ELEMENTWISE, **fields: Any
) -> OpInfo:
    """The formula runs in float64. ONNX's reference rounds Elu's family midway, and gives NaN for their infinities."""

    def reference(sample: Sample) -> list[Array]:
        attributes = {name: value for name, value in sample.settings.items() if isinstance(value, float | str)}
        return [np.asarray(formula(sample.operands[0].astype(np.float64), **attributes))]

    plain = OpInfo(op, reference=reference, accuracy=accuracy, sweep=function_sweep, draws=10)
    return replace(plain, **{"hard_sweep": pointwise_sweeps.function, **fields})


def _elu(x: Array, alpha: float, gamma: float = 1, stretch: float = 1) -> Array:
    return np.asarray(gamma * np.where(x > 0, x, alpha * np.expm1(x / stretch)))


def round_workload(type: str, shape: Shape) -> Workload:
    x = full_range(type, shape)
    # The result is cast, because CuPy widens bfloat16.
    return Workload(
        "Round", str(x), [x], expression=lambda xp, cast: lambda x: cast(xp.round(x), type), spot_check=by_elements
    )


def _mean_sweep(draw: Draw) -> Sample:
    shapes = variadic_shapes(draw, _MEAN_INPUT_COUNTS[draw.number])
    # Only one input has the extremes, as the specification does not say whether a sum of two may overflow.
    extreme = draw.integer(0, len(shapes) - 1)
    return draw.node(*(draw.array(0, own, special=number == extreme) for number, own in enumerate(shapes)))


def _mean(sample: Sample) -> list[Array]:
    """ONNX's reference adds in place, so its first input cannot broadcast, and it rounds each sum."""
    return [np.asarray(sum(x.astype(np.float64) for x in sample.operands) / len(sample.operands))]


def _mean_workload(type: str, *shapes: Shape) -> Workload:
    inputs = [Tensor(type, shape, 1, 8, seed=seed) for seed, shape in enumerate(shapes)]
    detail = f"{type} {len(shapes)} of {shape_text(shapes[0])}" if len(set(shapes)) == 1 else listed(inputs)
    return Workload("Mean", detail, inputs, torch=lambda torch: lambda *xs: reduce(torch.add, xs) / len(xs))


def _mean_samples(schema: Schema, element: str) -> dict[str, Sample]:
    sample = partial(new_kernel_sample, schema, element)
    samples = {"": sample([3, 0, 2], [1, 3, 4], [2, 6, -9])}
    if schema.version >= VARIADIC_BROADCASTS_SINCE:
        samples["broadcast"] = sample([[3], [6]], [0, 3, 9], [[[3]], [[-3]]])
    return samples | {
        "one input": sample([1, 2, 3]),
        "ten inputs": sample(*([number, number * number] for number in range(10))),
        "empty": sample(ones(0, 3), ones(0, 3)),
    }


_LARGE_FLOAT16 = array("float16", [60000, -60000])

OPINFOS = [
    function_record("Acos", np.arccos, input_range=(-1, 1)),
    function_record("Acosh", np.arccosh, input_range=(1, 100)),
    function_record("Asin", np.arcsin, input_range=(-1, 1)),
    function_record("Asinh", np.arcsinh),
    function_record("Atan", np.arctan),
    function_record("Atanh", np.arctanh, input_range=(-0.99, 0.99)),
    function_record("Celu", lambda x, alpha: _elu(x, alpha, stretch=alpha), Accuracy.ACTIVATION),
    function_record("Cosh", np.cosh),
    function_record(
        "Elu",
        _elu,
        Accuracy.ACTIVATION,
        workloads=[
            in_network(network, Workload("Elu", str(x), [x], torch=functional("elu")))
            for network, x in [
                ("Monodepth2", Tensor("float32", (1, 32, 96, 320))),
                ("EnCodec", Tensor("float16", (1, 64, 24000))),
            ]
        ],
    ),
    function_record("Selu", _elu, Accuracy.ACTIVATION),
    function_record("Sinh", np.sinh),
    function_record("Tan", np.tan),
    function_record(
        "ThresholdedRelu",
        lambda x, alpha: np.where(x > alpha, x, 0),
        Accuracy.EXACT,
        torch=functional("threshold", 1.0, 0.0),
    ),
    OpInfo(
        "Round",
        accuracy=Accuracy.COPY,
        sweep=lambda draw: draw.node(draw.array(0, draw.shape())),
        draws=24,
        hard_sweep=pointwise_sweeps.function.with_options(values=("ties", "limits", "wide", "nan")),
        workloads=[
            *in_set(STANDARD, round_workload("float16", SQUARE)),
            *in_set(VARIED, round_workload("bfloat16", ODD_SQUARE)),
        ],
        host_workload=round_workload("float16", (4, 4)),
    ),
    OpInfo(
        "Mean",
        reference=_mean,
        sweep=_mean_sweep,
        draws=len(_MEAN_INPUT_COUNTS),
        hard_sweep=pointwise_sweeps.variadic("ordinary", "infinite", "nan"),
        edge_cases=[
            edge_case(
                "Mean", 13, "first_input_broadcasts", [floats([[2], [4]]), floats([0, 2])], floats([[1, 2], [2, 3]])
            ),
            edge_case("Mean", 13, "sum_beyond_float16", [_LARGE_FLOAT16] * 3, _LARGE_FLOAT16),
        ],
        workloads=[
            _mean_workload("float32", SQUARE, SQUARE, SQUARE),
            _mean_workload("float16", SQUARE, SQUARE),
            _mean_workload("float32", SQUARE, (8192, 1), (8192,)),
        ],
        new_kernel_samples=_mean_samples,
    ),
]
