"""Plans Pad."""

from collections.abc import Iterable
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent, layout
from opgap.kernels.operators import Operator, versions
from opgap.kernels.planning import PACK_BYTES, Node, PlanBuilder, Tensor, compile_together, index_bits, normal_axes
from opgap.kernels.structs import Struct, array, struct, to_bits

_FILE = "movement/pad.cu"
_CONSTANT_INPUT = 2
_WRAP_SINCE = 19
_THREADS = 128
_PACKS = 2
_PARTS = 8
_SHORT_ROW_PACKS = 64


class _Axis(NamedTuple):
    """This is an axis of the input, after negative pads have cropped it."""

    length: int
    stride: int
    before: int = 0
    after: int = 0

    @property
    def outputs(self) -> int:
        return self.before + self.length + self.after


def plan_pad(node: Node, plan: PlanBuilder) -> None:
    x, mode = node.inputs[0], node.attributes["mode"]
    modes = ["constant", "reflect", "edge"]
    if node.version >= _WRAP_SINCE:
        modes.append("wrap")
    if mode not in modes:
        raise OpgapError(f"mode must be one of {', '.join(modes)}, not {mode!r}")
    pads, value = _pads(node), _constant(node)
    shape = tuple(length + sum(ends) for length, ends in zip(x.shape, pads, strict=True))
    if min(shape, default=0) < 0:
        raise OpgapError(f"the pads take more than shape {list(x.shape)} has, and leave {list(shape)}")
    y = plan.output(shape, x.dtype)
    if not y.size:
        return
    cropped = list(map(_cropped, x.shape, x.strides, pads))
    if all(axis.length for axis in cropped):
        axes = _merged(cropped, mode) or [_Axis(1, 1)]
        origin = sum(max(-before, 0) * stride for (before, _), stride in zip(pads, x.strides, strict=True))
    elif mode == "constant":
        axes, origin = [_Axis(0, 1, y.size)], 0
    else:
        raise OpgapError(f"mode {mode} cannot extend an axis that is empty, or that negative pads leave empty")
    _launch(node, plan, y, axes, origin, value)


def _launch(node: Node, plan: PlanBuilder, y: Tensor, axes: list[_Axis], origin: int, value: int) -> None:
    x, mode, count, outermost = node.inputs[0], node.attributes["mode"], y.size, axes[0]
    slices = ceil_div(outermost.outputs, _PARTS if outermost.outputs == outermost.length else 1)
    part_size = count // outermost.outputs * slices
    if y.is_packed:
        (kernel,) = compile_together(_FILE, ("PadSubByteKernel", y.element.bits))
        threads = y.element.byte_count(count)
    else:
        word = y.element.cuda_word
        packs, elements = compile_together(_FILE, ("PadPacksKernel", word, _PACKS), ("PadElementsKernel", word, _PARTS))
        by_packs = _suits_packs(axes[-1], y.per_pack, mode, count // part_size)
        kernel, threads = (packs, ceil_div(count, y.per_pack * _PACKS)) if by_packs else (elements, part_size)
    slack = _THREADS * _PACKS * PACK_BYTES + (part_size if part_size < count else 0)
    bits = index_bits(count + slack, x.span, *(3 * axis.outputs for axis in axes))
    params = struct(
        count=count,
        origin=origin,
        value_is_input=_CONSTANT_INPUT in node.inputs,
        value=array([value, value >> 64]),
        packing=(8 // x.element.bits).bit_length() - 1 if x.is_packed else 0,
        parts=ceil_div(count, part_size),
        part_size=part_size,
        part_stride=slices * outermost.stride,
        layout=layout([_pad_axis(axis, mode, bits) for axis in axes]),
    )
    blocks = ceil_div(threads, _THREADS)
    plan.launch(kernel, bits, blocks, _THREADS, y=y, x=x, value=node.inputs.get(_CONSTANT_INPUT), params=params)


def _suits_packs(row: _Axis, pack: int, mode: str, parts: int) -> bool:
    """A pack is slow where it meets the border, and in short rows every warp has such a pack."""
    is_costly = pack > 4 or row.outputs > 4 * row.length
    is_ragged = is_costly and parts > 4 and (row.before % pack or row.length % pack or row.after % pack)
    return row.outputs >= pack * (_SHORT_ROW_PACKS if is_ragged else 1) and not _period(row, mode)


def _pads(node: Node) -> list[tuple[int, int]]:
    """Return the pads at the two ends of every axis."""
    rank = len(node.inputs[0].shape)
    axes = normal_axes(node.integers("axes"), rank) if "axes" in node.host_inputs else range(rank)
    attribute = node.attributes.get("pads", node.attributes.get("paddings"))
    pads = node.integers("pads") if "pads" in node.host_inputs else attribute
    if len(pads) != 2 * len(axes):
        raise OpgapError(f"pads must be {2 * len(axes)} numbers, two for each axis, not {list(pads)}")
    named = {axis: (pads[k], pads[len(axes) + k]) for k, axis in enumerate(axes)}
    return [named.get(axis, (0, 0)) for axis in range(rank)]


def _constant(node: Node) -> int:
    """Return the bits of a constant that the host knows. One on the device is only checked."""
    on_host = node.host_inputs.get("constant_value")
    for shape in (each.shape for each in (node.inputs.get(_CONSTANT_INPUT), on_host) if each is not None):
        if any(length != 1 for length in shape):
            raise OpgapError(f"constant_value must be one element, not of shape {list(shape)}")
    if "value" in node.attributes:
        return to_bits(node.attributes["value"], node.inputs[0].dtype)
    return 0 if on_host is None else int.from_bytes(on_host.tobytes(), "little")


def _cropped(length: int, stride: int, pads: tuple[int, int]) -> _Axis:
    kept = max(length + sum(min(each, 0) for each in pads), 0)
    return _Axis(kept, stride, *(max(each, 0) for each in pads))


def _merged(axes: Iterable[_Axis], mode: str) -> list[_Axis]:
    """An axis without pads joins the one outside it, unless that one's border repeats or mirrors whole slices."""
    result: list[_Axis] = []
    for axis in (axis for axis in axes if axis.outputs > 1):
        outer = result[-1] if result else None
        if (
            outer
            and axis.outputs == axis.length
            and (outer.stride == axis.length * axis.stride or outer.length == 1)
            and (outer.outputs == outer.length or mode in ("constant", "wrap"))
        ):
            result[-1] = _Axis(outer.length * axis.length, axis.stride, *(each * axis.length for each in outer[2:]))
        else:
            result.append(axis)
    return result


def _period(axis: _Axis, mode: str) -> int:
    """Say after how many elements the border repeats, or return 0 if it ends before one reflection or turn does."""
    longest = max(axis.before, axis.after)
    if mode == "reflect" and longest >= axis.length:
        return 2 * axis.length - 2
    return axis.length if mode == "wrap" and longest > axis.length else 0


def _pad_axis(axis: _Axis, mode: str, bits: int) -> Struct:
    n, period = axis.length, _period(axis, mode)
    mirror = -1 if n > 1 else 0  # A single element reflects to itself.
    rules = {"constant": (0, -1, -1), "edge": (0, 0, n - 1), "reflect": (mirror, 0, 2 * n - 2), "wrap": (1, n, -n)}
    slope, below, above = rules[mode]
    return struct(
        extent=extent(axis.outputs, bits),
        period=extent(period or 1, bits),
        before=axis.before,
        length=n,
        stride=axis.stride,
        slope=slope,
        below=below,
        above=above,
        lead=ceil_div(axis.before, period) * period if period else -1,
    )


OPERATORS = [
    Operator(
        "Pad", plan_pad, [versions(1, 24), versions(25)], host_inputs={"pads", "axes"}, scalar_inputs={"constant_value"}
    )
]
