"""Which gaps a session closes, and by which route. The decisions are those for onnxruntime-gpu 1.32.0."""

import host_runtime
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from session_models import ATAN, assert_right, closed_with_graph, floats, parse

from opgap import runtime
from opgap.audit.models.runtime import Runtime
from opgap.conformance.isolation.child import bytes_of, ort_value
from opgap.conformance.targets.ort import from_bytes, to_bytes
from opgap.errors import OpgapError
from opgap.registry import ceiling, dtypes, snapshot
from opgap.runtime.closing import close
from opgap.runtime.native.operators import claimable
from opgap.runtime.native.signatures import Signature

onnxruntime = pytest.importorskip("onnxruntime")


def decided(model, **choices):
    registry = snapshot.read_shipped("1.32.0")
    return close(model, Runtime(registry, "cuda", ceiling.choose(registry.opsets, None)), claimable(), **choices)


def routes(closing):
    return {(one.op, "detached" if one.has_own_domain else "claimed") for one in closing.signatures}


def test_a_session_is_a_real_one_and_says_what_it_closed(anywhere):
    model = parse("""g (float[2, 2] x, string[1] s) => (float[2, 2] y, string[1] t) {
        [bend] y = Atan(x)  [join] t = StringConcat(s, s) }""")
    session = runtime.session(model)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert [(one.kind, one.nodes) for one in session.gaps.closed] == [("kernel", ("bend",))]
    assert [(one.kind, one.nodes) for one in session.gaps.remaining] == [("cpu", ("join",))]
    assert "Atan-22 runs on opgap's kernel, as it would run on the CPU" in str(session.gaps)
    y, t = session.run(None, {"x": floats(2, 2), "s": np.array(["a"], object)})
    np.testing.assert_allclose(y, np.arctan(floats(2, 2)), atol=1e-6)
    assert t.tolist() == ["aa"]


def test_a_model_without_a_gap_is_left_alone():
    closing = decided(parse("g (float[N] x) => (float[N] y) { y = Relu(x) }"))
    assert (closing.is_rewritten, closing.signatures, str(closing.report)) == (
        False,
        set(),
        "The model falls into no gap.",
    )


def test_a_version_gap_gets_the_providers_own_kernel_where_the_opset_can_be_lowered():
    closing = decided(parse("g (float[N] x) => (float[N] y) { y = Elu(x) }"))
    assert ([one.kind for one in closing.report.closed], closing.signatures) == (["opset"], set())


def test_a_version_gap_gets_a_kernel_where_the_opset_cannot_be_lowered(anywhere):
    model = parse("""g (float[1, 1, H, W] x) => (float[1, 1, ?, ?] y) {
        y = MaxPool <kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1> (x) }""")
    session = runtime.session(model)
    assert [one.kind for one in session.gaps.closed] == ["kernel"]
    assert_right(session, model, {"x": floats(1, 1, 2, 4)})


def test_the_optimizers_still_fold_drop_and_cancel(anywhere, tmp_path):
    model = parse("""g (float[2, 3] x) => (float[2, 3] y) <float[3] w = {0.1, 0.2, 0.3}> {
        folded = Atan(w)
        there = Transpose <perm = [1, 0]> (x)
        bent = Atan(there)
        back = Transpose <perm = [1, 0]> (bent)
        kept = Dropout(back)
        y = Add(kept, folded) }""")
    session, nodes = closed_with_graph(model, tmp_path, replace=["Dropout"])
    assert [(node.domain, node.op_type) for node in nodes] == [("", "Atan"), ("", "Add")]
    assert_right(session, model, {"x": floats(2, 3)})


def test_a_type_gap_leaves_the_other_types_to_the_provider(anywhere, tmp_path):
    model = parse(
        """g (float[N] a, int16[N] b) => (bool[N] same_a, bool[N] same_b) {
        same_a = Equal(a, a)  same_b = Equal(b, b) }""",
    )
    session, nodes = closed_with_graph(model, tmp_path)
    assert {node.output[0]: bool(node.domain) for node in nodes} == {"same_a": False, "same_b": True}
    assert_right(session, model, {"a": floats(5), "b": np.arange(5, dtype=np.int16)})


def test_strings_stay_with_the_runtime_beside_a_served_node(anywhere):
    model = parse("g (string[N] a, float[N] b) => (bool[N] p, bool[N] q) { p = Equal(a, a)  q = Equal(b, b) }")
    session = runtime.session(model, replace="equal")
    assert [one.kind for one in session.gaps.remaining] == ["cpu"]
    assert_right(session, model, {"a": np.array(["x", "y"], object), "b": floats(2)})


def test_a_node_that_does_not_load_is_served(anywhere):
    model = parse("g (double[N] x) => (double[N] y) { y = Acosh(x) }")
    session = runtime.session(model)
    assert "as the model would not load" in session.gaps.closed[0].text
    assert_right(session, model, {"x": np.array([1.5, 20.0])})


def test_a_node_that_the_runtime_would_move_to_a_cpu_without_a_kernel_is_detached():
    model = parse("""g (float[N] x) => (double[1] y) {
        n = Shape(x)  d = Cast <to = 11> (n)  y = Acosh(d) }""")
    closing = decided(model)
    assert (routes(closing), closing.report.remaining) == ({("Acosh", "detached")}, ())


def test_a_type_that_the_runtime_lacks_is_not_said_to_be_closed():
    closing = decided(parse("g (complex64[1, 2] x) => (complex64[2] y) { y = Squeeze(x) }"))
    assert (closing.report.closed, [one.kind for one in closing.report.remaining]) == ((), ["none"])


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ('MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1, auto_pad = ""> (x)', 22),
        ('MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1, auto_pad = "VALID"> (x)', 22),
        ('Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, "", s)', 13),
    ],
)
def test_a_node_that_the_runtime_reads_otherwise_than_the_specification_stays_with_it(node, opset):
    closing = decided(parse(f"g (float[N, C, H, W] x, float[4] s) => (float[?, ?, ?, ?] y) {{ y = {node} }}", opset))
    assert closing.signatures == set()
    assert closing.report.remaining


def test_a_pool_that_drops_a_window_which_onnx_infers_is_served(anywhere):
    pool = "MaxPool <kernel_shape = [1, 1, 1, 1], strides = [1, 1, 1, 2], ceil_mode = 1> (x)"
    model = parse(f"g (float[1, 1, 1, 1, 1, 2] x) => (float[?, ?, ?, ?, ?, ?] y) {{ p = {pool}  y = Neg(p) }}", 12)
    session = runtime.session(model)
    assert ([one.kind for one in session.gaps.closed], session.gaps.remaining) == (["kernel"], ())
    assert session.run(None, {"x": np.float32([1, 2]).reshape(1, 1, 1, 1, 1, 2)})[0].ravel().tolist() == [-1]


def test_an_empty_tensor_is_wrapped_by_pads_that_come_at_run_time(anywhere):
    model = parse('g (float[2, 0] x, int64[4] p) => (float[?, ?] y) { y = Pad <mode = "wrap"> (x, p) }', 21)
    session = runtime.session(model)
    assert session.run(None, {"x": floats(2, 0), "p": np.int64([2, 0, 0, 0])})[0].shape == (4, 0)


@pytest.mark.parametrize("node", ["Col2Im(x, a, b)", "AffineGrid(x, a)", "CumProd(x, axis)", "Pad(i, a)"])
@pytest.mark.parametrize("shape", ["[]", "[N, ?, ?]"])
def test_a_node_of_which_little_is_known_is_served(node, shape):
    inputs = f"float{shape} x, int8{shape} i, int64[?] a, int64[?] b, int64 axis"
    model = parse(f"g ({inputs}) => (float[] z) {{ y = {node}  z = Cast <to = 1> (y) }}", opset=26)
    assert len(decided(model).signatures) == 1


def test_shape_arithmetic_stays_on_the_cpu():
    model = parse("g (float[N] x) => (int64[1, 1] y) <int64[1] a = {0}> { n = Shape(x)  y = Unsqueeze(n, a) }")
    closing = decided(model, replaced=["Unsqueeze"])
    assert (closing.signatures, closing.report.notes) == (set(), ("No node of Unsqueeze was replaced.",))


def test_a_known_fault_is_avoided_by_a_kernel(anywhere):
    model = parse("g (float[N, 4] x) => (float[N, 4] y) { y = EyeLike(x) }", opset=21)
    session = runtime.session(model)
    assert "known fault" in session.gaps.closed[0].text
    assert_right(session, model, {"x": floats(0, 4)})


def test_a_sum_that_would_overflow_gets_a_kernel(anywhere):
    model = parse("g (float16[65536] x) => (float16[1] y) { y = ReduceLogSumExp(x) }", opset=18)
    session = runtime.session(model)
    assert ([one.kind for one in session.gaps.closed], session.gaps.remaining) == (["kernel"], ())
    np.testing.assert_allclose(session.run(None, {"x": np.zeros(65536, np.float16)})[0], [np.log(65536)], rtol=1e-3)


def test_a_known_fault_without_a_kernel_is_avoided_by_a_rewrite(monkeypatch):
    monkeypatch.setattr("opgap.runtime.fitting.can_run", lambda *node: False)
    closing = decided(parse('g (float16[3] x) => (float16[3] y) { y = Gelu <approximate = "tanh"> (x) }', opset=20))
    assert ([one.kind for one in closing.report.closed], closing.report.remaining) == (["cast"], ())


def test_reductions_that_can_meet_no_fault_stay_with_the_provider_and_its_fusions():
    text = """g (float[B, S, 8] x) => (float[B, 1, 8] y) <int64[1] last = {-1}, int64[1] tokens = {1}> {
        mean = ReduceMean(x, last)  d = Sub(x, mean)  square = Mul(d, d)  variance = ReduceMean(square, last)
        deviation = Sqrt(variance)  normal = Div(d, deviation)  y = ReduceSum(normal, tokens) }"""
    closing = decided(parse(text, opset=18))
    assert (closing.is_rewritten, closing.signatures) == (False, set())


def test_a_known_fault_that_nothing_avoids_is_said_to_remain():
    closing = decided(parse("g (string[N] x) => (int64 y) { y = Size(x) }", opset=18))
    assert [one.kind for one in closing.report.remaining] == ["fault"]


RESIZE = """g (float[1, 2, 3, 4] x{}) => (float[1, 2, ?, ?] y) {} {{ y = Resize <mode = "linear"> (x, "", s) }}"""
SCALES = "<float[4] s = {1, 1, 2, 2}>"


def test_resize_is_replaced_only_on_request():
    assert routes(decided(parse(RESIZE.format("", SCALES)))) == set()
    assert routes(decided(parse(RESIZE.format("", SCALES)), replaced=["resize"])) == {("Resize", "claimed")}
    with pytest.raises(OpgapError, match="did you mean Resize"):
        decided(parse(RESIZE.format("", SCALES)), replaced=["Resise"])


def test_the_layout_transformer_cannot_take_a_served_node_away():
    text = "g (float[1, 1, 4, 4] x) => (float[1, 1, 2, 2] y) { y = MaxPool <kernel_shape = [3, 3]> (x) }"
    assert routes(decided(parse(text), replaced=["MaxPool"], prefers_nhwc=True)) == {("MaxPool", "detached")}


@pytest.mark.parametrize("is_constant", [True, False])
def test_scales_cost_no_wait(on_host, is_constant):
    model = parse(RESIZE.format("", SCALES) if is_constant else RESIZE.format(", float[4] s", ""))
    session = runtime.session(model, replace=["Resize"])
    waits, launches = host_runtime.counted("waits"), host_runtime.counted("launches")
    for scale in (2, 3, 2):
        scales = {} if is_constant else {"s": np.array([1, 1, scale, 2], np.float32)}
        assert_right(session, model, {"x": floats(1, 2, 3, 4), **scales})
    assert (host_runtime.counted("waits"), host_runtime.counted("launches")) == (waits, launches + 3)


def test_a_claimed_node_fetches_scales_that_it_could_not_read_ahead(anywhere, monkeypatch):
    """A claim also takes the nodes that an optimizer makes."""
    monkeypatch.setattr("opgap.runtime.closing._route", lambda site, *_: Signature("Resize", site.facts.schema.version))
    model = parse(RESIZE.format(", float[4] s", ""))
    session = runtime.session(model, replace=["Resize"])
    assert [one.kind for one in session.gaps.closed] == ["kernel"]
    for scale in (2, 3):
        assert_right(session, model, {"x": floats(1, 2, 3, 4), "s": np.array([1, 1, scale, 2], np.float32)})


@pytest.mark.parametrize("kind", ["int2", "uint2", "float8e8m0"])
def test_a_type_that_the_c_api_numbers_otherwise_reaches_a_kernel_beside_another_node(anywhere, kind):
    import onnxruntime

    signature = f"g ({kind}[2, 4] x, float[2, 4] f) => ({kind}[4, 2] y, float[4, 2] g)"
    session = runtime.session(parse(signature + " { y = Transpose(x) g = Transpose(f) }", opset=25))
    x = np.float32([[1, 0, 0, 1], [1, 1, 0, 0]]) + (kind == "float8e8m0")
    arrays = {"x": x.astype(dtypes.BY_NAME[kind].dtype), "f": x}
    feeds = {name: ort_value(onnxruntime, *to_bytes(array)) for name, array in arrays.items()}
    outputs = [from_bytes(bytes_of(y)).astype("f4").tolist() for y in session.run_with_ort_values(None, feeds)]
    assert (outputs, session.gaps.remaining) == ([x.T.tolist()] * 2, ())


@pytest.mark.parametrize(
    ("graph", "kinds"),
    [
        ("(float16[3] a, float16[2, 1] b) => (float16[2, 3] y) { y = Max(a, b, a) }", ["kernel"]),
        ("(float[3] a, float[2, 1] b) => (float[2, 3] y) { y = Max(a, b) }", []),
        ("(int32[3] a, float[3] b) => (int32[3] y) { y = Pow(a, b) }", ["kernel"]),
        ("(float[3] a, int32[3] b) => (float[3] y) { y = Pow(a, b) }", []),
        ("(uint4[4] a, float16[4] b) => (float16[4] y) { y = DequantizeLinear <axis = 0> (a, b) }", ["kernel"]),
        ("(double[3] a) => (float16[3] y) { y = Cast <to = 10> (a) }", ["kernel"]),
        ('(double[4, 2] a) => (double[4, 2] y) { y = Einsum <equation = "Ba"> (a) }', ["formula"]),
        ('(float[4, 2] a) => (float[4, 2] y) { y = Einsum <equation = "Ba"> (a) }', ["formula"]),
    ],
)
def test_a_fault_is_avoided_in_every_type_that_shares_its_code(graph, kinds):
    assert [one.kind for one in decided(parse(f"g {graph}", opset=23)).report.closed] == kinds


def test_lower_case_labels_keep_the_order_of_an_einsum_s_output(anywhere):
    model = parse('g (double[2, 3, 4] x) => (double[3, 4, 2] y) { y = Einsum <equation = "bZa"> (x) }')
    x = floats(2, 3, 4).astype(np.float64)
    assert runtime.session(model).run(None, {"x": x})[0].tolist() == np.einsum("bZa", x).tolist()


def test_subgraphs_and_functions(anywhere):
    model = parse("""g (float[N] x, bool c) => (float[?] y) <int64[2] pads = {1, 2}> {
        y = If(c) <
            then_branch = yes () => (float[?] a) { a = local.Twice <alpha = 2.0> (x) },
            else_branch = no () => (float[?] b) { p = Pad <mode = "wrap"> (x, pads)  b = Atan(p) }>
    }
    <domain: "local", opset_import: ["": 22]>
    Twice <alpha> (u) => (w) { v = Atan(u)  w = Celu <alpha: float = @alpha> (v) }""")
    session = runtime.session(model, replace=["Pad"])
    assert (sum(len(one.nodes) for one in session.gaps.closed), session.gaps.remaining) == (4, ())
    for condition in (True, False):
        assert_right(session, model, {"x": floats(5), "c": np.array(condition)})


FUNCTION_ONLY = """g (float[N] x) => (float[N] y) {{ y = local.F(x) }}
    <domain: "local", opset_import: ["": 22, "local": 1]> F (u) => (v) {{ v = {}(u) }}"""


def test_a_model_whose_only_nodes_are_in_functions(anywhere):
    model = parse(FUNCTION_ONLY.format("Atan"))
    del model.opset_import[0]
    session = runtime.session(model)
    assert ([one.kind for one in session.gaps.closed], session.gaps.remaining) == (["kernel"], ())
    np.testing.assert_allclose(session.run(None, {"x": floats(3)})[0], np.arctan(floats(3)), atol=1e-6)


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(OpgapError):
        decided(parse(FUNCTION_ONLY.format("local.F")))


@pytest.mark.parametrize("outputs", [["y"], ["y", ""], ["y", "where"]])
def test_an_optional_output_may_be_omitted(anywhere, outputs):
    model = parse("g (float[1, 1, 5] x) => (float[1, 1, 4] y) { y = MaxPool <kernel_shape = [2]> (x) }")
    model.graph.node[0].output[:] = outputs
    x = floats(1, 1, 5)
    (y,) = runtime.session(model, replace=["MaxPool"]).run(None, {"x": x})
    np.testing.assert_array_equal(y, np.maximum(x[..., 1:], x[..., :-1]))


def test_a_model_that_onnx_refuses_and_the_runtime_loads(anywhere):
    model = parse("g (float[N] x) => (float[N] y) { y = com.microsoft.Gelu(t)  t = Atan(x) }")
    x = floats(7)
    wanted = onnxruntime.InferenceSession(model.SerializeToString(), providers=[host_runtime.CPU]).run(None, {"x": x})
    session = runtime.session(model)
    assert [one.kind for one in session.gaps.closed] == ["kernel"]
    np.testing.assert_allclose(session.run(None, {"x": x}), wanted, atol=1e-6)


def test_without_cuda_among_the_providers_nothing_is_closed():
    session = runtime.session(ATAN, providers=[host_runtime.CPU])
    assert (session.gaps.closed, len(session.gaps.notes)) == ((), 1)
    assert_right(session, ATAN, {"x": floats(3)})


STEPS = ["Atan({})", "Elu({})", "Neg({})", "Celu({})", "Dropout({})", "Mean({}, x)", "Transpose({})", "Hardmax({})"]


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=6), st.sampled_from([18, 22, 23]), st.integers(1, 5))
def test_any_chain_keeps_its_result_and_leaves_no_gap(anywhere, steps, opset, length):
    names = ["x", *(f"v{number}" for number in range(len(steps) - 1)), "y"]
    body = "  ".join(f"{names[number + 1]} = {step.format(names[number])}" for number, step in enumerate(steps))
    model = parse(f"g (float[N, N] x) => (float[N, N] y) {{ {body} }}", opset)
    session = runtime.session(model)
    assert session.gaps.remaining == ()
    assert_right(session, model, {"x": floats(length, length)})


def test_a_dynamically_quantized_layer_leaves_no_gap(anywhere):
    model = parse("""g (float[N, 2] x) => (int32[N, 2] y) <int8[2, 2] w = {1, -2, 3, 4}, int8 w_zero = {1}> {
        q, scale, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(q, w, zero, w_zero) }""")
    session = runtime.session(model)
    assert ([one.kind for one in session.gaps.closed], session.gaps.remaining) == (["kernel"] * 2, ())
    assert_right(session, model, {"x": floats(3, 2)})


def test_a_kernel_for_integers_does_not_get_the_gemm_that_a_fusion_makes_of_floats(anywhere, tmp_path):
    model = parse("""g (float[2, 2] x, int32[2, 2] n) => (float[2, 2] y, int32[2, 2] m) <float[2] c = {1, 2}> {
        product = MatMul(x, x)  y = Add(product, c)  m = Gemm(n, n) }""")
    session, nodes = closed_with_graph(model, tmp_path)
    assert [node.op_type for node in nodes] == ["Gemm"] * 2
    assert_right(session, model, {"x": np.float32([[1, 2], [3, 4]]), "n": np.int32([[1, 2], [3, 4]])})


@pytest.mark.parametrize(
    ("opset", "graph"),
    [
        (13, "(bfloat16[4] x) => (bfloat16[4] y) { y = Clip(x) }"),
        (19, "(double[4] x) => (float16[4] y) { y = Cast <to = 10> (x) }"),
        (19, "(float8e5m2[4] x, float[4] s) => (float[4] y) { y = DequantizeLinear <axis = 0> (x, s) }"),
        (11, "(float16[2, N] x) => (float16[1, 1] y) { y = ReduceLogSum(x) }"),
        (10, '(float[5] x, float[1] s) => (float[?] y) { y = Resize <mode = "linear"> (x, s) }'),
        (12, "(float[2, 3] x) => (float[1, 1] y) { y = ReduceMax(x) }"),
        (12, "(float[2, 3] x) => (float[1, 1] y) { y = ReduceMin(x) }"),
        (12, "(float[2, 3, 4] x) => (float[2, 3, 1] y) { y = GlobalMaxPool(x) }"),
    ],
)
def test_a_fault_in_shared_code_is_avoided_at_every_version_and_type(opset, graph):
    assert [one.kind for one in decided(parse(f"g {graph}", opset)).report.closed] == ["kernel"]
