"""Plans ConstantOfShape, Range and OneHot."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import StridedAxis, ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.ops.movement.strided import move
from opgap.kernels.planning import PACK_BYTES, Node, PlanBuilder, compile_together, index_bits, normal_axes
from opgap.kernels.structs import array, struct, to_bits
from opgap.registry import dtypes

_FILE = "movement/filling.cu"
_THREADS = 256
_PACKS = 2
_ONE_HOT_PACKS = 4


def plan_constant_of_shape(node: Node, plan: PlanBuilder) -> None:
    shape, value = node.integers("input"), node.attributes["value"]
    value = np.zeros(1, np.float32) if value is None else value
    if min(shape, default=0) < 0:
        raise OpgapError(f"shape {shape} has a negative length")
    if value.size != 1:
        raise OpgapError(f"value must be one element, not of shape {list(value.shape)}")
    y = plan.output(tuple(shape), value.dtype)
    if not y.size:
        return
    width, size, per_block = y.element.bits, y.element.byte_count(y.size), _THREADS * _PACKS * PACK_BYTES
    code = int.from_bytes(value.tobytes(), "little") % 2**width
    pattern = sum(code << shift for shift in range(0, 8 * PACK_BYTES, width))
    params = struct(bytes=size, pattern=array([pattern, pattern >> 64]), last_mask=0xFF >> (8 * size - y.size * width))
    (kernel,) = compile_together(_FILE, ("FillKernel", _PACKS))
    plan.launch(kernel, index_bits(size + per_block), ceil_div(size, per_block), _THREADS, y=y, params=params)


def plan_range(node: Node, plan: PlanBuilder) -> None:
    start, limit, delta = (node.number(name) for name in ("start", "limit", "delta"))
    element = dtypes.of(node.host_inputs["start"].dtype)
    if element.is_float and element.bits < 32 and node.dtype("stash_type") not in (np.float32, np.float64):
        raise UnsupportedError("stash_type must be float or double")
    if not delta or not math.isfinite((limit - start) / delta):
        raise OpgapError(f"steps of {delta} never lead from {start} to {limit}")
    count = math.ceil((limit - start) / delta) if element.is_float else ceil_div(int(limit - start), int(delta))
    y = plan.output((max(count, 0),), element.dtype)
    if not y.size:
        return
    number, carrier = ("double", np.float64) if element.is_float else ("uint64_t", np.int64)
    params = struct(count=count, start=to_bits(start, carrier), delta=to_bits(delta, carrier))
    (kernel,) = compile_together(_FILE, ("RangeKernel", element.cuda, number, _PACKS))
    per_block = _THREADS * _PACKS * y.per_pack
    plan.launch(kernel, index_bits(count + per_block), ceil_div(count, per_block), _THREADS, y=y, params=params)


def plan_one_hot(node: Node, plan: PlanBuilder) -> None:
    indices, values, depth = node.inputs[0], node.inputs[2], node.integer("depth")
    (axis,) = normal_axes([node.attributes["axis"]], len(indices.shape) + 1)
    if depth < 1:
        raise OpgapError(f"depth must be positive, not {depth}")
    if values.shape != (2,):
        raise OpgapError(f"values must be the off value and the on value, not of shape {list(values.shape)}")
    y = plan.output((*indices.shape[:axis], depth, *indices.shape[axis:]), values.dtype)
    if not y.size:
        return
    inner, per_block = math.prod(indices.shape[axis:]), _THREADS * _ONE_HOT_PACKS * y.per_pack
    bits = index_bits(y.size + per_block)
    params = struct(
        count=indices.size, element_bytes=y.dtype.itemsize, depth=extent(depth, bits), inner=extent(inner, bits)
    )
    if inner == 1:
        (kernel,) = compile_together(_FILE, ("OneHotRowsKernel", indices.element.cuda, _ONE_HOT_PACKS))
        blocks = ceil_div(y.size, per_block)
    else:
        move(plan, y, values, [StridedAxis(y.size, 0)])
        (kernel,) = compile_together(_FILE, ("OneHotKernel", indices.element.cuda))
        blocks = ceil_div(indices.size, _THREADS)
    indices, values = contiguous(plan, indices), contiguous(plan, values)
    plan.launch(kernel, bits, blocks, _THREADS, y=y, indices=indices, values=values, params=params)


OPERATORS = [
    Operator("ConstantOfShape", plan_constant_of_shape, [versions(9, 24), versions(25)], host_inputs={"input"}),
    Operator("OneHot", plan_one_hot, [versions(9, 27), versions(28)], host_inputs={"depth"}),
    Operator("Range", plan_range, [versions(11, 26), versions(27)], host_inputs={"start", "limit", "delta"}),
]
