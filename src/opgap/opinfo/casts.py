"""These operators change the element type: Cast, CastLike and BitCast."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.cast_reference import cast, is_undefined, target_of
from opgap.opinfo.core.broadcasting import elementwise_workload
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample, new_kernel_sample
from opgap.opinfo.core.sweeps import Draw, special_values
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, dtype, is_float, is_integer, limits, ones, type_number
from opgap.opinfo.core.workloads import SQUARE, Tensor, Workload, shape_text
from opgap.registry import dtypes
from opgap.registry.model import element_name
from opgap.registry.schemas import Schema


def _spelled_target(draw: Draw) -> int | str:
    return draw.types["T2"].upper() if draw.version == 1 else type_number(draw.types["T2"])


def _cast_sweep(draw: Draw) -> Sample:
    """The input has an odd number of values, which both types can hold."""
    if "string" in draw.types.values():  # The specification does not fix the text of a number.
        raise UndefinedError
    kinds = [dtype(name) for name in draw.types.values()]
    most = min([4, *(limits(kind).max for kind in kinds if is_integer(kind))])
    least = 1 if "float8e8m0" in draw.types.values() else 0  # That type has no zero.
    values = [value for value in (0, 1, 2, 4) if least <= value <= most]
    x = draw.cast(0, draw.rng.choice(values, (3, 5)))
    like = draw.cast(1, [1]) if len(draw.schema.inputs) > 1 else None
    return draw.node(x, like, to=_spelled_target(draw))


def _wide_cast_sweep(draw: Draw) -> Sample:
    """The first draw has only plain values. The others have limits, ties and attributes, as far as they are defined."""
    if not draw.number or "string" in draw.types.values():
        return _cast_sweep(draw)
    source, to = (dtypes.BY_NAME[draw.types[name]] for name in ("T1", "T2"))
    x = draw.array(0, draw.choice((3, 67), (4099,)), -500, 500)
    x[is_undefined(x, to)] = 1
    saturate = draw.number % 2 if to.name.startswith("float8") and source is not to else None
    round_mode = draw.choice("up", "down", "nearest") if to.name == "float8e8m0" else None
    return draw.node(x, to=_spelled_target(draw), saturate=saturate, round_mode=round_mode)


@hard_sweep(values=("limits", "wide", "ties"), saturate=(None, 0), round_mode=("up", "down", "nearest"))
def _hard_cast_sweep(draw: HardDraw, values: str, saturate: int | None, round_mode: str) -> Sample:
    """The values include both types' limits, and the ties of the target with their neighbours."""
    if "string" in draw.types.values():
        raise UndefinedError
    source, to = (dtypes.BY_NAME[draw.types[name]] for name in ("T1", "T2"))
    x = draw.values(0, [draw.choice(63, 64, 129)], values)
    if source.is_float and (to.is_float or to.is_integer):
        ends = special_values(to.dtype).astype(np.float64)
        ties = 1 + np.array([0.5, 0.5 + 2**-10, 1.5 - 2**-10, 1.5]) * (
            float(limits(to.dtype).eps) if to.is_float else 1
        )
        draw.sprinkle(x, draw.cast(0, [*ends[np.isfinite(ends)], *ties]))
    x[is_undefined(x, to)] = 1
    attributes: dict[str, Any] = {
        "saturate": saturate if to.name.startswith("float8") and source is not to else None,
        "round_mode": round_mode if to.name == "float8e8m0" else None,
    }
    return draw.node(x, draw.cast(1, [1]) if draw.has("target_type") else None, to=_spelled_target(draw), **attributes)


def _bit_cast_sweep(draw: Draw) -> Sample:
    """Random bits are cast to each type of their width in turn. Only 0 and 1 are valid in a bool."""
    source = dtypes.BY_NAME[draw.element()]
    allowed = (dtypes.BY_NAME.get(element_name(one)) for one in sorted(draw.schema.constraints["T2"]))
    alike = [one for one in allowed if one and one.bits == source.bits]
    to, shape = alike[(draw.number + alike.index(source)) % len(alike)], draw.shape()
    limit = 2 if "bool" in (to.name, source.name) else 2 ** min(to.bits, 8)
    octets = draw.rng.randint(0, limit, math.prod(shape) * source.dtype.itemsize).astype(np.uint8)
    return draw.node(octets.view(source.dtype).reshape(shape), to=to.number)


def _bit_cast(sample: Sample) -> list[Array]:
    (x,), to = sample.operands, dtypes.BY_NUMBER[sample.settings["to"]]
    if to.kind == "bool" and (x.view(np.uint8) > 1).any():
        raise UndefinedError
    return [x.view(to.dtype)]


def _bit_cast_samples(schema: Schema, element: str) -> dict[str, Sample]:
    bits = dtypes.BY_NAME[element].bits
    to = next(one for one in dtypes.STANDARD if one.is_integer and one.bits == bits and one.name != element)
    sample = partial(new_kernel_sample, schema, element, to=to.number)
    return {"": sample([1, 0, 1]), "empty": sample(ones(0, 3))}


def _cast_workload(source: str, to: str) -> Workload:
    return elementwise_workload(
        "Cast",
        Tensor(source, SQUARE),
        note=f"to {to}",
        attributes={"to": dtypes.BY_NUMPY_NAME[to].number},
        torch=lambda torch: lambda x: x.to(getattr(torch, to)),
    )


def _rounds_to_short_integer(sample: Sample) -> bool:
    to, x = target_of(sample), sample.operands[0]
    return bool(to.is_integer and to.is_packed and is_float(x.dtype) and (x.astype(np.float64) % 1).any())


_CAST_DISPUTES = [Dispute("the specification does not say how a fraction is rounded", _rounds_to_short_integer)]
_BIT_CAST_WORKLOAD = Workload(
    "BitCast",
    f"float32 to int32 {shape_text(SQUARE)} copied",
    [Tensor("float32", SQUARE)],
    {"to": type_number("int32")},
    opset=26,
    torch=lambda torch: lambda x: x.view(torch.int32).clone(),
)
_CAST_SAMPLES = [
    cpp_sample("Y = Cast <to = 6> (X)", [-2.75, -0.5, 0, 1.5, 100]),
    cpp_sample(
        "Y = Cast <to = 17, saturate = 1> (X)", [-1000, -0.5, 1.5, 448, 1000], name="saturate", reviews=[19, 24]
    ),
]
# The node cases of Cast and CastLike hold values that most other types leave undefined.
_cast = partial(
    OpInfo,
    accuracy=Accuracy.EXACT,
    sweep=_cast_sweep,
    draws=1,
    hard_sweep=replace(_hard_cast_sweep, most_for_a_type=3),
    retype_node_cases=False,
)

OPINFOS = [
    OpInfo(
        "BitCast",
        reference=_bit_cast,
        accuracy=Accuracy.COPY,
        sweep=_bit_cast_sweep,
        draws=10,
        workloads=[_BIT_CAST_WORKLOAD],
        new_kernel_samples=_bit_cast_samples,
    ),
    _cast(
        "Cast",
        reference=cast,
        disputes=_CAST_DISPUTES,
        sweep=_wide_cast_sweep,
        draws=3,
        workloads=[_cast_workload("float32", "float8_e4m3fnuz"), _cast_workload("float8_e4m3fn", "bfloat16")],
        cpp_samples=_CAST_SAMPLES,
    ),
    _cast("CastLike", reference=cast, disputes=_CAST_DISPUTES),
]
