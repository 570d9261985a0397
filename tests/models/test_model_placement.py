"""Where nodes are predicted to go, against the shipped release."""

import csv
import random
import warnings
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from model_text import RandomModel, parse, placed, shipped, unary
from onnx.backend.test.case.node import collect_testcases
from trees import kernel, registry

from opgap import api
from opgap.errors import OpgapError

LSTM = (
    "(float[S,1,2] x, float[1,8,2] w, float[1,6] p) => (float[?,?,?,?] y) {{ y = LSTM<hidden_size = 2{}>(x, w, w{}) }}"
)
GRU = "(float[S,1,2] x, float[1,6,2] w) => (float[?,?,?,?] y) {{ y = GRU<hidden_size = 2{}>(x, w, w) }}"
DECONV = "(float[1,1,4,4] x, float[1,1,3,3] w) => (float[?,?,?,?] y) {{ y = ConvTranspose<{}>(x, w) }}"


def test_the_placements_recorded_from_the_wheel():
    with warnings.catch_warnings(action="ignore"):
        cases = {case.name: case.model for case in collect_testcases(None)}
    with Path(__file__).with_name("placements-1.32.0.tsv").open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    # Another onnx writes some cases at another opset, and has other function bodies.
    rows = [r for r in rows if r["case"] in cases and cases[r["case"]].opset_import[0].version == int(r["opset"])]
    wrong = [row["case"] for row in rows if outcome(cases[row["case"]]) != row["placed_on"]]
    print(f"{len(rows) - len(wrong)} of {len(rows)} agree")
    assert len(rows) > 900
    assert len(wrong) <= (0 if onnx.__version__ == "1.23.1" else len(rows) // 100), wrong


def outcome(model):
    nodes = api.place(model, shipped())
    names = {"gpu": "CUDA", "cpu": "CPU", "cpu-preferred": "CPU"}
    inside = {names.get(one.placement, one.placement) for node in nodes for one in (node, *node.body)} - {"expanded"}
    if "none" in inside:
        return "none"
    return f"expanded:{'+'.join(sorted(inside))}" if nodes[0].placement == "expanded" else names.get(nodes[0].placement)


@pytest.mark.parametrize(
    ("model", "placement", "words"),
    [
        (unary("Elu", opset=21), "gpu", "has a kernel"),
        (unary("Elu", opset=22), "cpu", "no kernel for Elu-22, only for 6+"),
        (unary("Acos"), "cpu", "no kernel for Acos"),
        (unary("Acos", "float16"), "cpu", "between casts"),
        (unary("GlobalLpPool", "float16", 6), "cpu", "between casts"),
        (unary("GlobalLpPool", "float16", 5), "none", "no valid Cast to float below opset 6"),
        (unary("Acos", "bfloat16", 22), "none", "will not load"),
        (unary("Mish"), "expanded", "its function body has 3 gpu"),
        (unary("Relu", "string"), "none", "does not allow tensor(string)"),
        (unary("Relu", result="double"), "none", "declares tensor(double)"),
        (unary("Gelu", opset=19), "none", "opset 19 does not have the operator"),
        (unary("Upsample", opset=10), "none", "removed the operator"),
        (unary("local.Mine"), "none", "custom library"),
        (unary("Relu", opset=29), "none", "above the source's ceiling of 28"),
        (parse("(float[N] x) => (float[N] y) { y = Relu(x) }", ir=99), "none", "IR version 99"),
        (parse("(float[N] x) => (float[N] y) { y = Relu(z) }"), "none", "never defined"),
        (unary("Cast<to = 8>", result="string"), "cpu", "T2 = string"),
        (unary("ArgMax<select_last_index = 1>", result="int64"), "cpu", "`select_last_index` is not 0"),
        (unary("ArgMax<select_last_index = 0>", result="int64"), "gpu", ""),
        (parse(LSTM.format("", ""), 14), "gpu", ""),
        (parse(LSTM.format(', activations = ["Sigmoid", "Tanh", "Tanh"]', ""), 14), "gpu", ""),
        (parse(LSTM.format(', activations = ["Relu", "Tanh", "Tanh"]', ""), 14), "cpu", "`activations`"),
        (parse(LSTM.format(", clip = 1.0", ""), 14), "cpu", "`clip` is set"),
        (parse(LSTM.format("", ', "", "", "", "", p'), 14), "cpu", "`P` is given"),
        (parse(LSTM.format(", layout = 1", ""), 14), "none", "`layout`"),
        (parse(GRU.format(""), 14), "cpu", "`linear_before_reset`"),
        (parse(GRU.format(", linear_before_reset = 1"), 14), "gpu", ""),
        (parse(DECONV.format("pads = [1, 1, 1, 1]")), "gpu", ""),
        (parse(DECONV.format("pads = [0, 1, 1, 1]")), "cpu", "asymmetric"),
        (parse(DECONV.format('auto_pad = "SAME_UPPER"')), "cpu", "`auto_pad`"),
    ],
)
def test_one_node(model, placement, words):
    (node,) = api.place(model, shipped())
    assert node.placement == placement
    assert words in node.reason


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("s = Shape(x) n = Neg(s) y = Reshape(x, n)", "Neg:cpu-preferred Reshape:gpu"),
        ("s = Shape(x) y = Add(s, i)", "Add:cpu-preferred"),
        ("s = Shape(x) n = Neg(i) y = Add(s, n)", "Neg:gpu Add:gpu"),
        ("s = Shape(x) y = Gather(h, s)", "Gather:gpu"),
        ("s = Shape(x) y = Gather(small, s)", "Gather:cpu-preferred"),
        ("s = Shape(x) y = Gather(large, s)", "Gather:gpu"),
        ('s = Shape(x) y = Clip(s, "", i)', "Clip:gpu"),
        ("s = Shape(x) c = Cast<to = 1>(s) a = Acos(c) y = Relu(a)", "Cast:cpu-preferred Acos:cpu Relu:cpu-preferred"),
        ("s = Shape(x) a = Acos(x) y = Relu(a)", "Acos:cpu Relu:gpu"),
        # The body is placed in a later round, which no longer looks at Shape.
        ("s = Shape(x) y = CastLike(s, x)", "CastLike:expanded"),
    ],
)
def test_shape_arithmetic(nodes, expected):
    model = parse(f"(float[N] x, int64[1] i, float16[N] h) => () {{ {nodes} }}")
    for name, size in (("small", 100), ("large", 101)):
        model.graph.initializer.add(name=name, data_type=onnx.TensorProto.FLOAT, dims=[size])
    assert placed(model) == f"Shape:gpu {expected}"


def test_a_model_with_functions_is_expanded_before_it_is_placed():
    graph = "(float[N] x) => () { s = Shape(x) y = CastLike(s, x) }"
    assert api.place(parse(graph), shipped())[1].body[0].placement == "gpu"
    with_function = parse(graph, functions=["Unused (a) => (b) { b = Relu(a) }"])
    assert api.place(with_function, shipped())[1].body[0].placement == "cpu-preferred"


def test_a_preferred_node_that_the_cpu_lacks_is_expanded_ahead_too():
    graph = "(float[N] x) => () { s = Shape(x) c = Cast<to = 1>(s) y = HardSwish(c) }"
    node = api.place(parse(graph, functions=["Unused (a) => (b) { b = Relu(a) }"]), shipped())[2]
    assert (node.placement, {inner.placement for inner in node.body}) == ("expanded", {"cpu-preferred"})


def test_subgraphs_see_outer_values_and_pass_types_out():
    model = parse("""(float[N] x, bool c, int64 n) => () {
        s = Abs(n)
        [branch] b = If(c) <then_branch = t () => (u) { [inner] u = Acos(x) },
                   else_branch = e () => (v) { w = Neg(s) v = Cast<to = 1>(w) }>
        l, all = Loop(n, c, b) <body = b (i, go, carried) => (again, next, each) {
            again = Identity(go) next = Tan(carried) each = Neg(i) }>
        y = Relu(l) z = Abs(all) }""")
    assert placed(model) == (
        "Abs:gpu If:gpu Acos:cpu Neg:gpu Cast:gpu Loop:gpu Identity:gpu Tan:cpu Neg:gpu Relu:gpu Abs:gpu"
    )
    assert api.place(model, shipped())[2].label == "branch.then_branch/inner"


def test_each_call_of_a_function_has_its_own_types_and_attributes():
    functions = [
        "Inner <last: int = 1> (a) => (b) { b = ArgMax<select_last_index: int = @last>(a) }",
        "Outer <which> (a) => (b) { b = local.Inner<last: int = @which>(a) }",
    ]
    graph = "(float[N] x, int8[N] k) => () { a = local.Outer<which = 0>(x) b = local.Outer(x) c = local.Outer(k) }"
    nodes = api.place(parse(graph, functions=functions), shipped())
    assert [(node.placement, node.cause and node.cause.kind) for node in nodes if node.op == "ArgMax"] == [
        ("gpu", None),
        ("cpu", "attribute"),
        ("cpu", "type"),
    ]


def test_types_pass_through_contrib_ml_and_sequence_operators():
    model = parse("""(float16[N,2,4] x, float16[4] g, float[N,2] f, int64 i) => () {
        a = com.microsoft.FastGelu(x) b = SimplifiedLayerNormalization(a, g) c = Acos(b)
        d = ai.onnx.ml.Normalizer(f) e = SequenceConstruct(d) h = SequenceAt(e, i) j = Optional(h)
        k = OptionalGetElement(j) l = Relu(k) m = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(l) }""")
    assert placed(model) == (
        "FastGelu:gpu SimplifiedLayerNormalization:gpu Acos:cpu Normalizer:cpu SequenceConstruct:gpu SequenceAt:gpu "
        "Optional:cpu OptionalGetElement:cpu Relu:gpu ZipMap:cpu"
    )


def test_an_unknown_type_spreads_until_something_settles_it():
    model = parse("(float[N] x) => () { a = local.Mine(x) b = Relu(a) c = Cast<to = 1>(b) d = Relu(c) }")
    assert placed(model) == "Mine:none Relu:unknown Cast:unknown Relu:gpu"
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, None))
    assert placed(model) == "Mine:none Relu:gpu Cast:gpu Relu:gpu"


def test_what_may_be_shape_arithmetic_is_not_called_gpu():
    model = parse("(float[N] x) => () { a = local.Mine(x) s = Shape(a) n = Neg(s) }")
    assert placed(model) == "Mine:none Shape:unknown Neg:unknown"


def test_unresolved_kernels_and_a_missing_cpu_provider_give_unknown():
    relu = kernel("cuda", "Relu", "14+", unresolved=["T"], T="")
    assert placed(unary("Relu"), registry(relu, kernel("cpu", "Relu", "14+", T="float"))) == "Relu:unknown"
    (node,) = api.place(unary("Acos"), registry(relu, providers=("cuda",)))
    assert (node.placement, node.falls_back) == ("unknown", True)


def test_a_vendor_operator_without_a_schema_is_unknown():
    assert placed(unary("local.Mine"), registry(kernel("cuda", "Mine", "1+", "local", T="float"))) == "Mine:unknown"


@pytest.mark.parametrize("seed", range(25))
def test_order_and_names_do_not_matter(seed):
    model = RandomModel(seed).proto
    before = sorted((node.output, node.placement) for node in api.place(model, shipped()))
    nodes = random.Random(seed).sample(list(model.graph.node), len(model.graph.node))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    for node in model.graph.node:
        node.name = "twin"
    assert sorted((node.output, node.placement) for node in api.place(model, shipped())) == before


@pytest.mark.parametrize("seed", range(25))
def test_knowing_less_gives_unknown_and_never_another_answer(seed):
    model, full = RandomModel(seed).proto, shipped()
    forgotten = random.Random(seed).choice(["Shape", "Cast", "Add", "Gather"])
    kernels = tuple(replace(one, cpu_memory=None) if one.op == forgotten else one for one in full.kernels)
    pairs = zip(api.place(model, full), api.place(model, replace(full, kernels=kernels)), strict=True)
    assert all(less.placement in (more.placement, "unknown") for more, less in pairs)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F0 (a) => (b) { b = local.F1(a) }", "F1 (a) => (b) { b = local.F0(a) }"], "recursive"),
        ([f"F{n} (a) => (b) {{ b = local.F{n + 1}(a) }}" for n in range(3000)], "limit of 100"),
        ([f"F{n} (a) => (c) {{ b = local.F{n + 1}(a) c = local.F{n + 1}(b) }}" for n in range(60)], r"limit of 10\d,"),
    ],
)
def test_functions_that_would_not_end_are_refused(functions, message):
    with pytest.raises(OpgapError, match=message):
        api.place(parse("(float[N] x) => () { y = local.F0(x) }", functions=functions), shipped())


def test_a_graph_attribute_that_refers_to_itself_is_refused():
    branch = "b = If(a) <then_branch: graph = @g, else_branch: graph = @g>"
    graph = f"(bool x) => () {{ y = local.F<g = s () => (b) {{ {branch} }}>(x) }}"
    with pytest.raises(OpgapError, match="limit of 100"):
        api.place(parse(graph, functions=[f"F <g> (a) => (b) {{ {branch} }}"]), shipped())
