"""Measures how much a node's outputs depend on the last digits of its inputs.

A stable kernel gives the exact answer for inputs that differ from the real ones only by rounding. So it may be off by
as much as such a change moves the answer, and an unstable kernel is off by much more.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, Value, arrays_in

Evaluate = Callable[[Sample], Sequence[Value]]

_STEP = 2.0**-40
_JUMP = 2.0**-12
"""A step that changes an output by this share has crossed a discontinuity, which excuses no error."""
_SIZES = (1, 1, 1, None)
"""The last trial has steps of random sizes, as those of two single elements cancel if their signs happen to agree."""


def largest_sensitivity(sample: Sample, evaluate: Evaluate) -> float:
    """Returns the largest change of any output, over the relative change of all float64 inputs, with random signs."""
    rng, exact, largest = np.random.RandomState(0), evaluate(sample), 0.0
    for size in _SIZES:
        signs = {name: rng.choice([-_STEP, _STEP], x.shape) for name, x in _doubles(sample).items()}
        steps = {name: one * (size or rng.uniform(0, 1, np.shape(one))) for name, one in signs.items()}
        for before, after in zip(arrays_in(list(exact)), arrays_in(list(_moved(sample, steps, evaluate))), strict=True):
            largest = max(
                largest, _slope(before, after, abs(before).max(initial=1, where=before == before)).max(initial=0)
            )
    return largest


def sensitivity_by_element(sample: Sample, evaluate: Evaluate) -> Any:
    """Returns that ratio for each element of an elementwise operator's output, with the worst signs."""
    before = np.asarray(evaluate(sample)[0])
    moved = (np.asarray(_moved(sample, {name: -_STEP}, evaluate)[0]) for name in _doubles(sample))
    return sum(_slope(before, after, np.inf) for after in moved)


def _doubles(sample: Sample) -> dict[str, Array]:
    return {name: x for name, x in sample.inputs.items() if isinstance(x, np.ndarray) and x.dtype == np.float64}


def _moved(sample: Sample, steps: dict[str, Any], evaluate: Evaluate) -> Sequence[Value]:
    changed = {name: np.asarray(sample.inputs[name] * (1 + step)) for name, step in steps.items()}
    return evaluate(replace(sample, inputs={**sample.inputs, **changed}))


def _slope(before: Array, after: Array, scale: float) -> Array:
    if before.dtype != np.float64 or before.shape != after.shape:
        return np.zeros(())
    change = abs(after - before)
    return np.where(change < _JUMP * scale, change / _STEP, 0)
