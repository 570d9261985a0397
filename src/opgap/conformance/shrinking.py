"""Makes a failing case as small as it can be while it fails in the same way."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opgap.conformance import oracle
from opgap.conformance.cases import Case, case_at
from opgap.conformance.samples import Sample, with_attributes
from opgap.conformance.suites import suite_of
from opgap.conformance.values import Array, converted, element, is_float, is_integer


def symptom(reason: str | None) -> str:
    """A reason without its numbers and types."""
    text = (reason or "").partition(" (the CPU provider")[0]
    return "values differ" if " differ; at " in text else re.sub(r"( ?\S*\d\S*)+", " ", text)


def shrunk(case: Case, fails: Callable[[Case], bool], most_tries: int) -> Case:
    """`case` itself if no reference can answer for a smaller one, or if it is random and so needs its size."""
    tries = most_tries if not suite_of(case.op).check and oracle.recomputed(case.answer) else 0
    refused: set[str] = set()
    while tries > 0:
        before = case
        for step, smaller in _smaller(replace(case.answer.sample, outputs=None)):
            if step in refused or not (found := case_at(case.name, oracle.answer(smaller), case.sample.schema)):
                continue
            tries -= 1
            if found.types.items() <= case.types.items() and fails(found):
                case = found
            else:
                refused.add(step)
            if case is not before or not tries:
                break
        if case is before:
            break
    return case


def _smaller(sample: Sample) -> Iterator[tuple[str, Sample]]:
    """Each with a name for the step, so that one which lost the failure is not tried again."""
    has_free_shapes = suite_of(sample.node.op_type).reference or "multidirectional" in sample.schema.doc.lower()
    arrays = {name: value for name, value in sample.inputs.items() if isinstance(value, np.ndarray)}
    for name, array in arrays.items():
        # ONNX's reference answers even for weights of the wrong shape, so those only follow the data.
        is_weight = name != sample.node.input[0] and is_float(array.dtype) and not has_free_shapes
        for axis, length in enumerate(() if is_weight else array.shape):
            # Other inputs may have to follow: those that broadcast with it, or all that have this length.
            back = axis - array.ndim
            groups = (
                {(name, axis)},
                {(k, x.ndim + back) for k, x in arrays.items() if x.ndim >= -back and x.shape[back] == length},
                {(k, a) for k, x in arrays.items() for a in range(x.ndim) if x.shape[a] == length},
            )
            parts = [(0, 1), (0, length // 2), (length // 2, length), (0, length - 1), (1, length)] * (length > 1)
            for part in dict.fromkeys(parts):
                for group in dict.fromkeys(map(frozenset, groups)):
                    cut = {k: _cut(x, {a for key, a in group if key == k}, part) for k, x in arrays.items()}
                    yield f"{sorted(group)} {length} {part}", _with(sample, cut)
    for name in sample.attributes:
        yield f"without {name}", replace(sample, node=with_attributes(sample.node, **{name: None}))
    for name, array in arrays.items():
        for step, simpler in _simpler(array, is_data=name == sample.node.input[0]):
            if simpler.tobytes() != array.tobytes():
                yield f"{name} {step}", _with(sample, {name: simpler})


def _cut(array: Array, axes: set[int], part: tuple[int, int]) -> Array:
    return array[(*(slice(*part) if axis in axes else slice(None) for axis in range(array.ndim)), ...)]


def _simpler(array: Array, *, is_data: bool) -> Iterator[tuple[str, Array]]:
    if not is_float(array.dtype) and not is_integer(array.dtype):
        return
    if is_data:
        counting = converted(np.arange(1, array.size + 1).reshape(array.shape), element(array))
        yield "counting", np.asarray(counting)
    if is_float(array.dtype):
        yield "whole", np.asarray(np.rint(array.astype(np.float64))).astype(array.dtype)
    elif not is_data and array.ndim == 1:  # Lengths, counts and offsets.
        for index in np.flatnonzero(array > 1)[:8]:
            for value in (1, array[index] // 2, array[index] - 1):
                yield f"{index} {value}", np.where(np.arange(array.size) == index, value, array).astype(array.dtype)


def _with(sample: Sample, inputs: dict[str, Array]) -> Sample:
    return replace(sample, inputs={**sample.inputs, **{name: np.array(x, order="C") for name, x in inputs.items()}})
