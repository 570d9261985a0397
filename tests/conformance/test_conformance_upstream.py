"""A cause is confirmed alone, and saved with a script and a C++ test that show it."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from compiled import needs_compiler

from opgap.conformance import conform
from opgap.conformance.cases import case_at
from opgap.conformance.causes import grouping, upstream
from opgap.conformance.causes.examples import Example
from opgap.conformance.judging import own_result
from opgap.conformance.margins import margins_of
from opgap.conformance.recording import run_of
from opgap.conformance.targets import open_target
from opgap.conformance.targets.base import Response
from opgap.opinfo.core import oracle
from opgap.opinfo.core.samples import make_sample
from opgap.opinfo.core.tolerance import Tolerance
from opgap.opinfo.core.values import array

pytest.importorskip("onnxruntime", reason="needs the onnxruntime wheel")
sys.path.append(str(Path(__file__).parents[1] / "rewrite"))


def script_in(issue):
    return re.search(r"(`{3,})python\n(.*?)\n\1\n", issue, re.DOTALL)[2]


def test_a_failure_that_needs_an_earlier_case_is_not_confirmed(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("faulty")))
    names = ["test_cos-v7", "test_cosh-v9", "test_sinh-v9"]
    report = conform(["Cos", "Cosh", "Sinh"], target="ort-cuda", names=names, jobs=1)
    assert [(cause.ops, cause.confirmed) for cause in report.causes] == [(("Cos",), True), (("Sinh",), False)]
    # A real CUDA wheel behind the faulty one lists no kernel for Sinh.
    report = replace(report, cases=tuple(replace(case, claimed=True) for case in report.cases))
    assert [fault.detail.startswith("only after") for fault in run_of(report).faults] == [False, True]


def test_a_real_fault_is_saved_with_a_script_that_fails(tmp_path):
    report = conform(["Resize"], target="ort-cpu", names=["edge_resize_linear_rounds_integers*"], save=tmp_path, jobs=1)
    (cause,) = report.causes
    folder = Path(cause.example.saved)
    assert cause.confirmed and len(cause.cases) > 1
    assert 'OpTester test("Resize"' in (folder / upstream.TEST).read_text()
    with pytest.raises(AssertionError, match="Mismatched elements"):
        exec(script_in((folder / upstream.ISSUE).read_text()), {})


@pytest.fixture(scope="module")
def files_for():
    """Returns the files for a node that the CPU gets right, as if it had repeated its first element."""
    target = open_target("ort-cpu", [], None, 60)

    def files(op, opset, *inputs, actual=None, **attributes):
        sample = make_sample(op, "sweep_example", opset, inputs, **attributes)
        case = case_at(sample.name, oracle.answer(sample), sample.schema)
        (want,) = case.expected
        wrong = want[:1] if isinstance(want, list) else np.full_like(want, want.flat[0])
        response = Response(outputs=[wrong if actual is None else actual])
        failure = own_result(case, response)
        return upstream.files(Example(*grouping.group([failure]), case, response), [failure], target)

    yield files
    target.close()


NODES = {
    "floats": ("Exp", 13, array("float", [np.nan, -np.inf, 1e-45, 80])),
    "limits": ("Identity", 16, array("uint64", [0, 2**64 - 1])),
    "narrow": ("Identity", 19, array("float8e5m2", [1.5, np.inf])),
    "scalar": ("Add", 14, array("float16", [1, 2]), array("float16", 0.1)),
    "strings": ("Identity", 16, array("string", ["'''```\n", 'é|"\\'])),
    "sequence": ("SequenceConstruct", 11, array("int32", [1]), array("int32", [2, 3])),
}


@pytest.mark.parametrize("node", NODES)
def test_the_script_passes_on_a_right_kernel(files_for, node):
    files = files_for(*NODES[node])
    scope = {}
    exec(script_in(files[upstream.ISSUE]), scope)
    assert len(scope["actual"]) == 1 and upstream.TEST in files


def test_a_further_output_gets_the_largest_error_of_the_first():
    sample = make_sample("Split", "halves", 13, [array("float", [1, 2, 3, 4, 5]), array("int64", [2, 3])], 2)
    case = case_at(sample.name, oracle.answer(sample), sample.schema)
    response = Response(outputs=case.expected, tolerance=Tolerance(device_error=np.array([0.25, 0.5])))
    margins, is_exceeded = margins_of(case, response)
    assert (margins[1], is_exceeded) == ((0.5, 0), False)


def test_a_difference_that_optester_cannot_see_gets_no_test(files_for):
    files = files_for("Identity", 16, array("float", [-0.0]), actual=array("float", [0.0]))
    assert list(files) == [upstream.ISSUE]
    assert "signbit" in script_in(files[upstream.ISSUE])


@needs_compiler
def test_the_cpp_test_compiles_and_has_the_case(files_for, tmp_path):
    from test_optests import TESTS, as_model, build, with_support

    x = NODES["floats"][2]
    root = with_support(tmp_path)
    text = files_for(*NODES["floats"])[upstream.TEST]
    (root / TESTS / "cpu" / upstream.TEST).write_text(text.replace("Example_Cpu", "Example_Opset"))
    (test,) = build(root)("kernel").values()
    _, inputs, outputs = as_model(test)
    np.testing.assert_array_equal(inputs["x0"], x)
    np.testing.assert_allclose(outputs["y0"], np.exp(x), rtol=1e-6)
    margins = {call[0]: call[2] for call in test["calls"] if call and "tolerance" in call[0]}
    assert 0.9e-5 < margins["tolerance"] / np.exp(80) + margins["relative tolerance"] < 3e-5
