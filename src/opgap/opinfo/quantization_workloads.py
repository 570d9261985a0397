"""Makes the benchmark's workloads for the quantization operators."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.spot_checks import by_elements, by_excerpt, scattered
from opgap.opinfo.core.values import limits
from opgap.opinfo.core.workloads import (
    AMPLITUDE,
    PERIOD,
    Formula,
    Shape,
    SpotCheck,
    Tensor,
    Workload,
    full_range,
    repeated_values,
    shape_text,
)


def _workload(op: str, source: str, target: str, shape: Shape, axis: int | None = None, block: int = 0) -> Workload:
    """The data fills the quantized range, and a little of it saturates."""
    real, narrow = (source, target) if op == "QuantizeLinear" else (target, source)
    scale_shape: Shape
    if axis is None:
        how, scale_shape, attributes = "per tensor", (), {}
    elif block:
        scale_shape = (*shape[:axis], shape[axis] // block, *shape[axis + 1 :])
        how, attributes = f"blocks of {block} on axis {axis}", {"axis": axis, "block_size": block}
    else:
        how, scale_shape, attributes = f"axis {axis}", (shape[axis],), {"axis": axis}
    blank = Tensor(narrow, scale_shape)
    (low, high), spread = blank.limits, 0 if blank.element.is_float else 2
    step, middle = 2 * AMPLITUDE / (high - low), (low + high + 1) // 2
    scale = Tensor(real, scale_shape, 0.8 * step, 1.4 * step, seed=1)
    zero = Tensor(narrow, scale_shape, middle - spread, middle + spread, seed=2)
    detail, inputs = f"{source} to {target} {shape_text(shape)} {how}", (full_range(source, shape), scale, zero)
    workload = Workload(op, detail, inputs, attributes, spot_check=_spot_check)
    return replace(workload, expression=partial(_expression, workload))


quantize_workload, dequantize_workload = partial(_workload, "QuantizeLinear"), partial(_workload, "DequantizeLinear")


def _broadcast_shapes(workload: Workload) -> tuple[Shape, Shape]:
    """Returns a shape for the data and one for the scale, in which the two broadcast."""
    shape, axis, block = workload.output.shape, workload.attributes.get("axis"), workload.attributes.get("block_size")
    if axis is None:
        return shape, ()
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if block:
        return (*before, length // block, block, *after), (*before, length // block, 1, *after)
    return shape, (length, *(1 for _ in after))


def _spot_check(workload: Workload) -> SpotCheck:
    """The chosen elements become one axis, along which each has its own scale and zero point."""
    grouped, spread = _broadcast_shapes(workload)
    x, scale, zero = workload.inputs
    inputs = replace(x, shape=grouped), replace(scale, shape=spread), replace(zero, shape=spread)
    check = by_elements(replace(workload, inputs=inputs, attributes={"axis": 0}))
    if workload.op == "DequantizeLinear":
        return check
    # Peers divide in another precision than the specification's, which moves a result near a tie by one step.
    if not workload.output.element.is_float:
        return replace(check, allowed_for_peers=1)
    info, size = limits(workload.output.dtype), abs(check.expected.astype(np.float64))
    return replace(check, allowed_for_peers=np.maximum(float(info.eps) * size, float(info.smallest_subnormal)))


def _expression(workload: Workload, xp: Any, cast: Callable[[Any, str], Any]) -> Formula:
    """uint4 is held as flat bytes. Whatever depends only on the workload is worked out before the formula runs."""
    grouped, spread = _broadcast_shapes(workload)
    target, real, narrow = workload.output.type, workload.inputs[1].type, workload.inputs[2]
    packed, floating, (low, high) = narrow.element.is_packed, narrow.element.is_float, narrow.limits
    # These shapes are equivalent, but torch.compile is faster with the first when blocks lie along the last axis.
    paired = (-1, 2) if spread[-1:] == (1,) else (*grouped[:-1], -1, 2)

    def widen(levels: Any, shape: Shape) -> Any:
        return cast(xp.stack([levels & 15, levels >> 4], -1) if packed else levels, real).reshape(shape)

    def quantize(x: Any, scale: Any, zero: Any) -> Any:
        quotient = x.reshape(grouped) / scale.reshape(spread)
        levels = xp.clip(quotient if floating else xp.round(quotient) + widen(zero, spread), low, high)
        if not packed:
            return cast(levels, target)
        pairs = cast(levels, "uint8").reshape(paired)
        return pairs[..., 0] | pairs[..., 1] << 4

    def dequantize(x: Any, scale: Any, zero: Any) -> Any:
        levels = widen(x, grouped)
        return (levels if floating else levels - widen(zero, spread)) * scale.reshape(spread)

    return quantize if workload.op == "QuantizeLinear" else dequantize


def dynamic_workload(shape: Shape) -> Workload:
    x = Tensor("float32", shape, -3, 5)

    def check(workload: Workload) -> SpotCheck:
        # One period holds every value of the tensor, so it gives the same scale.
        whole, positions = by_excerpt(workload, [repeated_values(x)], np.arange(PERIOD)), scattered(x)
        return SpotCheck(positions, whole.expected[positions % PERIOD], allowed_for_peers=1)

    def levels(torch: Any, quantized: Any) -> Any:
        # Unlike `int_repr`, this copies nothing.
        return torch.empty(0, dtype=torch.uint8, device=quantized.device).set_(quantized.untyped_storage())

    return Workload(
        "DynamicQuantizeLinear",
        str(x),
        [x],
        output_count=3,
        torch=lambda torch: lambda x: levels(torch, torch.quantize_per_tensor_dynamic(x, torch.quint8, False)),
        spot_check=check,
        # The scale depends on every element, so an input that is larger than the cache is read twice.
        traffic=lambda workload: 2 * x.nbytes + workload.output.nbytes,
    )
