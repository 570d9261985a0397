"""These operators work on sequences and optionals. ONNX has no node case for most of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, FEW_SHAPES, HardDraw, Shape
from opgap.opinfo.core.hard_sweeps import HardSweep, hard_sweep
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, Value, converted, floats, int64s
from opgap.opinfo.slicing import parts_of, with_length

_ROWS = [floats([[1, 2, 3]]), floats([[4, 5, 6]]), floats([[7, 8, 9]])]
_EDGES = [
    edge_case("ConcatFromSequence", 11, "along_rows", [_ROWS], axis=-1),
    edge_case("ConcatFromSequence", 11, "new_axis", [_ROWS], axis=1, new_axis=1),
    edge_case("SequenceAt", 11, "from_the_back", [_ROWS, int64s(-1)]),
    edge_case("SequenceConstruct", 11, "three", _ROWS),
    edge_case("SequenceEmpty", 11, "plain", []),
    edge_case("SequenceErase", 11, "middle", [_ROWS, int64s(1)]),
    edge_case("SequenceLength", 11, "three", [_ROWS]),
]


_SIZES = (1, 2, 5)


def _tensors(draw: HardDraw, count: int, shape: Shape | None = None) -> list[Array]:
    """An operator that has no constraint for the elements gets floats."""
    shapes = [shape or draw.lengths(draw.choice("short", "least", "empty")) for _ in range(count)]
    return [np.asarray(converted(draw.rng.uniform(-8, 8, one), draw.types.get("T", "float"))) for one in shapes]


@hard_sweep(count=_SIZES, position=(None, "first", "last", "from the back", "first from the back"))
def _position_sweep(draw: HardDraw, count: int, position: str | None) -> Sample:
    """A tensor may also be inserted after the last."""
    inserted = _tensors(draw, 1) if draw.has("tensor") else []
    places = {"first": 0, "last": count - 1 + len(inserted), "from the back": -1, "first from the back": -count}
    is_omitted = position is None and draw.schema.inputs[-1].option == "optional"
    at = None if is_omitted else draw.cast(len(draw.schema.inputs) - 1, places.get(position or "", count // 2))
    return draw.node(_tensors(draw, count), *inserted, at)


def _at_position(sample: Sample) -> list[Value]:
    tensors, at = list(sample.operands[0]), sample.argument("position")
    if sample.op == "SequenceInsert":
        tensors.insert(len(tensors) if at is None else at.item(), sample.operands[1])
        return [tensors]
    taken = tensors.pop(-1 if at is None else at.item())
    return [taken if sample.op == "SequenceAt" else tensors]


@hard_sweep(count=_SIZES)
def _whole_sweep(draw: HardDraw, count: int) -> Sample:
    tensors = _tensors(draw, count)
    return draw.node(*tensors) if draw.schema.op == "SequenceConstruct" else draw.node(tensors)


@hard_sweep(shape=FEW_SHAPES, axis=AXES, count=_SIZES, new_axis=(None, 0, 1))
def _concat_sweep(draw: HardDraw, shape: str, axis: str, count: int, new_axis: int | None) -> Sample:
    lengths, along = draw.along(shape, axis)
    shapes = [lengths if new_axis else with_length(lengths, along, draw.integer(0, 3)) for _ in range(count)]
    named = draw.spelled(along + bool(new_axis and axis == "last"), len(lengths) + bool(new_axis))
    return draw.node([_tensors(draw, 1, one)[0] for one in shapes], axis=named, new_axis=new_axis)


@hard_sweep(shape=FEW_SHAPES, axis=(*AXES, None), split=(None, 1, 2, 200, "listed"), keepdims=(None, 0, 1))
def _split_sweep(draw: HardDraw, shape: str, axis: str | None, split: int | str | None, keepdims: int | None) -> Sample:
    lengths, along = draw.along(shape, axis or "first")
    if not lengths[along]:  # The specification does not say how many parts an empty axis has.
        lengths = (*with_length(lengths, along, 3), 0)
    parts = parts_of(draw, lengths[along], 3) if split == "listed" else split
    named = draw.spelled(along, len(lengths)) if axis else None
    return draw.node(
        draw.array(0, lengths), None if parts is None else draw.cast(1, parts), axis=named, keepdims=keepdims
    )


def _split(sample: Sample) -> list[Value]:
    (x, split), axis = sample.operands, sample.settings["axis"]
    step = 1 if split is None or split.ndim else split.item()
    parts = np.split(x, split.cumsum()[:-1] if np.ndim(split) else range(step, x.shape[axis], step), axis)
    return [[part.squeeze(axis) for part in parts] if split is None and not sample.settings["keepdims"] else parts]


@hard_sweep(shape=FEW_SHAPES)
def _optional_sweep(draw: HardDraw, shape: str) -> Sample:
    """Optional gives an optional tensor, and the other two take one."""
    (x,) = _tensors(draw, 1, draw.lengths(shape, 1))
    sample = draw.node(x).with_outputs([np.array(True) if draw.schema.op == "OptionalHasElement" else x])
    return replace(sample, optionals=frozenset(sample.node.output if draw.schema.op == "Optional" else sample.inputs))


def _record(op: str, sweep: HardSweep | None = None, **fields: Any) -> OpInfo:
    edges = [one for one in _EDGES if one.op == op]
    return OpInfo(op, accuracy=Accuracy.COPY, edge_cases=edges, hard_sweep=sweep and sweep.for_copies(), **fields)


OPINFOS = [
    _record("SequenceEmpty"),
    _record("ConcatFromSequence", _concat_sweep),
    _record("SplitToSequence", _split_sweep, reference=_split),
    *(_record(f"Sequence{name}", _whole_sweep) for name in ("Construct", "Length")),
    *(_record(f"Sequence{name}", _position_sweep, reference=_at_position) for name in ("At", "Erase", "Insert")),
    *(
        OpInfo(f"Optional{name}", accuracy=Accuracy.COPY, hard_sweep=replace(_optional_sweep, most_for_a_type=0))
        for name in ("", "GetElement", "HasElement")
    ),
]
