"""Plans have room for what no shipped operator needs yet. Each test registers a small operator that needs it."""

import ctypes
import shutil
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from opgap.errors import OpgapError
from opgap.kernels import backend, catalog, device, run, selection, sources, use_folder
from opgap.kernels.operators import Operator, registrations_of, versions
from opgap.kernels.plan import LibraryCall, Memset
from opgap.kernels.planning import compile_together
from opgap.kernels.structs import struct

NON_ZERO = """#include "common.cuh"
struct NonZeroParams { int64_t count; };
template <typename Index> __global__ void NonZeroKernel(int64_t* y, int64_t* shape, const int32_t* x, NonZeroParams p) {
  int64_t found = 0;
  for (int64_t i = 0; i < p.count; ++i) {
    if (__ldg(x + i)) __stwb(y + found++, i);
  }
  __stwb(shape, int64_t(1)), __stwb(shape + 1, found);
}"""


@pytest.fixture
def register(monkeypatch):
    def add(operator):
        monkeypatch.setattr(selection, "operators", lambda: {operator.op: operator})
        monkeypatch.setattr(selection, "registrations", lambda: list(registrations_of(operator.op, operator.ranges)))

    monkeypatch.setenv(catalog.FOLDER_VARIABLE, "")
    yield add
    use_folder(None)  # This forgets the operators that were looked up.


def test_a_planner_reads_a_tensor_attribute(xp, register):
    def plan_constant_of_shape(node, plan):
        value = node.attributes["value"]
        y = plan.output(tuple(node.integers("input")), value.dtype)
        plan.steps.append(Memset(y.slot, value.item(), y.size))

    register(Operator("ConstantOfShape", plan_constant_of_shape, [versions(21)], host_inputs={"input"}))
    for byte in 7, 9:
        assert run("ConstantOfShape", [3], opset=21, value=np.uint8([byte])).get().tolist() == [byte] * 3
    node = onnx.helper.make_node("ConstantOfShape", ["s"], ["y"], value=onnx.numpy_helper.from_array(np.int8([5])))
    (y,) = backend.run_node(node, [np.int64([1, 2])], opset_version=21)
    assert (y.dtype, y.tolist()) == (np.int8, [[5, 5]])


def host_sgemm(handle, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    """This stands in for cuBLAS, for matrices that are contiguous and not transposed."""

    def floats(address, *shape):
        return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)

    assert (handle, floats(beta, 1)[0]) == ("handle", 0)
    floats(c, n, m)[...] = floats(alpha, 1) * floats(b, n, k) @ floats(a, k, m)


def test_a_step_calls_a_library(xp, register, monkeypatch):
    def plan_mat_mul(node, plan):
        a, b = node.inputs.values()
        (rows, depth), columns = a.shape, b.shape[1]
        y, one, zero = plan.output((rows, columns), a.dtype), struct(alpha=np.float32(1)), struct(beta=np.float32(0))
        # cuBLAS is column-major, so it is asked for the transpose of the product.
        arguments = 0, 0, columns, rows, depth, one, b.slot, columns, a.slot, depth, zero, y.slot, columns
        plan.steps.append(LibraryCall("cublas", "sgemm", arguments))

    if xp.__name__ == "host_cupy":
        monkeypatch.setattr(xp.cuda, "cublas", SimpleNamespace(sgemm=host_sgemm), raising=False)
        monkeypatch.setattr(xp.cuda, "Device", lambda: SimpleNamespace(cublas_handle="handle"))
    register(Operator("MatMul", plan_mat_mul, [versions(13, T="float")]))
    a, b = np.arange(6, dtype="f4").reshape(2, 3), np.arange(12, dtype="f4").reshape(3, 4)
    np.testing.assert_array_equal(run("MatMul", device.upload(a), device.upload(b), opset=13).get(), a @ b)


def test_the_data_decides_the_shape_of_an_output(xp, register, monkeypatch, tmp_path):
    def plan_non_zero(node, plan):
        x, shape = node.inputs[0], plan.scratch(16)
        y = plan.output((1, x.size), np.dtype(np.int64), true_shape=shape)
        (kernel,) = compile_together("non_zero.cu", ("NonZeroKernel",))
        plan.launch(kernel, 32, 1, 1, y=y, shape=shape, x=x, p=struct(count=x.size))

    shutil.copytree(sources.ROOT / "include", tmp_path / "include")
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops/non_zero.cu").write_text(NON_ZERO)
    monkeypatch.setattr(sources, "ROOT", tmp_path)
    register(Operator("NonZero", plan_non_zero, [versions(13, T="int32")]))
    for values in [0, 5, 0, 7], [0, 0, 0, 0], [1, 2, 3, 4]:
        x = device.upload(np.int32(values))
        np.testing.assert_array_equal(run("NonZero", x, opset=13).get(), np.array(np.nonzero(values)), strict=True)
    with pytest.raises(OpgapError, match="the data decides"):
        run("NonZero", x, opset=13, out=device.empty((1, 4), np.dtype(np.int64)))
