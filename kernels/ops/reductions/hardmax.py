"""Plans Hardmax. templates/kernel/hardmax/planner.j2 does the same in C++."""

import math
from typing import NamedTuple

from opgap.kernels.layout import ceil_div
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.ops.movement.copying import contiguous
from opgap.kernels.planning import (
    PACK_BYTES,
    WARP,
    Kernel,
    Node,
    PlanBuilder,
    Tensor,
    compile_together,
    index_bits,
    normal_axes,
)
from opgap.kernels.structs import struct

_FILE = "reductions/hardmax.cu"
_THREADS = 256
_ONE_AXIS_SINCE = 13


class _Tuning(NamedTuple):
    min_loads: int
    """A thread is worth having if it makes this many loads. A part of a line needs four times as many."""
    enough_blocks: int
    """This many blocks fill the GPU, so lines are cut into parts only while there are fewer."""

    def team(self, loads: int, limit: int) -> int:
        """Return the number of threads, a power of two, that share this many loads."""
        return min(limit, 1 << (max(loads // self.min_loads, 1).bit_length() - 1))


_ROWS, _COLUMNS = _Tuning(2, 8192), _Tuning(4, 2048)


def plan_hardmax(node: Node, plan: PlanBuilder) -> None:
    x = node.inputs[0]
    (axis,) = normal_axes([node.attributes["axis"]], len(x.shape))
    y = plan.output(x.shape, x.dtype)
    if not y.size:
        return
    x, element = contiguous(plan, x), x.element.cuda
    outer = math.prod(x.shape[:axis])
    inner = math.prod(x.shape[axis + 1 :]) if node.version >= _ONE_AXIS_SINCE else 1
    length = x.size // (outer * inner)
    by_columns = (("HardmaxColumnsKernel", element, width) for width in (1, x.per_pack))
    rows, columns, wide_columns, finish = compile_together(
        _FILE, ("HardmaxRowsKernel", element), *by_columns, ("HardmaxFinishKernel", element)
    )
    if inner == 1:
        kernel, width, loads, tuning = rows, 1, length // x.per_pack, _ROWS
        team = tuning.team(loads, _THREADS)
    else:
        kernel, width = (columns, 1) if inner % x.per_pack or x.misalignment else (wide_columns, x.per_pack)
        loads, tuning = length, _COLUMNS
        # Neighbouring threads take neighbouring lines, up to a warp of them.
        team = tuning.team(loads, _THREADS // min(WARP, 1 << (inner // width - 1).bit_length()))
    blocks = ceil_div(outer * inner // width * team, _THREADS)
    part_length = ceil_div(length, max(1, min(tuning.enough_blocks // blocks, loads // (4 * team * tuning.min_loads))))
    parts, bits = ceil_div(length, part_length), index_bits(x.size + 8 * _THREADS * x.per_pack)
    maxima = plan.scratch(outer * inner * parts * PACK_BYTES) if parts > 1 else None

    def launch(kernel: Kernel, blocks: int, team: int, width: int, **inputs: Tensor) -> None:
        log_team, shared_bytes = team.bit_length() - 1, _THREADS * width * PACK_BYTES if team > 1 else 0
        params = struct(
            outer=outer, length=length, inner=inner, parts=parts, part_length=part_length, log_team=log_team
        )
        plan.launch(kernel, bits, blocks, _THREADS, shared_bytes, y=y, maxima=maxima, **inputs, plan=params)

    launch(kernel, blocks * parts, team, width, x=x)
    if maxima:
        team = _COLUMNS.team(parts, _THREADS)
        launch(finish, ceil_div(outer * inner * team, _THREADS), team, 1)


_BACKING = Backing("hardmax", (_FILE,))
OPERATORS = [Operator("Hardmax", plan_hardmax, [versions(1, 12), versions(13)], backing=_BACKING)]
