"""`opgap bench` from end to end, with NumPy for the GPU and runners whose times and faults the tests choose."""

import json
import sys
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from bench_miniatures import MINIATURES
from numpy_gpu import COPY_BYTES_PER_MICROSECOND, L2_BYTES, Event, NumpyGpu

from opgap.bench import Status, bench, buffers, runners, timing, workloads
from opgap.bench.runners import ort, own, plain
from opgap.kernels import UnavailableError, UnsupportedError, device
from opgap.opinfo.comparisons import equal_workload
from opgap.opinfo.core.spot_checks import spot_check
from opgap.opinfo.core.workloads import PERIOD, STANDARD, VARIED, Tensor, in_set
from opgap.opinfo.elementwise import round_workload
from opgap.opinfo.resize_workloads import resize_workload

ROUND = round_workload("float32", (50, 50))
EQUAL = equal_workload("float32", (50, 50), (50, 50))
LINEAR = resize_workload("linear", "float32", (1, 1, 25, 25), 2)


@pytest.fixture
def gpu(monkeypatch):
    fake = NumpyGpu()
    monkeypatch.setattr(device, "cupy", lambda: fake)
    monkeypatch.setattr(timing, "_kernel", timing._kernel.__wrapped__)
    monkeypatch.setattr(own, "call", lambda *arguments, **options: list)
    monkeypatch.setattr(workloads, "every", lambda: [*in_set(STANDARD, ROUND, EQUAL), *in_set(VARIED, LINEAR)])
    for library in "torch", "onnxruntime":
        monkeypatch.setitem(sys.modules, library, None)
    return fake


@pytest.fixture
def install(gpu, monkeypatch):
    """Makes a runner of the array expressions, which takes `microseconds` a launch and then applies `fault`."""

    def install(name, microseconds=40, fault=lambda workload, result: result):
        def timed(workload, call):
            gpu.RawKernel("void idle(", "idle")((1,), (1,), ())
            gpu.spend(microseconds)
            return fault(workload, call())

        expressions = plain.start(None)
        runner = replace(
            expressions,
            calls=lambda workload, copies: [partial(timed, workload, c) for c in expressions.calls(workload, copies)],
        )
        monkeypatch.setitem(runners._RUNNERS, name, (runners.label(name), lambda stack: runner))

    install("opgap")
    install("cupy", 100)
    return install


def raising(error, op):
    def fault(workload, result):
        if workload.op == op:
            raise error
        return result

    return fault


@pytest.fixture
def saved(install, opgap, tmp_path):
    path = tmp_path / "bench.json"
    assert opgap("bench", "--format", "json", "--output", path).status == 0
    return path


def test_times_floors_and_means(saved):
    document = json.loads(saved.read_text())
    assert (document["format_version"], document["card"], document["versions"]["CUDA"]) == (1, "Test <card>", "13.1")
    assert document["bytes_per_second"] == pytest.approx(COPY_BYTES_PER_MICROSECOND * 1e6)
    assert (document["runners"], set(document["absent"])) == (["opgap", "cupy"], {"compile", "torch", "ort"})
    assert [row["floor_microseconds"] for row in document["workloads"]] == pytest.approx([20, 22.5, 12.5])
    assert [row["timings"]["opgap"]["microseconds"] for row in document["workloads"]] == pytest.approx([40] * 3)
    means = document["geometric_means"]
    assert means["standard"]["cupy"] == {"ratio": pytest.approx(100 / (20 * 22.5) ** 0.5), "workloads": 2}
    assert means["varied"]["opgap"] == {"ratio": pytest.approx(3.2), "workloads": 1}
    assert set(document["host_microseconds"]) == {"Round", "Equal", "Resize"}


def test_the_array_expressions_are_right_on_every_kind_of_workload(install, monkeypatch):
    monkeypatch.setattr(workloads, "every", lambda: MINIATURES)
    install("opgap", 4000)
    for row in bench(peers=[]).workloads:
        assert row.timings["opgap"].status == (Status.UNSUPPORTED if "float8" in row.name else Status.TIMED), row


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        (lambda workload, result: result[::-1], "differs", "samples differ"),
        (lambda workload, result: result[1:], "differs", "9800 bytes of output, expected 10000"),
        (raising(RuntimeError("out of\nmemory"), "Round"), "error", "RuntimeError: out of memory"),
    ],
)
@pytest.mark.parametrize(("runner", "exit_status"), [("opgap", 1), ("cupy", 0)])
def test_a_bad_result_has_no_time_and_fails_only_opgap(install, opgap, fault, status, reason, runner, exit_status):
    install(runner, fault=fault)
    outcome = opgap("bench", "round", "--format", "json")
    cell = json.loads(outcome.out)["workloads"][0]["timings"][runner]
    assert (outcome.status, cell["status"], cell["microseconds"]) == (exit_status, status, None)
    assert reason in cell["reason"]


def test_an_output_left_by_another_runner_does_not_pass(install, monkeypatch):
    def writes(workload, copies):
        return [partial(np.rint, each.inputs[0].view("f4"), each.outputs[0].view("f4")) for each in copies]

    for name, calls in {"opgap": writes, "cupy": lambda workload, copies: [list]}.items():
        monkeypatch.setitem(runners._RUNNERS, name, (name, lambda _, c=calls: replace(own.start(None), calls=c)))
    monkeypatch.setattr(timing, "gpu_time", lambda calls, launch: timing.Batch(1, 0, queued=True))
    (row,) = bench(["Round"], peers=["cupy"]).workloads
    assert [cell.status for cell in row.timings.values()] == [Status.TIMED, Status.DIFFERS]


def test_an_unsupported_workload_is_reported_and_marks_the_mean(install, opgap):
    install("opgap", fault=raising(UnsupportedError("no kernel"), "Equal"))
    status, out, err = opgap("bench", "--set", "standard", "--peer", "none", "--format", "markdown")
    assert status == 0
    assert "| 20.0 | 40.0 (2.00) |\n" in out
    assert "| 22.5 | unsupported |\n| geometric mean, times the floor | 1 | 2.00 (1 of 2) |" in out
    assert ": no kernel\n" in out
    assert "2/2 Equal" in err


def test_a_fault_that_ruins_the_gpu_is_one_message(gpu, install, opgap, monkeypatch):
    def illegal_address(*_):
        raise RuntimeError("an illegal memory access was encountered")

    def fault(workload, result):
        monkeypatch.setattr(gpu.cuda, "get_current_stream", illegal_address)
        illegal_address()

    install("cupy", fault=fault)
    outcome = opgap("bench")
    assert outcome.status == 2
    assert f"on {ROUND.name} (an illegal memory access" in outcome.err


def test_onnx_runtime_is_kept_from_interpolating_channels_last():
    with pytest.raises(UnsupportedError, match="channels-last"):
        ort._calls(None, resize_workload("linear", "uint8", (1, 4, 4, 3), 1.5, channels_last=True), [])


def test_a_time_with_host_gaps_says_so(install, monkeypatch):
    monkeypatch.setattr(Event, "done", True)
    assert "gaps left by the host" in bench(["Round"], peers=[]).workloads[0].timings["opgap"].reason


def test_copies_outgrow_the_cache_and_share_no_memory(gpu):
    copies = buffers.allocate(EQUAL, L2_BYTES)
    assert sum(each.outputs[0].nbytes for each in copies) > 2 * L2_BYTES
    assert len({buffer.ctypes.data for each in copies for buffer in (*each.inputs, *each.outputs)}) == 3 * len(copies)


@pytest.mark.parametrize("type", ["uint4", "float16"])
def test_a_buffer_longer_than_the_period_holds_what_the_host_expects(gpu, type):
    tensor = Tensor(type, (5 * PERIOD + 2,), 0, 15)
    positions = np.arange(tensor.size)
    read = buffers.read(buffers.filled(tensor), tensor, positions)
    assert np.array_equal(read.astype(float), tensor.at(positions).astype(float))


def test_uint4_is_packed_low_half_first(gpu):
    tensor = Tensor("uint4", (2,), 0, 15, seed=1)
    first, second = map(int, tensor.at(np.arange(2)))
    assert first != second
    assert buffers.filled(tensor).tolist() == [first + 16 * second]


@pytest.mark.parametrize("workload", MINIATURES, ids=lambda workload: workload.name)
def test_an_unwritten_output_is_wrong_even_for_a_peer(gpu, workload):
    check, unwritten = spot_check(workload), np.full(workload.output.nbytes, buffers.POISON, np.uint8)
    actual = buffers.read(unwritten, workload.output, check.positions)
    assert "samples differ" in check.mismatch(actual, workload.output.shape, peer=True)


def test_a_saved_report_renders_again_with_no_gpu(saved, opgap, monkeypatch, tmp_path):
    monkeypatch.setattr(device, "cupy", None)
    assert opgap("bench", "--from", saved, "--format", "json").out == saved.read_text()
    narrowed = opgap("bench", "--from", saved, "--set", "varied", "--peer", "none").out
    assert "40.0 (3.20)" in narrowed
    assert "Round float32" not in narrowed
    assert "100.0" not in narrowed

    assert opgap("bench", "--from", saved, "--chart", tmp_path / "chart.svg").status == 0
    chart = ElementTree.parse(tmp_path / "chart.svg")
    assert "Test <card>" in "".join(chart.getroot().itertext())
    (row,) = (group for group in chart.iterfind(".//{*}g/{*}g") if group[0].text == ROUND.name)
    (tick,) = (text for text in chart.find("{*}g").iterfind("{*}text") if text.text == "2\N{MULTIPLICATION SIGN}")
    peer, ours = (mark.get("transform").removeprefix("translate(").split()[0] for mark in row.iterfind("{*}path"))
    assert float(ours) == float(tick.get("x")) < float(peer)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda document: document.pop("card"), "card: Field required"),
        (lambda document: document["workloads"][0].update(floor_microseconds=0), "0 is not a positive number"),
        (lambda document: document.update(versions=[]), "is not a report of opgap bench"),
        (lambda document: document.update(workloads=[]), "no workload in"),
    ],
)
def test_a_damaged_report_is_refused(saved, opgap, damage, message):
    document = json.loads(saved.read_text())
    damage(document)
    saved.write_text(json.dumps(document))
    status, _, err = opgap("bench", "--from", saved)
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Resise"], "did you mean Resize?"),
        (["--set", "odd"], "choose from networks, operators, standard, varied"),
        (["--peer", "jax"], "unknown peer 'jax'"),
        (["--peer", "torch"], "the peer torch cannot run"),
        (["--name", "cubic"], "no workload matches"),
        (["--chart", "no/such/folder.svg"], "cannot write"),
    ],
)
def test_unusable_options(install, opgap, arguments, message):
    status, out, err = opgap("bench", *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_a_name_matches_whole_words_in_any_order(opgap):
    listed = opgap("bench", "--list", "--name", "UINT4 quantizelinear", "--name", "bfloat16", "--set", "varied").out
    assert [line.split()[1] for line in listed.splitlines()] == ["QuantizeLinear", "Round"]


def test_without_cupy_there_is_one_message(opgap, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(device, "cupy", device.cupy.__wrapped__)
    status, out, err = opgap("bench")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "need CuPy" in err


def test_on_a_gpu():
    try:
        report = bench(names=["Round float16"], peers=["cupy"])
    except UnavailableError as error:
        pytest.skip(str(error))
    assert [cell.status for cell in report.workloads[0].timings.values()] == [Status.TIMED, Status.TIMED]
