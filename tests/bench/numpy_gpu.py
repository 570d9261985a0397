"""NumPy in CuPy's place, with a GPU clock that only the tests advance."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

L2_BYTES = 4096
COPY_BYTES_PER_MICROSECOND = 1000


class Event:
    done = False

    def __init__(self, gpu):
        self._gpu = gpu

    def record(self):
        self.time = self._gpu.microseconds

    def synchronize(self):
        pass


class NumpyGpu:
    __version__ = "0.test"

    def __init__(self):
        self.microseconds = 0
        runtime = SimpleNamespace(
            getDevice=lambda: 0,
            getDeviceProperties=lambda number: {"name": b"Test <card>", "l2CacheSize": L2_BYTES},
            runtimeGetVersion=lambda: 13010,
            deviceSynchronize=lambda: None,
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            Stream=nullcontext,
            Device=lambda number=None: SimpleNamespace(mem_info=(2**22, 2**22)) if number is None else nullcontext(),
            Event=lambda: Event(self),
            get_elapsed_time=lambda start, end: (end.time - start.time) / 1000,
            get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        )

    def __getattr__(self, name):
        return getattr(np, {"asnumpy": "asarray"}.get(name, name))

    def spend(self, microseconds):
        self.microseconds += microseconds

    def copyto(self, target, source):
        self.spend(1 + (target.nbytes + source.nbytes) / COPY_BYTES_PER_MICROSECOND)

    def RawKernel(self, code, name):
        assert f"void {name}(" in code
        return lambda grid, block, arguments: self.spend(1 + sum(map(int, arguments)) / 1000)

    def get_default_memory_pool(self):
        return SimpleNamespace(free_all_blocks=lambda: None)
