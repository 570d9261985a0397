"""`opgap model`, `audit --models` and `register --for-model`."""

import json
import re
import shlex

import onnx
import pytest
from compiled import CHECKOUT
from model_text import external, parse, save, unary

from opgap import api
from opgap.audit.models import files
from opgap.rewrite import register
from opgap.templates import Templates

SHAPES = "(float[N] x) => (float[?] y) { s = Shape(x) n = Abs(s) y = Reshape(x, n) }"
POOL = (
    "(float[1,1,4,4] x) => (float[?,?,?,?] y) { a = Relu(x) [pool] b = MaxPool<kernel_shape = [2, 2]>(a) y = Relu(b) }"
)


@pytest.fixture
def report(opgap, tmp_path):
    def run(model, *options):
        done = opgap("model", save(model, tmp_path / "my model.onnx"), "--format", "json", *options)
        assert done.status == 0
        return json.loads(done.out)["models"][0]

    return run


def remedies(model):
    return {remedy["kind"]: remedy["value"] for remedy in model["causes"][0]["remedies"]}


def test_a_version_gap_has_copies_an_opset_and_a_command(report):
    model = report(parse(POOL, 22))
    assert [(node["name"], node["op"], node["placement"]) for node in model["nodes"]] == [
        ("", "Relu", "gpu"),
        ("pool", "MaxPool", "cpu"),
        ("", "Relu", "gpu"),
    ]
    (cause,) = model["causes"]
    assert (cause["kind"], cause["op"], cause["nodes"], cause["copies"], model["copies"]) == (
        "version",
        "MaxPool",
        1,
        2,
        2,
    )
    assert (
        remedies(model).items() >= {"opset": 21, "register": "opgap register CHECKOUT MaxPool --accept-review"}.items()
    )


@pytest.mark.parametrize(
    ("nodes", "copies"),
    [
        ("y = Acos(x)", 0),
        ("a = Relu(x) b = Acos(a) c = Acos(a) y = Acos(b)", 1),
        ("a = Acos(x) y = Add(a, x)", 2),
        ("s = Shape(x) n = Abs(s) y = Reshape(x, n)", 0),
    ],
)
def test_a_value_is_copied_once_and_only_between_nodes(report, nodes, copies):
    assert report(parse(f"(float[N] x) => (float[?] y) {{ {nodes} }}"))["copies"] == copies


def test_a_gap_is_charged_with_the_nodes_that_follow_it_to_the_cpu(report):
    nodes = "s = Shape(x) c = Cast<to = 1>(s) a = Acos(c) b = Relu(a) r = Relu(x) y = Add(b, r)"
    cause = report(parse(f"(float[N] x) => (float[?] y) {{ {nodes} }}"))["causes"][0]
    assert (cause["op"], cause["followers"], cause["copies"]) == ("Acos", 1, 1)


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("y = Elu(x)", 21),
        ("a = Elu(x) y = Gelu(a)", 21),
        ("a = Elu(x) y = Acos(a)", None),
        ("a = Elu(x) y = Swish(a)", None),
        ("a = Elu(x) y = Mish(a)", 21),
    ],
)
def test_the_opset_must_suit_the_whole_model(report, nodes, opset):
    assert report(parse(f"(float[N] x) => (float[?] y) {{ {nodes} }}", 24))["gpu_opset"] == opset


@pytest.mark.parametrize(("mode", "opset"), [("half_pixel", 18), ("half_pixel_symmetric", None)])
def test_the_opset_must_have_the_attribute_values(report, mode, opset):
    node = f'y = Resize<coordinate_transformation_mode = "{mode}">(x, "", s)'
    assert report(parse(f"(float[N] x, float[1] s) => () {{ {node} }}", 19), "--source", CHECKOUT)["gpu_opset"] == opset


def test_a_type_gap_names_a_type_that_is_served(report):
    graph = "({0}[N] x) => (bool[N] y) {{ y = Equal(x, x) }}"
    assert remedies(report(parse(graph.format("uint8"))))["cast"] == "tensor(int32)"
    assert report(parse(graph.format("int32")))["causes"] == []


def test_an_opset_above_the_ceiling_will_not_load(opgap, report, tmp_path):
    model = report(unary("Relu", opset=22), "--opset", 21)
    assert (model["loads"], model["gpu_opset"]) == (False, 21)
    done = opgap("model", save(unary("Relu", opset=99), tmp_path / "m.onnx"), "--no-optimize")
    assert (done.status, "will not load" in done.out, "before optimization" in done.out) == (0, True, True)


def test_missing_weights_do_not_matter(report):
    model = parse("(float[N,4] x) => (float[?,?] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(external("w", onnx.TensorProto.FLOAT, [4, 2**40]))
    assert report(model)["nodes"][0]["placement"] == "gpu"


@pytest.mark.parametrize(
    ("model", "condition", "status"),
    [
        (unary("Relu"), "fallback", 0),
        (parse(SHAPES), "fallback", 0),
        (unary("Mish"), "fallback", 0),
        (unary("Acos"), "fallback", 1),
        (unary("Acos"), "unknown", 0),
        (unary("Relu", opset=99), "fallback", 1),
        (parse("(x) => () { y = Relu(x) }"), "fallback", 1),
        (parse("(x) => () { y = Relu(x) }"), "unknown", 1),
    ],
)
def test_fail_on(opgap, tmp_path, model, condition, status):
    assert opgap("model", save(model, tmp_path / "m.onnx"), "--fail-on", condition).status == status


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\n", "Git LFS pointer"),
        (b"\x14\0\0\0ORTM" + bytes(40), ".ort format"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"<!DOCTYPE html><html>", "web page"),
        (bytes(range(200, 256)), "not an ONNX model"),
    ],
)
def test_another_kind_of_file_is_named(opgap, tmp_path, data, words):
    (file := tmp_path / "m.onnx").write_bytes(data)
    done = opgap("model", file)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert words in done.err


def test_a_file_cut_anywhere_is_called_truncated(tmp_path):
    model = unary("Relu")
    del model.opset_import[1:]
    data = model.SerializeToString()
    for size in range(1, len(data)):
        (file := tmp_path / "m.onnx").write_bytes(data[:size])
        with pytest.raises(api.OpgapError, match="truncated"):
            files.read(file)


def test_subgraphs_nested_past_protobufs_limit(opgap, tmp_path):
    model = unary("Relu")
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    graph.name = "deep"
    done = opgap("model", save(model, tmp_path / "m.onnx"))
    assert (done.status, "limit of 100" in done.err) == (2, True)


def test_a_folder_is_read_whole_and_a_bad_file_does_not_cost_the_others(opgap, tmp_path):
    paths = [save(unary("Relu"), tmp_path / name) for name in ("a.ONNX", "deep er/b.onnx")]
    (tmp_path / "notes.txt").write_text("not a model")
    assert [model.path for model in api.model([tmp_path, paths[0]]).models] == list(map(str, paths))
    (tmp_path / "c.onnx").write_bytes(b"")
    done = opgap("model", tmp_path, "--format", "json")
    assert (done.status, len(json.loads(done.out)["models"]), "c.onnx: it is empty" in done.err) == (2, 2, True)


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_names_stay_text(opgap, tmp_path, form):
    model = unary("Acos")
    model.graph.node[0].name = "[bold]`<img src=x>|\x1b[2J\n# www.example.com?"
    (file := tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"?", b"\xff"))
    done = opgap("model", file, "--full", "--format", form)
    assert (done.status, "[bold]" in done.out, "\x1b" in done.out) == (0, True, False)
    assert form == "table" or not re.search("<img|www", re.sub("`[^`]*`", "", done.out))


def test_a_source_without_memory_types_borrows_them_and_says_so(opgap, tmp_path):
    snapshot = json.loads(opgap("registry", "--format", "json").out)
    for kernel in snapshot["kernels"]:
        kernel.pop("cpu_inputs", None), kernel.pop("cpu_outputs", None)
    (old := tmp_path / "old.json").write_text(json.dumps(snapshot))
    file = save(parse(SHAPES), tmp_path / "m.onnx")
    found = api.model(file, old)
    assert found.models[0].nodes[1].placement == "cpu-preferred"
    assert any("CPU memory" in note for note in found.notes)
    assert not any("CPU memory" in note for note in api.model(file).notes)


def test_the_audit_is_ranked_by_the_models_hurt(opgap, tmp_path):
    for name, model in {"a": unary("Tan"), "b": unary("Tan"), "c": parse(POOL, 22), "d": unary("Relu")}.items():
        save(model, tmp_path / f"{name}.onnx")
    save(unary("ArgMax<select_last_index = 1>", result="int64"), tmp_path / "e.onnx")
    ranked = json.loads(opgap("audit", "--models", tmp_path, "--format", "json").out)
    assert [(gap["op"], len(gap["models"])) for gap in ranked["gaps"][:2]] == [("Tan", 2), ("MaxPool", 1)]
    assert not any(gap["models"] for gap in ranked["gaps"][2:])
    assert [cause["op"] for cause in ranked["other_causes"]] == ["ArgMax"]
    assert "Elu" not in opgap("audit", "--models", tmp_path).out
    assert opgap("audit", "--models", tmp_path, "--fail-on", "version").status == 1
    assert opgap("audit", "--models", tmp_path / "d.onnx", "--fail-on", "any").status == 0


def test_register_closes_just_the_models_gaps(opgap, checkout, tmp_path):
    file = save(unary("Round", opset=22), tmp_path / "m.onnx")
    assert [plan.op for plan in api.register(checkout, for_models=file).plans] == ["Round"]
    assert opgap("register", checkout, "--for-model", file, "--write").status == 0
    assert opgap("model", file, "--source", checkout, "--fail-on", "fallback").status == 0
    again = opgap("register", checkout, "--for-model", file)
    assert (again.status, again.out, "Nothing to change" in again.err) == (0, "", True)


def test_the_printed_command_works(opgap, report, checkout):
    command = remedies(report(unary("Round", opset=22), "--source", checkout))["register"]
    assert opgap(*shlex.split(command)[1:], "--write").status == 0
    assert report(unary("Round", opset=22), "--source", checkout)["causes"] == []


def test_register_for_a_model_sees_the_nodes_that_a_default_session_adds(tmp_path):
    weights = "<float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, 2}>"
    model = parse(f"(float[1, 3, 2] x) => (float[1, 3, 2] y) {weights} {{ m = MatMul(x, w) y = Add(m, b) }}", 24)
    request = register.Request("cuda", (), None, False, False, Templates(), None, [save(model, tmp_path / "m.onnx")])
    found = register._survey(api.audit("1.24", ops=["Reshape"]), request)
    assert [[group.cause.op for group in one.causes] for one in found.models] == [[], ["Reshape"]]
