"""What `adapt` changes, what it leaves, and that the results stay the same."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest
from adapting import adapted, assert_same_results, cuda_up_to, gaps, kinds, opset, parse, run, shipped
from models.model_text import RandomModel
from onnx.reference import ReferenceEvaluator
from trees import kernel

from opgap.errors import OpgapError
from opgap.registry import schemas

needs_opset_28 = pytest.mark.skipif(schemas.newest_opsets()["ai.onnx"] < 28, reason="the installed onnx lacks opset 28")
IMAGE = np.random.default_rng(0).normal(size=(2, 3, 6, 6)).astype(np.float32)
POOL = "p = MaxPool<kernel_shape = [2, 2]>(x)"


def beside_pool(nodes, inputs="", output="float[?,?,?,?] y", version=22):
    """A model whose MaxPool leaves the GPU unless the opset is lowered."""
    return parse(f"(float[N,3,6,6] x{inputs}) => (float[N,3,5,5] p, {output}) {{ {POOL} {nodes} }}", version)


def test_a_version_gap_is_closed_by_the_newest_opset_that_does_it():
    model = beside_pool("e = Elu(x) y = Transpose(e)", version=24)
    result = adapted(model)
    assert (kinds(result), opset(result), gaps(result)) == (["opset"], 21, [])
    assert list(result.model.graph.node) == list(model.graph.node)
    assert_same_results(model, result.model, x=IMAGE)


def test_a_model_without_a_gap_is_left_as_it_is():
    model = parse("(float[N] x) => (float[N] y) { y = Mish(x) }", 22)
    assert (adapted(model).model, adapted(model).changes) == (model, ())


def test_adapting_twice_changes_nothing_more():
    once = adapted(beside_pool("l = Log(b) y = Acos(l)", ", bfloat16[N] b", "bfloat16[N] y"))
    assert (kinds(once), gaps(once)) == (["opset", "cast", "cast"], ["Acos"])
    assert adapted(once.model).changes == ()


@pytest.mark.parametrize(
    ("attributes", "is_neutral"),
    [
        ("kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1", True),
        ("kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1", False),
        ("kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1", False),
    ],
)
def test_a_pool_is_lowered_only_if_no_window_can_start_in_the_padding(attributes, is_neutral):
    result = adapted(parse(f"(float[1,1,H,W] x) => (float[1,1,?,?] y) {{ y = MaxPool<{attributes}>(x) }}", 22))
    assert (opset(result) == 21) == is_neutral
    assert any("starts no window in the padding" in note for note in result.notes) != is_neutral


@pytest.mark.parametrize(
    ("node", "inputs", "words"),
    [
        ('y = Pad<mode = "wrap">(x, pads)', "int64[8] pads", "adds its value of `mode`"),
        ("y = GridSample(v, grid)", "float[1,1,2,2,2] v, float[1,2,2,2,3] grid", "any rank"),
        ("y = AveragePool<kernel_shape = [2, 2], dilations = [2, 2]>(x)", "float u", "adds the attribute `dilations`"),
        ("y = DequantizeLinear<block_size = 2>(q, s)", "int8[1,4,1,1] q, float[1,2,1,1] s", "`block_size`"),
    ],
)
def test_a_node_with_no_older_form_keeps_the_opset(node, inputs, words):
    rank = ",".join("?" * (5 if "Grid" in node else 4))
    result = adapted(beside_pool(f"r = Identity(x) {node}", f", {inputs}", f"float[{rank}] y"), cuda_up_to(18))
    assert opset(result) > 18
    assert words in " ".join(result.notes)


@needs_opset_28
@pytest.mark.parametrize(("fmod", "lowest"), [(0, 28), (1, 21)])
def test_mod_of_floats_is_lowered_only_with_fmod(fmod, lowest):
    assert opset(adapted(beside_pool(f"y = Mod<fmod = {fmod}>(x, x)", version=28))) == lowest


def test_a_node_is_respelled_for_the_older_version():
    nodes = """g = GridSample(x, grid) c = Cast<to = 1, saturate = 1>(g)
               y = AveragePool<kernel_shape = [2, 2], dilations = [1, 1]>(c)"""
    model = parse(f"(float[2,3,6,6] x, float[2,4,4,2] grid) => (float[2,3,3,3] y) {{ {nodes} }}", 22)
    result = adapted(model, cuda_up_to(18))
    assert (opset(result), gaps(result)) == (18, [])
    assert result.model.graph.node[0].attribute[0].s == b"bilinear"
    assert_same_results(model, result.model, x=IMAGE, grid=IMAGE.ravel()[:64].reshape(2, 4, 4, 2))


@pytest.mark.parametrize(("shape", "lowest"), [("N,4", 22), ("0,4", 22), ("3,4", 21)])
def test_no_node_is_sent_to_a_fault_that_it_could_meet(shape, lowest):
    result = adapted(beside_pool("y = EyeLike(m)", f", float[{shape}] m", "float[?,?] y"))
    assert opset(result) == lowest
    assert any("known fault" in note for note in result.notes) == (lowest == 22)


def test_strings_are_kept_from_the_size_kernel_that_crashes():
    model = parse("(string[N] x) => (int64 y) { y = Size(x) }", 21)
    assert adapted(model, cuda_up_to(18, "1.25.0.dev")).changes == ()


@needs_opset_28
def test_a_reduction_that_overflows_in_float16_does_not_get_that_kernel():
    model = beside_pool("y = ReduceLogSumExp<keepdims = 0>(h)", ", float16[N] h", "float16 y", 28)
    result = adapted(model)
    assert (opset(result), gaps(result)) == (21, [])
    assert "ReduceLogSumExp" not in [node.op_type for node in result.model.graph.node]
    assert run(result.model, {"x": IMAGE, "h": np.zeros(65536, np.float16)})[1] == np.float16(11.09)


def test_a_node_with_its_own_kernel_never_becomes_its_body():
    result = adapted(beside_pool("y = RMSNormalization(x, scale)", ", float[6] scale", version=23))
    assert result.changes == ()
    assert "newer than that" in result.notes[0]


def test_a_function_body_closes_a_gap_where_the_opset_cannot():
    model = beside_pool("e = Elu<alpha = 0.5>(x) y = RMSNormalization(e, scale)", ", float[6] scale", version=23)
    result = adapted(model)
    assert (kinds(result), gaps(result)) == (["body"], ["MaxPool"])
    assert_same_results(model, result.model, x=IMAGE, scale=IMAGE[0, 0, 0])


def test_casts_keep_the_nodes_name_and_its_rounded_result():
    model = parse("(bfloat16[N] x) => (bool[N] y) { [the_log] l = Log(x) y = Less(l, x) }", 23)
    result = adapted(model)
    assert [change.nodes for change in result.changes] == [("the_log",), ("Less of y",)]
    assert ([node.name for node in result.model.graph.node if node.op_type == "Log"], gaps(result)) == (["the_log"], [])
    feeds = {"x": np.abs(IMAGE.ravel()).astype(ml_dtypes.bfloat16)}
    np.testing.assert_array_equal(*(ReferenceEvaluator(one).run(None, feeds) for one in (model, result.model)))


@pytest.mark.parametrize(
    "graph",
    [
        "(int64[2,2] x) => (int64[2,2] y) { y = MatMul(x, x) }",
        "(int64[2,2] x) => (int64[1,2] y) { y = ArgMax(x) }",
        "(double[N] x) => (double[N] y) { y = Sinh(x) }",
        '(bfloat16[1,1,2,2] x) => (bfloat16[1,1,1,2] y) { y = GridSample<mode = "nearest">(x, x) }',
    ],
)
def test_no_type_is_narrowed_and_no_result_moved(graph):
    assert adapted(parse(graph, 22)).changes == ()


def test_integers_wrap_as_before():
    others = [one for one in shipped().kernels if (one.provider, one.op) != ("cuda", "Mul")]
    registry = replace(shipped(), kernels=(*others, kernel("cuda", "Mul", "14+", T="int32")))
    result = adapted(parse("(int8[N] x) => (int8[N] y) { y = Mul(x, x) }", 22), registry)
    assert kinds(result) == ["cast"]
    np.testing.assert_array_equal(run(result.model, {"x": np.int8([100, -128, 12])})[0], [16, 0, -112])


@pytest.mark.parametrize("op", ["Sinh", "Cosh", "Tan", "Asinh", "Acosh", "Atanh"])
def test_a_formula_is_right_for_every_float16_and_across_floats(op):
    exact = getattr(np, op.lower().replace("a", "arc", 1) if op[0] == "A" else op.lower())
    bits = np.arange(2**16, dtype=np.uint16)
    for name, x in (("float16", bits.view(np.float16)), ("float", (bits.astype(np.uint32) << 16).view(np.float32))):
        result = adapted(parse(f"({name}[N] x) => ({name}[N] y) {{ y = {op}(x) }}", 22))
        assert (kinds(result), gaps(result)) == (["formula"], [])
        with np.errstate(all="ignore"):
            found, right = (
                ReferenceEvaluator(result.model).run(None, {"x": x})[0],
                exact(x.astype("f8")).astype(x.dtype),
            )
        np.testing.assert_allclose(found, right, rtol=2e-7, strict=True)


def test_subgraphs_and_functions_are_rewritten_for_each_call():
    function = "Act <alpha: float = 2.0> (a) => (b) { e = Elu<alpha: float = @alpha>(a) b = Floor(e) }"
    branch = "g () => (float[?,?,?,?] r) { r = local.Act(x) }"
    nodes = f"""narrow = Cast<to = 16>(x) low = local.Act<alpha = 3.0>(narrow) z = Cast<to = 1>(low)
                y = If(c) <then_branch = {branch}, else_branch = {branch}>"""
    model = parse(f"(float[2,3,6,6] x, bool c) => (float[?,?,?,?] y, float[?,?,?,?] z) {{ {nodes} }}", 22, function)
    result = adapted(model)
    assert (gaps(result), kinds(result)[0], kinds(result)[-1]) == ([], "opset", "functions")
    y, z = run(result.model, {"x": IMAGE, "c": np.array(True)})
    np.testing.assert_array_equal(y, np.floor(np.where(IMAGE < 0, 2 * np.expm1(IMAGE), IMAGE)))
    assert z.min() == -3


def test_new_names_avoid_the_models_own():
    nodes = "opgap0_wide_in0 = Floor(x) opgap_0_wide_in0 = Floor(opgap0_wide_in0) y = Floor(opgap_0_wide_in0)"
    assert gaps(adapted(parse(f"(bfloat16[N] x) => (bfloat16[N] y) {{ {nodes} }}", 22))) == []


def test_a_model_that_is_too_new_to_load_is_brought_under_the_ceiling():
    registry = replace(cuda_up_to(21), opsets={"ai.onnx": 21, "ai.onnx.ml": 5})
    result = adapted(parse("(float[N] x) => (float[N] y) { y = Sin(x) }", 24, ir=12), registry)
    assert (result.before.loads, result.after.loads, kinds(result)) == (False, True, ["opset", "ir-version"])


def test_a_node_of_unknown_types_is_not_lowered():
    model = beside_pool("u = local.Custom(x) y = Shape(u)", output="int64[?] y", version=23)
    result = adapted(model)
    assert (opset(result), "Shape" in result.notes[0]) == (23, True)


def test_an_invalid_model_is_refused():
    with pytest.raises(OpgapError, match="does not pass ONNX's checker"):
        adapted(parse("(int64[N] x) => (int64[N] y) { y = Min(x, x) }", 11))


def test_an_output_without_a_shape_gets_one_for_the_checker():
    model = parse("(float[N] x) => (float[N] y) { y = Elu(x) }", 22)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert kinds(adapted(model)) == ["shapes", "opset"]


def test_no_node_is_lowered_to_a_schema_that_only_the_runtime_has():
    nodes = "l = LayerNormalization(x, scale) y = Reshape(l, shape)"
    model = parse(f"(float[2,3] x, float[3] scale, int64[2] shape) => (float[?,?] y) {{ {nodes} }}", 17)
    assert opset(adapted(model, cuda_up_to(13))) == 17


@pytest.mark.parametrize("seed", range(30))
def test_a_random_model_stays_valid_and_gets_no_worse(seed):
    model = onnx.shape_inference.infer_shapes(RandomModel(seed).proto)
    model.graph.output[0].type.tensor_type.shape.dim.add()
    del model.graph.output[0].type.tensor_type.shape.dim[1:]
    result = adapted(model)
    assert len(gaps(result)) <= sum(node.falls_back for node in result.before.every_node())
    assert result.after.loads >= result.before.loads
    assert not any("checker" in note for note in result.notes)
