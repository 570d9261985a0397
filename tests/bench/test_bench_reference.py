"""The benchmark's data, right answers and floors."""

import numpy as np
import onnx
import pytest
from bench_miniatures import MINIATURES
from onnx.reference import ReferenceEvaluator

from opgap.bench import nodes, reference, tensors, workloads
from opgap.bench.floor import traffic
from opgap.bench.tensors import Tensor
from opgap.kernels.catalog import operators


def named(workload):
    return workload.name


def whole(tensor):
    return tensors.values(tensor, np.arange(tensor.size)).reshape(tensor.shape)


@pytest.mark.parametrize("workload", MINIATURES, ids=named)
def test_the_answers_are_those_of_onnx_reference(workload):
    feeds = {f"x{number}": whole(tensor) for number, tensor in enumerate(workload.inputs)}
    (output,) = ReferenceEvaluator(nodes.model(workload)).run(None, feeds)
    sample = reference.sample(workload)
    assert (output.shape, output.dtype) == (workload.output.shape, workload.output.dtype)
    assert len(np.unique(sample.expected)) > 1
    assert reference.difference(workload, sample, output.ravel()[sample.positions], peer=False) is None


@pytest.mark.parametrize("workload", MINIATURES, ids=named)
def test_a_shifted_or_unwritten_output_is_wrong_even_for_a_peer(workload):
    sample = reference.sample(workload)
    poisoned = np.full(len(tensors.byte_offsets(workload.output, sample.positions)), 0xFF, np.uint8)
    for output in np.roll(sample.expected, 1), tensors.decode(workload.output, sample.positions, poisoned):
        assert "samples differ" in reference.difference(workload, sample, output, peer=True)


def test_only_a_peer_may_quantize_one_step_off():
    workload = nodes.quantize("float16", "int8", (4, 5))
    sample = reference.sample(workload)
    output = sample.expected.copy()
    output[7] += 1
    assert reference.difference(workload, sample, output, peer=True) is None
    assert reference.difference(workload, sample, output, peer=False).startswith("1 of 20 samples differ; at [1, 2]")


def test_a_sample_reaches_both_ends_and_every_part_between():
    workload = workloads.STANDARD[0]
    positions = reference.sample(workload).positions
    assert (positions[0], positions[-1]) == (0, workload.output.size - 1)
    assert np.diff(positions).max() < workload.output.size / 1000


def test_uint4_is_packed_low_half_first():
    tensor = Tensor("uint4", (2,), 0, 15, seed=1)
    first, second = map(int, whole(tensor))
    assert first != second
    assert tensors.period_bytes(tensor).tolist() == [first + 16 * second]


def test_the_standard_floors_at_the_bandwidth_of_an_h100():
    published = [168, 84, 42, 82, 56, 111, 111, 84, 111, 70, 88, 199, 111, 66, 66, 66, 57, 57]
    floors = [traffic(workload) / 3.04e6 for workload in workloads.STANDARD]
    # Half a microsecond of rounding, and the bandwidth has three digits.
    assert floors == pytest.approx(published, abs=0.7)


@pytest.mark.parametrize(("channels", "read"), [(3, 1 / 2), (64, 1 / 4)])
def test_a_skipped_pixel_is_unread_only_when_it_is_wide(channels, read):
    workload = nodes.resize("nearest", "uint8", (1, 64, 64, channels), 0.5, last=True)
    assert traffic(workload) == read * workload.inputs[0].nbytes + workload.output.nbytes


def test_names_are_unique_and_every_operator_that_moves_data_has_a_row():
    every = [workload for _, workload in workloads.select()]
    assert len(set(map(named, every))) == len(every)
    assert {workload.op for workload in every} == operators().keys() - {"Squeeze", "Unsqueeze"}


@pytest.mark.parametrize("workload", workloads.SETS["operators"], ids=named)
def test_a_further_operators_row_is_a_valid_node_with_an_answer(workload):
    onnx.checker.check_model(nodes.model(workload), full_check=True)
    sample = reference.sample(workload)
    assert reference.difference(workload, sample, sample.expected, peer=False) is None
    assert reference.difference(workload, sample, np.roll(sample.expected, 1), peer=True)
