"""These operators are random. No two generators agree, so their outputs are tested against the distribution."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.spot_checks import scattered
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.values import Array, floats, limits, type_number
from opgap.opinfo.core.workloads import SQUARE, SpotCheck, Tensor, Workload

_SHAPE = (40, 100)
_MASK_DEFINED_SINCE = 12
_SIGMAS = 7
"""A right generator strays this far less than once in a billion runs."""


def _wrong_mean(values: Array, mean: float, deviation: float) -> str | None:
    """`deviation` is the standard deviation of one value."""
    found = values.astype(np.float64).mean() if values.size else mean
    # The last term covers small counts, which are not yet normal.
    allowed = _SIGMAS * deviation / math.sqrt(values.size or 1) + _SIGMAS**2 * deviation / (values.size or 1)
    return None if abs(found - mean) <= allowed else f"the mean is {found:.4g}, expected about {mean:.4g}"


def _generator_sweep(draw: Draw) -> Sample:
    like = [draw.array(0, _SHAPE, special=False)] if draw.schema.inputs else []
    element = type_number(draw.types[draw.schema.outputs[0].type])
    return draw.node(*like, shape=_SHAPE, dtype=element, low=2.0, high=4.0, mean=5.0, scale=0.5, seed=draw.maybe(3.0))


def _zeros(sample: Sample) -> list[Array]:
    return [np.zeros(sample.settings.get("shape") or sample.operands[0].shape)]


def _check_normal(sample: Sample, outputs: Sequence[Array]) -> str | None:
    z = (outputs[0].astype(np.float64) - sample.settings["mean"]) / sample.settings["scale"]
    return _wrong_mean(z, 0, 1) or _wrong_mean(z**2, 1, math.sqrt(2))


def _check_uniform(sample: Sample, outputs: Sequence[Array]) -> str | None:
    u = (outputs[0].astype(np.float64) - sample.settings["low"]) / (sample.settings["high"] - sample.settings["low"])
    if not ((u >= 0) & (u <= 1)).all():
        return "a value is not between `low` and `high`"
    return _wrong_mean(u, 1 / 2, 0.29) or _wrong_mean(u**2, 1 / 3, 0.3)


@hard_sweep(probability=(0, 0.125, 0.5, 1), seed=(None, 3.0))
def _bernoulli_sweep(draw: HardDraw, probability: float, seed: float | None) -> Sample:
    return draw.node(draw.cast(0, np.full(_SHAPE, probability)), dtype=type_number(draw.types["T2"]), seed=seed)


def _check_bernoulli(sample: Sample, outputs: Sequence[Array]) -> str | None:
    if not np.isin(outputs[0].astype(np.float64), (0, 1)).all():
        return "a value is neither 0 nor 1"
    return _wrong_mean(outputs[0], sample.operands[0].astype(np.float64).mean(), 0.5)


def _multinomial_sweep(draw: Draw) -> Sample:
    """Each row favours a few classes of its own, so that a wrong choice among many shows."""
    rows, classes = ((3, 5), (2, 300), (0, 4))[draw.number]
    logits = draw.rng.uniform(-2, 2, (rows, classes)) + 6 * (draw.rng.uniform(0, classes, (rows, classes)) < 3)
    logits[:, 1] = -np.inf
    element = type_number(draw.types["T2"])
    return draw.node(draw.cast(0, logits + draw.choice(0, 200)), sample_size=2000, dtype=element, seed=draw.maybe(3.0))


def _check_multinomial(sample: Sample, outputs: Sequence[Array]) -> str | None:
    for logits, drawn in zip(sample.operands[0].astype(np.float64), outputs[0], strict=True):
        weights = np.exp(logits - logits.max())
        if not np.isin(drawn, np.flatnonzero(weights)).all():
            return "a class was drawn that has no probability"
        for number, share in enumerate(np.cumsum(weights) / weights.sum()):
            if wrong := _wrong_mean(drawn <= number, share, 0.5):
                return f"of the draws up to class {number}, {wrong}"
    return None


def _multinomial_workload(rows: int, classes: int) -> Workload:
    """One class of each row has nearly all of the probability, so the draws are known."""
    x = Tensor("float32", (rows, classes), generate=lambda at: at % 7 + 60 * (at % classes == at // classes * 1999))
    return Workload(
        "Multinomial",
        str(x),
        [x],
        {"dtype": type_number("int64")},
        torch=lambda torch: lambda logits: torch.multinomial(logits.softmax(1), 1),
        spot_check=lambda _: SpotCheck(np.arange(rows), np.arange(rows) * 1999),
    )


def _dropout_sweep(draw: Draw) -> Sample:
    """Even draws are in training mode, where the version has one. One is large enough to show the dropped share."""
    is_training, ratio = draw.number % 2 == 0, draw.choice(None, 0.0, 0.125, 0.3, 0.75)
    shape, ratio = (_SHAPE, 0.25) if draw.number == 2 else (draw.shape(), ratio)
    x, outputs = draw.array(0, shape, special=not is_training), draw.integer(1, 2)
    if len(draw.schema.inputs) == 1:
        return draw.node(x, outputs=outputs, ratio=ratio, is_test=draw.maybe(0) if is_training else 1)
    mode = np.array(True) if is_training else draw.maybe(np.array(False))
    return draw.node(x, None if ratio is None else draw.cast(1, ratio), mode, outputs=outputs, seed=draw.maybe(3))


def _dropped_share(sample: Sample) -> float:
    if "is_test" in sample.settings:
        return 0 if sample.settings["is_test"] else float(sample.settings["ratio"])
    ratio, training = (*sample.operands, None, None)[1:3]
    return (0.5 if ratio is None else float(ratio)) if training else 0


def _check_dropout(sample: Sample, outputs: Sequence[Array]) -> str | None:
    dropped, info = _dropped_share(sample), limits(outputs[0].dtype)
    x, y, *mask = (each.astype(np.float64) for each in (sample.operands[0], *outputs))
    if not dropped:
        if mask and sample.schema.version >= _MASK_DEFINED_SINCE and not mask[0].all():
            return "the mask is not all true, though nothing is dropped"
        is_copy = np.array_equal(x, y, equal_nan=True)
        return None if is_copy else "the output is not the input, though nothing is dropped"
    if mask and not np.isin(mask[0], (0, 1)).all():
        return "a value of the mask is neither 0 nor 1"
    kept = mask[0] == 1 if mask else y != 0
    # The scale may be rounded to the data's type, or be a float.
    error = max(2 * float(info.eps), 1e-6)
    if not np.allclose(y, x * kept / (1 - dropped), error, float(info.smallest_subnormal), equal_nan=True):
        return "the output is not the kept elements, scaled"
    return _wrong_mean(kept[x != 0], 1 - dropped, 0.5)


def _dropout_workload(type: str, ratio: float = 0) -> Workload:
    """With a ratio, the node is in training mode and writes its mask."""
    x = Tensor(type, SQUARE)

    def check(_workload: Workload) -> SpotCheck:
        # Any element may be dropped, so the range reaches from zero to the scaled input. Conformance checks the share.
        positions = scattered(x)
        kept = (x.at(positions).astype(np.float64) / (1 - ratio)).astype(x.dtype).astype(np.float64)
        return SpotCheck(positions, kept / 2, abs(kept) * 0.501) if ratio else SpotCheck(positions, kept)

    return Workload(
        "Dropout",
        f"{x} {'training, with mask' if ratio else 'inference, copied'}",
        [x],
        constants={1: floats(ratio), 2: np.array(True)} if ratio else {},
        output_count=2 if ratio else 1,
        torch=lambda torch: (lambda x: torch.native_dropout(x, ratio, True)) if ratio else torch.clone,
        spot_check=check,
    )


def _generator(
    check: Callable[[Sample, Sequence[Array]], str | None], bounds: tuple[int, int], node: str, *inputs: Any
) -> OpInfo:
    sample = cpp_sample(node, *inputs, bounds=bounds)
    return OpInfo(
        sample.op, reference=_zeros, check_random=check, sweep=_generator_sweep, draws=1, cpp_samples=[sample]
    )


_DATA, _LIKE = [[-1, 0.5, 2], [3, -4, 5]], [[0, 0, 0], [0, 0, 0]]

OPINFOS = [
    OpInfo(
        "Bernoulli",
        reference=_zeros,
        check_random=_check_bernoulli,
        hard_sweep=_bernoulli_sweep,
        edge_cases=[edge_case("Bernoulli", 22, "mostly_ones", [np.full(_SHAPE, 0.8, np.float32)])],
        cpp_samples=[cpp_sample("Y = Bernoulli (X)", [0, 1, 1, 0])],
    ),
    OpInfo(
        "Dropout",
        reference=lambda sample: sample.operands[:1] * len(sample.node.output),
        check_random=_check_dropout,
        sweep=_dropout_sweep,
        workloads=[
            _dropout_workload("float32"),
            _dropout_workload("float32", 0.25),
            _dropout_workload("float16", 0.25),
        ],
        cpp_samples=[
            cpp_sample("output, mask = Dropout (data)", _DATA),
            # A kernel that ignored this ratio would drop half of the values.
            cpp_sample(
                "output, mask = Dropout (data, ratio, training_mode)",
                _DATA,
                0,
                np.array(True),
                name="ratio",
                reviews=[12, 22],
            ),
        ],
    ),
    OpInfo(
        "Multinomial",
        reference=lambda sample: [np.zeros((len(sample.operands[0]), sample.settings["sample_size"]))],
        check_random=_check_multinomial,
        sweep=_multinomial_sweep,
        draws=3,
        workloads=[_multinomial_workload(64, 128256)],
        edge_cases=[
            edge_case("Multinomial", 22, "three_classes", [np.log(floats([[0.1, 0.2, 0.7]] * 2))], sample_size=2000)
        ],
        # In each row, all the probability is on one class.
        cpp_samples=[cpp_sample("Y = Multinomial (X)", [[-100, 0, -100], [-90, 10, -90]], bounds=(1, 1))],
    ),
    _generator(_check_normal, (45, 55), "Y = RandomNormal <shape = [2, 3], mean = 50.0, scale = 0.5> ()"),
    _generator(_check_normal, (45, 55), "Y = RandomNormalLike <mean = 50.0, scale = 0.5> (X)", _LIKE),
    _generator(_check_uniform, (2, 3), "Y = RandomUniform <shape = [2, 3], low = 2.0, high = 3.0> ()"),
    _generator(_check_uniform, (2, 3), "Y = RandomUniformLike <low = 2.0, high = 3.0> (X)", _LIKE),
]
