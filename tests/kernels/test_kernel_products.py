"""The products of integers are exact on every path: each tile and loader of the tensor cores, and the plain kernels."""

import re

import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_bits, scattered
from kernel_samples import INTEGERS_ONLY, conformance_cases, product_cases

from opgap.errors import OpgapError
from opgap.kernels import backend, device, run
from opgap.kernels.ops.products import direct, tensor_cores
from opgap.kernels.registrations import registrations
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.samples import make_sample
from opgap.registry import dtypes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_as_the_reference(rng, op, *inputs, **attributes):
    (expected,) = opinfo_of(op).reference(make_sample(op, op, 10, inputs, **attributes))
    assert_same_bits(run(op, *(scattered(rng, x) for x in inputs), opset=10, **attributes), expected, attributes)


def ones(dtype, *shape):
    return device.upload(np.ones(shape, dtype))


def test_some_cases_of_each_operator_pass(xp):
    in_int8, in_int32 = re.compile(r"-int8-int8-int|^edge_.*_adds$").search, re.compile(r"-int32$").search
    cases = [*product_cases()]
    cases += [
        case for op in ("ConvInteger", "MatMulInteger", "QLinearMatMul") for case in conformance_cases(op, in_int8)
    ]
    cases += [case for op in INTEGERS_ONLY for case in conformance_cases(op, in_int32, newest_only=True)]
    for case in cases:
        assert case.mismatch(backend.run_model(case.model, case.sample.inputs)) is None, case.name


@pytest.mark.parametrize("tile", tensor_cores._TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_tile_takes_both_layouts_past_its_edges(xp, rng, monkeypatch, tile):
    monkeypatch.setattr(tensor_cores, "_tile", lambda *sizes: tile)
    rows, depth = tile.rows + 3, tile.depth * tile.stages + 21
    for columns in tile.columns + 16, 7:
        a, b = random_bits(rng, (rows, depth), "i1"), random_bits(rng, (depth, columns), "i1")
        zeros = random_bits(rng, (rows,), "i1"), random_bits(rng, (columns,), "i1")
        expected = (a.astype("i4") - zeros[0][:, None]) @ (b.astype("i4") - zeros[1])
        assert_same_bits(run("MatMulInteger", *map(device.upload, (a, b, *zeros)), opset=10), expected)


def test_mixed_signs_batches_and_strides(xp, either_index, rng):
    for a, b, a_zero, b_zero in [((2, 1, 5, 9), (3, 9, 6), (2, 1, 5, 1), (3, 1, 6)), ((3, 5, 20), (20, 7), (), (7,))]:
        shapes = zip((a, b, a_zero, b_zero), ("u1", "i1") * 2, strict=True)
        assert_as_the_reference(rng, "MatMulInteger", *(random_bits(rng, *each) for each in shapes))


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 3, 9, 8), (17, 3, 3, 5), {"strides": [2, 3], "pads": [1, 2, 0, 3]}),  # The taps join the channels.
        ((2, 34, 5, 6), (32, 17, 2, 3), {"group": 2, "dilations": [2, 1], "pads": [2, 1, 1, 0]}),
        ((4, 16, 1, 1), (18, 16, 1, 1), {}),  # Neighbouring columns of the product are different images.
        ((1, 5, 7, 7), (16, 5, 1, 1), {"strides": [2, 2], "pads": [1, 0, 0, 1]}),
        ((1, 3, 9, 7), (6, 1, 3, 6), {"group": 3, "auto_pad": "SAME_LOWER"}),
        ((1, 2, 3), (16, 2, 2), {"dilations": [2**30], "pads": [2**30, 0]}),  # A padded copy would be huge.
    ],
)
def test_convolutions(xp, rng, x, w, attributes):
    inputs = [random_bits(rng, shape, "i1") for shape in (x, w, (), w[:1])]
    if attributes.get("dilations") == [2**30]:
        expected = (inputs[1][..., 1].astype("i4") - inputs[3][:, None]) @ (inputs[0].astype("i4") - inputs[2])
        assert_same_bits(run("ConvInteger", *map(device.upload, inputs), opset=10, **attributes), expected)
    else:
        assert_as_the_reference(rng, "ConvInteger", *inputs, **attributes)


def test_tall_patches(xp, rng, monkeypatch):
    monkeypatch.setattr(direct, "_ENOUGH_THREADS", 0)
    inputs = [random_bits(rng, shape, "u1") for shape in ((2, 4, 9, 8), (2, 2, 3, 3), (), (2,))]
    assert_as_the_reference(rng, "ConvInteger", *inputs, group=2, pads=[1] * 4)


def test_requantization_has_the_bits_of_onnx_runtime(xp, rng):
    """In a quantized network, one output that rounds the other way changes many later ones."""
    onnxruntime = pytest.importorskip("onnxruntime")
    scale, zero = np.array(0.1, "f4"), np.array(1, "i1")
    x, w = rng.integers(-9, 9, (1, 16, 16, 16)).astype("i1"), rng.integers(-9, 9, (20, 16, 1, 1)).astype("i1")
    inputs = [x, scale, zero, w, np.linspace(0.05, 1, 20, dtype="f4"), zero, np.array(0.3, "f4"), zero]
    sample = make_sample("QLinearConv", "ties", 10, inputs).with_outputs([np.empty((1, 20, 16, 16), "i1")])
    session = onnxruntime.InferenceSession(sample.model(10).SerializeToString(), providers=["CPUExecutionProvider"])
    assert_same_bits(run("QLinearConv", *map(device.upload, inputs), opset=10), session.run(None, sample.inputs)[0])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bkj->bki", [(4, 70, 19), (4, 66, 19)]),  # This one is tiled.
        ("i,i", [(9001,), (9001,)]),  # Its depth is cut into parts.
        ("ij->j", [(300, 40)]),
        ("...ii,...j->j...", [(2, 1, 3, 3), (5, 4)]),
        ("ab,cd,bc,dA", [(2, 3), (4, 5), (3, 4), (5, 6)]),
        ("ij,jk", [(2, 1), (3, 4)]),
    ],
)
def test_einsum_wraps_as_numpy_does(xp, rng, equation, shapes):
    inputs = [random_bits(rng, shape, "i8") for shape in shapes]
    result = run("Einsum", *(scattered(rng, x) for x in inputs), opset=12, equation=equation)
    assert_same_bits(result, np.asarray(np.einsum(equation, *inputs)))


@pytest.mark.parametrize(
    ("alpha", "beta", "expected"),
    [(3, -1, [20, -22, 2**31 - 4]), (0.5, 0.25, [3, -3, 2**30 - 1]), (1.5, 0, [10, -10, 2**31 - 1])],
)
def test_gemm_wraps_with_whole_factors_and_truncates_and_saturates_with_others(xp, alpha, beta, expected):
    a, one = device.upload(np.int32([[7], [-7], [2**31 - 1]])), ones("i4", 1, 1)
    assert run("Gemm", a, one, one, opset=13, alpha=float(alpha), beta=float(beta)).get().ravel().tolist() == expected


def test_floats_are_left_to_cublas():
    types = {one for kernel in registrations() if kernel.op in INTEGERS_ONLY for one in kernel.types["T"]}
    assert types == dtypes.tensors("int8 int16 int32 int64 uint8 uint16 uint32 uint64")


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("MatMul", [(2, 3), (4, 5)], {}, "cannot be multiplied"),
        ("MatMul", [(), (1,)], {}, "cannot be multiplied"),
        ("MatMul", [(2, 1, 1), (3, 1, 1)], {}, "do not broadcast"),
        ("Gemm", [(2, 3), (3, 4), (3,)], {}, "C of shape"),
        ("Gemm", [(1, 2, 3), (3, 4)], {}, "must be matrices"),
        ("Einsum", [(2, 3)], {"equation": "ij,jk"}, "not an equation for 1 inputs"),
        ("Einsum", [(2, 3)], {"equation": "i.j"}, "not an equation"),
        ("Einsum", [(2, 3)], {"equation": "i"}, "does not fit an input of rank 2"),
        ("Einsum", [(2, 3)], {"equation": "ii"}, "disagree on 'i'"),
        ("Einsum", [(2, 3)], {"equation": "ij->k"}, "one that no input has"),
        ("MatMulInteger", [(2, 3), (3, 4), (3,)], {}, "one for each row"),
        ("MatMulInteger", [(2, 3), (3, 4), (), (3, 4)], {}, "one for each column"),
        ("ConvInteger", [(1, 4, 3), (2, 3, 1)], {}, "do not fit the shape"),
        ("ConvInteger", [(1, 4, 3), (2, 4, 1)], {"kernel_shape": [2]}, "not that of the weights"),
        ("ConvInteger", [(1, 4, 3), (2, 4, 1), (4,)], {}, "x_zero_point must have one element"),
        ("ConvInteger", [(1, 4, 3), (2, 4, 1), (), (3,)], {}, "w_zero_point must have one element or"),
    ],
)
def test_an_invalid_node_is_refused(host, op, shapes, attributes, message):
    inputs = [ones("i4" if op in INTEGERS_ONLY else "i1", *shape) for shape in shapes]
    with pytest.raises(OpgapError, match=message):
        run(op, *inputs, opset=13, **attributes)
