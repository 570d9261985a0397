"""Makes a failing case as small as it can be while it fails in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opgap.conformance.cases import Case, case_at
from opgap.opinfo.core import oracle
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.values import Array, converted, element_of, is_float, is_integer


def shrunk(case: Case, fails: Callable[[Case], bool], most_tries: int) -> Case:
    """A case stays as it is if no reference can answer for a smaller one, or if it is random and so needs its size."""
    tries = most_tries if not opinfo_of(case.op).check_random and oracle.recomputed(case.answer) else 0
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
    """Yields smaller samples. Each step has a name, so that one which lost the failure is not tried again."""
    has_free_shapes = opinfo_of(sample.op).reference or "multidirectional" in sample.schema.doc.lower()
    arrays = {name: value for name, value in sample.inputs.items() if isinstance(value, np.ndarray)}
    for name, array in arrays.items():
        # ONNX's reference answers even for weights of the wrong shape, so those are cut only with the data.
        if name != sample.node.input[0] and is_float(array.dtype) and not has_free_shapes:
            continue
        for axis, length in ((axis, length) for axis, length in enumerate(array.shape) if length > 1):
            # Other inputs may have to follow: those that broadcast with it, or all that have this length.
            back = axis - array.ndim
            groups = (
                {(name, axis)},
                {(k, x.ndim + back) for k, x in arrays.items() if x.ndim >= -back and x.shape[back] == length},
                {(k, a) for k, x in arrays.items() for a in range(x.ndim) if x.shape[a] == length},
            )
            parts = (0, 1), (0, length // 2), (length // 2, length), (0, length - 1), (1, length)
            for part in dict.fromkeys(parts):
                for group in dict.fromkeys(map(frozenset, groups)):
                    cut = {k: _cut(x, {a for key, a in group if key == k}, part) for k, x in arrays.items()}
                    yield f"{sorted(group)} {length} {part}", _with_inputs(sample, cut)
    for name in sorted(sample.constants):
        yield f"feeding {name}", replace(sample, constants=sample.constants - {name})
    for name in sample.attributes:
        yield f"without {name}", sample.with_attributes(**{name: None})
    for name, array in arrays.items():
        for step, simpler in _simpler(array, is_data=name == sample.node.input[0]):
            if simpler.tobytes() != array.tobytes():
                yield f"{name} {step}", _with_inputs(sample, {name: simpler})


def _cut(array: Array, axes: set[int], part: tuple[int, int]) -> Array:
    return array[(*(slice(*part) if axis in axes else slice(None) for axis in range(array.ndim)), ...)]


def _simpler(array: Array, *, is_data: bool) -> Iterator[tuple[str, Array]]:
    if not is_float(array.dtype) and not is_integer(array.dtype):
        return
    if is_data:
        yield "counting", np.asarray(converted(np.arange(1, array.size + 1).reshape(array.shape), element_of(array)))
    if is_float(array.dtype):
        yield "whole", np.asarray(np.rint(array.astype(np.float64))).astype(array.dtype)
    elif not is_data and array.ndim == 1:  # These are lengths, counts and offsets.
        for index in np.flatnonzero(array > 1)[:8]:
            for value in (1, array[index] // 2, array[index] - 1):
                yield f"{index} {value}", np.where(np.arange(array.size) == index, value, array).astype(array.dtype)


def _with_inputs(sample: Sample, inputs: dict[str, Array]) -> Sample:
    return replace(sample, inputs={**sample.inputs, **{name: np.array(x, order="C") for name, x in inputs.items()}})
