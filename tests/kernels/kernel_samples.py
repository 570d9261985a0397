"""A small valid call for each registration, type and kernel variant."""

import re

import numpy as np
from kernel_arrays import data_types

from opgap.conformance.cases import cases_of
from opgap.kernels.catalog import operators
from opgap.kernels.registrations import registrations
from opgap.registry.model import ONNX
from opgap.registry.schemas import history

SHAPE = (1, 2)
OPS = "Equal", "Resize", "Round", "Squeeze", "Unsqueeze"
REDUCTIONS_ALIKE = [
    *(f"Reduce{kind}" for kind in ("L1", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")),
    *("ArgMin", "CumSum", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "LpNormalization"),
]
"""These share their kernels with another reduction, so test_kernel_reduce.py gives them a shorter test."""
INTEGERS_ONLY = "Einsum", "Gemm", "MatMul"
PRODUCTS = *INTEGERS_ONLY, "ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"
"""These have no case in float, so the tests borrow `product_cases`."""
MOVERS = {
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], "[01]-v28-uint8"),
    "ConstantOfShape": "0-v25-int64-(int4|double)",
    "GatherND": "[01]-v29-float-int32",
    "GridSample": "[013]-v22-float-.*",
    "OneHot": "[01]-v28-int64-.*",
    "Range": "0-v27-float16",
    "ScatterElements": "[0-5]-v29-float16-.*|0-v29-complex64-.*",
    "ScatterND": "[0-5]-v29-float16-.*",
    "Tile": "0-v(1-float16.*|13-uint8.*)",
    "Transpose": "[01]-v25-uint4",
    "Upsample": "0-v[179]-float",
}
"""Each typing of a data mover is a compile, so the tests borrow these few sweeps, which reach all their kernels."""
DISTINCT_OPS = [op for op in operators() if op not in (*REDUCTIONS_ALIKE, *PRODUCTS, *MOVERS)]
SWEPT_OPS = [op for op in DISTINCT_OPS if op not in (*OPS, "QuantizeLinear", "DequantizeLinear")]
"""These operators have no sample calls, so the tests borrow their conformance sweeps."""

ONE_TYPING = {
    **dict.fromkeys(["BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Relu", "Mod"], "int16"),
    **dict.fromkeys(["Ceil", "Floor", "Log", "Reciprocal", "Sign", "Clip", "Max", "Min"], "bfloat16"),
    **dict.fromkeys(["Erf", "Gelu", "LeakyRelu", "PRelu"], "float16"),
    **dict.fromkeys(["Greater", "GreaterOrEqual", "Less", "LessOrEqual"], "float-bool"),
    "Cast": "int32-int8",
    "Pow": "bfloat16-int32",
    "Where": "bool-float",
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow"], "int64-float"),
    **dict.fromkeys(["DFT", "Multinomial"], "float-int64"),
    **dict.fromkeys(["Det", "NonZero", "Unique"], "float"),
    "MaxRoiPool": "bfloat16",
    "MelWeightMatrix": "int64-float-float",
    "STFT": "float16-int32",
}
"""Each typing of these operators is a compile of the same loop, so without a GPU only the sweeps of one are tried."""

# Each pair of a type and a filter is a compile. These reach every kind of type, and every branch of a filter.
_FILTERS = {
    "bfloat16": [{"mode": "linear"}],
    "int64": [{"mode": "linear"}],
    "int16": [{"mode": "cubic", "exclude_outside": 1}],
}
_HARD = re.compile(r"_hard\d")


def conformance_cases(op, wanted=lambda name: True, *, newest_only=False):
    """Yields the cases that `opgap conform --target cupy` runs for an operator, but the hard ones, to save time."""
    if op in ONE_TYPING:
        wanted = re.compile(rf"sweep_.*-v\d+-{ONE_TYPING[op]}$").match
    kernels = [kernel for kernel in registrations() if kernel.op == op]
    served = [schema for schema in history(ONNX, op) if schema.version in {kernel.since for kernel in kernels}]
    return cases_of(
        served[-1:] if newest_only else served, kernels, lambda name: not _HARD.search(name) and wanted(name)
    )


def product_cases():
    """Yields a few cases of PRODUCTS that between them compile each of their kernels."""
    yield from conformance_cases("QLinearConv", re.compile(r"^sweep_\w+_[0125]-v10-int8").search)
    yield from conformance_cases("QLinearMatMul", re.compile(r"^sweep_\w+_0-v21-float16").search)
    yield from conformance_cases("Gemm", re.compile(r"^sweep_.*-v13-int32").search)


def mover_cases(ops=MOVERS):
    for op in ops:
        yield from conformance_cases(op, re.compile(rf"sweep_[a-z]+_({MOVERS[op]})").fullmatch)


def sample_calls(registration, x):
    """Pairs of inputs and attributes, where `x` has the shape SHAPE."""
    version = registration.since
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize"}
    match registration.op:
        case "Round":
            return [((x,), {})]
        case "Equal":
            return [((x, x), {})]
        case "Squeeze" | "Unsqueeze":
            return [((x,), {"axes": [0]}) if version < 13 else ((x, [0]), {})]
        case "Resize" if version == 10:
            return [((x, [1, 1]), {})]
        case "Resize":
            return [
                ((x, [0, 0, 1, 1], [1, 1]), attributes) for attributes in ({}, crop, *_FILTERS.get(x.dtype.name, []))
            ]


def every_sample(upload):
    """The registration, host data, inputs and attributes of each sample call of OPS."""
    for registration in (each for each in registrations() if each.op in OPS):
        for dtype in data_types(registration):
            x = np.ones(SHAPE, dtype)
            for inputs, attributes in sample_calls(registration, upload(x)):
                yield registration, x, inputs, attributes
