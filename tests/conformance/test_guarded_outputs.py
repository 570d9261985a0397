"""The CPU provider writes into poisoned memory with a margin, so a skipped element or an overrun always shows."""

import ctypes

import numpy as np
import pytest

from opgap.conformance import conform
from opgap.conformance.cases import case_at
from opgap.conformance.isolation.child import CPU, OrtServer, from_lists
from opgap.conformance.targets.ort import from_bytes, request_for
from opgap.opinfo.core import oracle
from opgap.opinfo.core.samples import make_sample
from opgap.opinfo.core.values import floats

ort = pytest.importorskip("onnxruntime", reason="needs the onnxruntime wheel")


@pytest.fixture(params=[True, False], ids=["bytes", "lists"])
def relu_that_writes(request, monkeypatch):
    """Runs Relu of four negative floats, with a kernel that writes zeros at the given elements of its output."""
    addresses, bind = [], ort.IOBinding.bind_output
    monkeypatch.setattr(ort.IOBinding, "bind_output", lambda *given: (addresses.append(given[-1]), bind(*given)))

    def run(elements):
        def kernel(*_):
            for element in elements:
                ctypes.memset(addresses[0] + 4 * element, 0, 4)

        monkeypatch.setattr(ort.InferenceSession, "run_with_iobinding", kernel)
        sample = make_sample("Relu", "sweep_relu", 14, [floats([-1, -2, -3, -4])])
        case = case_at(sample.name, oracle.answer(sample), sample.schema)
        reply = OrtServer(CPU, {}).answer(request_for([case], as_bytes=request.param))
        return reply.get("crash") or (from_bytes if request.param else from_lists)(reply["outputs"][0])

    return run


def test_a_kernel_that_writes_its_whole_output_is_right(relu_that_writes):
    assert relu_that_writes(range(4)).tolist() == [0, 0, 0, 0]


def test_an_element_that_is_skipped_is_not_taken_for_zero(relu_that_writes):
    np.testing.assert_allclose(relu_that_writes([0, 1, 3]), [0, 0, -6328.721, 0])


@pytest.mark.parametrize(("element", "side"), [(4, "after"), (1000, "after"), (-1, "before")])
def test_a_write_beside_the_output_is_a_crash(relu_that_writes, element, side):
    assert relu_that_writes([*range(4), element]) == f"the kernel wrote to the memory {side} output 0"


def test_outputs_that_cannot_be_bound_still_pass():
    """Before version 22, onnx infers a window too many for these pools."""
    names = ["sweep_maxpool_10-v12-float-int64", "sweep_optionalgetelement_hard0-v15-float"]
    report = conform(["MaxPool", "OptionalGetElement"], target="ort-cpu", names=names, jobs=1)
    assert [case.status for case in report.cases] == ["pass", "pass"]
