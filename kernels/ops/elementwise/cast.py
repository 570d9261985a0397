"""Plans Cast, and conversions for other planners."""

import math
from typing import Any

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.layout import ceil_div
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import PACK_BYTES, Node, PlanBuilder, Tensor, compile_together, index_bits
from opgap.kernels.structs import Struct, struct
from opgap.registry import dtypes
from opgap.registry.dtypes import ElementType

_FILE = "elementwise/cast.cu"
_PACKETS_PER_THREAD = 4
_SATURATES_INFINITY_SINCE = 24
"""Before this version, infinity becomes NaN in a FNUZ type even if `saturate` is set."""
_INCREMENTS = {"up": 2**23 - 1, "down": 0, "nearest": 2**22}
"""Each `round_mode` adds this much to the 23 bits of a float's fraction, and then drops them."""


def plan_cast(node: Node, plan: PlanBuilder) -> None:
    x, saturates = node.inputs[0], bool(node.attributes.get("saturate", 1))
    round_mode = node.choice("round_mode", _INCREMENTS) or "up"
    members = _members(saturates, saturates and node.version >= _SATURATES_INFINITY_SINCE, round_mode)
    _launch(plan, plan.output(x.shape, _target(node)), x, members)


def convert(plan: PlanBuilder, target: Tensor, source: Tensor) -> Tensor:
    """Fill and return `target` as Cast does by default. It has the source's shape, and is contiguous and aligned."""
    _launch(plan, target, source, _members(saturates=True, saturates_infinity=True, round_mode="up"))
    return target


def _target(node: Node) -> np.dtype[Any]:
    """Version 1 names the type, and the later ones give its number."""
    to = node.attributes["to"]
    if isinstance(to, str) and to not in map(str.upper, dtypes.BY_NAME):
        raise OpgapError(f"to {to!r} is not the name of an element type, such as 'FLOAT'")
    element = dtypes.of(dtypes.BY_NAME[to.lower()].dtype if isinstance(to, str) else node.dtype("to"))
    if element.kind == "string":
        raise UnsupportedError("tensor(string) is unsupported; the cupy provider registers no kernel for it")
    return element.dtype


def _members(saturates: bool, saturates_infinity: bool, round_mode: str) -> Struct:
    return struct(
        saturates=np.uint32(saturates),
        saturates_infinity=np.uint32(saturates_infinity),
        increment=np.uint32(_INCREMENTS[round_mode]),
    )


def _launch(plan: PlanBuilder, y: Tensor, x: Tensor, members: Struct) -> None:
    op = f"CastOp<{_format(x.element)}, {_format(y.element)}>"
    if not (x.is_packed or y.is_packed):
        loop.launch(plan, _FILE, op, y, x, members=members)
    elif y.size:
        x_bits, y_bits = (one.element.bits if one.is_packed else 8 * one.dtype.itemsize for one in (x, y))
        per_packet = max(PACK_BYTES // max(x.dtype.itemsize, y.dtype.itemsize), 8 // math.gcd(8, x_bits, y_bits))
        (kernel,) = compile_together(_FILE, ("PackedCastKernel", op, y_bits, x_bits, per_packet, _PACKETS_PER_THREAD))
        per_block = loop.THREADS * _PACKETS_PER_THREAD * per_packet
        bits, blocks = index_bits(y.size + per_block), ceil_div(y.size, per_block)
        source = contiguous(plan, _as_bytes(x) if x.is_packed else x, aligned=True)
        params = struct(x_bits=x.size * x_bits, y_bits=y.size * y_bits, op=members)
        plan.launch(kernel, bits, blocks, loop.THREADS, y=y, x=source, params=params)


def _format(element: ElementType) -> str:
    kind = "Standard" if element in dtypes.STANDARD else "ShortFloat" if element.is_float else "ShortInteger"
    return f"{kind}<{element.cuda}>"


def _as_bytes(x: Tensor) -> Tensor:
    return Tensor(x.slot, np.dtype(np.uint8), (x.element.byte_count(x.size),), (1,), x.misalignment)


OPERATORS = [Operator("Cast", plan_cast, [versions(1, 27), versions(28)])]
