"""Runs plans through CuPy, on the current GPU and stream."""

import math
import secrets
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from operator import call, itemgetter
from typing import Any

import numpy as np

from opgap.kernels import device, packed
from opgap.kernels.device import DeviceArray
from opgap.kernels.executors import libraries
from opgap.kernels.plan import Fft, Launch, Memset, Output, Plan, ReadLength, Slot, Step
from opgap.kernels.structs import Struct
from opgap.registry import dtypes

_BYTE = np.dtype(np.uint8)

_Action = Callable[[list[Any]], Any]
"""An action takes the values of a run: its outputs, then the plan's constants, its inputs, and its temporaries."""


class PreparedPlan:
    """It compiles the plan's kernels when it first runs. Several threads may run it at once."""

    def __init__(self, plan: Plan) -> None:
        self.outputs, self._steps = plan.outputs, plan.steps
        self.can_write = all(output.view_of is None and output.open_axis is None for output in plan.outputs)
        arguments = {value for step in plan.steps if isinstance(step, Launch) for _, value in step.arguments}
        constants = [value for value in arguments if not isinstance(value, Slot)]
        self._constants = [None if value is None else _by_value(value.data) for value in constants]
        self._first_input = len(plan.outputs) + len(constants)
        self._positions: dict[object, int] = {value: n for n, value in enumerate(constants, len(plan.outputs))}

        makers = {Slot("scratch", n): device.allocator((size,), _BYTE) for n, size in enumerate(plan.scratch)}
        if Slot("seed") in arguments:
            makers[Slot("seed")] = lambda: _by_value(secrets.token_bytes(8))
        if Slot("runs") in arguments:
            makers[Slot("runs")] = lambda: _by_value(bytes(8))
        self._temporaries = list(makers.values())
        self._positions |= {slot: n for n, slot in enumerate(makers, -len(makers))}

        self._allocators = [_allocator(output) for output in plan.outputs]
        results = [self._result(number, output) for number, output in enumerate(plan.outputs)]
        self._results = results[0] if len(results) == 1 else lambda values: tuple([get(values) for get in results])

    def run(self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray] = ()) -> DeviceArray:
        """Return a new output, or a tuple of several. If the plan `can_write`, it may fill given `outputs` instead.

        `inputs` have their positions in the node. A packed tensor is given as its bytes.
        """
        values = [*(outputs or map(call, self._allocators)), *self._constants, *inputs]
        for make in self._temporaries:
            values.append(make())
        for action in self._actions:
            action(values)
        return None if outputs else self._results(values)

    @cached_property
    def _actions(self) -> list[_Action]:
        return [self._action(step) for step in self._steps]

    def _position(self, value: Slot | Struct | None) -> int:
        if isinstance(value, Slot) and value.kind in ("input", "output"):
            return value.number + (self._first_input if value.kind == "input" else 0)
        return self._positions[value]

    def _action(self, step: Step) -> _Action:
        if isinstance(step, Fft):
            return _LibraryAction(step, {side.slot: self._position(side.slot) for side in (step.target, step.source)})
        if isinstance(step, ReadLength):
            return partial(self._allocate_open_outputs, self._position(step.source))
        if isinstance(step, Launch):
            function, positions = device.load(step.module)[step.kernel], [self._position(v) for _, v in step.arguments]
            # An itemgetter of one position would not return a sequence.
            pick = itemgetter(*positions) if len(positions) > 1 else lambda values: [values[positions[0]]]
            grid, block, shared_bytes = (step.blocks,), (step.threads,), step.shared_bytes
            return lambda values: function(grid, block, pick(values), shared_mem=shared_bytes)
        target = self._position(step.target)
        if isinstance(step, Memset):
            return lambda values: values[target].data.memset_async(step.byte, step.size)
        source = self._position(step.source)
        return lambda values: values[target].data.copy_from_device_async(values[source].data, step.size)

    def _allocate_open_outputs(self, position: int, values: list[Any]) -> None:
        length = int(device.download(values[position]).view(np.int64)[0])
        for number, output in enumerate(self.outputs):
            if output.open_axis is not None:
                values[number] = _allocator(output.with_length(length))()

    def _result(self, number: int, output: Output) -> _Action:
        shape, dtype, ndarray = output.shape, output.dtype, device.cupy().ndarray
        position = self._position(output.view_of) if output.view_of else number

        def view(values: list[Any]) -> DeviceArray:
            x = values[position]
            return x.reshape(shape) if x.dtype == dtype else ndarray(shape, dtype, x.data, x.strides)

        if output.is_packed:
            return lambda values: packed.unchecked(values[position], shape, dtype)
        return view if output.view_of else itemgetter(position)


class _LibraryAction:
    """It opens a handle for each GPU on which it runs, and closes them when its plan is dropped."""

    def __init__(self, step: Fft, positions: dict[Slot, int]) -> None:
        self._step, self._positions = step, positions
        self._handles: dict[int, libraries.Handle] = {}
        self._lock = threading.Lock()

    def __call__(self, values: list[Any]) -> None:
        cuda = device.cupy().cuda
        gpu, stream = cuda.runtime.getDevice(), cuda.get_current_stream()
        if stream.ptr and stream.is_capturing():
            _CAPTURED.add(self)
        with self._lock:
            if gpu not in self._handles:
                self._handles[gpu] = libraries.open_handle(self._step)
                weakref.finalize(self, _close, self._handles[gpu], device.on_gpu(gpu)).atexit = False
            handle = self._handles[gpu]
            workspace = device.empty((handle.workspace_bytes,), _BYTE)
            given: dict[object, int] = {slot: values[at].data.ptr for slot, at in self._positions.items()}
            given[libraries.Given.STREAM], given[libraries.Given.WORKSPACE] = stream.ptr, workspace.data.ptr
            for each in handle.calls:
                libraries.check(libraries.make(each, given))


_CAPTURED: set[_LibraryAction] = set()
"""A CUDA graph reads the tables of a handle, and nothing tells when the graph is gone."""


def _close(handle: libraries.Handle, gpu: AbstractContextManager[object]) -> None:
    with gpu:
        libraries.make(handle.close, {})


def _allocator(output: Output) -> Callable[[], DeviceArray]:
    return (lambda: None) if output.view_of or output.open_axis is not None else device.allocator(*_storage(output))


def _storage(output: Output) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the shape and the type of the CuPy array that holds an output."""
    if output.is_packed:
        return (dtypes.of(output.dtype).byte_count(math.prod(output.shape)),), _BYTE
    return output.shape, output.dtype


class _ByValue(np.ndarray[Any, np.dtype[np.void]]):
    # CuPy reads this at every launch, and NumPy would take microseconds to build it anew.
    __array_interface__: Any = None


def _by_value(data: bytes) -> _ByValue:
    """Return an array of one element over these bytes, which is how CuPy takes a struct."""
    element = np.frombuffer(data, f"V{len(data)}")
    result = element.view(_ByValue)
    result.__array_interface__ = element.__array_interface__
    return result
