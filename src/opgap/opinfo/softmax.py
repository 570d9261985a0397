"""These operators work with the exponentials of a line: Softmax and its kin, and the two losses."""

import math
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.values import Array

ONE_AXIS_SINCE = 13


@hard_sweep(shape=SHAPES, axis=(*AXES, None), values=("ordinary", "offset", "large", "masked", Apart("nan")))
def line_sweep(draw: HardDraw, shape: str, axis: str | None, values: str) -> Sample:
    """A mask makes some elements minus infinity, but never all of a line."""
    default: Any = draw.schema.attributes["axis"].default
    lengths, along = draw.along(shape, axis) if axis else (draw.lengths(shape, 2), default)
    x = draw.values(0, lengths, values)
    if values == "masked" and x.size:
        noise = draw.rng.uniform(size=lengths)
        x[noise < noise.max(along, keepdims=True) / 2] = -np.inf
    return draw.node(x, axis=None if axis is None else draw.spelled(along, x.ndim))


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def _softmax(sample: Sample) -> list[Array]:
    """ONNX's reference does not flatten before version 13."""
    x, axis = sample.operands[0].astype(np.float64), sample.settings["axis"]
    if sample.schema.version >= ONE_AXIS_SINCE:
        y = log_softmax(x, axis)
    else:
        y = log_softmax(x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])), 1).reshape(x.shape)
    return [np.exp(y) if sample.op == "Softmax" else y]


@hard_sweep(
    classes=("least", "short", "aligned", "over"),
    rank=(2, 3, 5),
    batch=(1, 3, Apart(0)),
    values=("ordinary", "offset", "large"),
    ignored=(None, "class", "negative", "beyond"),
    reduction=(None, "none", "sum", "mean"),
    has_weights=(False, True),
    outputs=(1, 2),
)
def _loss_sweep(
    draw: HardDraw,
    classes: str,
    rank: int,
    batch: int,
    values: str,
    ignored: str | None,
    has_weights: bool,
    **attributes: Any,
) -> Sample:
    count, rest = draw.length(classes), draw.lengths("short", rank - 1, rank - 1)[1:]
    ignore_index = {"class": draw.integer(0, count - 1), "negative": -100, "beyond": count + 2}.get(ignored or "")
    labels = draw.rng.randint(0, count, (batch, *rest))
    if ignore_index is not None:
        labels[draw.rng.uniform(size=labels.shape) < 0.3] = ignore_index
    weights = draw.uniform(2, [count], 0.5, 2) if has_weights else None
    attributes["outputs"] = min(attributes["outputs"], len(draw.schema.outputs))
    x = draw.values(0, (batch, count, *rest), values)
    return draw.node(x, draw.cast(1, labels), weights, ignore_index=ignore_index, **attributes)


def _loss(sample: Sample) -> list[Array]:
    (x, labels, weights), settings = sample.operands, sample.settings
    x = log_softmax(x.astype(np.float64), 1) if sample.op == "SoftmaxCrossEntropyLoss" else x.astype(np.float64)
    is_counted = labels != settings["ignore_index"]
    classes = np.where(is_counted, labels, 0)
    counts = is_counted * (1 if weights is None else weights.astype(np.float64)[classes])
    losses = -np.take_along_axis(x, classes[:, None], 1)[:, 0] * counts
    if settings["reduction"] == "mean" and not counts.sum():
        raise UndefinedError
    total = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / counts.sum()}[settings["reduction"]]
    return sample.present([np.asarray(total), x])


def _log_cum_sum_exp(sample: Sample) -> list[Array]:
    return [np.logaddexp.accumulate(sample.operands[0].astype(np.float64), sample.settings["axis"])]


OPINFOS = [
    # ONNX's reference knows only the meaning that `axis` has from version 13 on. On a matrix, both meanings agree.
    *(
        OpInfo(
            op,
            reference=_softmax,
            hard_sweep=line_sweep,
            cpp_samples=[cpp_sample(f"Y = {op} <axis = 1> (X)", [[1, -2, 3], [2, 0.5, -1]])],
        )
        for op in ("Softmax", "LogSoftmax")
    ),
    OpInfo("LogCumSumExp", reference=_log_cum_sum_exp, hard_sweep=line_sweep),
    OpInfo("NegativeLogLikelihoodLoss", reference=_loss, hard_sweep=_loss_sweep),
    OpInfo("SoftmaxCrossEntropyLoss", reference=_loss, hard_sweep=_loss_sweep),
]
