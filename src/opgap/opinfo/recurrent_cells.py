"""The reference and the hard sweep of RNN, GRU and LSTM. ONNX's reference ignores most of their attributes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.activations import hard_sigmoid, sigmoid, softplus, softsign
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_PLAIN: dict[str, Callable[..., Any]] = {
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Softsign": softsign,
    "Tanh": np.tanh,
}
_WITH_ALPHA: dict[str, Callable[..., Any]] = {
    "Elu": lambda x, alpha: np.where(x >= 0, x, alpha * np.expm1(x)),
    "LeakyRelu": lambda x, alpha: np.where(x >= 0, x, alpha * x),
    "ThresholdedRelu": lambda x, alpha: np.where(x >= alpha, x, 0),
}
_WITH_BOTH: dict[str, Callable[..., Any]] = {
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "HardSigmoid": hard_sigmoid,
    "ScaledTanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
}
_PARAMETER_DEFAULTS = {
    "Elu": (1, None),
    "HardSigmoid": (0.2, 0.5),
    "LeakyRelu": (0.01, None),
    "ThresholdedRelu": (1, None),
}
"""These are the alpha and the beta of the operators of the same names."""
_GIVEN = (False, True)


def _drawn_activations(draw: HardDraw, kind: str | None, count: int) -> dict[str, Any]:
    """The lists of parameters have a value only for each activation that consumes one."""
    if kind is None:
        return {}
    if kind == "defaults":
        return {"activations": [draw.choice(*_PARAMETER_DEFAULTS) for _ in range(count)]}
    groups = {
        "plain": [_PLAIN],
        "alpha": [_WITH_ALPHA],
        "both": [_WITH_BOTH],
        "mixed": [_PLAIN, _WITH_ALPHA, _WITH_BOTH],
    }
    turns = draw.shuffled(range(len(groups[kind]))) * count
    names = [draw.choice(*groups[kind][turn]) for turn in turns[:count]]
    alpha = [draw.choice(0.25, 0.5, 0.75) for name in names if name not in _PLAIN]
    beta = [draw.choice(0.25, 0.5, 0.75) for name in names if name in _WITH_BOTH]
    return {"activations": names, "activation_alpha": alpha or None, "activation_beta": beta or None}


@hard_sweep(
    direction=(None, "forward", "reverse", "bidirectional"),
    activations=(None, "plain", "alpha", "both", "mixed", Apart("defaults")),
    hidden_size=(1, 3, 8, 17),
    batch=(1, 3, Apart(0)),
    lengths=(None, "whole", "some", "all short", Apart("some empty")),
    has_bias=_GIVEN,
    has_state=_GIVEN,
    wanted=("all", "sequence", "last"),
    clip=(None, 1.5, Apart(0.3)),
    layout=(None, Apart(1)),
)
def cell_sweep(
    draw: HardDraw,
    activations: str | None,
    batch: int,
    lengths: str | None,
    has_bias: bool,
    has_state: bool,
    wanted: str,
    has_peepholes: bool = False,
    **attributes: Any,
) -> Sample:
    op, hidden, sides = (
        draw.schema.op,
        attributes["hidden_size"],
        2 if attributes["direction"] == "bidirectional" else 1,
    )
    steps, size, rows = draw.integer(2 if lengths else 1, 4), draw.choice(1, 5), _GATES[op] * hidden
    x, h, c = (draw.uniform(0, shape, -1, 1) for shape in ((steps, batch, size), *[(sides, batch, hidden)] * 2))
    w, r = (draw.uniform(1, (sides, rows, n), -1.5 / n**0.5, 1.5 / n**0.5) for n in (size, hidden))
    low, high = {"whole": (steps, steps), "all short": (1, steps - 1)}.get(lengths or "", (1, steps))
    counts = draw.cast(4, draw.rng.randint(low, high + 1, batch)) if lengths else None
    if counts is not None and lengths == "some empty":
        # The specification does not say whether an empty sequence keeps its first state or gets zeros, so both agree.
        empty = draw.integer(0, batch - 1)
        counts[empty] = h[:, empty] = c[:, empty] = 0
    if attributes["layout"] and draw.has("layout"):
        x, h, c = (one.swapaxes(0, 1).copy() for one in (x, h, c))
    inputs = [
        x,
        w,
        r,
        draw.uniform(3, (sides, 2 * rows), -1, 1) if has_bias else None,
        counts,
        h if has_state else None,
    ]
    if op == "LSTM":
        peepholes = draw.uniform(7, (sides, 3 * hidden), -1, 1) if has_peepholes else None
        inputs += [draw.choice(c, c, None) if has_state else draw.choice(c, None, None), peepholes]
    outputs = [wanted != "last", *[wanted != "sequence"] * (len(draw.schema.outputs) - 1)]
    attributes |= _drawn_activations(draw, activations, sides * len(_DEFAULTS[op]))
    return draw.node_with(outputs, *inputs, output_sequence=1, **attributes)


def _activations(sample: Sample, sides: int) -> list[Callable[[Array], Array]]:
    """Returns the activations of both directions, each with its parameters."""
    names = sample.attributes.get("activations") or _DEFAULTS[sample.op] * sides
    alphas, betas = (iter(sample.settings[name] or ()) for name in ("activation_alpha", "activation_beta"))

    def bound(name: str) -> Callable[[Array], Array]:
        alpha, beta = _PARAMETER_DEFAULTS.get(name, (None, None))
        if name in _WITH_BOTH:
            return partial(_WITH_BOTH[name], alpha=next(alphas, alpha), beta=next(betas, beta))
        return partial(_WITH_ALPHA[name], alpha=next(alphas, alpha)) if name in _WITH_ALPHA else _PLAIN[name]

    return list(map(bound, names))


def _clipped(activation: Callable[[Array], Array], clip: float, x: Array) -> Array:
    return activation(x.clip(-clip, clip))


def _step(
    sample: Sample, acts: list[Any], fed: Array, r: Array, bias: Array, peepholes: Array, h: Array, c: Array
) -> tuple[Array, Array]:
    """Returns the next hidden state and cell. `fed` is the input's part of the gates, and `bias` the recurrent one."""
    settings, gates, clip = sample.settings, _GATES[sample.op], sample.settings["clip"] or np.inf
    f, g = (partial(_clipped, act, clip) for act in (acts * 2)[:2])
    recurrent = h @ r.T + bias
    sums = np.split(fed + recurrent, gates, 1)
    if sample.op == "RNN":
        return f(sums[0]), c
    if sample.op == "GRU":
        update, reset, last = f(sums[0]), f(sums[1]), slice(2 * h.shape[1], None)
        is_linear = settings.get("linear_before_reset")
        past = reset * recurrent[:, last] if is_linear else (reset * h) @ r[last].T + bias[last]
        return (1 - update) * g(fed[:, last] + past) + update * h, c
    to_input, to_output, to_forget = np.split(peepholes, 3)
    admitted = f(sums[0] + to_input * c)
    c = (1 - admitted if settings["input_forget"] else f(sums[2] + to_forget * c)) * c + admitted * g(sums[3])
    # The text clips the input of every activation, and the cell is that of the third.
    return f(sums[1] + to_output * c) * _clipped(acts[2], clip, c), c


def recurrent_layer(sample: Sample) -> list[Array]:
    """After the end of a sequence its state stays as it is, and its output is zero."""
    given = sample.operands_in_double()
    (x, w, r, biases, lengths, h, c, peepholes), is_batchwise = (*given, None, None)[:8], sample.settings.get("layout")
    assert x is not None and w is not None and r is not None
    x, (sides, rows, hidden) = x.swapaxes(0, 1) if is_batchwise else x, r.shape
    h, c = (
        np.zeros((sides, x.shape[1], hidden)) if s is None else s.swapaxes(0, 1) if is_batchwise else s for s in (h, c)
    )
    biases = np.zeros((sides, 2 * rows)) if biases is None else biases
    peepholes = np.zeros((sides, 3 * hidden)) if peepholes is None else peepholes
    y, acts, each = np.zeros((len(x), *h.shape)), _activations(sample, sides), len(_DEFAULTS[sample.op])
    for side in range(sides):
        is_reversed = side == 1 or sample.settings["direction"] == "reverse"
        for time in range(len(x))[:: -1 if is_reversed else 1]:
            fed, own = x[time] @ w[side].T + biases[side, :rows], acts[side * each : (side + 1) * each]
            new_h, new_c = _step(sample, own, fed, r[side], biases[side, rows:], peepholes[side], h[side], c[side])
            running = slice(None) if lengths is None else time < lengths
            h[side, running], c[side, running], y[time, side, running] = new_h[running], new_c[running], new_h[running]
    return sample.present([np.moveaxis(y, 2, 0), h.swapaxes(0, 1), c.swapaxes(0, 1)] if is_batchwise else [y, h, c])
