"""Asks the importable onnxruntime one question, and writes the answer as JSON.

It runs as a script in a process of its own, because a GPU wheel can crash while it lists its kernels.
Usage: wheel_probe.py OUTPUT [PROVIDER]
"""

from __future__ import annotations  # The wheel may be in an older Python than opgap needs.

import json
import sys
from pathlib import Path
from typing import Any


def _describe(onnxruntime: Any, state: Any) -> dict[str, object]:
    opsets: dict[str, int] = {}
    for schema in state.get_all_operator_schema() if hasattr(state, "get_all_operator_schema") else []:
        opsets[schema.domain] = max(opsets.get(schema.domain, 0), schema.since_version)
    return {"version": onnxruntime.__version__, "providers": onnxruntime.get_available_providers(), "opsets": opsets}


def _kernels(onnxruntime: Any, state: Any, provider: str) -> list[dict[str, object]]:
    if hasattr(state, "get_registered_ep_kernel_defs") and provider in (
        "CPUExecutionProvider",
        "CUDAExecutionProvider",
    ):
        if provider == "CUDAExecutionProvider":
            onnxruntime.preload_dlls()
            library = next(Path(state.__file__).parent.glob("*onnxruntime_providers_cuda.*"))
            onnxruntime.register_execution_provider_library(provider, str(library))
        kernels = state.get_registered_ep_kernel_defs(provider)
    else:
        kernels = [kernel for kernel in state.get_all_opkernel_def() if kernel.provider == provider]
    return [
        {"domain": k.domain, "op": k.op_name, "versions": k.version_range, "types": k.type_constraints} for k in kernels
    ]


def _main(output: str, provider: str | None = None) -> None:
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    answer = _kernels(onnxruntime, state, provider) if provider else _describe(onnxruntime, state)
    Path(output).write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    _main(*sys.argv[1:])
