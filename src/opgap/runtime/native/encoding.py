"""Python and replay.h exchange lists of 64-bit words. This module has their three layouts.

A description is the CUDA context, a seed, the number of inputs, a `Reading` and an element size for each input, and
then a pickled `NodeForm`, which C only hands back.

A key has, for each input that is not ignored, its rank and its lengths. Then comes its misalignment or its values.

A program is the numbers of outputs, scratch buffers and steps, and the size of each input. Each output then has its
size, whether it is a view, its rank and its lengths; each buffer has its size; and each step is as `_step` writes it.
"""

import math
import pickle
import secrets
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from opgap.kernels import UnsupportedError
from opgap.kernels.arguments import HostValue
from opgap.kernels.layout import ceil_div, contiguous_strides
from opgap.kernels.plan import Copy, Launch, Memset, Plan, Slot, Step
from opgap.kernels.planning import Tensor
from opgap.registry import dtypes

WORD_BYTES = 8
_LAUNCH, _MEMSET, _COPY = range(3)

PlannerInput = Tensor | HostValue | None


class Reading(IntEnum):
    """This says what a run reads of an input, to find its plan."""

    IGNORED = 0
    SHAPE = 1
    HOST_VALUES = 2
    DEVICE_VALUES = 3


class InputForm(NamedTuple):
    reading: Reading
    type: str | None = None
    """This is the element type's name, and None if the input is omitted."""
    constant: HostValue | None = None


class NodeForm(NamedTuple):
    """This is all that a plan depends on, apart from what the key has."""

    op: str
    version: int
    gpu: int
    attributes: tuple[tuple[str, object], ...]
    inputs: tuple[InputForm, ...]
    output_types: tuple[str | None, ...]


def description(form: NodeForm, context: int) -> bytes:
    words = [context, secrets.randbits(64), len(form.inputs)]
    for one in form.inputs:
        words += one.reading, dtypes.BY_NAME[one.type].dtype.itemsize if one.type else 0
    return array("Q", [*words, *_words(pickle.dumps(form))]).tobytes()


def read_description(data: bytes) -> NodeForm:
    input_count = array("Q", data)[2]
    form: NodeForm = pickle.loads(data[(3 + 2 * input_count) * WORD_BYTES :])
    return form


def read_key(form: NodeForm, key: bytes) -> list[PlannerInput]:
    words = iter(array("Q", key))
    return [_read_input(position, one, words) for position, one in enumerate(form.inputs)]


def _read_input(position: int, form: InputForm, words: Iterator[int]) -> PlannerInput:
    if form.reading is Reading.IGNORED or form.type is None:
        return form.constant
    element, shape = dtypes.BY_NAME[form.type], tuple(islice(words, next(words)))
    if form.reading is Reading.SHAPE:
        return device_input(position, element, shape, next(words))
    size = math.prod(shape) * element.dtype.itemsize
    return HostValue(element.dtype, shape, array("Q", islice(words, ceil_div(size, WORD_BYTES))).tobytes()[:size])


def device_input(position: int, element: dtypes.ElementType, shape: tuple[int, ...], misalignment: int = 0) -> Tensor:
    """Every tensor of ONNX Runtime is contiguous."""
    strides = contiguous_strides(shape, element.dtype.itemsize)
    return Tensor(Slot("input", position), element.dtype, shape, strides, misalignment, element.is_packed)


def program(plan: Plan, inputs: Sequence[PlannerInput], function_of: Callable[[Launch], int]) -> bytes:
    """`function_of` gives the `CUfunction` of a launch."""
    first = {"input": 0, "output": len(inputs), "scratch": len(inputs) + len(plan.outputs)}
    first["seed"] = first["scratch"] + len(plan.scratch)
    steps, outputs = list(plan.steps), []
    for number, output in enumerate(plan.outputs):
        if output.true_shape:
            raise UnsupportedError("an output whose shape depends on the data is unsupported in a session")
        size = dtypes.of(output.dtype).byte_count(math.prod(output.shape))
        outputs += [size, output.view_of == Slot("input", 0), len(output.shape), *output.shape]
        if output.view_of:
            steps.append(Copy(Slot("output", number), output.view_of, size))
    words = [len(plan.outputs), len(plan.scratch), len(steps)]
    words += [one.element.byte_count(one.size) if isinstance(one, Tensor) else 0 for one in inputs]
    words += [*outputs, *plan.scratch]
    for step in steps:
        words += _step(step, lambda slot: first[slot.kind] + slot.number, function_of)
    return array("Q", words).tobytes()


def _step(step: Step, number_of: Callable[[Slot], int], function_of: Callable[[Launch], int]) -> Iterable[int]:
    if isinstance(step, Memset):
        return _MEMSET, number_of(step.target), step.byte, step.size
    if isinstance(step, Copy):
        return _COPY, number_of(step.target), number_of(step.source), step.size
    if not isinstance(step, Launch):
        raise UnsupportedError(f"a call of {step.library} is unsupported in a session")
    words = [_LAUNCH, function_of(step), step.blocks, step.threads, step.shared_bytes, len(step.arguments)]
    for _, value in step.arguments:
        if isinstance(value, Slot):
            words += 0, number_of(value)
        else:
            own = [0] if value is None else _words(value.data)
            words += len(own), *own
    return words


def _words(data: bytes) -> list[int]:
    return array("Q", data + bytes(-len(data) % WORD_BYTES)).tolist()
