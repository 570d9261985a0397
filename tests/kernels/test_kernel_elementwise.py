"""The elementwise families, on what a conformance case cannot hold: undefined results, layouts and every value."""

import math

import ml_dtypes
import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_bits, random_shape, scattered
from session_models import assert_right, parse

from opgap import runtime
from opgap.errors import OpgapError
from opgap.kernels import PackedArray, UnsupportedError, device, run
from opgap.opinfo.core import oracle
from opgap.opinfo.core.samples import make_sample
from opgap.opinfo.core.values import array, dtype, floats, type_number
from opgap.registry import dtypes
from opgap.registry.model import ONNX
from opgap.registry.schemas import newest_opsets

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")

EVERY_16_BITS = np.arange(2**16, dtype=np.uint16)
needs_opset_28 = pytest.mark.skipif(newest_opsets()[ONNX] < 28, reason="the installed onnx has no opset 28")


def result(op, *inputs, opset=22, **attributes):
    return run(op, *map(device.upload, inputs), opset=opset, **attributes).get()


def assert_as_the_oracle(op, *inputs, opset=22, **attributes):
    answer = oracle.answer(make_sample(op, op, opset, inputs, **attributes))
    y = result(op, *inputs, opset=opset, **attributes)
    assert oracle.mismatch(answer.sample, [y], answer.tolerance) is None


@pytest.mark.usefixtures("either_index")
def test_three_inputs_in_any_broadcast_and_layout():
    rng = np.random.default_rng(0)
    for shape in [(), (0,), (5, 4099), *(random_shape(rng) for _ in range(40))]:
        choices = [shape, shape, (), shape[-1:], (*shape[:-1], 1)]
        shapes = [choices[n] for n in rng.integers(len(choices), size=3)]
        inputs = [random_bits(rng, own, kind) for own, kind in zip(shapes, "?ff", strict=True)]
        assert_same_bits(run("Where", *(scattered(rng, x) for x in inputs), opset=16), np.where(*inputs), shapes)


@pytest.mark.parametrize("count", range(1, 8))
def test_the_extreme_of_any_number_of_inputs(xp, count):
    inputs = [np.where(np.arange(9) == n, 5, n - 9).astype(np.float32) for n in range(count)]
    inputs[-1] = np.stack([inputs[-1], np.full(9, np.nan, np.float32)])
    np.testing.assert_array_equal(result("Max", *inputs), np.max(np.broadcast_arrays(*inputs), axis=0))


def test_no_integer_remainder_traps(xp):
    a, b = array("int32", [7, -(2**31), -(2**31), -7, 7]), array("int32", [0, -1, 0, 3, -3])
    assert result("Mod", a, b).tolist() == [0, 0, 0, 2, -2]


@pytest.mark.parametrize(("element", "fmod"), [("int16", 0), ("int16", 1), ("uint16", 0)])
def test_the_remainders_of_every_short_integer(xp, element, fmod):
    a = EVERY_16_BITS.view(dtype(element))
    b = np.array([0, 1, 2, 3, 7, 255, 32767, 32768, 32769, 65533, 65535], np.uint16).view(a.dtype)[:, None]
    with np.errstate(all="ignore"):
        assert_same_bits(result("Mod", a, b, fmod=fmod), (np.fmod if fmod else np.mod)(a, b))


def test_an_integer_power_wraps_and_truncates(xp):
    base, exponent = array("int64", [3, 2, 1, -1, -1, 0, 0]), array("int64", [41, -1, -5, -5, 2**62, 0, -1])
    assert result("Pow", base, exponent).tolist() == [3**41 - 2**65, 0, 1, -1, 1, 1, 0]
    base, exponent = array("int64", [9, 3, 10, 27]), floats([0.5, 39, 0.5, -2])
    assert result("Pow", base, exponent).tolist() == [3, 3**39, 3, 0]


def test_a_long_exponent_keeps_its_last_bit(xp):
    exponent = array("int64", [2**24 + 1, 2**60 + 1, 2**60])
    assert result("Pow", floats(-1), exponent).tolist() == [-1, -1, 1]


def test_a_bound_of_clip_may_be_on_either_side(xp):
    x, low = device.upload(floats([-np.inf, 1, 5, np.inf, np.nan])), device.upload(floats([2]))
    limit = np.finfo(np.float32).max
    np.testing.assert_array_equal(run("Clip", x, low, 4, opset=13).get(), [2, 2, 4, 4, np.nan])
    np.testing.assert_array_equal(run("Clip", x, None, low, opset=13).get(), [-limit, 1, 2, 2, np.nan])


@pytest.mark.parametrize(
    ("source", "value", "to", "expected"),
    [
        ("double", 1 + 2**-11 + 2**-40, "float16", 1 + 2**-10),
        ("int64", 2**62 + 2**54 + 1, "bfloat16", 2**62 + 2**55),
        ("int64", -(2**62) - 3 * 2**54 + 1, "bfloat16", -(2**62) - 2**55),
    ],
)
def test_a_cast_rounds_once(xp, source, value, to, expected):
    assert float(result("Cast", array(source, value), to=type_number(to))) == expected
    assert_as_the_oracle("Cast", array(source, value), to=type_number(to))


def test_infinity_saturates_in_a_fnuz_type_only_from_version_24(xp):
    x, to = floats([np.inf, -1e9]), type_number("float8e4m3fnuz")
    np.testing.assert_array_equal(result("Cast", x, opset=23, to=to).astype(float), [np.nan, -240])
    assert result("Cast", x, opset=24, to=to).astype(float).tolist() == [240, -240]


@pytest.mark.usefixtures("either_index")
def test_a_packed_cast_of_any_length_and_address():
    rng, int4 = np.random.default_rng(1), dtype("int4")
    for length in 0, 1, 7, 2048, 2049, 6151:
        x = rng.integers(-8, 8, length).astype(np.float32)
        packed = run("Cast", scattered(rng, x), opset=21, to=type_number("int4"))
        assert_same_bits(packed.data, PackedArray.from_numpy(x.astype(int4)).data.get())
        storage = device.upload(np.concatenate([np.zeros(1, np.uint8), packed.data.get()]))
        shifted = PackedArray(device.cupy().ndarray(packed.data.shape, np.uint8, storage.data + 1), x.shape, int4)
        for given in shifted, scattered(rng, x.astype(int4)):
            assert_same_bits(run("Cast", given, opset=21, to=type_number("float")), x)


@pytest.mark.parametrize(
    ("op", "opset", "shapes", "attributes", "message"),
    [
        ("Mod", 13, [(2,), (2,)], {}, "fmod must be 1 for float"),
        ("Mod", 13, [(2,), (2,)], {"fmod": 2}, "fmod must be 0 or 1"),
        ("Max", 6, [(2,), (1,)], {}, "inputs broadcast only from version 8 on"),
        ("PRelu", 16, [(2,), (3, 2)], {}, r"a slope of shape \[3, 2\] does not broadcast to \[2\]"),
        ("Clip", 13, [(2,), (2,)], {}, "min must be one value"),
        ("Gelu", 20, [(2,)], {"approximate": "fast"}, "approximate 'fast' is not one of"),
        ("Cast", 1, [(2,)], {"to": "float"}, "is not the name of an element type"),
        ("Cast", 13, [(2,)], {"to": 99}, "to 99 is not an element type"),
        ("Cast", 13, [(2,)], {"to": 14}, "complex64"),
        ("Cast", 13, [(2,)], {"to": 17}, "float8e4m3fn"),
    ],
)
def test_an_invalid_node_is_refused(host, op, opset, shapes, attributes, message):
    with pytest.raises(OpgapError, match=message):
        result(op, *(np.ones(shape, np.float32) for shape in shapes), opset=opset, **attributes)


def test_a_cast_to_strings_is_unsupported(host):
    with pytest.raises(UnsupportedError, match="string"):
        result("Cast", floats(1), to=type_number("string"))


def test_a_session_closes_gaps_of_each_family(anywhere):
    model = parse("""g (int32[N] a, int32[N] b, int32 most) => (int32[N] y) {
        r = Relu(a)  c = Clip(r, , most)  p = PRelu(b, c)  y = Relu(p) }""")
    session = runtime.session(model)
    assert ({one.kind for one in session.gaps.closed}, session.gaps.remaining) == ({"kernel"}, ())
    feeds = {"a": array("int32", [-3, 2, 9]), "b": array("int32", [4, -5, 6]), "most": array("int32", 5)}
    assert_right(session, model, feeds)


# Only a GPU flushes subnormals, and has fast approximations of its own.


@pytest.mark.parametrize("element", ["float16", "bfloat16"])
@pytest.mark.parametrize("op", ["Ceil", "Floor", "Sign", "Relu", "LeakyRelu", "Reciprocal", "Log", "Erf", "Gelu"])
def test_every_16_bit_operand(gpu, op, element):
    x = EVERY_16_BITS.view(dtype(element))
    for attributes in [{}, {"approximate": "tanh"}] if op == "Gelu" else [{}]:
        assert_as_the_oracle(op, x, **attributes)


@needs_opset_28
@pytest.mark.parametrize("element", ["float16", "bfloat16", "float", "double"])
@pytest.mark.parametrize("op", ["Less", "LessOrEqual", "Max", "Min", "Mod", "Pow", "PRelu"])
def test_pairs_of_random_bits(gpu, op, element):
    rng, kind = np.random.default_rng(2), dtype(element)
    tiny = float(ml_dtypes.finfo(kind).smallest_subnormal)
    special = array(element, [0, tiny, 3 * tiny, 0.5, 1, 2, 3, 64, math.inf])
    x = np.concatenate([random_bits(rng, (500,), kind), rng.uniform(-4, 4, 300).astype(kind), special, -special])
    x[x != x] = np.nan  # C's `pow` treats a signalling NaN otherwise.
    for attributes in [{"fmod": 0}, {"fmod": 1}] if op == "Mod" else [{}]:
        assert_as_the_oracle(op, np.tile(x[:, None], len(x)), x, opset=28, **attributes)


@needs_opset_28
@pytest.mark.parametrize("to", [one.name for one in dtypes.ALL if one.is_float])
def test_a_cast_of_every_bfloat16(gpu, to):
    x = EVERY_16_BITS.view(dtype("bfloat16"))
    x = x[: 2**15 if to == "float8e8m0" else None]
    x = x[x == x] if dtypes.BY_NAME[to].is_packed else x
    for saturate in 0, 1:
        assert_as_the_oracle("Cast", x, opset=28, to=type_number(to), saturate=saturate)
