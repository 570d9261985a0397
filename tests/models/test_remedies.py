"""Each remedy does what it says, and its commands run as printed."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from compiled import CHECKOUT
from model_text import RandomModel, external, parse, save, unary

from opgap import api
from opgap.registry import snapshot
from opgap.remedies import trial

ORDER = [
    "option",
    "adapt",
    "runtime",
    "upgrade",
    "opset",
    "ceiling",
    "quantize",
    "cast",
    "attribute",
    "register",
    "kernel",
]
POOL = "(float[1,1,4,4] x) => (float[1,1,3,3] y) { a = Relu(x) y = MaxPool<kernel_shape = [2, 2]>(a) }"
SAMPLE = "(float[{0}] x, float[{1}] g) => (float[{0}] y) {{ a = Relu(x) y = GridSample(a, g) }}"
CONV_INTEGER = "(uint8[1,1,2,2] x) => (int32[1,1,2,2] y) <int8[1,1,1,1] w = {3}> { y = ConvInteger(x, w) }"
DYNAMIC = """(float[N,2] x) => (float[N,2] y) <int8[2,2] w = {1, 2, 3, 4}, int8 w0 = {0}> {
    q, scale, q0 = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, q0, w0) f = Cast<to = 1>(p) y = Mul(f, scale) }"""


@pytest.fixture
def predicted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda model, *source, **options: api.model(save(model, Path("m.onnx")), *source, **options).models[0]


def remedies(prediction, op=None):
    group = next(group for group in prediction.causes if op in (None, group.cause.op))
    return {remedy.kind: remedy for remedy in group.remedies}


def test_remedies_come_in_the_order_of_their_effort(predicted):
    found = remedies(predicted(parse(POOL, 22)))
    assert list(found) == ["adapt", "runtime", "opset", "register"]
    assert found["register"].commands == ("opgap explain MaxPool", "opgap register CHECKOUT MaxPool --accept-review")


def test_an_upgrade_names_the_first_release_that_has_the_kernel(predicted):
    model = parse(SAMPLE.format("1,1,2,2", "1,2,2,2"), 16, ir=8)
    del model.opset_import[1:]
    assert {kind: one.value for kind, one in remedies(predicted(model, "1.16")).items()} == {"upgrade": "1.18"}
    assert (predicted(model, "1.17").causes != (), predicted(model, "1.18").causes) == (True, ())


def test_an_upgrade_for_a_ceiling_names_the_first_release_that_loads_the_model(predicted):
    found = remedies(predicted(unary("Relu", opset=24), "1.22"))
    assert (found["upgrade"].value, found["opset"].value) == ("1.24", 22)


def test_an_ir_version_is_lowered(predicted):
    assert remedies(predicted(parse(POOL, 18, ir=11), "1.22"))["ceiling"].value == 10


@pytest.mark.parametrize(("shapes", "opset"), [(("1,1,2,2", "1,2,2,2"), 19), (("1,1,2,2,2", "1,2,2,2,3"), None)])
def test_an_older_opset_must_take_the_nodes_rank(predicted, shapes, opset):
    found = predicted(parse(SAMPLE.format(*shapes), 20), "1.24")
    assert (found.gpu_opset, "opset" in remedies(found)) == (opset, bool(opset))


@pytest.mark.parametrize(("mode", "kind"), [("half_pixel", "register"), ("half_pixel_symmetric", "kernel")])
def test_no_registration_is_offered_for_a_node_that_uses_what_the_version_added(tmp_path, mode, kind):
    known = api.registry("1.24")
    node = f'y = Resize<coordinate_transformation_mode = "{mode}">(x, "", s)'
    model = parse(f"(float[1,1,2,2] x) => (float[1,1,4,4] y) <float[4] s = {{1, 1, 2, 2}}> {{ {node} }}", 19)
    (newest := tmp_path / "newest.json").write_text(json.dumps(snapshot.document(known) | {"release": "9.0.0"}))
    assert list(remedies(api.model(save(model, tmp_path / "m.onnx"), newest).models[0]))[-1] == kind


def test_a_newer_opset_allows_a_type(predicted):
    found = remedies(predicted(parse("(int64[2] a) => (int64[2] y) { y = Min(a, a) }", 11)))
    assert (found["opset"].value, "opset 12 or later" in found["opset"].text) == (12, True)


def test_a_newer_opset_turns_attributes_into_inputs(predicted):
    graph = "(int64[2] a) => (int64[1,2] y) { b = Min(a, a) y = Unsqueeze<axes = [0]>(b) }"
    assert "opset 12 or later" in remedies(predicted(parse(graph, 11)))["opset"].text


def test_an_opset_that_would_cost_another_node_the_gpu_is_not_offered(predicted):
    graph = "(float[N] x, int32[N] i) => (float[N] y, int32[N] j) { y = Elu(x) j = BitwiseNot(i) }"
    assert remedies(predicted(parse(graph, 22)))["opset"].value == 21
    graph = "(float[N] x) => (float[N] y) { a = Elu(x) y = Swish(a) }"
    assert "opset" not in remedies(predicted(parse(graph, 24)), "Elu")


def test_a_cast_is_not_offered_for_the_cast_itself(predicted):
    model = parse("(int64[200] i) => (int32[200] y) { y = Cast<to = 6>(i) }", 17)
    found = remedies(predicted(model, provider="webgpu"))
    assert {kind: one.value for kind, one in found.items()} == {"option": "enableInt64=1"}


def test_a_cast_lets_a_model_load_on_the_cpu(predicted):
    found = remedies(predicted(parse("(bfloat16[2,2] x) => (bfloat16[2,2] y) { y = MatMul(x, x) }"), provider="cpu"))
    assert (list(found), found["cast"].value) == (["adapt", "cast", "register"], "tensor(float)")


@pytest.mark.parametrize(("node", "setting"), [("ArgMax<select_last_index = 1>", "without `select_last_index`")])
def test_a_setting_is_named(predicted, node, setting):
    assert setting in remedies(predicted(unary(node, result="int64")))["attribute"].text


def test_no_setting_is_offered_for_what_a_node_is_for(predicted):
    assert "attribute" not in remedies(predicted(unary("Cast<to = 8>", result="string")))


def test_weights_of_the_other_sign_load(predicted):
    found = predicted(parse(CONV_INTEGER, 13), "1.22")
    texts = [one.text for one in found.causes[0].remedies if one.kind == "quantize"]
    assert texts[0].startswith("To load, though not wholly on the GPU: quantize the model again with uint8 weights")
    assert not {"cast", "kernel"} & remedies(found).keys()
    assert predicted(parse(CONV_INTEGER.replace("<int8", "<uint8"), 13), "1.22").loads


def test_a_model_that_is_quantized_for_the_cpu_is_told_what_the_gpu_runs(predicted):
    for group in predicted(parse(DYNAMIC), "1.24").causes:
        if any(node.falls_back for node in group.nodes):
            assert [one.value for one in group.remedies if one.kind == "quantize"] == ["MatMulNBits", "tensor(float)"]


def test_adapt_is_not_offered_for_a_model_that_it_refuses(predicted, monkeypatch):
    model = parse(POOL.replace("float[1,1,3,3] y", "float[1,1,9,9] y"), 22)
    assert "adapt" not in remedies(predicted(model))
    monkeypatch.setattr(trial, "WHOLE_UP_TO", 0)
    model.graph.node.extend(onnx.helper.make_node("Neg", ["x"], [name]) for name in "bcd")
    assert "adapt" not in remedies(predicted(model))


def test_adapt_writes_beside_weights_and_over_no_file(predicted):
    Path("m-adapted.onnx").touch()
    assert remedies(predicted(parse(POOL, 22)))["adapt"].value == "opgap adapt m.onnx --output m-adapted2.onnx"
    model = parse(POOL, 22)
    model.graph.initializer.append(external("w", onnx.TensorProto.FLOAT, [2000]))
    save(model, Path("big/m.onnx")).with_name("gone.bin").touch()
    found = api.model("big/m.onnx").models[0]
    assert shlex.split(remedies(found)["adapt"].value)[-1] == str(Path("big/m-adapted.onnx"))


@pytest.mark.parametrize(
    ("graph", "opset", "arguments"),
    [
        (POOL, 22, ["--source", "1.24", "--no-optimize"]),
        (POOL, 22, ["-p", "webgpu", "--option", "preferredLayout=NCHW"]),
        ("(int64[N] x) => (int64[N] y) { y = Clip(x) }", 18, ["-p", "webgpu"]),
        ("(float[2] x) => (float[2] y) { y = Round(x) }", 22, ["--source", str(CHECKOUT), "-D", "EXTRA=a b"]),
    ],
)
def test_commands_keep_their_arguments_and_run(opgap, tmp_path, monkeypatch, graph, opset, arguments):
    monkeypatch.chdir(tmp_path)
    save(parse(graph, opset), tmp_path / "-it's $a model.onnx")
    (model,) = json.loads(opgap("model", "./-it's $a model.onnx", "--format", "json", *arguments).out)["models"]
    commands = [shlex.split(one) for remedy in model["causes"][0]["remedies"] for one in remedy["commands"]]
    runnable = [words for words in commands if words[1] != "run" and "CHECKOUT" not in words]
    assert runnable
    for words in runnable:
        is_upgrade = words[1] == "model" and "--source" in words and arguments[0] == "--source"
        assert is_upgrade or {one for one in arguments if not one.startswith("-")} <= set(words)
        gate = ["--fail-on", "fallback"] if words[1] == "model" else []
        assert opgap(*words[1:], *gate).status == 0, words
        if words[1] == "adapt":
            assert opgap("model", words[words.index("--output") + 1], *arguments, "--fail-on", "fallback").status == 0


@pytest.mark.skipif(os.name == "nt" or not Path("/bin/bash").exists(), reason="needs bash")
def test_a_printed_command_is_one_line_that_a_shell_reads_back(opgap, tmp_path):
    file = save(parse(POOL, 22), tmp_path / f"`touch x`; $(a) 'b' \"c\"\n\t{'long ' * 30}.onnx")
    for form in ("table", "markdown"):
        (command,) = re.findall(r"`(opgap run [^`\n]+)`", opgap("model", file, "--format", form).out)
        echo = f"opgap() {{ {shlex.quote(sys.executable)} -S -c 'import sys; print(ascii(sys.argv[1:]))' \"$@\"; }}; "
        done = subprocess.run(["/bin/bash", "-c", echo + command], capture_output=True, text=True, check=True)
        assert done.stdout.strip() == ascii(["run", str(file)])


@pytest.mark.parametrize("seed", [1])
def test_an_excerpt_gives_the_advice_of_the_whole_model(predicted, monkeypatch, seed):
    def advice():
        found = predicted(RandomModel(seed).proto)
        for group in found.causes:
            kinds = [remedy.kind for remedy in group.remedies]
            assert kinds == sorted(kinds, key=ORDER.index)
        return [[(one.kind, one.value) for one in group.remedies] for group in found.causes]

    whole = advice()
    monkeypatch.setattr(trial, "WHOLE_UP_TO", 0)
    assert advice() == whole


def test_a_damaged_model_is_still_reported(opgap, tmp_path):
    model = parse(POOL, 22)
    model.graph.name = "?"
    (file := tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"?", b"\xff"))
    done = opgap("model", file)
    assert (done.status, "MaxPool-22" in done.out) == (0, True)


def test_a_node_without_a_required_attribute_gets_no_remedy(predicted):
    assert remedies(predicted(unary("MaxPool", opset=22))) == {}


def test_a_node_that_an_older_onnx_refuses_is_told_the_first_release_that_loads_it(predicted):
    model = parse("(float[1,3,2] x) => (float[1,4,1] y) { y = DFT<inverse = 1, onesided = 1>(x) }", 20)
    found = predicted(model, "1.22", provider="cpu")
    assert (found.loads, remedies(found)["upgrade"].value) == (False, "1.25")


def test_a_long_chain_is_tried_on_a_few_nodes(predicted, monkeypatch):
    sizes = []
    monkeypatch.setattr(
        trial, "predict", lambda m, *rest, real=trial.predict: sizes.append(len(m.graph.node)) or real(m, *rest)
    )
    chain = " ".join(f"x{n + 1} = {('Relu', 'Elu')[n % 2]}(x{n})" for n in range(500))
    assert "opset" in remedies(predicted(parse(f"(float[N] x0) => (float[N] x500) {{ {chain} }}", 22)))
    assert max(sizes) < 10
