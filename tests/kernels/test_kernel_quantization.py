"""QuantizeLinear and DequantizeLinear against the oracle, bit for bit."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from kernel_arrays import assert_same_bits, random_bits, scattered, strided

from opgap.kernels import PackedArray, device, dispatch, planning, run
from opgap.kernels.packed import PACKED_BITS
from opgap.opinfo import quantization_reference as oracle

pytestmark = [pytest.mark.usefixtures("xp"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

OPSET = onnx.defs.onnx_opset_version()

# Every format appears in each of its places, beside the precisions that give it a path of its own.
QUANTIZE = """
    float16 float16 - int8
    float16 float16 - uint4
    float16 float16 - int2
    float32 float16 - uint8
    float16 float16 - int16
    float32 float32 - int8
    float16 float32 - uint16
    bfloat16 bfloat16 - int4
    int32 float32 bfloat16 uint2
    int32 int32 - int16
    float32 float32 float64 float8_e4m3fn
    float32 float32 - float8_e4m3fn
    float16 float16 - float8_e5m2
    bfloat16 bfloat16 - float8_e4m3fnuz
    float32 bfloat16 float16 float8_e5m2fnuz
    bfloat16 float8_e8m0fnu - float4_e2m1fn
    float16 float16 - float6_e2m3fn
    float32 int32 float32 float6_e3m2fn
"""
DEQUANTIZE = """
    int8 float16 float16
    uint8 float32 float32
    uint4 float16 float16
    int4 bfloat16 bfloat16
    int2 float32 float32
    uint2 float32 float16
    int16 float16 float32
    uint16 float32 bfloat16
    int32 float32 float32
    float8_e4m3fn bfloat16 bfloat16
    float8_e4m3fnuz float32 float32
    float8_e5m2 float16 float16
    float8_e5m2fnuz float32 float32
    float4_e2m1fn float8_e8m0fnu bfloat16
    float6_e2m3fn float8_e8m0fnu float32
    float6_e3m2fn float16 float16
"""


def combinations(table):
    no_float6 = not hasattr(onnx.TensorProto, "FLOAT6E2M3")
    return [
        pytest.param(
            [None if name == "-" else np.dtype(name) for name in line.split()],
            id="-".join(line.replace("-", "").split()),
            marks=pytest.mark.skipif(no_float6 and "float6_" in line, reason="the installed onnx has no float6"),
        )
        for line in table.strip().splitlines()
    ]


def number(dtype):
    return None if dtype is None else onnx.helper.np_dtype_to_tensor_dtype(dtype)


def any_codes(rng, shape, dtype):
    codes = random_bits(rng, shape, dtype)
    return np.asarray(codes.view(np.uint8) % 2 ** PACKED_BITS[dtype]).view(dtype) if dtype in PACKED_BITS else codes


def mixed(rng, usual, dtype, share):
    """`usual`, with a share of it replaced by any bit pattern or by a special number."""
    special = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -1e-39, 6e-8], usual.shape).astype(dtype)
    odd = np.where(rng.random(usual.shape) < 0.5, any_codes(rng, usual.shape, dtype), special)
    return np.where(rng.random(usual.shape) < share, odd, usual.astype(dtype))


def scales(rng, shape, dtype):
    usual = np.asarray(rng.integers(1, 50, shape) if dtype == np.int32 else rng.lognormal(-1, 2, shape))
    signs = 1 if dtype == ml_dtypes.float8_e8m0fnu else rng.choice([1, 1, -1], shape)
    return mixed(rng, np.asarray(usual * signs), dtype, rng.choice([0, 0.3]))


def near_ties(rng, scale, dtype):
    """Values whose quotient is at, or a few last places from, a tie of an integer or of a narrow float."""
    ties = rng.integers(-64, 64, scale.shape) * 2.0 ** rng.choice([-1, -1, -2, -4, -10, -17, 2, 9], scale.shape)
    x = np.asarray((ties + rng.choice([0, 0.5], scale.shape)) * scale.astype(np.float64)).astype(dtype)
    words = x.view(f"i{x.itemsize}")
    return mixed(rng, np.asarray(words + rng.integers(-1, 2, x.shape, words.dtype)).view(dtype), dtype, 0.1)


def granularities(rng):
    """The shape of x, the shape of the scale, the axis and the block size."""
    yield from [((), (), 1, 0), ((0, 3), (3,), 1, 0), ((2, 0), (2, 0), 1, 4), ((9001,), (1,), 1, 0)]
    yield from [((5, 4099), (5,), 0, 0), ((777, 3), (3,), -1, 0), ((70, 130), (3, 130), 0, 32)]
    for _ in range(60):
        shape = tuple(rng.choice([1, 2, 3, 7, 8, 16, 33, 64], rng.integers(1, 4)).tolist())
        axis, block = int(rng.integers(-len(shape), len(shape))), int(rng.choice([0, 0, 0, 1, 2, 5, 8, 16, 32, 2**40]))
        blocked = list(shape)
        blocked[axis] = -(-shape[axis] // max(block, 1))
        yield shape, tuple(blocked) if block else (shape[axis],) if rng.random() < 0.8 else (), axis, block


def placed(rng, arrays):
    """On the device: mostly plain, for the fast loops, and otherwise in any layout."""
    is_plain = rng.random() < 0.7

    def place(host):
        if host.dtype in PACKED_BITS and rng.random() < 0.7:
            octets = PackedArray.from_numpy(host).data.get()
            shift = 0 if is_plain else 3
            storage = device.upload(np.concatenate([np.ones(shift, np.uint8), octets]))
            return PackedArray(strided(octets.shape, np.uint8, storage, shift, (1,)), host.shape, host.dtype)
        return device.upload(host) if is_plain else scattered(rng, host)

    return [None if host is None else place(host) for host in arrays]


def assert_same_numbers(result, expected, context):
    """Bit for bit, spare bits included, but any NaN matches a NaN."""
    actual = result.get()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    words = f"u{actual.itemsize}"
    wrong = (actual.view(words) != expected.view(words)) & ((actual == actual) | (expected == expected))
    assert not wrong.any(), (context, np.argwhere(wrong)[:5], actual[wrong][:5], expected[wrong][:5])
    if expected.dtype in PACKED_BITS:
        assert_same_bits(result.data, PackedArray.from_numpy(expected).data.get(), context)


@pytest.fixture
def cases(monkeypatch):
    """Every granularity, first with 32-bit indices and then with 64-bit ones."""

    def generate(rng):
        yield from granularities(rng)
        monkeypatch.setattr(planning, "INT32_LIMIT", 0)
        dispatch._prepare.cache_clear()
        yield from itertools.islice(granularities(rng), 25)

    return generate


def check_quantize(rng, x, scale, zero, dtype, precision=None, axis=1, block=0, saturate=1):
    attributes = {"axis": axis, "block_size": block, "saturate": saturate, "precision": number(precision)}
    inputs = placed(rng, [x, scale, zero]) if rng else [device.upload(x), device.upload(scale)]
    result = run("QuantizeLinear", *inputs, opset=OPSET, output_dtype=number(dtype), **attributes)
    expected = oracle.quantize(x, scale, zero, dtype, axis=axis, block=block, saturate=saturate, precision=precision)
    assert_same_numbers(result, expected, (x.shape, scale.shape, attributes))


@pytest.mark.parametrize("types", combinations(QUANTIZE))
def test_quantize(types, cases):
    x_type, scale_type, precision, dtype = types
    rng = np.random.default_rng(30)
    for shape, scale_shape, axis, block in cases(rng):
        scale = scales(rng, scale_shape, scale_type)
        zero = [None, np.zeros(scale_shape, dtype), any_codes(rng, scale_shape, dtype)][rng.integers(3)]
        x = near_ties(rng, oracle.spread(scale, shape, axis, block), x_type)
        check_quantize(rng, x, scale, zero, dtype, precision, axis, block, saturate=int(rng.random() < 0.7))


@pytest.mark.parametrize("types", [each for each in combinations(QUANTIZE) if each.values[0][0].itemsize == 2])
def test_quantize_every_16_bit_value(types):
    x_type, scale_type, precision, dtype = types
    scale = np.concatenate([np.ones(1, scale_type), scales(np.random.default_rng(31), (7,), scale_type)])
    x = np.tile(np.arange(2**16, dtype=np.uint16).view(x_type), (8, 1))
    check_quantize(None, x, scale, None, dtype, precision, axis=0)


@pytest.mark.parametrize("types", combinations(DEQUANTIZE))
def test_dequantize(types, cases):
    x_type, scale_type, dtype = types
    rng = np.random.default_rng(32)
    for shape, scale_shape, axis, block in cases(rng):
        x, scale = any_codes(rng, shape, x_type), scales(rng, scale_shape, scale_type)
        zero = any_codes(rng, scale_shape, x_type) if rng.random() < 0.6 else None
        attributes = {"axis": axis, "block_size": block, "output_dtype": None if dtype == scale_type else number(dtype)}
        result = run("DequantizeLinear", *placed(rng, [x, scale, zero]), opset=OPSET, **attributes)
        expected = oracle.dequantize(x, scale, zero, dtype, axis=axis, block=block)
        assert_same_numbers(result, expected, (shape, scale_shape, attributes))
