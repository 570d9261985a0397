"""What a default session does to a graph before it places the nodes."""

import json
import random
from dataclasses import replace
from functools import cache

import onnx
import pytest
from model_text import RandomModel, external, parse, save, shipped
from optimizable import OptimizableModel

from opgap import api
from opgap.audit.models.predict import predict
from opgap.audit.models.runtime import Runtime
from opgap.errors import OpgapError
from opgap.registry import ceiling
from opgap.tree import Tree

FLOAT = onnx.TensorProto.FLOAT
LINEAR = "(float[{},3,4] x) => (float[?,?,?] y) {{ p = MatMul(x, w) y = Add(p, b) }}"
CONV = "(float[1,2,4,4] x) => (float[?,?,?,?] y) {{ {} }}"
BRANCH = "y = If(c) <then_branch = t () => (u) { u = Neg(a) }, else_branch = e () => (v) { v = Tan(a) }>"
LENGTH = "s = Shape(a) n = Gather(s, first)"


@cache
def runtime(provider="cuda", without=(), release=None):
    """The shipped release, less the provider's kernels for some operators."""
    found = shipped(providers=(provider, "cpu"))
    kernels = tuple(one for one in found.kernels if one.provider == "cpu" or one.op not in without)
    found = replace(found, kernels=kernels, release=release or found.release)
    return Runtime(found, provider, ceiling.choose(found.opsets, None), optimizes=True)


def build(graph, opset=18):
    """The graph may read these constants. Those in capitals are in a file that is gone."""
    model = parse(graph, opset)
    numbers = "float zero = {0}, float one = {1}, float two = {2}, int64[1] first = {0}, int64[1] rest = {-1}"
    model.graph.initializer.extend(parse(f"() => () <{numbers}> {{}}").graph.initializer)
    weights = {"w": [4, 4], "b": [4], "kernel": [2, 2, 1, 1], "each": [2], "SCALE": []}
    model.graph.initializer.extend(external(name, FLOAT, dims) for name, dims in weights.items())
    model.graph.initializer.append(external("SHAPE", onnx.TensorProto.INT64, [3]))
    return model


def placed(model, *settings, **named):
    """`Add:removed +Gemm:gpu`"""
    nodes = predict(model, runtime(*settings, **named)).nodes
    return " ".join(f"{'+' * bool(node.added)}{node.op}:{node.placement}" for node in nodes)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("d = Dropout(a) y = Neg(d)", "Dropout:removed Neg:gpu"),
        ("y = Dropout(a)", "Dropout:cpu"),
        ("d, mask = Dropout(a) y = Where(mask, d, d)", "Dropout:cpu Where:gpu"),
        ("y = Identity(a)", "Identity:removed"),
        ("c = Acos(two) y = Add(a, c)", "Acos:removed Add:gpu"),
        ("c = RandomUniformLike(two) y = Add(a, c)", "RandomUniformLike:gpu Add:gpu"),
        ("c = Sub(two, one) d = Mul(a, c) y = Neg(d)", "Sub:removed Mul:removed Neg:gpu"),
        ("c = Mul(x, one) y = Add(a, c)", "Mul:gpu Add:gpu"),
        ("c = Acos(a) d = Acos(a) y = Add(c, d)", "Acos:removed Acos:cpu Add:gpu"),
        ("c = Acos(a) s = Shape(c) y = Reshape(a, s)", "Acos:removed Shape:removed Reshape:gpu"),
        (
            "c = Transpose<perm = [1, 0]>(a) d = Tan(c) y = Transpose<perm = [1, 0]>(d)",
            "Transpose:removed Tan:cpu Transpose:removed",
        ),
        (
            f"c = Less(one, two) {BRANCH}",
            "Less:removed If:removed Neg:gpu Tan:removed",
        ),
    ],
)
def test_removed_nodes(nodes, expected):
    assert placed(build(f"(float[2,3] x) => (float[?,?] y) {{ a = Relu(x) {nodes} }}", 22)) == f"Relu:gpu {expected}"


def test_an_initializer_that_the_caller_may_replace_is_not_folded():
    assert placed(build("(float two) => (float y) { y = Acos(two) }")) == "Acos:cpu"


def test_a_fusion_adds_nodes_that_may_fall_back():
    assert placed(build(LINEAR.format("N"))) == "MatMul:gpu Add:gpu"
    found = predict(build(LINEAR.format(2)), runtime(without=("Reshape",)))
    assert [node.placement for node in found.nodes] == ["removed", "removed", "cpu", "cpu", "gpu"]
    assert (found.copies, [(group.cause.op, group.copies) for group in found.causes]) == (2, [("Reshape", 2)])


@pytest.mark.parametrize(("perm", "placement"), [([0, 2, 1], "removed"), ([1, 0, 2], "gpu")])
def test_a_normalization_goes_into_a_matmul_only_if_its_channels_are_the_columns(perm, placement):
    nodes = f"p = MatMul(x, w) r = Reshape(p, s) t = Transpose<perm = {perm}>(r) y = BatchNormalization(t, b, b, b, b)"
    model = build(f"(float[16,4] x) => (float[?,?,?] y) <int64[3] s = {{4, 4, 4}}> {{ {nodes} }}")
    assert f"BatchNormalization:{placement}" in placed(model)


def test_the_layout_transformer_leaves_transposes_only_at_the_ends():
    nodes = "a = Conv(x, kernel) n = BatchNormalization(a, each, each, each, each) r = Relu(n) y = Conv(r, kernel)"
    model, kept = build(CONV.format(nodes)), "Conv:gpu BatchNormalization:removed Relu:gpu Conv:gpu"
    assert placed(model) == kept
    assert placed(model, "webgpu", ("Transpose",)) == f"{kept} +Transpose:cpu +Transpose:cpu"


def test_an_older_release_has_an_older_optimizer(tmp_path):
    model = build("(float[2] x) => (float[2] y) { d = Dropout(x) y = Neg(d) }", 22)
    assert placed(model, release="1.24.4") == "Dropout:cpu Neg:gpu"
    assert placed(build(LINEAR.format(2)), release="1.20.1") == "MatMul:gpu Add:gpu"
    # A checkout's own files count for more than its version.
    file = "onnxruntime/core/optimizer/dropout_elimination.cc"
    checkout = replace(runtime().registry, tree=Tree(tmp_path, {file: '"Dropout", {1, 6, 7, 10, 12, 13}'}))
    assert predict(model, replace(runtime(), registry=checkout)).nodes[0].placement == "cpu"


@pytest.mark.parametrize(
    ("nodes", "without", "expected"),
    [
        ("m = Mul(a, SCALE) y = Neg(m)", (), "Mul:gpu Neg:gpu"),
        ("m = Mul(a, SCALE) y = Neg(m)", ("Mul",), "Mul:unknown Neg:gpu"),
        ("m = Mul(a, two) y = Neg(m)", ("Mul",), "Mul:cpu Neg:gpu"),
        ("r = Reshape(a, SHAPE) p = MatMul(r, w) y = Add(p, b)", (), "Reshape:gpu MatMul:gpu Add:gpu"),
        ("r = Reshape(a, SHAPE) p = MatMul(r, w) y = Add(p, b)", ("Reshape",), "Reshape:cpu MatMul:unknown Add:gpu"),
        (
            f"c = Less(one, SCALE) {BRANCH}",
            (),
            "Less:removed If:gpu Neg:gpu Tan:unknown",
        ),
    ],
)
def test_a_fallback_that_depends_on_a_missing_value_is_unknown(nodes, without, expected):
    model = build(f"(float[N,3,4] x) => (float[?,?,?] y) {{ a = Relu(x) {nodes} }}")
    assert placed(model, without=without) == f"Relu:gpu {expected}"


@pytest.mark.parametrize(
    ("nodes", "placement", "status"),
    [
        ("y = Reshape(a, c)", "cpu-preferred", 0),
        ("f = Cast<to = 1>(c) y = Mul(a, f)", "cpu", 1),
    ],
)
def test_shape_arithmetic_is_a_gap_only_if_it_costs_a_copy(opgap, tmp_path, nodes, placement, status):
    graph = f"(float[N,2] x) => (float[?,?] y) {{ a = Relu(x) {LENGTH} c = Concat<axis = 0>(n, rest) {nodes} }}"
    model = build(graph)
    found = predict(model, runtime(without=("Gather", "Concat", "Cast")))
    assert [node.placement for node in found.nodes if node.op in ("Gather", "Concat")] == ["cpu-preferred"] * 2
    assert {node.op for node in found.nodes if node.falls_back} == ({"Cast"} if status else set())
    done = opgap("model", save(model, tmp_path / "m.onnx"), "-p", "webgpu", "--fail-on", "fallback")
    assert (done.status, "Remedy" in done.out) == (status, bool(status))


def test_a_large_tensor_that_is_made_from_a_shape_is_no_shape_arithmetic():
    model = build("(float[N] x) => (float[?] y) { s = Shape(x) y = ConstantOfShape(s) }")
    assert placed(model, without=("ConstantOfShape",)) == "Shape:gpu ConstantOfShape:cpu"


def test_a_plugin_keeps_a_node_with_an_omitted_input_on_the_cpu():
    nodes = 's = Shape(x) z = ConstantOfShape(s) t = Shape(z) o = ConstantOfShape(t) y = Clip(o, "", two)'
    model = build(f"(float[N] x) => (float[?] y) {{ {nodes} }}")
    assert placed(model, "webgpu").endswith("Clip:cpu-preferred")
    assert placed(model).endswith("Clip:gpu")


def test_a_copy_between_two_gpu_nodes_has_a_cause():
    model = build("(float[N] x, int64[1] i) => (float[?] y) { n = Neg(i) y = Reshape(x, n) }")
    (group,) = predict(model, runtime()).causes
    assert (group.cause.kind, group.copies, "Reshape takes `shape`" in group.cause.text) == ("memory", 1, True)


def test_the_report_lists_removed_and_added_nodes(opgap, tmp_path):
    file = save(build(LINEAR.format(2)), tmp_path / "m.onnx")

    def nodes(*options):
        document = json.loads(opgap("model", file, "--format", "json", *options).out)
        return document["optimized"], [(n["op"], n["placement"], "added" in n) for n in document["models"][0]["nodes"]]

    added = [(op, "gpu", True) for op in ("Reshape", "Reshape", "Gemm")]
    assert nodes() == (True, [("MatMul", "removed", False), ("Add", "removed", False), *added])
    assert nodes("--no-optimize") == (False, [("MatMul", "gpu", False), ("Add", "gpu", False)])
    assert "removes 2 nodes and adds 3 nodes" in opgap("model", file).out
    assert [node.op for node in api.model(file, optimize=False).models[0].nodes] == ["MatMul", "Add"]


@pytest.mark.parametrize("provider", ["cuda", "webgpu"])
def test_the_causes_add_up_to_the_copies(provider):
    for seed in range(20):
        found = predict((OptimizableModel, RandomModel)[seed % 2](seed).proto, runtime(provider))
        assert not found.loads or sum(group.copies for group in found.causes) == found.copies, seed


def damage(model, rng):
    """Changes a few things in a model, in ways that still parse."""
    numbers = [0, -1, 1, 2, 7, -9, 2**31, 2**62, -(2**63)]
    nodes, stored = model.graph.node, model.graph.initializer
    for _ in range(rng.randint(1, 3)):
        node, other, tensor = rng.choice(nodes), rng.choice(nodes), rng.choice(stored) if stored else None
        match rng.randrange(9):
            case 0:
                node.op_type = other.op_type
            case 1 if node.input:
                node.input[rng.randrange(len(node.input))] = rng.choice(["", *other.input, *other.output])
            case 2:
                del rng.choice([node.input, node.output, node.attribute])[-1:]
            case 3 if node.attribute:
                attribute = rng.choice(node.attribute)
                attribute.i = rng.choice(numbers)
                attribute.ints[rng.randrange(4) :] = rng.sample(numbers, rng.randrange(3))
            case 4:
                node.attribute.extend(other.attribute[:])
            case 5 if tensor:
                tensor.dims[rng.randrange(3) :] = rng.sample(numbers, rng.randrange(3))
            case 6 if tensor:
                tensor.raw_data = rng.choice(numbers).to_bytes(8, "little", signed=True) * (len(tensor.raw_data) // 8)
            case 7 if dims := rng.choice(model.graph.input).type.tensor_type.shape.dim:
                rng.choice(dims).dim_value = rng.choice(numbers)
            case 8:
                del rng.choice(model.graph.input).type.tensor_type.shape.dim[-1:]
    return model


def test_a_damaged_model_gets_a_prediction_or_one_error():
    for seed in range(100):
        model = damage(OptimizableModel(seed).proto, random.Random(seed))
        try:
            found = predict(model, runtime(("cuda", "webgpu")[seed % 2]))
        except OpgapError:
            continue
        assert len(found.nodes) >= len(model.graph.node), seed
