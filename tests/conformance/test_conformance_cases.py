import subprocess
import sys

import onnx

from opgap.conformance.cases import node_cases
from opgap.conformance.edges import edge_cases


def test_each_operator_gets_its_own_cases_in_any_order():
    squeeze, unsqueeze = node_cases("Squeeze"), node_cases("Unsqueeze")
    assert all(case.name.startswith("test_squeeze") for case in squeeze)
    assert all(case.name.startswith("test_unsqueeze") for case in unsqueeze)
    assert [case.name for case in node_cases("Squeeze")] == [case.name for case in squeeze]


def test_other_operators_cases_are_not_generated():
    script = (
        "import sys; from opgap.conformance.cases import node_cases; node_cases('Round');"
        "print(*(name for name in sys.modules if name.startswith('onnx.backend.test.case.node.')))"
    )
    modules = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert set(modules) - {"onnx.backend.test.case.node.ai_onnx_ml"} == {"onnx.backend.test.case.node.round"}


def test_edge_cases_are_valid_models_and_only_interpolation_has_a_tolerance():
    cases = [case for op in ("QuantizeLinear", "DequantizeLinear", "Resize") for case in edge_cases(op)]
    for case in cases:
        onnx.checker.check_model(case.model, full_check=True)
    inexact = [case.name for case in cases if case.tolerance]
    assert inexact == ["edge_resize_linear_same_shape", "edge_resize_linear_on_channels"]
