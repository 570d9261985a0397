"""Random operators. No two generators agree, so their outputs are held against the distribution."""

import math
from collections.abc import Sequence

import numpy as np

from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, edge, floats
from opgap.conformance.values import Array, code, limits

_SHAPE = (40, 100)
_MASK_DEFINED_SINCE = 12
_SIGMAS = 7
"""A right generator strays this far less than once in a billion runs."""


def off_mean(values: Array, mean: float, deviation: float) -> str | None:
    """`deviation` is the standard deviation of one value."""
    found = values.astype(np.float64).mean() if values.size else mean
    # The last term covers small counts, which are not yet normal.
    allowed = _SIGMAS * deviation / math.sqrt(values.size or 1) + _SIGMAS**2 * deviation / (values.size or 1)
    return None if abs(found - mean) <= allowed else f"the mean is {found:.4g}, expected about {mean:.4g}"


def _sweep(draw: Draw) -> Sample:
    like = [draw.array(0, _SHAPE, edges=False)] if draw.schema.inputs else []
    element = code(draw.types[draw.schema.outputs[0].type])
    return draw.node(*like, shape=_SHAPE, dtype=element, low=2.0, high=4.0, mean=5.0, scale=0.5, seed=draw.maybe(3.0))


def _zeros(sample: Sample) -> list[Array]:
    return [np.zeros(sample.settings.get("shape") or sample.arguments[0].shape)]


def _normal(sample: Sample, outputs: Sequence[Array]) -> str | None:
    z = (outputs[0].astype(np.float64) - sample.settings["mean"]) / sample.settings["scale"]
    return off_mean(z, 0, 1) or off_mean(z**2, 1, math.sqrt(2))


def _uniform(sample: Sample, outputs: Sequence[Array]) -> str | None:
    u = (outputs[0].astype(np.float64) - sample.settings["low"]) / (sample.settings["high"] - sample.settings["low"])
    if not ((u >= 0) & (u <= 1)).all():
        return "a value is not between `low` and `high`"
    return off_mean(u, 1 / 2, 0.29) or off_mean(u**2, 1 / 3, 0.3)


def _bernoulli(sample: Sample, outputs: Sequence[Array]) -> str | None:
    if not np.isin(outputs[0].astype(np.float64), (0, 1)).all():
        return "a value is neither 0 nor 1"
    return off_mean(outputs[0], sample.arguments[0].astype(np.float64).mean(), 0.5)


def _multinomial(sample: Sample, outputs: Sequence[Array]) -> str | None:
    weights = np.exp(sample.arguments[0].astype(np.float64))
    shares = enumerate((weights / weights.sum(1, keepdims=True)).mean(0))
    return next(filter(None, (off_mean(outputs[0] == number, share, 0.5) for number, share in shares)), None)


def _dropout_sweep(draw: Draw) -> Sample:
    """Even draws train, where the version can. One is large enough to show the share that is dropped."""
    is_training, ratio = draw.number % 2 == 0, draw.choice(None, 0.0, 0.125, 0.3, 0.75)
    shape, ratio = (_SHAPE, 0.25) if draw.number == 2 else (draw.shape(), ratio)
    x, outputs = draw.array(0, shape, edges=not is_training), draw.integer(1, 2)
    if len(draw.schema.inputs) == 1:
        return draw.node(x, outputs=outputs, ratio=ratio, is_test=draw.maybe(0) if is_training else 1)
    mode = np.array(True) if is_training else draw.maybe(np.array(False))
    return draw.node(x, None if ratio is None else draw.typed(1, ratio), mode, outputs=outputs, seed=draw.maybe(3))


def _dropped_share(sample: Sample) -> float:
    if "is_test" in sample.settings:
        return 0 if sample.settings["is_test"] else float(sample.settings["ratio"])
    ratio, training = (*sample.arguments, None, None)[1:3]
    return (0.5 if ratio is None else float(ratio)) if training else 0


def _dropout(sample: Sample, outputs: Sequence[Array]) -> str | None:
    dropped, info = _dropped_share(sample), limits(outputs[0].dtype)
    x, y, *mask = (each.astype(np.float64) for each in (sample.arguments[0], *outputs))
    if not dropped:
        if mask and sample.schema.version >= _MASK_DEFINED_SINCE and not mask[0].all():
            return "the mask is not all true, though nothing is dropped"
        return (
            None if np.array_equal(x, y, equal_nan=True) else "the output is not the input, though nothing is dropped"
        )
    if mask and not np.isin(mask[0], (0, 1)).all():
        return "a value of the mask is neither 0 nor 1"
    kept = mask[0] == 1 if mask else y != 0
    # The scale may be rounded to the data's type, or be a float.
    share = max(2 * float(info.eps), 1e-6)
    if not np.allclose(y, x * kept / (1 - dropped), share, float(info.smallest_subnormal), equal_nan=True):
        return "the output is not the kept elements, scaled"
    return off_mean(kept[x != 0], 1 - dropped, 0.5)


SUITES = {
    "Bernoulli": Suite(
        edges=[edge("Bernoulli", 22, "mostly_ones", [np.full(_SHAPE, 0.8, np.float32)])],
        reference=_zeros,
        check=_bernoulli,
    ),
    "Dropout": Suite(
        _dropout_sweep, reference=lambda sample: sample.arguments[:1] * len(sample.node.output), check=_dropout
    ),
    "Multinomial": Suite(
        edges=[edge("Multinomial", 22, "three_classes", [np.log(floats([[0.1, 0.2, 0.7]] * 2))], sample_size=2000)],
        reference=lambda sample: [np.zeros((len(sample.arguments[0]), sample.settings["sample_size"]))],
        check=_multinomial,
    ),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), Suite(_sweep, 1, reference=_zeros, check=_normal)),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), Suite(_sweep, 1, reference=_zeros, check=_uniform)),
}
