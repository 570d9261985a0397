"""Judges the outputs of WebGPU's shaders by what the WGSL specification promises."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgap.conformance.cases import Case, case_at
from opgap.conformance.results import Status
from opgap.conformance.targets.base import Response
from opgap.opinfo.core import oracle, wgsl
from opgap.opinfo.core.tolerance import Accuracy, Tolerance, type_and_shape
from opgap.opinfo.core.values import Array, is_float, limits

_ABOUT_SPECIAL_VALUES = ("IsInf", "IsNaN")
"""A kernel for one of these has no other job, so it has to look at the bits."""
_INDEX_TYPES = frozenset({"tensor(int32)", "tensor(int64)"})
_FLOATS = (np.float32, np.float16)
_OUTSIDE_RANGE = "WGSL promises no accuracy for this input"
_SPECIAL_FLOATS = "WGSL lets a shader assume that no float is infinite, NaN or subnormal"
_WIDE_INTEGERS = "a shader's integers have 32 bits"


def judged(case: Case, response: Response, run: Callable[[Case], Response]) -> Response:
    """Gives a response WGSL's tolerance, and calls it disputed if it is wrong only where WGSL promises nothing.

    Which results a special input reaches depends on the operator, so `run` tries the case again with ordinary values.
    """
    if not (comparable := _comparable(case, response)) or not case.mismatch(comparable):
        return response
    tolerance, is_undefined = _promise(case)
    if not (reason := case.mismatch(comparable, tolerance)):
        return replace(response, tolerance=tolerance)
    harm = _harm(case, comparable)
    # Every shader may flush a subnormal input, so that is no fault of one kernel.
    if harm and (normal := _with_ones_for(_is_subnormal, case)) and (again := _comparable(normal, run(normal))):
        harm = _harm(normal, again)
    text = f"{harm}; {_why(case)}" if harm else f"{_why(case)}; {reason}"
    disputed = Response(Status.DISPUTED, text, is_harmful=bool(harm))
    defined = _where_defined(case, comparable, is_undefined)
    if not case.mismatch(defined, tolerance):
        return disputed
    if (plain := _with_ones_for(_is_special, case)) and (again := _comparable(plain, run(plain))):
        plain_tolerance, is_undefined = _promise(plain)
        if not plain.mismatch(_where_defined(plain, again, is_undefined), plain_tolerance):
            return disputed
    # The failure's reason then names an element that WGSL does define.
    return Response(outputs=defined, tolerance=tolerance)


def _harm(case: Case, outputs: Sequence[Array]) -> str | None:
    """An overflow on the way to a finite result is within WGSL, and still spoils a model."""
    if not is_float(outputs[0].dtype) or case.dispute(outputs):
        return None
    return case.mismatch(_where_defined(case, outputs, False), _promise(case)[0])


def _comparable(case: Case, response: Response) -> list[Any] | None:
    """Returns the outputs if they are tensors of the right types and shapes, since nothing excuses any others."""
    if response.outputs is None or not case.sample.has_only_tensors or case.op in _ABOUT_SPECIAL_VALUES:
        return None
    is_alike = list(map(type_and_shape, response.outputs)) == list(map(type_and_shape, case.sample.expected))
    return list(response.outputs) if is_alike else None


def _promise(case: Case) -> tuple[Tolerance, Any]:
    """Returns the tolerance, and the elements of the first output for which WGSL gives none."""
    tolerance, first = case.answer.tolerance, case.sample.expected[0]
    computes = is_float(first.dtype) and tolerance.accuracy is not Accuracy.COPY
    flushed = float(limits(first.dtype).smallest_normal) if computes else 0
    if (error := wgsl.allowed_error(case.sample)) is None:
        return replace(tolerance, device_error=flushed), False
    return replace(tolerance, device_error=np.fmax(error, flushed)), np.isnan(error)


def _where_defined(case: Case, outputs: Sequence[Array], is_undefined: Any) -> list[Array]:
    """Puts the expected value in place of each one that a shader need not get right."""
    masks = [_is_special(want) for want in case.sample.expected]
    masks[0] = masks[0] | is_undefined
    return [np.where(mask, want, got) for mask, want, got in zip(masks, case.sample.expected, outputs, strict=True)]


def _is_special(array: Array) -> Any:
    if array.dtype == np.int64:
        return array != array.astype(np.int32)
    return ~np.isfinite(array) | _is_subnormal(array) if array.dtype in _FLOATS else np.zeros(array.shape, bool)


def _is_subnormal(array: Array) -> Any:
    if array.dtype not in _FLOATS:
        return np.zeros(array.shape, bool)
    return (array != 0) & (abs(array) < np.finfo(array.dtype).smallest_normal)


def _data(case: Case) -> dict[str, Array]:
    """These are the inputs other than shapes and indices, which the host often reads."""
    sample = case.answer.sample
    return {
        name: sample.inputs[name]
        for name, parameter in sample.parameters(sample.schema)
        if name in sample.inputs and not (sample.schema.allowed(parameter.type) or set()) <= _INDEX_TYPES
    }


def _why(case: Case) -> str:
    special = [array for array in (*case.sample.expected, *_data(case).values()) if _is_special(array).any()]
    if not special:
        return _OUTSIDE_RANGE
    return _WIDE_INTEGERS if special[0].dtype == np.int64 else _SPECIAL_FLOATS


def _with_ones_for(is_chosen: Callable[[Array], Any], case: Case) -> Case | None:
    """Returns None if no input has such an element, or if no reference can answer for other inputs."""
    masks = {name: is_chosen(array) for name, array in _data(case).items()}
    if not any(mask.any() for mask in masks.values()) or not oracle.recomputed(case.answer):
        return None
    sample = case.answer.sample
    plain = {
        name: np.where(mask, np.ones_like(sample.inputs[name]), sample.inputs[name]) for name, mask in masks.items()
    }
    answer = oracle.answer(replace(sample, inputs={**sample.inputs, **plain}, outputs=None))
    return case_at(case.name, answer, case.sample.schema)
