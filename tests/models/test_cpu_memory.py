"""The arguments that a kernel keeps in CPU memory."""

import json

import pytest
from compiled import CHECKOUT
from trees import add_kernel, constrained

from opgap import api
from opgap.registry import runtime_schemas, snapshot
from opgap.registry.model import CpuMemory


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("", ((), ())),
        (".InputMemoryType(OrtMemTypeCPUInput, 1).OutputMemoryType(OrtMemTypeCPU, 0)", ((1,), (0,))),
        (".InputMemoryType(OrtMemTypeCPUInput, {1, 2})", ((1, 2), ())),
        (".InputMemoryType(OrtMemTypeDefault, 1)", ((), ())),
        (".InputMemoryType(OrtMemTypeCPUInput, kAxes)", ((3,), ())),
        (".InputMemoryType(OrtMemTypeCPUInput, Index::third)", ((5,), ())),
        (".InputMemoryType(OrtMemTypeCPUInput, Elsewhere())", None),
        (".SetDefaultInputsMemoryType(OrtMemTypeCPUInput)", None),
    ],
)
def test_memory_types_are_read_or_left_unknown_without_harm_to_the_types(checkout, calls, expected):
    before = "constexpr int kAxes = 3;\nenum Index { first, second = 4, third };"
    add_kernel(checkout, "Tile", "13", constrained() + calls, before)
    (kernel,) = api.registry(checkout, providers=["acme"]).of("acme", "ai.onnx", "Tile")
    assert kernel.cpu_memory == (expected and CpuMemory(*map(frozenset, expected)))
    assert kernel.types == {"T": {"tensor(float)"}}


def test_a_snapshot_keeps_them():
    read = api.registry(CHECKOUT)
    stored = snapshot.read("stored", json.dumps(snapshot.document(read)).encode())
    assert [kernel.cpu_memory for kernel in stored.kernels] == [kernel.cpu_memory for kernel in read.kernels]
    assert any(kernel.cpu_memory and kernel.cpu_memory.inputs for kernel in stored.kernels)


def test_the_shipped_release_has_a_schema_for_every_kernel_and_memory_types_for_onnx_operators():
    kernels = api.registry().kernels
    assert all(runtime_schemas.history(kernel.domain, kernel.op) for kernel in kernels)
    assert all(kernel.cpu_memory for kernel in kernels if (kernel.provider, kernel.domain) == ("cuda", "ai.onnx"))
