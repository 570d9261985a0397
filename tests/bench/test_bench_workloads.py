"""The benchmark's workloads, their spot checks and their floors."""

import numpy as np
import onnx
import pytest
from bench_miniatures import MINIATURES
from onnx.reference import ReferenceEvaluator

from opgap.bench import workloads
from opgap.kernels.catalog import device_functions, operators
from opgap.opinfo.core import oracle
from opgap.opinfo.core.spot_checks import spot_check
from opgap.opinfo.quantization_workloads import quantize_workload
from opgap.opinfo.resize_workloads import resize_workload


def named(workload):
    return workload.name


def whole(tensor):
    return tensor.at(np.arange(tensor.size)).reshape(tensor.shape)


@pytest.mark.parametrize("workload", MINIATURES, ids=named)
def test_a_spot_check_agrees_with_the_oracle_and_with_onnx_on_the_whole_tensor(workload):
    sample, check = workload.sample(map(whole, workload.inputs)), spot_check(workload)
    feeds = {f"x{number}": whole(tensor) for number, tensor in enumerate(workload.inputs)}
    assert len(np.unique(check.expected)) > 1
    for (output,) in oracle.answer(sample).sample.expected, ReferenceEvaluator(workload.model).run(None, feeds):
        assert (output.shape, output.dtype) == (workload.output.shape, workload.output.dtype)
        assert check.mismatch(output.ravel()[check.positions], output.shape, peer=False) is None


@pytest.mark.parametrize("workload", workloads.every(), ids=named)
def test_a_workload_is_a_valid_node_whose_check_catches_a_shifted_output(workload):
    onnx.checker.check_model(workload.model, full_check=True)
    check, shape = spot_check(workload), workload.output.shape
    assert check.mismatch(check.expected, shape, peer=False) is None
    assert "samples differ" in check.mismatch(np.roll(check.expected, 1), shape, peer=True)


def test_only_a_peer_may_quantize_one_step_off():
    check = spot_check(quantize_workload("float16", "int8", (4, 5)))
    output = check.expected.copy()
    output[7] += 1
    assert check.mismatch(output, (4, 5), peer=True) is None
    assert check.mismatch(output, (4, 5), peer=False).startswith("1 of 20 samples differ; at [1, 2]")


@pytest.mark.parametrize("op", ["Equal", "QuantizeLinear", "Resize"])
def test_a_check_reaches_both_ends_and_every_part_between(op):
    workload = workloads.select([op])[0]
    positions = spot_check(workload).positions
    assert (positions[0], positions[-1]) == (0, workload.output.size - 1)
    assert np.diff(positions).max() < workload.output.size / 1000


def test_the_standard_floors_at_the_bandwidth_of_an_h100():
    published = {
        "DequantizeLinear": [66, 57],
        "Equal": [199, 111],
        "QuantizeLinear": [66, 66, 57],
        "Resize": [168, 84, 42, 82, 56, 111, 111, 84, 111, 70],
        "Round": [88],
    }
    assert len(workloads.select(sets=["standard"])) == sum(map(len, published.values()))
    for op, microseconds in published.items():
        floors = [workload.traffic(workload) / 3.04e6 for workload in workloads.select([op], ["standard"])]
        # The figures are rounded to a microsecond, and the bandwidth has three digits.
        assert floors == pytest.approx(microseconds, abs=0.7)


@pytest.mark.parametrize(("channels", "read"), [(3, 1 / 2), (64, 1 / 4)])
def test_a_skipped_pixel_is_unread_only_when_it_is_wide(channels, read):
    workload = resize_workload("nearest", "uint8", (1, 64, 64, channels), 0.5, channels_last=True)
    assert workload.traffic(workload) == read * workload.inputs[0].nbytes + workload.output.nbytes


def test_names_are_unique_and_every_family_that_moves_data_has_a_row():
    """The operators of a family have their planners in one module. A device function is a family of its own."""
    every = workloads.select()
    assert len(set(map(named, every))) == len(every)
    modules = {op: getattr(one.planner, "func", one.planner).__module__ for op, one in operators().items()}
    families = modules | {op: op for op in device_functions()}
    timed = {families[workload.op] for workload in every}
    assert {op for op in operators() if families[op] not in timed} <= {"ConstantOfShape", "Squeeze", "Unsqueeze"}
