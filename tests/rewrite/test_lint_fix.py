"""`opgap lint --fix`."""

import re

import pytest

from opgap import api

DOC = "docs/OperatorKernels.md"
TABLE = "onnxruntime/core/providers/cuda/cuda_execution_provider.cc"
STALE = "class ONNX_OPERATOR_KERNEL_CLASS_NAME(kCudaExecutionProvider, kOnnxDomain, 7, Tan);\n"


@pytest.mark.parametrize(
    ("path", "pattern", "replacement", "rule"),
    [
        (DOC, r"(\|Round\|.*)\|11\+\|", r"\1|[11, 12]|", "stale-doc"),
        (DOC, r"\|Round\|.*\n(\|\|\|.*\n)*", "", "stale-doc"),
        (DOC, r"\|Equal\|.*\n(\|\|\|.*\n)*", "", "stale-doc"),
        (DOC, r"(\|Unsqueeze\|)", r"|Tan|*in* input:**T**|7+|**T** = tensor(float)|\n\1", "stale-doc"),
        (TABLE, r"(?m)^(// Opset 22)", STALE + r"\1", "stale-declaration"),
    ],
)
def test_a_planted_defect_is_repaired_to_the_original_text(checkout, path, pattern, replacement, rule):
    original = (checkout / path).read_text()
    (checkout / path).write_text(re.sub(pattern, replacement, original, count=1))
    fixed, remaining = api.fix(checkout)
    assert {finding.rule for finding in fixed} == {rule}
    assert rule not in {finding.rule for finding in remaining.findings}
    assert (checkout / path).read_text() == original


def test_what_is_not_mechanical_is_left(checkout):
    fixed, remaining = api.fix(checkout)
    assert fixed == []
    assert "defined-not-listed" in {finding.rule for finding in remaining.findings}


def test_the_command_repairs_and_then_reports_the_rest(checkout, opgap):
    original = (checkout / TABLE).read_text()
    (checkout / TABLE).write_text(original.replace("// Opset 22", STALE + "// Opset 22", 1))
    outcome = opgap("lint", checkout, "--fix")
    assert "Fixed: Tan 7+" in outcome.err
    assert ("stale-declaration" in outcome.out, "defined-not-listed" in outcome.out) == (False, True)
    assert (checkout / TABLE).read_text() == original
