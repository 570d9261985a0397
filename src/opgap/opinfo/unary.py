"""These elementwise operators have one input, and a kernel that is not a device function."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo import pointwise_sweeps
from opgap.opinfo.comparisons import NAN_IS_UNSPECIFIED
from opgap.opinfo.core.broadcasting import elementwise_workload
from opgap.opinfo.core.record import Dispute, OpInfo
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, is_integer
from opgap.opinfo.core.workloads import SQUARE, Tensor, Workload, functional
from opgap.opinfo.device_functions import function_sweep
from opgap.opinfo.elementwise import function_record

_erf = np.vectorize(math.erf, [np.float64])
_unary = partial(OpInfo, sweep=function_sweep, draws=3, hard_sweep=pointwise_sweeps.function)


def _erf_reference(sample: Sample) -> list[Array]:
    """ONNX's reference rounds to float32 even for a double, and then truncates for an integer."""
    (x,) = sample.operands
    y = np.asarray(_erf(x.astype(np.float64)))
    return [y.astype(np.float32).astype(x.dtype) if is_integer(x.dtype) else y]


def _has_integers(sample: Sample) -> bool:
    return is_integer(sample.operands[0].dtype)


def gelu(x: Array, approximate: str) -> Any:
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def _gelu_sweep(draw: Draw) -> Sample:
    x = draw.array(0, draw.shape(), -6, 6, special=False)
    return draw.node(x, approximate=None if draw.number % 2 else "tanh")


def _gelu_workload(approximate: str) -> Workload:
    x, torch = Tensor("float16", (8, 512, 3072), -4, 4), functional("gelu", approximate=approximate)
    return elementwise_workload("Gelu", x, note=approximate, attributes={"approximate": approximate}, torch=torch)


OPINFOS = [
    _unary("Ceil", accuracy=Accuracy.EXACT),
    _unary("Floor", accuracy=Accuracy.EXACT),
    _unary("Relu", accuracy=Accuracy.EXACT, disputes=[NAN_IS_UNSPECIFIED]),
    _unary("Sign", accuracy=Accuracy.EXACT, disputes=[NAN_IS_UNSPECIFIED]),
    function_record("Reciprocal", np.reciprocal, draws=3),
    function_record(
        "Log",
        np.log,
        Accuracy.ACTIVATION,
        draws=3,
        workloads=[elementwise_workload("Log", Tensor("bfloat16", SQUARE, 0.01, 100), torch=lambda torch: torch.log)],
    ),
    function_record("LeakyRelu", lambda x, alpha: np.where(x < 0, alpha * x, x), draws=3),
    _unary(
        "Erf",
        reference=_erf_reference,
        accuracy=lambda sample: Accuracy.EXACT if _has_integers(sample) else Accuracy.ACTIVATION,
        disputes=[Dispute("the specification does not say how an integer result is rounded", _has_integers)],
    ),
    function_record(
        "Gelu",
        gelu,
        Accuracy.ACTIVATION,
        sweep=_gelu_sweep,
        draws=5,
        hard_sweep=pointwise_sweeps.gated.with_options(approximate=(None, "none", "tanh")),
        workloads=[_gelu_workload("none"), _gelu_workload("tanh")],
    ),
]
