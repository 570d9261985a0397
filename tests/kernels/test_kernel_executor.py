"""Plans have room for what no shipped operator needs yet. Each test registers a small operator that needs it."""

import numpy as np
import onnx
import pytest

from opgap.kernels import backend, catalog, run, selection, use_folder
from opgap.kernels.operators import Operator, registrations_of, versions
from opgap.kernels.plan import Memset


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
