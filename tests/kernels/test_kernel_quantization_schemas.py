"""Each version of QuantizeLinear and DequantizeLinear takes just what its schema allows. Nothing is compiled."""

import itertools
import re
import sys
from types import SimpleNamespace

import host_cupy
import onnx
import pytest
from kernel_arrays import dtype_of
from onnx import TensorProto

from opgap.errors import OpgapError
from opgap.kernels import PackedArray, run
from opgap.registry.model import ONNX
from opgap.registry.schemas import history

Q, DQ = "QuantizeLinear", "DequantizeLinear"


def array(*shape, dtype="float32"):
    return host_cupy.ndarray(shape, dtype)


@pytest.fixture(autouse=True)
def no_compiler(fresh_device, monkeypatch):
    module = SimpleNamespace(get_function=lambda name: lambda *launch, **options: None)
    monkeypatch.setitem(sys.modules, "cupy", host_cupy)
    monkeypatch.setattr(host_cupy, "RawModule", lambda **request: module)


def result_type(op, opset, types, **attributes):
    try:
        y = run(op, *(array(dtype=dtype_of(name)) for name in types), opset=opset, **attributes)
    except OpgapError as error:
        assert type(error) is OpgapError
        return None
    assert isinstance(y, PackedArray) == bool(re.search(r"int[24]$|float[46]_", y.dtype.name))
    return y.dtype


@pytest.mark.parametrize("schema", history(ONNX, Q) + history(ONNX, DQ), ids=lambda each: f"{each.op}-{each.version}")
def test_the_types(schema):
    names = sorted({"tensor(double)"}.union(*history(ONNX, schema.op)[-1].constraints.values()))
    x_types, scale_types, _, y_types = (schema.allowed(each.name) for each in schema.inputs + schema.outputs)
    are_tied = schema.inputs[0].type == schema.inputs[1].type
    for x, scale in itertools.product(names, names):
        y = "tensor(uint8)" if schema.op == Q else scale
        is_valid = x in x_types and scale in scale_types and y in y_types and (x == scale or not are_tied)
        assert result_type(schema.op, schema.version, [x, scale]) is (dtype_of(y) if is_valid else None), (x, scale)

    inputs = ["tensor(float)" if schema.op == Q else "tensor(int8)", "tensor(float)"]
    for y in names:
        expected, number = dtype_of(y) if y in y_types else None, onnx.helper.np_dtype_to_tensor_dtype(dtype_of(y))
        named = result_type(schema.op, schema.version, inputs, output_dtype=number)
        assert named is (expected if "output_dtype" in schema.attributes else None), y
        assert schema.op == DQ or result_type(Q, schema.version, [*inputs, y]) is expected, y


X, ONE, BYTES = array(2, 5), array(), array(2, 5, dtype="int8")


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes", "message"),
    [
        (Q, 10, [X, array(5)], {}, "QuantizeLinear-10: the scale must be a scalar, not of shape [5]"),
        (Q, 10, [X, ONE], {"axis": 0}, "unknown attribute 'axis'"),
        (Q, 13, [X, ONE], {"saturate": 0}, "unknown attribute 'saturate'"),
        (Q, 19, [X, array(2, 1)], {"block_size": 5}, "unknown attribute 'block_size'"),
        (Q, 21, [X, ONE], {"precision": 1}, "unknown attribute 'precision'"),
        (Q, 21, [X], {}, "input y_scale is required"),
        (Q, 21, [X, 0.5], {}, "expected an array on the GPU"),
        (Q, 21, [ONE, array(2)], {}, "the scale must be a scalar"),
        (Q, 13, [X, array(2)], {}, "axis 1 with no blocks, the scale must have shape [5], not [2]"),
        (Q, 21, [X, array(2, 5)], {}, "the scale must have shape [5], not [2, 5]"),
        (Q, 21, [X, array(5)], {"axis": 2}, "must lie in [-2, 1]"),
        (Q, 21, [X, array(2, 2)], {"block_size": 2}, "blocks of 2 on axis 1, the scale must have shape [2, 3]"),
        (Q, 21, [X, array(3)], {"block_size": 2}, "the scale must have shape [2, 3], not [3]"),
        (Q, 21, [array(8), array(1)], {"axis": 0, "block_size": 4}, "the scale must have shape [2], not [1]"),
        (Q, 21, [X, array(2, 3)], {"block_size": -2}, "block_size -2 is negative"),
        (Q, 21, [X, array(5), array(dtype="int8")], {}, "the zero point has shape [], but the scale [5]"),
        (Q, 21, [X, ONE, array(dtype="int8")], {"output_dtype": TensorProto.UINT8}, "must match the earlier"),
        (Q, 21, [X, ONE], {"output_dtype": 999}, "output_dtype 999 is not an element type"),
        (Q, 21, [X, ONE], {"output_dtype": "int8"}, "attribute output_dtype must be of type int"),
        (Q, 21, [X, ONE], {"output_dtype": TensorProto.FLOAT4E2M1}, "output y is tensor(float4e2m1), but must be"),
        (Q, 23, [X, ONE], {"precision": TensorProto.STRING}, "precision cannot be 8, which is STRING"),
        (Q, 21, [X, ONE], {"output_dtype": TensorProto.INT4, "out": array(2, 5, dtype="int4")}, "be a PackedArray"),
        (DQ, 10, [BYTES, array(5)], {}, "the scale must be a scalar"),
        (DQ, 21, [BYTES, ONE, array(dtype="uint8")], {}, "input x_zero_point is tensor(uint8), but must match"),
        (DQ, 24, [BYTES, array(dtype="float8_e8m0fnu")], {}, "a scale of type float8_e8m0fnu needs output_dtype"),
    ],
)
def test_an_invalid_node(op, opset, inputs, attributes, message):
    with pytest.raises(OpgapError, match=re.escape(message)) as caught:
        run(op, *inputs, opset=opset, **attributes)
    assert caught.type is OpgapError
