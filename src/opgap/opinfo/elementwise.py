"""These operators compute each output element from the input elements at the same position."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case, new_kernel_sample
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

_MEAN_BROADCASTS_SINCE = 8
_MEAN_INPUT_COUNTS = (2, 3, 1, 4, 2, 9, 5, 17)


def _function(
    op: str, formula: Callable[..., Array], accuracy: Accuracy = Accuracy.ELEMENTWISE, **fields: Any
) -> OpInfo:
    """The formula runs in float64. ONNX's reference rounds Elu's family midway, and gives NaN for their infinities."""

    def reference(sample: Sample) -> list[Array]:
        attributes = {name: value for name, value in sample.settings.items() if isinstance(value, float)}
        return [np.asarray(formula(sample.operands[0].astype(np.float64), **attributes))]

    return OpInfo(op, reference=reference, accuracy=accuracy, sweep=function_sweep, draws=10, **fields)


def _elu(x: Array, alpha: float, gamma: float = 1, stretch: float = 1) -> Array:
    return np.asarray(gamma * np.where(x > 0, x, alpha * np.expm1(x / stretch)))


def round_workload(type: str, shape: Shape) -> Workload:
    x = full_range(type, shape)
    # The result is cast, because CuPy widens bfloat16.
    return Workload(
        "Round", str(x), [x], expression=lambda xp, cast: lambda x: cast(xp.round(x), type), spot_check=by_elements
    )


def _equal_sweep(draw: Draw) -> Sample:
    shape = draw.shape()
    if "broadcast" in draw.schema.attributes:
        start = draw.integer(0, len(shape))
        axis = draw.maybe(start) if start < len(shape) else None
        other = shape[start:] if axis is None else shape[start : draw.integer(start + 1, len(shape))]
        return draw.node(draw.array(0, shape, 0, 2), draw.array(1, other, 0, 2), broadcast=1, axis=axis)
    a = draw.array(0, draw.broadcastable(shape))
    # Half of the pairs are equal, the NaNs and the limits among them.
    b = np.where(draw.rng.rand(*shape) < 0.5, a, draw.array(1, shape))
    return draw.node(*draw.choice((a, b), (b, a)))


def _equal(sample: Sample) -> list[Array]:
    a, b = sample.operands
    if (axis := sample.settings.get("axis")) is not None:
        b = b.reshape(b.shape + (1,) * (a.ndim - axis - b.ndim))
    return [np.asarray(a == b)]


def equal_workload(type: str, *shapes: Shape) -> Workload:
    """The inputs have few distinct values, so that many pairs are equal."""
    inputs = [Tensor(type, shape, 0, 3, whole=True, seed=seed) for seed, shape in enumerate(shapes)]
    return Workload(
        "Equal", _listed(inputs), inputs, expression=lambda xp, cast: lambda a, b: a == b, spot_check=by_elements
    )


def _listed(inputs: list[Tensor]) -> str:
    return " and ".join([str(inputs[0]), *(shape_text(tensor.shape) for tensor in inputs[1:])])


def _mean_sweep(draw: Draw) -> Sample:
    shape, count = draw.shape(), _MEAN_INPUT_COUNTS[draw.number]
    shapes = [draw.broadcastable(shape) if draw.version >= _MEAN_BROADCASTS_SINCE else shape for _ in range(count)]
    # Only one input has the extremes, as the specification does not say whether a sum of two may overflow.
    extreme = draw.integer(0, count - 1)
    return draw.node(*(draw.array(0, own, special=number == extreme) for number, own in enumerate(shapes)))


def _mean(sample: Sample) -> list[Array]:
    """ONNX's reference adds in place, so its first input cannot broadcast, and it rounds each sum."""
    return [np.asarray(sum(x.astype(np.float64) for x in sample.operands) / len(sample.operands))]


def _mean_workload(type: str, *shapes: Shape) -> Workload:
    inputs = [Tensor(type, shape, 1, 8, seed=seed) for seed, shape in enumerate(shapes)]
    detail = f"{type} {len(shapes)} of {shape_text(shapes[0])}" if len(set(shapes)) == 1 else _listed(inputs)
    return Workload("Mean", detail, inputs, torch=lambda torch: lambda *xs: reduce(torch.add, xs) / len(xs))


def _mean_samples(schema: Schema, element: str) -> dict[str, Sample]:
    sample = partial(new_kernel_sample, schema, element)
    samples = {"": sample([3, 0, 2], [1, 3, 4], [2, 6, -9])}
    if schema.version >= _MEAN_BROADCASTS_SINCE:
        samples["broadcast"] = sample([[3], [6]], [0, 3, 9], [[[3]], [[-3]]])
    return samples | {
        "one input": sample([1, 2, 3]),
        "ten inputs": sample(*([number, number * number] for number in range(10))),
        "empty": sample(ones(0, 3), ones(0, 3)),
    }


_EXACT = "Abs Ceil Clip Floor Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Max Min Neg Relu Sign Where"
_LARGE, _LARGE_FLOAT16 = floats([-1e4, -100, -20, 0, 20, 100, 1e4]), array("float16", [60000, -60000])

OPINFOS = [
    *(OpInfo(op, accuracy=Accuracy.EXACT) for op in _EXACT.split()),
    _function("Acos", np.arccos, input_range=(-1, 1)),
    _function("Acosh", np.arccosh, input_range=(1, 100)),
    _function("Asin", np.arcsin, input_range=(-1, 1)),
    _function("Asinh", np.arcsinh),
    _function("Atan", np.arctan),
    _function("Atanh", np.arctanh, input_range=(-0.99, 0.99)),
    _function("Celu", lambda x, alpha: _elu(x, alpha, stretch=alpha), Accuracy.ACTIVATION),
    _function("Cosh", np.cosh),
    _function(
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
    _function("Selu", _elu, Accuracy.ACTIVATION),
    _function("Sinh", np.sinh),
    _function("Tan", np.tan),
    _function(
        "ThresholdedRelu",
        lambda x, alpha: np.where(x > alpha, x, 0),
        Accuracy.EXACT,
        torch=functional("threshold", 1.0, 0.0),
    ),
    OpInfo("Softplus", edge_cases=[edge_case("Softplus", 1, "large_values", [_LARGE], np.logaddexp(_LARGE, 0))]),
    OpInfo("Softsign", edge_cases=[edge_case("Softsign", 1, "large_values", [_LARGE])]),
    OpInfo(
        "Round",
        accuracy=Accuracy.COPY,
        sweep=lambda draw: draw.node(draw.array(0, draw.shape())),
        draws=24,
        workloads=[
            *in_set(STANDARD, round_workload("float16", SQUARE)),
            *in_set(VARIED, round_workload("bfloat16", ODD_SQUARE)),
        ],
        host_workload=round_workload("float16", (4, 4)),
    ),
    OpInfo(
        "Equal",
        reference=_equal,
        accuracy=Accuracy.EXACT,
        sweep=_equal_sweep,
        workloads=[
            *in_set(STANDARD, equal_workload("float32", SQUARE, SQUARE), equal_workload("float32", SQUARE, (8192, 1))),
            *in_set(
                VARIED, equal_workload("float16", ODD_SQUARE, (8191, 1)), equal_workload("int32", ODD_SQUARE, (8193,))
            ),
        ],
        host_workload=equal_workload("float32", (4, 4), (4, 4)),
        cpp_samples=[cpp_sample("C = Equal (A, B)", [[1, -2, 3], [0, -2, 4]], [1, -2, 4])],
    ),
    OpInfo(
        "Mean",
        reference=_mean,
        sweep=_mean_sweep,
        draws=len(_MEAN_INPUT_COUNTS),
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
