"""These elementwise functions have no kernel of opgap's. Each formula runs in float64."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo import pointwise_sweeps
from opgap.opinfo.comparisons import NAN_IS_UNSPECIFIED
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import Dispute, OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, is_integer
from opgap.opinfo.elementwise import function_record
from opgap.opinfo.exact import as_integers, exact_for_integers
from opgap.opinfo.unary import gelu

_function = partial(function_record, sweep=None)
_activation = partial(_function, accuracy=Accuracy.ACTIVATION)
_gated = partial(_activation, hard_sweep=pointwise_sweeps.gated)
_FLAGS = (None, 0, 1)
_LARGE = floats([-1e4, -100, -20, 0, 20, 100, 1e4])


def sigmoid(x: Array) -> Any:
    return np.exp(-np.logaddexp(-x, 0))


def softplus(x: Array) -> Any:
    return np.logaddexp(x, 0)


def softsign(x: Array) -> Any:
    return x / (1 + abs(x))


def hard_sigmoid(x: Array, alpha: float, beta: float) -> Any:
    return np.clip(alpha * x + beta, 0, 1)


def _swish(x: Array, alpha: float) -> Any:
    return x * sigmoid(alpha * x)


def _times_second_input(gate: Callable[..., Any], sample: Sample) -> list[Array]:
    a, b = (x.astype(np.float64) for x in sample.operands)
    return [np.asarray(gate(a, **sample.settings) * b)]


def _shrunk(x: Array, lambd: float, bias: Any) -> Array:
    return np.where(x < -lambd, np.asarray(x + bias, x.dtype), np.where(x > lambd, np.asarray(x - bias, x.dtype), 0))


def _shrink(sample: Sample) -> list[Array]:
    """An integer with a fractional bias is rounded toward zero, as in ONNX's reference."""
    x, lambd, bias = sample.operands[0], sample.settings["lambd"], sample.settings["bias"]
    if not is_integer(x.dtype):
        return [_shrunk(x.astype(np.float64), lambd, bias)]
    return [as_integers(np.frompyfunc(int, 1, 1)(_shrunk(x.astype(object), lambd, Fraction(bias))), x.dtype)]


@hard_sweep(**pointwise_sweeps.ONE_INPUT, lambd=(None, 0.0, 2.0), bias=(None, 1.0, -2.0))
def _shrink_sweep(draw: HardDraw, shape: str, values: str, lambd: float | None, bias: float | None) -> Sample:
    x = draw.values(0, draw.lengths(shape), values)
    pointwise_sweeps.without_overflow(partial(_shrunk, lambd=0.5 if lambd is None else lambd, bias=int(bias or 0)), x)
    return draw.node(x, lambd=lambd, bias=bias)


def _is_infinite(sample: Sample) -> list[Array]:
    x, settings = sample.operands[0].astype(np.float64), sample.settings
    is_positive, is_negative = np.isposinf(x), np.isneginf(x)
    return [
        np.asarray(is_positive & bool(settings["detect_positive"]) | is_negative & bool(settings["detect_negative"]))
    ]


@hard_sweep(**pointwise_sweeps.ONE_INPUT, detect_negative=_FLAGS, detect_positive=_FLAGS)
def _test_sweep(draw: HardDraw, shape: str, values: str, **attributes: Any) -> Sample:
    """Every draw has infinities and NaN, as far as its type has them."""
    x = draw.values(0, draw.lengths(shape), values)
    with np.errstate(all="ignore"):
        return draw.node(draw.sprinkle(x, np.array([np.inf, -np.inf, np.nan, -np.nan]).astype(x.dtype)), **attributes)


OPINFOS = [
    _function("Exp", np.exp),
    _function("Expm1", np.expm1),
    _function("Log1p", np.log1p),
    _function("Sqrt", np.sqrt),
    _activation("Cos", np.cos),
    _activation("Sin", np.sin),
    _activation("Sigmoid", sigmoid),
    _activation("Tanh", np.tanh),
    _activation("HardSigmoid", hard_sigmoid, disputes=[NAN_IS_UNSPECIFIED]),
    _activation(
        "Softplus",
        softplus,
        edge_cases=[edge_case("Softplus", 1, "large_values", [_LARGE], np.logaddexp(_LARGE, 0))],
    ),
    _gated("Softsign", softsign, edge_cases=[edge_case("Softsign", 1, "large_values", [_LARGE])]),
    _gated("HardSwish", lambda x: x * hard_sigmoid(x, 1 / 6, 0.5)),
    _gated("Mish", lambda x: x * np.tanh(softplus(x))),
    _gated("Swish", _swish),
    _gated("SwiGLU", _swish, reference=partial(_times_second_input, _swish)),
    _gated(
        "GeGLU",
        gelu,
        reference=partial(_times_second_input, gelu),
        hard_sweep=pointwise_sweeps.gated.with_options(approximate=(None, "none", "tanh")),
    ),
    OpInfo(
        "Shrink",
        reference=_shrink,
        accuracy=exact_for_integers(Accuracy.ELEMENTWISE),
        disputes=[
            Dispute(
                "the specification does not say how an integer result is rounded",
                lambda sample: is_integer(sample.operands[0].dtype) and sample.settings["bias"] % 1,
            )
        ],
        hard_sweep=_shrink_sweep,
    ),
    OpInfo("IsInf", reference=_is_infinite, accuracy=Accuracy.EXACT, hard_sweep=_test_sweep),
    _function("IsNaN", np.isnan, Accuracy.EXACT, hard_sweep=_test_sweep),
]
