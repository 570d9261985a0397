import io
import re
import unittest

import ml_dtypes
import numpy as np
import onnx
import onnx.backend.test
import pytest
from kernel_arrays import assert_same_bits

from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError, backend

pytestmark = pytest.mark.usefixtures("xp")


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> graph {graph}')


CHAIN = model("""(float[n] x, int64[1] front) => (bool[1, m] same, float[n] rounded, float one)
    <int64[1] front = {0}, float one = {1}, int64 four = {4}> {
        rounded = Round(x)
        size = Unsqueeze(four, front)
        longer = Resize(rounded, "", "", size)
        last = Constant<value = int64[1] {-2}>()
        row = Unsqueeze(longer, last)
        same = Equal(row, one)
    }""")
X = np.array([0.5, 1.25], np.float32)


@pytest.mark.parametrize("inputs", [[X], {"x": X}, X, {"x": X, "front": np.array([-1])}])
def test_a_graph_with_initializers_and_a_computed_shape(inputs):
    prepared = backend.prepare(CHAIN)
    for _ in range(2):
        same, rounded, one = outputs = prepared.run(inputs)
        assert (same.tolist(), rounded.tolist(), one.tolist()) == ([[False, False, True, True]], [0, 1], 1)
        assert outputs["same"] is same


def test_a_node_with_an_omitted_input_and_a_narrow_type():
    x = np.array([[[1], [-8]]], ml_dtypes.int4)
    (y,) = backend.run_node(onnx.helper.make_node("Squeeze", ["x", ""], ["y"]), [x], opset_version=21)
    assert_same_bits(y, x.reshape(2))


def test_a_node_at_an_old_opset_with_a_non_contiguous_input():
    x = np.arange(6).reshape(3, 2).T
    (y,) = backend.run_node(onnx.helper.make_node("Unsqueeze", ["x"], ["y"], axes=[1, 0]), [x], opset_version=11)
    assert_same_bits(y, x[None, None])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "expected the inputs ['x'], but 0 were given"),
        ({"y": X}, "expected the inputs ['x'], not ['y']"),
        ([X.astype(float)], "input x is tensor(double), but the model declares tensor(float)"),
        ([X[None]], "input x has shape [1, 2]"),
        ({"x": X, "front": np.array([3])}, "Unsqueeze-21: axes [3] must lie in"),
    ],
)
def test_wrong_inputs(inputs, message):
    with pytest.raises(OpgapError, match=re.escape(message)):
        backend.run_model(CHAIN, inputs)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Round(z)", "reads ['z'], which nothing before it defines"),
        ("x = Round(x)", "writes 'x', which is not a new name"),
        ("z = Round(x)", "nothing defines the graph's outputs ['y']"),
        ("y, z = Round(x)", "cannot have 1 inputs and 2 outputs"),
    ],
)
def test_an_invalid_graph(node, message):
    with pytest.raises(OpgapError, match=re.escape(message)):
        backend.prepare(model(f"(float[2] x) => (float[2] y) {{ {node} }}"))


def test_shapes_need_not_be_declared():
    assert backend.run_model(model("(float[] x) => (float[] y) { y = Round(x) }"), [X])[0].tolist() == [0, 1]


def test_an_unsupported_operator_is_refused_when_preparing():
    with pytest.raises(UnsupportedError, match="Abs is unsupported"):
        backend.prepare(model("(float[2] x) => (float[2] y) { y = Abs(x) }"))


def test_strings_are_unsupported():
    with pytest.raises(UnsupportedError, match=re.escape("tensor(string) is unsupported")):
        backend.run_model(model("(string[1] x) => (bool[1] y) { y = Equal(x, x) }"), [np.array(["a"], object)])


def test_devices():
    names = ["CUDA", "CUDA:0", "CUDA:4096", "CPU", "TPU"]
    assert [name for name in names if backend.supports_device(name)] == ["CUDA", "CUDA:0"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_onnx_backend_test_runs_on_it():
    suite = onnx.backend.test.BackendTest(backend, __name__)
    suite.include("^test_(round|equal|(de)?quantizelinear|squeeze|unsqueeze|resize_.*nearest)_").exclude(
        "string|expanded"
    )
    result = unittest.TextTestRunner(io.StringIO()).run(suite.test_suite)
    assert result.errors + result.failures == []
    assert result.testsRun - len(result.skipped) >= 30
