"""This is the record of Pad."""

from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, floats, int64s
from opgap.opinfo.core.workloads import Shape, Tensor, Workload, functional

_WRAP_SINCE = 19
_TORCH_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def _sweep(draw: Draw) -> Sample:
    """The modes take turns. The last two draws also crop, and pad by more than the length."""
    modes = [mode for mode in _TORCH_MODES if mode != "wrap" or draw.version >= _WRAP_SINCE]
    is_extreme = draw.number >= 4
    mode = draw.choice(*modes) if is_extreme else modes[draw.number % len(modes)]
    shape = [draw.integer(2, 5) for _ in range(draw.integer(0, 3))] + [draw.choice(2, 3, 16, 21, 67)]
    if mode == "constant" and draw.choice(True, False, False, False):
        shape[draw.axis(len(shape))] = 0
    named = len(draw.schema.inputs) > 3 and draw.choice(True, False)
    axes = draw.rng.permutation(len(shape))[: draw.integer(1, len(shape))] if named else np.arange(len(shape))

    def ends(length: int) -> list[int]:
        least = -(max(length - 1, 0) // 2) if is_extreme and draw.version > 1 else 0
        most = min(3 * length, 12) if is_extreme else min(max(length - 1, 1), 5)
        return [draw.integer(least, most), draw.integer(least, most)] if draw.choice(True, True, False) else [0, 0]

    pads = np.transpose([ends(shape[axis]) for axis in axes]).ravel().tolist()
    x = draw.array(0, shape)
    if len(draw.schema.inputs) == 1:
        return draw.node(x, mode=mode, pads=pads, paddings=pads, value=draw.maybe(-1.5))
    value = draw.maybe(draw.array(0, (), special=False)) if mode == "constant" else None
    given = np.array([axis - draw.choice(0, len(shape)) for axis in axes], draw.element(3)) if named else None
    return draw.node(x, int64s(pads), value, given, mode=mode)


@hard_sweep(
    shape=("short", "over", "deep", Apart("least"), Apart("empty")),
    mode=(None, *_TORCH_MODES),
    pads=("both", "start", "end", "outer", "inner", "cropping", "none", Apart("long"), Apart("cropping all")),
    names_axes=(False, True),
    has_value=(False, True),
)
def _hard_sweep(draw: HardDraw, shape: str, mode: str | None, pads: str, names_axes: bool, has_value: bool) -> Sample:
    """Only a constant can pad an empty axis."""
    x, names_axes = draw.array(0, draw.lengths(shape, 1, 5)), names_axes and draw.has("axes")
    mode = "edge" if mode == "wrap" and draw.version < _WRAP_SINCE else mode
    mode = None if pads == "cropping all" and mode != "constant" else mode
    axes = draw.some_axes(x.ndim) if names_axes else list(range(x.ndim))

    def amount(axis: int, side: str) -> int:
        length, is_inner = x.shape[axis], axis == x.ndim - 1
        is_idle = pads in ("none", "inner" if not is_inner else "outer", "end" if side == "start" else "start")
        if is_idle or (not length and mode not in (None, "constant")):
            return 0
        crop = -((length - 1) // 3) if pads == "cropping" and length and draw.version > 1 else 0
        most = 2 * length + 1 if pads == "long" and is_inner else length - 1 + 2 * crop if mode == "reflect" else 2
        return draw.choice(crop, *[min(most, 12 if is_inner else 2)] * 2, min(most, 1))

    amounts = [amount(axis, side) for side in ("start", "end") for axis in axes]
    if pads == "cropping all" and draw.version > 1:
        place = draw.integer(0, len(axes) - 1)
        amounts[place :: len(axes)] = draw.shuffled([-x.shape[axes[place]], draw.integer(1, 3)])
    if len(draw.schema.inputs) == 1:
        return draw.node(x, mode=mode, pads=amounts, paddings=amounts, value=-1.5 if has_value else None)
    value = draw.values(0, (), draw.choice("limits", "wide")) if has_value else None
    named = draw.cast(3, [draw.spelled(axis, x.ndim) for axis in axes]) if names_axes else None
    return draw.node(x, int64s(amounts), value, named, mode=mode)


def _pads_by_axis(sample: Sample) -> Array:
    """Returns a row for each axis of the data, with the pads before and after."""
    axes, ends = sample.argument("axes"), np.zeros((sample.operands[0].ndim, 2), np.int64)
    pads = sample.argument("paddings" if "paddings" in sample.settings else "pads")
    ends[slice(None) if axes is None else axes] = np.reshape(() if pads is None else pads, (2, -1)).T
    return ends


def _reference(sample: Sample) -> list[Array]:
    """Negative pads crop first. The indices of the elements are padded, so that every type is treated alike."""
    x, value = sample.operands[0], sample.argument("constant_value")
    settings, ends = sample.settings, _pads_by_axis(sample)
    if value is None:
        if x.dtype.name == "float8_e8m0fnu" and settings["mode"] == "constant":  # It has no zero.
            raise UndefinedError
        value = np.array("" if x.dtype.kind == "O" else settings.get("value", 0)).astype(x.dtype)
    indices: Any = np.arange(1, x.size + 1).reshape(x.shape)
    kept = indices[*(slice(-min(a, 0), max(n + min(b, 0), 0)) for n, (a, b) in zip(x.shape, ends, strict=True))]
    if (ends.clip(max=0).sum(1) < np.negative(x.shape)).any():  # The crop eats into the other end's pad.
        return [np.full(x.shape + ends.sum(1), value.ravel()[0], x.dtype)]
    return [np.concatenate([value.ravel(), x.ravel()])[np.pad(kept, ends.clip(0), settings["mode"])]]


def _reflects_twice(sample: Sample) -> bool:
    """Tells whether a pad is at least as long as what the negative pads leave of its axis."""
    shape, ends = sample.operands[0].shape, _pads_by_axis(sample)
    return sample.settings["mode"] == "reflect" and bool((ends.max(1) >= shape + ends.clip(max=0).sum(1)).any())


def _edge_case(name: str, mode: str, pads: list[int], y: list[int]) -> Sample:
    return edge_case("Pad", 19, name, [floats([1, 2, 3, 4]), int64s(pads)], floats(y), mode=mode)


def _workload(mode: str, type: str, shape: Shape, by: int) -> Workload:
    x, pads, torch = Tensor(type, shape), int64s([0, 0, by, by] * 2), functional("pad", [by] * 4, _TORCH_MODES[mode])
    return Workload("Pad", f"{mode} {x} by {by}", [x], {"mode": mode}, constants={1: pads}, torch=torch)


_INPUTS = [[1, 2, 3], [4, 5, 6]], int64s([0, 2, 1, 1])

OPINFOS = [
    OpInfo(
        "Pad",
        reference=_reference,
        accuracy=Accuracy.COPY,
        disputes=[
            Dispute(
                "numpy.pad reflects again at the far end, but onnx 1.24 refuses", _reflects_twice, allows_errors=True
            )
        ],
        sweep=_sweep,
        hard_sweep=_hard_sweep.for_copies(),
        edge_cases=[
            _edge_case("wrap_longer_than_the_input", "wrap", [6, 5], [3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1]),
            _edge_case("wrap_after_cropping", "wrap", [-1, 2], [2, 3, 4, 2, 3]),
            _edge_case("reflect_after_cropping", "reflect", [2, -1], [3, 2, 1, 2, 3]),
            _edge_case("crop_to_nothing", "constant", [-1, -3], []),
        ],
        workloads=[
            _workload("constant", "float32", (64, 64, 112, 112), 1),
            _workload("reflect", "float16", (16, 64, 256, 256), 3),
            _workload("wrap", "float32", (16, 32, 181, 360), 2),
        ],
        cpp_samples=[
            cpp_sample("output = Pad (data, pads)", *_INPUTS),
            cpp_sample('output = Pad <mode = "wrap"> (data, pads)', *_INPUTS, name="wrap", reviews=[19]),
        ],
    )
]
