"""Cases that ONNX's own miss, each one where some implementation has gone wrong. Answers follow the specification."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

from opgap.conformance.cases import Case

Array = NDArray[Any]


def _array(dtype: str, values: object) -> Array:
    return np.array(values, getattr(ml_dtypes, dtype, dtype))


def _floats(values: object) -> Array:
    return _array("float32", values)


def _case(op: str, opset: int, name: str, inputs: Sequence[Array | None], y: Array, **attributes: Any) -> Case:
    names = ["" if array is None else f"x{number}" for number, array in enumerate(inputs)]
    given = {name: array for name, array in zip(names, inputs, strict=True) if array is not None}
    *declared, output = (
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in {**given, "y": y}.items()
    )
    graph = onnx.helper.make_graph([onnx.helper.make_node(op, names, ["y"], **attributes)], name, declared, [output])
    model = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return Case(f"edge_{op.lower()}_{name}", op, opset, model, list(given.values()), [y])


def _quantize(
    name: str, x: Array, scale: Array, zero: int | None, y: Array, opset: int = 21, **attributes: Any
) -> Case:
    inputs = [x, scale] if zero is None else [x, scale, np.full(scale.shape, zero, y.dtype)]
    return _case("QuantizeLinear", opset, name, inputs, y, **attributes)


def _resize(name: str, x: Array, scales: Sequence[float], y: Array, **attributes: Any) -> Case:
    return _case("Resize", 19, name, [x, None, _floats(scales)], y, **attributes)


def edge_cases(op: str) -> list[Case]:
    one, column = _floats(1), _floats([[[1], [2]]])
    cases = [
        _quantize("saturates_beyond_int32", _floats([3e9, np.inf]), one, 0, _array("int8", [127, 127])),
        _quantize("rounds_then_adds", _floats([0.5, 1.5, 2.5, -0.5]), one, 1, _array("uint8", [1, 3, 3, 1])),
        _quantize("divides_in_float16", _array("float16", [1000]), _array("float16", 0.1), 0, _array("int16", [10000])),
        _quantize("int4_odd_length", _floats([1, -9, 2.5, 3.5, 9]), one, 0, _array("int4", [1, -8, 2, 4, 7])),
        _quantize(
            "one_block", _floats([0, 1, 2, 3]), _floats([2]), None, _array("uint8", [0, 0, 1, 2]), axis=0, block_size=4
        ),
        _quantize(
            "scale_of_another_type",
            _array("float16", [1, 2.5]),
            one,
            None,
            _array("int8", [1, 2]),
            opset=23,
            output_dtype=onnx.TensorProto.INT8,
        ),
        _case(
            "DequantizeLinear",
            21,
            "ragged_block",
            [np.ones((2, 3), np.int8), _floats([[1, 2], [3, 4]])],
            _floats([[1, 1, 2], [3, 3, 4]]),
            axis=1,
            block_size=2,
        ),
        _case("DequantizeLinear", 13, "version_13", [_array("int8", [1, 2]), _floats(0.5)], _floats([0.5, 1])),
        _resize("nearest_copies_infinity", _floats([1, np.inf]), [2], _floats([1, 1, np.inf, np.inf])),
        _resize("nearest_copies_int64", _array("int64", [2**53 + 1]), [2], _array("int64", [2**53 + 1] * 2)),
        _case(
            "Resize",
            19,
            "nearest_tie",
            [_floats(range(20)), None, None, _array("int64", [6])],
            _floats([1, 5, 8, 11, 15, 18]),
            nearest_mode="round_prefer_ceil",
        ),
        _resize(
            "linear_same_shape",
            _floats([100, 200]),
            [1.3],
            _floats([111.53846, 188.46154]),
            mode="linear",
            coordinate_transformation_mode="half_pixel_symmetric",
        ),
        _resize("length_from_float32_scale", np.ones(10, np.float32), [0.7], np.ones(6, np.float32)),
        _resize(
            "linear_rounds_integers",
            _array("uint8", [[1, 2, 3, 4], [5, 6, 7, 8]]),
            [0.6, 0.6],
            _array("uint8", [[3, 4]]),
            mode="linear",
        ),
        _resize(
            "linear_on_channels",
            _floats(range(4)).reshape(1, 2, 1, 2),
            [1, 2, 1, 1],
            _floats([0, 1, 0.5, 1.5, 1.5, 2.5, 2, 3]).reshape(1, 4, 1, 2),
            mode="linear",
        ),
        _case("Squeeze", 13, "omitted_axes", [column, None], column.reshape(2)),
        _case("Squeeze", 13, "empty_axes", [column, _array("int64", [])], column),
        _case("Unsqueeze", 11, "unsorted_axes", [np.ones((2, 3))], np.ones((1, 1, 2, 3)), axes=[1, 0]),
    ]
    return [case for case in cases if case.op == op]
