import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from opgap.conformance.cases import case_at, cases_of
from opgap.conformance.shrinking import shrunk
from opgap.kernels.registrations import registrations
from opgap.opinfo.core import oracle
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.node_cases import node_cases
from opgap.opinfo.core.samples import make_sample
from opgap.opinfo.core.values import array, floats
from opgap.registry import schemas
from opgap.registry.model import ONNX, Registration

OWN = sorted({kernel.op for kernel in registrations()})


def cases(op, *types, **options):
    """Returns the cases for a provider that takes these types, or all, at every version."""
    listed = {"T": frozenset(f"tensor({name})" for name in types)} if types else {}
    kernel = Registration("test", ONNX, op, 1, 99, listed)
    return {case.name: case for case in cases_of(schemas.history(ONNX, op), [kernel], **options)}


def test_other_operators_cases_are_not_generated():
    script = (
        "import sys; from opgap.opinfo.core.node_cases import node_cases; node_cases('Round');"
        "print(*(name for name in sys.modules if name.startswith('onnx.backend.test.case.node.')))"
    )
    modules = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert set(modules) - {"onnx.backend.test.case.node.ai_onnx_ml"} == {"onnx.backend.test.case.node.round"}


@pytest.mark.parametrize("op", [op for op in OWN if opinfo_of(op).reference])
def test_a_reference_of_our_own_gives_the_stated_answers(op):
    for sample in (*node_cases(op), *opinfo_of(op).edge_cases):
        is_disputed = any(dispute.applies(sample) for dispute in opinfo_of(op).disputes)
        if sample.outputs and not is_disputed and sample.expected[0].size < 10**6:
            assert oracle.recomputed(oracle.answer(sample)), sample.name


@pytest.mark.parametrize("op", OWN)
def test_every_kernel_of_our_own_has_a_sweep(op):
    assert opinfo_of(op).sweep


def test_a_node_case_is_converted_to_older_spellings_and_other_types():
    found = cases("ReduceSum", "float", "int32")
    old = found["test_reduce_sum_keepdims_example-v11-int32"]
    assert (old.opset, old.sample.attributes["axes"], len(old.sample.inputs)) == (11, [1], 1)
    assert (old.expected[0].dtype, old.expected[0].ravel().tolist()) == (np.int32, [4, 6, 12, 14, 20, 22])


@pytest.mark.parametrize(
    ("op", "valid", "invalid"),
    [
        ("Softmax", "test_softmax_axis_2-v11", "test_softmax_axis_0-v11"),
        ("Flatten", "test_flatten_negative_axis1-v11", "test_flatten_negative_axis1-v9"),
        ("Add", "test_add-v6", "test_add_bcast-v6"),
        (
            "Resize",
            "test_resize_upsample_scales_linear-v18",
            "test_resize_upsample_scales_linear_half_pixel_symmetric-v18",
        ),
        ("Sub", "test_sub-v14-int8", "test_sub-v14-uint8"),
    ],
)
def test_a_case_is_left_out_where_it_means_something_else_or_overflows(op, valid, invalid):
    assert list(cases(op, wanted={valid, invalid}.__contains__)) == [valid]


def test_a_version_that_nobody_has_reviewed_can_only_be_disputed(monkeypatch):
    case = cases("Softmax", "float")["test_softmax_axis_2-v11"]
    assert case.dispute([case.expected[0] + 1]) is None
    monkeypatch.setattr("opgap.audit.meaning.REVIEWED_UP_TO", 12)
    assert "version 13 may have changed" in case.dispute([case.expected[0] + 1])


def test_the_rounding_of_an_integer_mean_is_disputed_but_a_worse_error_is_not():
    case = cases("ReduceMean", "int32")["test_reduce_mean_keepdims_example-v13-int32"]
    assert "rounded" in case.dispute([case.expected[0] + 1])
    assert case.dispute([case.expected[0] + 2]) is None


def test_sweeps_are_seeded_and_reach_special_values():
    first, again, other = (cases("Round", "float16", seed=seed) for seed in (0, 0, 1))
    data = [[case.sample.input_arrays[0].tobytes() for case in run.values()] for run in (first, again, other)]
    assert data[0] == data[1] != data[2]
    inputs = [case.sample.input_arrays[0] for name, case in first.items() if name.startswith("sweep")]
    assert any(x.size == 0 for x in inputs)
    assert any(x.ndim == 0 for x in inputs)
    values = np.concatenate([x.ravel() for x in inputs])
    assert np.isnan(values).any()
    assert np.isin([2.5, np.inf, 65504], values).all()


def test_a_random_operator_is_held_against_its_distribution():
    case = next(iter(cases("RandomUniform", "float").values()))
    right = np.random.default_rng(0).uniform(2, 4, case.expected[0].shape).astype(np.float32)
    assert case.mismatch([right]) is None
    assert "not between" in case.mismatch([right - 2])
    assert "mean" in case.mismatch([np.full_like(right, 3)])


def test_shrinking_keeps_the_fault_and_the_inputs_in_step():
    case = cases("Add", "float")["test_add_bcast"]
    x, y = case.sample.operands
    inputs = {"x": np.where(np.arange(60).reshape(x.shape) == 37, array("float", np.nan), x), "y": y}
    answer = oracle.answer(replace(case.sample, inputs=inputs, outputs=None))
    small = shrunk(replace(case, sample=answer.sample, answer=answer), lambda c: np.isnan(c.expected[0]).any(), 200)
    assert [a.shape for a in small.sample.input_arrays] == [(1, 1, 1), (1,)]


def test_an_older_pool_keeps_ceil_mode_and_starts_no_window_in_the_padding():
    sample = make_sample("MaxPool", "rounded_up", 12, [floats([[[1, 2]]])], kernel_shape=[1], strides=[2], ceil_mode=1)
    assert case_at(sample.name, oracle.answer(sample), sample.schema).expected[0].tolist() == [[[1]]]
    older = cases("MaxPool", "float", wanted=lambda name: "-v12" in name)
    assert any(case.sample.attributes.get("ceil_mode") for name, case in older.items() if name.startswith("sweep"))


def test_an_elementwise_sweep_reaches_integers_whose_low_half_looks_negative():
    swept = cases("Sign", "int64", wanted=lambda name: name.startswith("sweep"))
    assert any(((x >= 2**31) & (x < 2**32)).any() for case in swept.values() for x in case.sample.input_arrays)
