"""Records what opgap ships about a release. docs/formats.md has the steps.

Usage: python -m opgap.registry.release SNAPSHOT CHECKOUT FOLDER
       python -m opgap.registry.release PROVIDER FOLDER
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from opgap import outputs, stored
from opgap.registry import plugins, runtime_schemas, schemas, snapshot, sources
from opgap.registry.matching import cpu_memory_like
from opgap.registry.model import ONNX, CpuMemory, Registration, Registry

_SEEN_ON_DEVICE = {"BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "LpNormalization"}
"""CUDA kernels that are newer than the checkout, and that the wheel was seen to run with nothing in CPU memory."""


def _with_memory(kernel: Registration, checkout: Registry) -> Registration:
    if kernel.provider == "cpu":
        return kernel
    memory = cpu_memory_like(kernel, checkout.of(kernel.provider, kernel.domain, kernel.op))
    return replace(kernel, cpu_memory=memory or (CpuMemory() if kernel.op in _SEEN_ON_DEVICE else None))


def _wheel_schemas() -> Iterator[dict[str, Any]]:
    """The schemas of the importable onnxruntime that the installed onnx lacks or disagrees with."""
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    def parameters(listed: Any) -> list[object]:
        return [[one.name, one.typeStr, one.option.name.lower(), one.isHomogeneous] for one in listed]

    for schema in sorted(state.get_all_operator_schema(), key=lambda one: (one.domain, one.name, one.since_version)):
        domain = schema.domain or ONNX
        known = {(one.domain, one.version, one.deprecated) for one in schemas.history(domain, schema.name)}
        if (domain, schema.since_version, schema.deprecated) not in known:
            yield {
                "domain": domain,
                "op": schema.name,
                "version": schema.since_version,
                "deprecated": schema.deprecated,
                "inputs": parameters(schema.inputs),
                "outputs": parameters(schema.outputs),
                "types": {one.type_param_str: sorted(one.allowed_type_strs) for one in schema.type_constraints},
            }


def record(wheel: str, checkout: str, folder: str) -> None:
    """Write into `folder` the snapshot `wheel` with the memory types of `checkout`, and the runtime's own schemas."""
    registry = sources.read(wheel)
    read = sources.read(checkout, [name for name in registry.providers if name != "cpu"])
    registry = replace(registry, kernels=tuple(_with_memory(kernel, read) for kernel in registry.kernels))
    kernels = stored.one_item_a_line(snapshot.document(registry), "kernels")
    outputs.write(Path(folder, "snapshots", f"{registry.release}.json"), kernels.encode())
    own_schemas = stored.one_item_a_line({"source": registry.source, "schemas": list(_wheel_schemas())}, "schemas")
    outputs.write(Path(folder, runtime_schemas.FILE), own_schemas.encode())


def record_plugin(provider: str, folder: str) -> None:
    """Write into `folder` the snapshot of an installed plugin wheel, in place of any earlier one."""
    registry = sources.read("installed", [provider])
    text = stored.one_item_a_line(snapshot.document(registry), "options", "inactive", "kernels")
    outputs.write(Path(folder, "snapshots", plugins.SHIPPED_FOLDER, f"{provider}.json"), text.encode())


if __name__ == "__main__":
    if len(sys.argv) == 3:
        record_plugin(*sys.argv[1:])
    else:
        record(*sys.argv[1:])
