"""A session keeps the data movers on the GPU in every numeric type, and the heavy operators in the narrow floats."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from session_models import assert_right, floats, parse
from test_session_closing import decided

from opgap import runtime


@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize("type", ["float", "float16", "double", "bfloat16", "int64", "uint8", "bool"])
def test_only_a_scatter_that_the_provider_would_throw_on_gets_a_kernel(type, reduction):
    model = parse(f"""g ({type}[N, C] x, int64[K, 1] i, {type}[K, C] u) => ({type}[N, C] y) {{
        y = ScatterND <reduction = "{reduction}"> (x, i, u) }}""")
    report, throws = decided(model).report, reduction != "none" and type not in ("float", "float16")
    assert ([one.kind for one in report.closed], report.remaining) == (["kernel"] * throws, ())


def test_movers_read_a_tensor_attribute_and_inputs_that_change(anywhere):
    model = parse("""g (int64[N] i, int64 depth, bool[2] values) => (bool[N, ?] hot, int16[N] sevens) {
        hot = OneHot(i, depth, values)
        shape = Shape(hot)
        filled = ConstantOfShape <value = int16[1] {7}> (shape)
        column = Constant <value = int64[1] {-1}> ()
        turned = Transpose(filled)
        sevens = GatherND(turned, column) }""")
    session = runtime.session(model, replace=["ConstantOfShape"])
    assert ([one.kind for one in session.gaps.closed], session.gaps.remaining) == (["kernel"] * 3, ())
    for depth in 3, 5:
        assert_right(session, model, {"i": np.int64([2, -1]), "depth": np.array(depth), "values": np.arange(2) > 0})


@pytest.mark.parametrize(
    ("opset", "graph"),
    [
        (10, "(float16[1,2,8,8] x, float16[3,4] r, int64[3] b) => (float16[3,2,1,1] y) { y = RoiAlign(x, r, b) }"),
        (22, "(bfloat16[1,2,4] x, bfloat16[2] s) => (bfloat16[1,2,4] y) { y = BatchNormalization(x, s, s, s, s) }"),
        (22, "(bfloat16[1,1,2,2] x) => (bfloat16[1,1,3,3] y) { y = ConvTranspose(x, x) }"),
        (22, "(bfloat16[1,2,2] x) => (bfloat16[1,1,2,2] y) { y = RNN <hidden_size = 2> (x, x, x) }"),
    ],
)
def test_a_heavy_operator_in_a_narrow_float_runs_between_casts(opset, graph):
    report = decided(parse(f"g {graph}", opset)).report
    assert ([one.kind for one in report.closed], report.remaining) == (["cast"], ())


def test_a_cast_goes_past_a_float_kernel_that_is_known_to_answer_wrongly():
    # After a large channel, the provider's LRN has lost the small ones in float, and any input may hold such a channel.
    report = decided(parse("g (bfloat16[1,4,2,2] x) => (bfloat16[1,4,2,2] y) { y = LRN <size = 3> (x) }", 22)).report
    cast, kernel = report.closed  # The provider's Cast would round the double twice.
    assert ("LRN runs in double" in cast.text, kernel.text.startswith("Cast"), report.remaining) == (True, True, ())


@pytest.mark.parametrize(("before", "kernels"), [("Identity", 1), ("Relu", 0)])
def test_a_maximum_gets_a_kernel_only_if_it_may_meet_minus_infinity(before, kernels):
    model = parse(f"""g (float[N,3,8,8] x) => (float[N,6,4,4] y) {{
        a = {before}(x)
        b = Concat <axis = 1> (a, a)
        y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b) }}""")
    report = decided(model).report
    assert (sum(one.kind == "kernel" for one in report.closed), report.remaining) == (kernels, ())


@pytest.mark.parametrize(("start", "kernels"), [("int64 start", 1), ("", 0)])
def test_a_range_from_zero_stays_with_the_provider(start, kernels):
    model = parse(f"""g ({start}{"," if start else ""} int64 limit) => (int64[N] y)
        <int64 one = {{1}} {"" if start else ", int64 start = {0}"}> {{ y = Range(start, limit, one) }}""")
    assert [one.kind for one in decided(model).report.closed] == ["kernel"] * kernels


def test_statistics_in_bfloat16_are_computed_in_float():
    model = parse("""g (float[2, 8] x, float[8] scale) => (float[2, 8] y, bfloat16[2, 1] mean) {
        y, mean = LayerNormalization <stash_type = 16> (x, scale) }""")
    report, x = decided(model).report, floats(2, 8)
    assert ([one.kind for one in report.closed], report.remaining) == (["cast"], ())
    onnx.checker.check_model(model, full_check=True)
    _, mean = ReferenceEvaluator(model).run(None, {"x": x, "scale": floats(8)})
    np.testing.assert_array_equal(mean, x.mean(1, keepdims=True).astype(ml_dtypes.bfloat16))
