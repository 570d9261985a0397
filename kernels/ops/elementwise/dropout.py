"""Plans Dropout."""

import math
from enum import IntEnum
from typing import Any

import ml_dtypes
import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import strided_layout
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.ops.movement.copying import copy
from opgap.kernels.plan import Slot
from opgap.kernels.planning import Node, PlanBuilder, compile_together
from opgap.kernels.structs import Struct, struct, to_bits

_BOOL_MASK_SINCE = 10
_DEFAULT_RATIO = 0.5
_TABLE_BYTES = 512


class _MaskKind(IntEnum):
    NO_MASK = 0
    BOOLS = 1
    NUMBERS = 2


def plan_dropout(node: Node, plan: PlanBuilder) -> None:
    x, ratio = node.inputs[0], _dropped_share(node)
    y, mask, kind = plan.output(x.shape, x.dtype), None, _MaskKind.NO_MASK
    if node.output_count > 1:
        kind = _MaskKind.BOOLS if node.version >= _BOOL_MASK_SINCE else _MaskKind.NUMBERS
        mask = plan.output(x.shape, np.dtype(bool) if kind is _MaskKind.BOOLS else x.dtype)
    if not y.size or not (ratio or mask):
        copy(plan, y, x)
        return

    (bits, blocks), scale, is_float8 = loop.grid(y, [x]), 1 / (1 - ratio), x.dtype.itemsize == 1
    params = struct(
        count=y.size,
        layout=strided_layout(x.shape, x.strides, bits),
        mask=kind,
        one=to_bits(1, x.dtype),
        threshold=min(math.ceil(ratio * 2**32), 2**32 - 1),
        scale=np.float64(scale),
        table=_float8_table(x.dtype, scale) if is_float8 else bytes(_TABLE_BYTES),
    )
    element, shared_bytes = (x.element.cuda_word, _TABLE_BYTES) if is_float8 else (x.element.cuda, 0)
    (kernel,) = compile_together(
        "elementwise/dropout.cu", ("DropoutKernel", element, x.per_pack, loop.PACKS_PER_THREAD)
    )
    seed = _seed(node.attributes.get("seed") if ratio else 0)
    plan.launch(kernel, bits, blocks, loop.THREADS, shared_bytes, y=y, mask=mask, x=x, seed=seed, params=params)


def _seed(given: int | None) -> Slot | Struct:
    return (
        Slot("seed") if given is None else struct(low=np.uint32(given % 2**32), high=np.uint32((given >> 32) % 2**32))
    )


def _scalar(node: Node, name: str, default: float) -> float:
    value = node.host_inputs.get(name, np.array(default))
    if value.size != 1:
        raise OpgapError(f"{name} must be one value, not of shape {list(value.shape)}")
    return float(value.item())


def _dropped_share(node: Node) -> float:
    """Outside training nothing is dropped, whatever the ratio."""
    if "is_test" in node.attributes:
        is_training, ratio = not node.attributes["is_test"], float(node.attributes["ratio"])
    else:
        is_training, ratio = bool(_scalar(node, "training_mode", False)), _scalar(node, "ratio", _DEFAULT_RATIO)
    if is_training and not 0 <= ratio < 1:
        raise OpgapError(f"ratio must lie in [0, 1), not {ratio}")
    return ratio if is_training else 0


@np.errstate(invalid="ignore")
def _float8_table(dtype: np.dtype[Any], scale: float) -> bytes:
    """List what each code becomes when it is dropped, and then when it is kept. Finite values saturate."""
    values = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float64)
    limit = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    kept = np.where(np.isfinite(values), (values * scale).clip(-limit, limit), values)
    return np.concatenate([values * 0, kept]).astype(dtype).tobytes()


OPERATORS = [Operator("Dropout", plan_dropout, [versions(1, 21), versions(22)], host_inputs={"ratio", "training_mode"})]
