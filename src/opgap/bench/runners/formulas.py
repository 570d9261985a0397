"""The operators other than Resize as array expressions, which read the same in PyTorch and CuPy.

uint4 is held as flat bytes. Whatever depends only on the workload is worked out before the expression runs.
"""

from collections.abc import Callable
from typing import Any

from opgap.bench.nodes import Workload, limits
from opgap.bench.tensors import Shape
from opgap.kernels import UnsupportedError

Formula = Callable[..., Any]
Cast = Callable[[Any, str], Any]


def formula(workload: Workload, xp: Any, cast: Cast) -> Formula:
    """`xp` is the library, and `cast` converts one of its arrays to a named type."""
    target = workload.output.type
    if workload.op == "Round":
        return lambda x: cast(xp.round(x), target)  # CuPy widens bfloat16.
    if workload.op == "Equal":
        return lambda a, b: a == b
    if not workload.op.endswith("uantizeLinear"):
        raise UnsupportedError("it has no such operator")
    grouped, spread = _broadcast_shapes(workload)
    real, narrow = workload.inputs[1].type, workload.inputs[2]
    packed, floating, (low, high) = narrow.packed, narrow.floating, limits(narrow)
    # Equivalent shapes; torch.compile is faster with the first when blocks lie along the last axis.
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


def _broadcast_shapes(workload: Workload) -> tuple[Shape, Shape]:
    """Shapes in which the data and the scale broadcast."""
    shape, axis, block = workload.output.shape, workload.attributes.get("axis"), workload.attributes.get("block_size")
    if axis is None:
        return shape, ()
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if block:
        return (*before, length // block, block, *after), (*before, length // block, 1, *after)
    return shape, (length, *(1 for _ in after))
