"""This is the record of Hardmax."""

import math
from functools import partial

import numpy as np

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case, new_kernel_sample
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE, SEVERAL_BLOCKS, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, ones
from opgap.opinfo.core.workloads import SQUARE, Shape, Tensor, Workload, shape_text
from opgap.opinfo.softmax import ONE_AXIS_SINCE, line_sweep
from opgap.registry.schemas import Schema


def _hardmax_sweep(draw: Draw) -> Sample:
    """The last two draws have lines so long that a GPU kernel is likely to split them."""
    long = {6: ((2, SEVERAL_BLOCKS), 1), 7: ((1, 1300, 24), 1)}
    shape = draw.shape(1)
    axis: int | None = draw.axis(len(shape), negative=draw.version >= NEGATIVE_AXES_SINCE)
    shape, axis = long.get(draw.number, (shape, draw.choice(axis, axis, None) if len(shape) > 1 else axis))
    x = draw.array(0, shape)
    # Whole numbers make ties. The specification does not order NaN.
    wide = np.nan_to_num(x.astype(np.float64), nan=0, posinf=np.inf, neginf=-np.inf)
    return draw.node(draw.cast(0, np.rint(wide) if draw.number % 2 else wide), axis=axis)


def _hardmax(sample: Sample) -> list[Array]:
    """ONNX's reference does not flatten before version 13."""
    (x,) = sample.operands
    axis = sample.settings["axis"] % x.ndim
    if not x.size:
        return [x]
    inner = math.prod(x.shape[axis + 1 :]) if sample.schema.version >= ONE_AXIS_SINCE else 1
    lines = x.astype(np.float64).reshape(math.prod(x.shape[:axis]), -1, inner)
    is_first = np.arange(lines.shape[1])[:, None] == lines.argmax(1, keepdims=True)
    return [is_first.astype(np.float64).reshape(x.shape)]


def _hardmax_workload(type: str, shape: Shape, axis: int) -> Workload:
    return Workload(
        "Hardmax",
        f"{type} {shape_text(shape)} axis {axis}",
        [Tensor(type, shape)],
        {"axis": axis},
        torch=lambda torch: lambda x: torch.zeros_like(x).scatter_(axis, x.argmax(axis, keepdim=True), 1),
    )


def _hardmax_samples(schema: Schema, element: str) -> dict[str, Sample]:
    """The input has ties, and gives another answer when it is flattened."""
    x, sample = [[[1, 5, 2], [7, 3, 7]], [[4, 6, 6], [4, 0, 9]]], partial(new_kernel_sample, schema, element)
    return {
        "": sample(x, axis=1),
        "default axis": sample(x),
        "first axis": sample(x, axis=0),
        "empty": sample(ones(0, 3)),
    }


_CUBE = floats([[[1, 4], [3, 2]]])

OPINFOS = [
    OpInfo(
        "Hardmax",
        accuracy=Accuracy.EXACT,
        reference=_hardmax,
        sweep=_hardmax_sweep,
        draws=8,
        hard_sweep=line_sweep.with_options(values=("ties", "limits", "negative", "masked")),
        edge_cases=[
            edge_case("Hardmax", 11, "flattens", [_CUBE], floats([[[0, 1], [0, 0]]]), axis=1),
            edge_case("Hardmax", 13, "keeps_axes", [_CUBE], floats([[[0, 1], [1, 0]]]), axis=1),
            edge_case("Hardmax", 13, "minus_infinity", [floats([[-np.inf] * 3])], floats([[1, 0, 0]])),
            edge_case("Hardmax", 13, "equal_zeros", [floats([[-1, -0.0, 0]])], floats([[0, 1, 0]])),
        ],
        workloads=[
            _hardmax_workload("float32", SQUARE, 1),
            _hardmax_workload("float16", (512, 128256), 1),
            _hardmax_workload("float32", (16, 21, 512, 512), 1),
        ],
        cpp_samples=[cpp_sample("Y = Hardmax <axis = 1> (X)", [[1, -2, 3], [2, 0.5, -1]])],
        new_kernel_samples=_hardmax_samples,
    ),
]
