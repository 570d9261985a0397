"""InstanceNormalization, CumProd and DynamicQuantizeLinear."""

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, UndefinedError, array, edge, floats, longs
from opgap.conformance.values import Array, dtype, is_integer

_LONG = 70_001
"""More than one block of a GPU holds."""


def _normalization_sweep(draw: Draw) -> Sample:
    """The last two draws have a huge plane, and planes off zero."""
    ranks = (4, 4) if draw.version == 1 else (3, 5)
    shape = {6: (1, 2, 1, _LONG), 7: (2, 3, 9, 11)}.get(draw.number) or draw.shape(*ranks)
    centre = 20 if draw.number == 7 else 0
    x = draw.array(0, shape, centre - 2, centre + 2, edges=False)
    scale, bias = (draw.array(input, shape[1:2], -2, 2, edges=False) for input in (1, 2))
    return draw.node(x, scale, bias, epsilon=draw.maybe(0.01))


def _normalization(sample: Sample) -> list[Array]:
    x, scale, bias = (each.astype(np.float64) for each in sample.arguments)
    plane, per_channel = tuple(range(2, x.ndim)), (-1,) + (1,) * (x.ndim - 2)
    deviation = x - x.mean(plane, keepdims=True)
    spread = np.sqrt((deviation**2).mean(plane, keepdims=True) + sample.settings["epsilon"])
    return [scale.reshape(per_channel) * deviation / spread + bias.reshape(per_channel)]


def _factors(draw: Draw, shape: tuple[int, ...], axis: int) -> Array:
    """Their products neither die out nor overflow a float. Those of a long axis are exact in any order."""
    kind, signs = dtype(draw.element()), draw.rng.choice([-1, 1], shape)
    if is_integer(kind):
        return np.asarray(signs * (2 * draw.rng.randint(0, 50, shape) + 1)).astype(kind)
    exponents = draw.rng.randint(-3, 4, shape) if shape[axis] > 1000 else draw.rng.uniform(-2, 2, shape)
    return draw.typed(0, signs * 2.0 ** (exponents - np.roll(exponents, 1, axis)))


def _cumprod_sweep(draw: Draw) -> Sample:
    """The last four draws have long rows or long columns."""
    long = {12: ((_LONG,), 0), 13: ((3, 9001), 1), 14: ((2, 1501, 3), 1), 15: ((1100, 16), 0)}
    shape = draw.shape(1)
    shape, axis = long.get(draw.number, (shape, draw.axis(len(shape))))
    exclusive, reverse = draw.choice(None, 0, 1, 1), draw.choice(None, 0, 1, 1)
    return draw.node(_factors(draw, shape, axis), draw.typed(1, axis), exclusive=exclusive, reverse=reverse)


def _cumprod(sample: Sample) -> list[Array]:
    x, axis = sample.arguments[0], sample.arguments[1].item()
    order = slice(None, None, -1 if sample.settings["reverse"] else 1)
    factors = np.moveaxis(x if is_integer(x.dtype) else x.astype(np.float64), axis, 0)[order]
    if sample.settings["exclusive"]:
        factors = np.concatenate([np.ones_like(factors[:1]), factors[:-1]])
    return [np.moveaxis(np.cumprod(factors, 0, factors.dtype)[order], 0, axis)]


def _cumprod_accuracy(sample: Sample) -> Accuracy:
    return Accuracy.EXACT if is_integer(sample.arguments[0].dtype) else Accuracy.ELEMENTWISE


def _dynamic_sweep(draw: Draw) -> Sample:
    low, high = ((-8, 8), (1, 3), (-5, -1), (-0.001, 1000), (-1e-20, 1e-20))[draw.number % 5]
    return draw.node(draw.array(0, draw.shape() if draw.number else (_LONG,), low, high, edges=False), outputs=3)


def _dynamic(sample: Sample) -> list[Array]:
    """Each step in float32, as the operator's function body takes it."""
    (x,) = sample.arguments
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / np.float32(255) if high != low else np.float32(1)
    if not 0 < scale < np.inf:
        raise UndefinedError
    zero = np.rint(np.clip(-low / scale, 0, 255))
    return [np.asarray(each) for each in (np.clip(np.rint(x / scale) + zero, 0, 255), scale, zero)]


def _dynamic_edge(name: str, x: list[float], y: list[int], scale: float, zero: int) -> Sample:
    return edge("DynamicQuantizeLinear", 11, name, [floats(x)], array("uint8", y), floats(scale), array("uint8", zero))


def _cumprod_edge(name: str, x: Array, y: list[float]) -> Sample:
    return edge("CumProd", 26, name, [x, longs(0)], np.array(y, x.dtype))


_ONE, _BIG = floats([1]), 2.0**100

SUITES = {
    "CumProd": Suite(
        _cumprod_sweep,
        16,
        [
            _cumprod_edge("zero_before_large_factors", floats([0, *[_BIG] * 40]), [0] * 41),
            _cumprod_edge(
                "stretch_out_of_range", floats([1 / _BIG, _BIG, _BIG, 1 / _BIG] * 9), [1 / _BIG, 1, _BIG, 1] * 9
            ),
            _cumprod_edge("zero_times_infinity", floats([2, np.inf, -1, 0, 3]), [2, np.inf, -np.inf, np.nan, np.nan]),
            _cumprod_edge("wraps", array("uint32", [65537, 65537, 3]), [65537, 131073, 393219]),
        ],
        _cumprod,
        _cumprod_accuracy,
    ),
    "DynamicQuantizeLinear": Suite(
        _dynamic_sweep,
        30,
        [
            _dynamic_edge("all_zero", [0, -0.0, 0], [0, 0, 0], 1, 0),
            _dynamic_edge("ties_round_to_even", [-2.5, 252.5, 0.5, 1.5, -0.5], [0, 254, 2, 4, 2], 1, 2),
            _dynamic_edge("rounds_then_adds", [-1, 254, 0.5, 1.5], [0, 255, 1, 3], 1, 1),
        ],
        _dynamic,
        Accuracy.EXACT,
    ),
    "InstanceNormalization": Suite(
        _normalization_sweep,
        8,
        [
            edge("InstanceNormalization", 22, "constant_plane", [floats([[[3] * 7]]), _ONE, _ONE], floats([[[1] * 7]])),
            edge(
                "InstanceNormalization",
                22,
                "far_from_zero",
                [floats([[[9999, 10001] * 8]]), _ONE, _ONE],
                floats([[[0, 2] * 8]]),
                epsilon=0.0,
            ),
        ],
        _normalization,
    ),
}
