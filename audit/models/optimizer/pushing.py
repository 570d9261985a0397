"""For each operator, how a Transpose before a node becomes one after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opgap.audit.meaning import REDUCTIONS
from opgap.audit.models.graph import GraphNode, Value
from opgap.audit.models.optimizer import constants
from opgap.audit.models.optimizer.constants import axes_of, lengths, rank
from opgap.audit.models.optimizer.releases import Feature
from opgap.audit.models.optimizer.shapes import UNARY
from opgap.audit.models.optimizer.transposing import (
    CANCELLED,
    Perm,
    Transposer,
    composed,
    inverse,
    perm_of,
    unsqueezed,
)


@dataclass
class Push:
    """One attempt to move `transpose`, whose permutation is `perm`, past `node`."""

    tool: Transposer
    transpose: GraphNode
    node: GraphNode
    perm: Perm
    positions: Sequence[int]
    """The inputs that have to be transposed along."""

    def finish(self, after: Perm | None = None) -> None:
        for position in self.positions:
            self.tool.transpose_input(self.node, position, inverse(self.perm))
        self.tool.transpose_outputs(self.node, self.perm if after is None else after)

    def moved(self, axes: Sequence[int] | None) -> list[int] | None:
        """Where these axes are before the Transpose, if they are valid."""
        dims = len(self.perm)
        if axes is None or not all(-dims <= axis < dims for axis in axes):
            return None
        found = [self.perm[axis] for axis in axes]
        return found if len(set(found)) == len(found) else None

    def without(self, axes: Sequence[int]) -> Perm:
        """The permutation once these axes of the untransposed input are gone."""
        kept = [axis for axis in range(len(self.perm)) if axis not in axes]
        return tuple(kept.index(axis) for axis in self.perm if axis in kept)

    def set(self, **attributes: int | Sequence[int] | None) -> None:
        self.tool.editor.session.set_attributes(self.node, **attributes)

    def set_axes(self, axes: Sequence[int], position: int = 1) -> None:
        assert self.node.schema
        if "axes" in self.node.schema.attributes:
            self.set(axes=axes)
            return
        kind = self.node.types[0][1] if self.node.op == "Slice" else None
        value = constants.from_array(np.array(axes, constants.numpy_type(kind or "tensor(int64)")))
        self.tool.editor.set_input(self.node, position, value)


def _broadcasting(push: Push) -> None:
    ranks = [rank(push.node.inputs[position]) for position in push.positions]
    if all(dims is not None and dims <= len(push.perm) for dims in ranks):
        for position, dims in zip(push.positions, ranks, strict=True):
            if missing := len(push.perm) - (dims or 0):
                push.tool.unsqueeze_input(push.node, position, missing)
        push.finish()


def _with_axis(default: int) -> Callable[[Push], None]:
    def handle(push: Push) -> None:
        if axes := push.moved([push.node.integer("axis", default)]):
            push.set(axis=axes[0])
            push.finish()

    return handle


def _softmax(push: Push) -> None:
    if (push.node.version or 0) >= 13:
        _with_axis(-1)(push)
    elif push.moved([axis := push.node.integer("axis", 1)]) and sorted(push.perm[:axis]) == sorted(push.perm)[:axis]:
        push.finish()  # The older versions flatten all axes from `axis` on, so none may cross it.


def _quantizing(push: Push) -> None:
    (Push.finish if rank(push.node.inputs[1]) == 0 or push.node.version == 10 else _with_axis(1))(push)


def _shape(push: Push) -> None:
    node, editor = push.node, push.tool.editor
    order = push.perm[node.integer("start", 0) : node.integer("end", len(push.perm))]
    result, whole = node.outputs[0], Value("tensor(int64)", shape=(len(push.perm),))
    push.set(start=None, end=None)
    push.finish(())
    editor.set_output(node, 0, whole)
    editor.add("Gather", [whole, constants.from_integers(order)], result, node, push.tool.why)


def _pad(push: Push) -> None:
    back = inverse(push.perm)
    order = [*back, *(axis + len(back) for axis in back)]
    if push.node.input(1):
        push.tool.permute_input(push.node, 1, order)
    elif len(pads := push.node.integers("pads") or []) == len(order):
        push.set(pads=[pads[index] for index in order])
    else:
        return
    push.finish()


def _tile(push: Push) -> None:
    push.tool.permute_input(push.node, 1, inverse(push.perm))
    push.finish()


def _reduction(push: Push) -> None:
    node, keeps = push.node, push.node.integer("keepdims", 1)
    axes = axes_of(node)
    if axes is None and node.input(1):
        return
    if not axes:
        push.finish(None if keeps or node.integer("noop_with_empty_axes", 0) else ())
    elif moved := push.moved(axes):
        push.set_axes(sorted(moved))
        push.finish(None if keeps else push.without(moved))


def _arg_extreme(push: Push) -> None:
    if moved := push.moved([push.node.integer("axis", 0)]):
        push.set(axis=moved[0])
        push.finish(None if push.node.integer("keepdims", 1) else push.without(moved))


def _squeeze(push: Push) -> None:
    if (moved := push.moved(axes_of(push.node))) is not None:
        push.set_axes(sorted(moved))
        push.finish(push.without(moved))


def _unsqueeze(push: Push) -> None:
    axes = axes_of(push.node)
    dims = len(push.perm) + len(axes or ())
    if axes and all(-dims <= axis < dims for axis in axes) and len({axis % dims for axis in axes}) == len(axes):
        push.tool.transpose_input(push.node, 0, inverse(push.perm))
        push.tool.transpose_outputs(push.node, unsqueezed(push.perm, [axis % dims for axis in axes]), only_first=True)


def _slice(push: Push) -> None:
    node = push.node
    axes: Sequence[int] | None = axes_of(node, 3)
    if axes is None and not node.input(3):
        starts = lengths(node.input(1)) if node.input(1) else [len(node.integers("starts") or ())]
        axes = range(starts[0]) if starts and len(starts) == 1 and starts[0] <= len(push.perm) else None
    if (moved := push.moved(axes)) is not None:
        push.set_axes(moved, 3)
        push.finish()


def _gather(push: Push) -> None:
    index, moved = push.node.inputs[1], push.moved([push.node.integer("axis", 0)])
    if moved and index and index.is_constant and rank(index) == 0:
        push.set(axis=moved[0])
        push.finish(push.without(moved))


def _transpose(push: Push) -> None:
    if (perm := perm_of(push.node)) and len(perm) == len(push.perm):
        _merge(push, perm)


def _merge(push: Push, second: Perm) -> None:
    """The node transposes by `second`, so the two become one, or cancel."""
    node, tool, editor = push.node, push.tool, push.tool.editor
    data, result = push.transpose.inputs[0], node.outputs[0]
    assert data
    if second != inverse(push.perm) and node.op == "Transpose":
        editor.set_input(node, 0, data)
        push.set(perm=composed(push.perm, second))
    else:
        editor.remove(node, CANCELLED)
        if second != inverse(push.perm):
            tool.add(data, composed(push.perm, second), node, result)
        elif editor.is_private(result):
            editor.replace(result, data)
        elif editor.producer(data) and editor.is_private(data):
            editor.take_over(data, result)
        else:
            editor.add("Identity", [data], result, node, "in place of two Transposes that cancel")
    tool.drop_if_unused(push.transpose)


def _reshape(push: Push) -> None:
    node = push.node
    before, after, wanted = lengths(node.inputs[0]), lengths(node.outputs[0]), node.input(1)
    if before is None or not after or not wanted or not wanted.is_constant or len(before) != len(push.perm):
        return
    if len(after) == len(before):
        if perm := _as_transposition(before, after):
            _merge(push, perm)
    elif push.tool.editor.session.has(Feature.TRANSPOSES_SPLITTING_RESHAPE) and (groups := _split_axes(before, after)):
        order = tuple(axis for source in inverse(push.perm) for axis in groups[source])
        push.tool.editor.set_input(node, 0, push.transpose.inputs[0])
        push.tool.editor.set_input(node, 1, constants.from_integers([after[axis] for axis in order]))
        if order != tuple(range(len(order))):
            push.tool.transpose_outputs(node, inverse(order))
        push.tool.drop_if_unused(push.transpose)


def _as_transposition(before: list[int], after: list[int]) -> Perm | None:
    """The permutation of a Reshape that only moves axes of length 1."""
    if [one for one in before if one != 1] != [one for one in after if one != 1]:
        return None
    free = list(range(len(before)))
    return tuple(free.pop(next(i for i, axis in enumerate(free) if before[axis] == length)) for length in after)


def _split_axes(before: list[int], after: list[int]) -> list[range] | None:
    """The new axes that each old one becomes, for a Reshape that only splits axes."""
    groups, end = [], 0
    for length in before if len(after) > len(before) and 0 not in after else ():
        start, product = end, 1
        while end < len(after) and (end == start or product < length):
            product, end = product * after[end], end + 1
        if product != length or end == start:
            return None
        groups.append(range(start, end))
    return groups if end == len(after) else None


def _first(node: GraphNode) -> Sequence[int]:
    return (0,)


def _all(node: GraphNode) -> Sequence[int]:
    return range(len(node.inputs))


def _not_scalars(node: GraphNode) -> Sequence[int]:
    return [position for position, value in enumerate(node.inputs) if rank(value) != 0]


@dataclass(frozen=True)
class Handler:
    push: Callable[[Push], None]
    positions: Callable[[GraphNode], Sequence[int]] = _first
    transposes_outputs: bool = True
    needs: Feature | None = None


_BROADCASTING = """Add And BitShift Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu
Sub Sum Where Xor"""
HANDLERS = {
    **dict.fromkeys(UNARY, Handler(Push.finish)),
    **dict.fromkeys(_BROADCASTING.split(), Handler(_broadcasting, _not_scalars)),
    **dict.fromkeys(REDUCTIONS.split(), Handler(_reduction)),
    **dict.fromkeys(("ArgMax", "ArgMin"), Handler(_arg_extreme)),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), Handler(_softmax)),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), Handler(_quantizing)),
    # The optimizer counts on passing these two, and does so only once the CPU has them.
    **dict.fromkeys(("MaxPool", "Resize"), Handler(lambda push: None)),
    "Concat": Handler(_with_axis(1), _all),
    **dict.fromkeys(("Elu", "FastGelu", "QuickGelu"), Handler(Push.finish, needs=Feature.TRANSPOSES_ELU)),
    "Gather": Handler(_gather, needs=Feature.TRANSPOSES_GATHER),
    "Gelu": Handler(Push.finish, needs=Feature.TRANSPOSES_GELU),
    "Pad": Handler(_pad),
    "Reshape": Handler(_reshape, transposes_outputs=False),
    "Shape": Handler(_shape, transposes_outputs=False),
    "Slice": Handler(_slice),
    "Split": Handler(_with_axis(0)),
    "Squeeze": Handler(_squeeze),
    "Tile": Handler(_tile),
    "Transpose": Handler(_transpose, transposes_outputs=False),
    "Unsqueeze": Handler(_unsqueeze),
}
