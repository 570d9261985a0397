"""Where versions, oracles or readings of the specification differ. The entries are model-labelled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from opgap.conformance.samples import Sample
from opgap.conformance.suites.padding import pads_by_axis
from opgap.conformance.values import is_float

READ_UP_TO = 29
"""The newest opset whose changes of meaning are listed here. A case that crosses a later one can only be disputed."""

_Test = Callable[[Sample], object]


@dataclass(frozen=True)
class Meaning:
    """A node for which `applies` holds means something else, or nothing, on the other side of `version`."""

    ops: str
    version: int
    why: str
    applies: _Test = lambda sample: True


@dataclass(frozen=True)
class Dispute:
    """Another answer than the expected one may be right too."""

    ops: str
    why: str
    applies: _Test
    allows_errors: bool = False
    """Refusing the node may be right too."""


def _shapes_differ(sample: Sample) -> bool:
    return len({array.shape for array in sample.arrays}) > 1


def _is_empty(sample: Sample) -> bool:
    return not sample.arrays[0].size


def _has_fnuz(sample: Sample) -> bool:
    return any("fnuz" in sample.spelled(name) for name in sample.values)


def _is_before_onnx_1_24() -> bool:
    return tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)


def _reflects_twice(sample: Sample) -> bool:
    """Whether a pad is at least as long as what the negative ones leave of its axis."""
    shape, ends = sample.arrays[0].shape, pads_by_axis(sample)
    return sample.settings["mode"] == "reflect" and bool((ends.max(1) >= shape + ends.clip(max=0).sum(1)).any())


def _has_infinity(sample: Sample) -> bool:
    return bool(np.isinf(sample.arrays[0].astype(np.float64)).any())


_REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)

MEANINGS = (
    Meaning("Add And Div Equal Greater Less Mul Or Pow PRelu Sub Xor", 7, "broadcasting is implicit", _shapes_differ),
    Meaning("Gemm", 7, "broadcasting is implicit", lambda s: s.arrays[-1].shape != s.answer[0].shape),
    Meaning("Max Mean Min Sum", 8, "the inputs broadcast", _shapes_differ),
    Meaning("BatchNormalization Dropout", 7, "inference no longer needs `is_test`"),
    Meaning("GRU LSTM RNN", 7, "`output_sequence` is gone"),
    Meaning("BatchNormalization", 14, "the outputs of training are others", lambda s: len(s.node.output) > 1),
    Meaning("Dropout", 12, "the mask is defined outside training", lambda s: len(s.node.output) > 1),
    Meaning(
        "Hardmax LogSoftmax Softmax",
        13,
        "the input is no longer flattened at `axis`",
        lambda s: s.settings["axis"] not in (-1, s.arrays[0].ndim - 1),
    ),
    Meaning(_REDUCTIONS, 13, "an empty set has a result", _is_empty),
    Meaning("Clip", 13, "`min` may exceed `max`", lambda s: len(s.arrays) == 3 and s.arrays[1] > s.arrays[2]),
    Meaning("RoiAlign", 16, "the default is half a pixel off"),
    Meaning("GroupNormalization", 21, "scale and bias are per channel"),
    Meaning("DFT", 20, "the default axis is another"),
    Meaning("Split", 18, "the parts may be uneven"),
    Meaning("Resize", 11, "coordinates and rounding are defined"),
    Meaning(
        "Mod", 28, "floats may go without `fmod`", lambda s: is_float(s.arrays[0].dtype) and not s.settings["fmod"]
    ),
    Meaning("HammingWindow", 29, "the coefficients are others"),
    Meaning("GridSample", 20, "the input may have any rank", lambda s: s.arrays[0].ndim != 4),
    Meaning("Scan", 9, "there is no batch axis"),
    Meaning("AveragePool LpPool MaxPool", 22, "no window starts in the padding", lambda s: s.settings.get("ceil_mode")),
    Meaning("DequantizeLinear QuantizeLinear", 13, "a scale may be per axis", lambda s: s.arrays[1].size > 1),
    Meaning("Cast CastLike", 24, "infinity saturates in a FNUZ type", lambda s: _has_fnuz(s) and _has_infinity(s)),
)

DISPUTES = (
    Dispute(
        "Squeeze",
        "the specification is silent, and ONNX Runtime squeezes every axis",
        lambda s: len(s.arrays) > 1 and not s.arrays[1].size,
    ),
    Dispute(
        "Resize",
        "onnx 1.24 changed this case's answer to ONNX Runtime's",
        lambda s: (
            s.name.startswith("test_resize_downsample_scales_")
            and "_align_corners" in s.name
            and _is_before_onnx_1_24()
        ),
    ),
    Dispute(
        "MaxUnpool",
        "onnx 1.24 changed this case to count indices in `output_shape`, as ONNX Runtime does",
        lambda s: s.name == "test_maxunpool_export_with_output_shape" and _is_before_onnx_1_24(),
    ),
    Dispute(
        "MaxPool",
        "the specification does not say whether NaN is a maximum",
        lambda s: np.isnan(s.arrays[0].astype(np.float64)).any(),
    ),
    Dispute(
        "Pad", "numpy.pad reflects again at the far end, but onnx 1.24 refuses", _reflects_twice, allows_errors=True
    ),
    Dispute(
        "AffineGrid",
        "a single pixel cannot lie at both corners",
        lambda s: s.settings["align_corners"] and 1 in s.arrays[1][2:],
    ),
    Dispute(
        "ScatterElements ScatterND",
        "the specification defines no reduction of strings or bools",
        lambda s: s.arrays[0].dtype.kind in "Ob" and s.settings.get("reduction", "none") != "none",
        allows_errors=True,
    ),
    Dispute("Resize", "version 10 names no coordinates and no rounding", lambda s: s.schema.version == 10),
    Dispute(
        "QuantizeLinear",
        "before version 24, Cast's tables make NaN of infinity in a FNUZ type",
        lambda s: s.schema.version < 24 and _has_fnuz(s) and _has_infinity(s),
    ),
)
