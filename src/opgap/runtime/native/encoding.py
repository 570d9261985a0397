"""Python and replay.h exchange lists of 64-bit words. This module has their three layouts.

A description is the CUDA context, a seed, the number of inputs, a `Reading` and an element size for each input, and
then a pickled `NodeForm`, which C only hands back.

A key has, for each input that is not ignored, its rank and its lengths. Then comes its misalignment or its values.

A program is the numbers of outputs, scratch buffers, steps and handles, then each `Handle` of calls.h, and the size of
each input. Each output then has the words that `_output` writes, each buffer has its size, and the steps follow.

A step names its slots by number. They are the inputs, the outputs, the scratch buffers, the seed, the count of runs,
the stream, and each handle's workspace.
"""

import ctypes
import math
import pickle
import secrets
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from opgap.kernels.arguments import HostValue
from opgap.kernels.executors.libraries import Given, Handle
from opgap.kernels.layout import ceil_div, contiguous_strides
from opgap.kernels.plan import Copy, Fft, Launch, Memset, Output, Plan, ReadLength, Slot
from opgap.kernels.planning import Tensor
from opgap.registry import dtypes

WORD_BYTES = 8
_LAUNCH, _MEMSET, _COPY, _CALLS, _READ_LENGTH = range(5)
_MOST_CALL_ARGUMENTS = 4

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


def program(
    plan: Plan,
    inputs: Sequence[PlannerInput],
    function_of: Callable[[Launch], int],
    open_handle: Callable[[Fft], Handle],
) -> bytes:
    """`function_of` gives the `CUfunction` of a launch. Whoever takes the program must close its handles."""
    first = {"input": 0, "output": len(inputs), "scratch": len(inputs) + len(plan.outputs)}
    first["seed"] = first["scratch"] + len(plan.scratch)
    first["runs"], stream = first["seed"] + 1, first["seed"] + 2

    def number_of(slot: Slot) -> int:
        return first[slot.kind] + slot.number

    copies = [Copy(Slot("output", n), one.view_of, _size(one)) for n, one in enumerate(plan.outputs) if one.view_of]
    handles: list[Handle] = []
    steps: list[int] = []
    for step in (*plan.steps, *copies):
        if isinstance(step, Fft):
            handle, given = open_handle(step), {Given.STREAM: stream, Given.WORKSPACE: stream + 1 + len(handles)}
            steps += _CALLS, len(handles), *_calls(handle, number_of, given)
            handles.append(handle)
        else:
            steps += _step(step, number_of, function_of)
    words = [len(plan.outputs), len(plan.scratch), len(plan.steps) + len(copies), len(handles)]
    for handle in handles:
        (value,) = handle.close.arguments
        assert isinstance(value, int)
        words += 0, _address(handle.close.function), value, handle.workspace_bytes
    words += [one.element.byte_count(one.size) if isinstance(one, Tensor) else 0 for one in inputs]
    for output in plan.outputs:
        words += _output(output)
    return array("Q", [*words, *plan.scratch, *steps]).tobytes()


def _size(output: Output) -> int:
    return dtypes.of(output.dtype).byte_count(math.prod(output.shape))


def _output(output: Output) -> Iterable[int]:
    """An output with an open axis has its size for a length of 1. Any other has its rank in the place of that axis."""
    rank = len(output.shape)
    open_axis = rank if output.open_axis is None else output.open_axis
    return _size(output.with_length(1)), output.view_of == Slot("input", 0), open_axis, rank, *output.shape


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _calls(handle: Handle, number_of: Callable[[Slot], int], given: Mapping[Given, int]) -> Iterator[int]:
    yield len(handle.calls)
    for function, arguments in handle.calls:
        yield _address(function)
        for one in (*arguments, *[0] * (_MOST_CALL_ARGUMENTS - len(arguments))):
            if isinstance(one, int):
                yield from (False, one % 2**64)
            else:
                yield from (True, number_of(one) if isinstance(one, Slot) else given[one])


def _step(
    step: Launch | Memset | Copy | ReadLength, number_of: Callable[[Slot], int], function_of: Callable[[Launch], int]
) -> Iterable[int]:
    if isinstance(step, Memset):
        return _MEMSET, number_of(step.target), step.byte, step.size
    if isinstance(step, Copy):
        return _COPY, number_of(step.target), number_of(step.source), step.size
    if isinstance(step, ReadLength):
        return _READ_LENGTH, number_of(step.source)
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
