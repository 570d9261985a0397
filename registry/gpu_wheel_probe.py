"""Lists the kernels of the onnxruntime-gpu in a folder, with the arguments that they keep in CPU memory, as JSON.

Python's KernelDef does not tell those, so they are read from the C++ object. It holds them in two std::maps, for its
inputs and its outputs, and the layout is that of libstdc++ on a 64-bit system.
Usage: gpu_wheel_probe.py OUTPUT FOLDER
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

_MAP_SIZE, _MAP_HEADER = 48, 8
_PARENT, _LEFT, _RIGHT, _KEY, _VALUE = 8, 16, 24, 32, 40
"""These are offsets in a node of a map. The header is a node too, whose parent is the root."""
_DEFAULTS = 2 * _MAP_SIZE + 4
"""After the maps and a queue number come the memory types of the other inputs and outputs."""
_LARGEST_KERNEL_DEF = 512


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _is_on_cpu(address: int) -> bool:
    """OrtMemTypeCPUInput is -2, OrtMemTypeCPUOutput is -1, and the default is 0."""
    return ctypes.c_int.from_address(address).value < 0


def _address(kernel: object) -> int:
    """pybind11 keeps the pointer to the C++ object right after Python's own header."""
    return _word(id(kernel) + object.__basicsize__)


def _offset_of_maps(plain: object) -> int:
    """Finds the maps in a kernel that has nothing in CPU memory. An empty map's header points at itself."""

    def is_empty_map(address: int) -> bool:
        header = address + _MAP_HEADER
        return _word(header + _LEFT) == _word(header + _RIGHT) == header

    start = _address(plain)
    offsets = range(0, _LARGEST_KERNEL_DEF, 8)
    return next(one for one in offsets if is_empty_map(start + one) and is_empty_map(start + one + _MAP_SIZE))


def _on_cpu(node: int) -> list[int]:
    if not node:
        return []
    own = [_word(node + _KEY)] if _is_on_cpu(node + _VALUE) else []
    return [*_on_cpu(_word(node + _LEFT)), *own, *_on_cpu(_word(node + _RIGHT))]


def _memory(maps: int) -> dict[str, list[int]]:
    if _is_on_cpu(maps + _DEFAULTS) or _is_on_cpu(maps + _DEFAULTS + 4):
        return {}  # A list of positions cannot say "all but these".
    inputs, outputs = (_on_cpu(_word(start + _MAP_HEADER + _PARENT)) for start in (maps, maps + _MAP_SIZE))
    return {"cpu_inputs": inputs, "cpu_outputs": outputs}


def _main(output: str, folder: str) -> None:
    sys.path.insert(0, folder)
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    listed = state.get_all_opkernel_def()
    offset = _offset_of_maps(next(kernel for kernel in listed if kernel.op_name == "Abs"))
    kernels: list[dict[str, Any]] = [
        {"provider": k.provider, "domain": k.domain, "op": k.op_name, "versions": k.version_range}
        | {"types": k.type_constraints}
        | _memory(_address(k) + offset)
        for k in listed
    ]
    opsets: dict[str, int] = {}
    for schema in state.get_all_operator_schema():
        opsets[schema.domain] = max(opsets.get(schema.domain, 0), schema.since_version)
    answer = {"version": onnxruntime.__version__, "build": onnxruntime.get_build_info(), "opsets": opsets}
    Path(output).write_text(json.dumps(answer | {"kernels": kernels}), encoding="utf-8")


if __name__ == "__main__":
    _main(*sys.argv[1:])
