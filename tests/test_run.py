"""The parts of `opgap run` that need no session: its inputs, its comparison and its report."""

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

from opgap.adapt.entry import Entry
from opgap.errors import OpgapError
from opgap.page import markdown
from opgap.run import inputs, outputs, report
from opgap.run.results import Agreement, Comparison, OperatorTime, Side
from opgap.runtime import Report

MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 22]>
    g (bfloat16[batch, 2] x, int64[batch, ?] ids, string[1] text, float[1] w) => (bfloat16[batch, 2] y)
    <float[1] w = {1}> { y = Neg(x) }""")


def shapes(feeds):
    return {name: (array.dtype.name, array.shape) for name, array in feeds.items()}


def test_inputs_are_made_up_alike_each_time():
    feeds, notes = inputs.gather(MODEL.graph, None, {"BATCH": 3})
    assert shapes(feeds) == {"x": ("bfloat16", (3, 2)), "ids": ("int64", (3, 1)), "text": ("object", (1,))}
    assert "`ids:1` is 1" in notes[1]
    np.testing.assert_array_equal(feeds["x"], inputs.gather(MODEL.graph, None, {"batch": 3})[0]["x"])


@pytest.mark.parametrize("form", ["npz", "npy", "folder"])
def test_a_file_gives_some_inputs_and_the_lengths_of_the_others(tmp_path, form):
    x = np.arange(8).reshape(4, 2).astype(ml_dtypes.bfloat16)
    np.savez(tmp_path / "in put.npz", x=x, text=np.array(["é"]))
    np.save(tmp_path / "in put.npy", x)
    onnx.save_tensor(onnx.numpy_helper.from_array(x), tmp_path / "input_0.pb")
    feeds, _ = inputs.gather(MODEL.graph, tmp_path if form == "folder" else tmp_path / f"in put.{form}", {"ids:1": 7})
    assert shapes(feeds) == {"x": ("bfloat16", (4, 2)), "ids": ("int64", (4, 7)), "text": ("object", (1,))}
    np.testing.assert_array_equal(feeds["x"], x)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"z": np.ones(1)}, "has 'z'"),
        ({"ids": np.ones((1, 1))}, "the model declares tensor.int64"),
        ({"ids": np.ones(1, np.int64)}, "has shape"),
        ({"text": np.array([print], object)}, "plain arrays"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, stored, message):
    np.savez(tmp_path / "in.npz", **stored)
    with pytest.raises(OpgapError, match=message):
        inputs.gather(MODEL.graph, tmp_path / "in.npz", {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dim", "batch"], "NAME=N"),
        (["--dim", "bach=2"], "did you mean batch"),
        (["--dim", "batch=999999999999"], "elements"),
        (["--inputs", "absent.npz"], "absent.npz"),
        (["--inputs", "m.onnx"], "no .npz"),
        (["--inputs", "."], "no input_0.pb"),
        (["--replace", "Conv"], "unknown kernel"),
        (["--output", "m.onnx"], "m.onnx"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(opgap, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")
    status, out, err = opgap("run", "m.onnx", *arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def twice(*values):
    return [{"y": [np.array(values, np.float32)]}] * 2


@pytest.mark.parametrize(
    ("closed", "stock", "on_cpu", "agreement"),
    [
        (twice(100, np.nan, 0.01), twice(100, np.nan, 0.02), [], Agreement.SAME),
        (twice(100, 1), twice(100, 2), [], Agreement.DIFFERENT),
        (twice(1, np.nan), twice(1, np.inf), [], Agreement.DIFFERENT),
        (twice(1), twice(1, 1), twice(2), Agreement.DIFFERENT),
        (twice(1), twice(2), twice(1), Agreement.AS_CPU),
        (twice(1), [], twice(1), Agreement.AS_CPU),
        (twice(1), [twice(2)[0], twice(3)[0]], [], Agreement.RANDOM),
        ([twice(1)[0], twice(3)[0]], twice(2), [], Agreement.DIFFERENT),
        ([twice(2)[0], twice(3)[0]], twice(2), [], Agreement.DIFFERENT),
        (twice(1), [], [], Agreement.UNKNOWN),
    ],
)
def test_agreement(closed, stock, on_cpu, agreement):
    assert outputs.check("y", closed, stock, on_cpu).agreement is agreement


def test_large_integers_must_be_equal():
    closed, stock = ([{"y": [np.array([2**60 + more])]}] * 2 for more in (0, 1))
    assert outputs.check("y", closed, stock, []).agreement is Agreement.DIFFERENT


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    arrays.arrays(
        arrays.floating_dtypes(endianness="=") | arrays.integer_dtypes(endianness="="),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_any_output_is_the_same_as_itself(array):
    runs = [{"y": [array]}] * 2
    found = outputs.check("y", runs, runs, [])
    assert (found.agreement, found.difference) == (Agreement.SAME, 0)


def test_the_markdown_leads_with_the_gain_and_keeps_names_as_text():
    many = [OperatorTime(f"Op{number}", False, 1, 0.001) for number in range(14)]
    stock = Side(30.0, 5, [OperatorTime("Atan", True, 2, 29.0), *many])
    closed = Side(2.0, 50, [OperatorTime("Atan", False, 2, 0.5), *many])
    checks = [outputs.check("<b>|`", [{}], [], [])]
    gaps = Report((Entry("kernel", "Atan-22 runs on opgap's kernel.", ("@a",)),))
    text = markdown(report.page(Comparison("d/m.onnx", "ort", "GPU", {}, {}, stock, closed, checks, gaps)))
    assert text.startswith("## `m.onnx`: stock takes 15.00 times as long\n")
    for line in ("| `Atan` | 29.000 (2 nodes on the CPU) | 0.500 |", "| 3 others | 0.003 | 0.003 |", "| `<b>\\|'` |"):
        assert line in text
