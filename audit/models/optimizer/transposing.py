"""Transposes one argument of a node, in the cheapest way that the runtime's transpose optimizer finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opgap.audit.models.graph import Dims, GraphNode, Value
from opgap.audit.models.optimizer import constants, quantization
from opgap.audit.models.optimizer.constants import axes_of, rank
from opgap.audit.models.optimizer.editor import Editor
from opgap.audit.models.optimizer.quantization import DQ, is_scalar

Perm = tuple[int, ...]
CANCELLED = "drops it, as it can move or cancel that transposition"


def perm_of(node: GraphNode | None) -> Perm | None:
    """The permutation of a Transpose, if it states a valid one."""
    perm = node.integers("perm") if node else None
    return tuple(perm) if perm and sorted(perm) == list(range(len(perm))) else None


def inverse(perm: Perm) -> Perm:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def composed(first: Perm, second: Perm) -> Perm:
    return tuple([first[axis] for axis in second])


def channels_last(dims: int) -> Perm:
    return (0, *range(2, dims), 1)


def unsqueezed(perm: Perm, axes: Sequence[int]) -> Perm:
    """The same permutation for a tensor with new axes, which stay where they are."""
    old = [axis for axis in range(len(perm) + len(axes)) if axis not in axes]
    moved = dict(zip(old, (old[axis] for axis in perm), strict=True))
    return tuple(moved.get(axis, axis) for axis in range(len(perm) + len(axes)))


def _permuted(shape: Dims | None, perm: Perm) -> Dims | None:
    return tuple([shape[axis] for axis in perm]) if shape is not None and len(shape) == len(perm) else None


def _like(value: Value, shape: Dims | None) -> Value:
    return Value(value.type, shape=shape, vague=value.vague)


@dataclass
class Transposer:
    editor: Editor
    why: str
    """This completes "a default session adds it"."""

    def source(self, value: Value | None) -> tuple[GraphNode, Perm] | None:
        """The Transpose that gives the value, with its permutation."""
        node = value.producer if value else None
        if node is None or node.op != "Transpose" or not self.editor.producer(value) or node.schema is None:
            return None
        return (node, perm) if (perm := perm_of(node)) else None

    def add(self, value: Value, perm: Perm, origin: GraphNode, result: Value | None = None) -> Value:
        result = result or _like(value, _permuted(value.shape, perm))
        self.editor.add("Transpose", [value], result, origin, self.why, perm=perm)
        return result

    def drop_if_unused(self, node: GraphNode) -> None:
        if node in self.editor.nodes and not self.editor.fan_out(node) and not self.editor.is_result(node):
            self.editor.remove(node, CANCELLED)

    def dequantizer(self, value: Value | None) -> GraphNode | None:
        """The DequantizeLinear that gives the value, if the optimizer can look past it."""
        node = self.editor.producer(value, DQ)
        if node is None or is_scalar(node.inputs[1]):
            return node
        is_known = rank(node.inputs[1]) is not None and rank(node.inputs[0])
        return node if is_known and not node.integer("block_size", 0) else None

    def weight_behind(self, value: Value | None) -> GraphNode | None:
        """The DequantizeLinear, if the value is a quantized constant that has no other reader."""
        node = self.dequantizer(value)
        packed = node.inputs[0] if node else None
        is_weight = packed and packed.is_constant and self.editor.is_private(packed)
        return node if is_weight and self.editor.uses(value) == 1 and self.editor.is_private(value) else None

    def _own_constant(self, node: GraphNode, position: int) -> tuple[GraphNode, int, Value] | None:
        """The constant that the optimizer may change in place for this input, with the edge that reads it."""
        if unpacking := self.weight_behind(node.inputs[position]):
            node, position = unpacking, 0
        value = node.inputs[position]
        is_own = value and value.is_constant and value not in self.editor.outer and self.editor.is_private(value)
        return (node, position, value) if value and is_own else None

    def _feed(self, node: GraphNode, position: int, value: Value, reader: GraphNode, axes: Sequence[int]) -> None:
        """Gives `node` a new input. If it only dequantizes that for `reader`, its axis a becomes axes[a]."""
        self.editor.set_input(node, position, value)
        if node is not reader and node.outputs[0]:
            node.outputs[0].shape = value.shape
            if not is_scalar(node.inputs[1]) and axes:
                self.editor.session.set_attributes(node, axis=axes[node.integer("axis", 1) % len(axes)])

    def transpose_input(self, node: GraphNode, position: int, perm: Perm) -> None:
        editor, value = self.editor, node.inputs[position]
        if value is None:
            return
        if found := self._own_constant(node, position):
            self._transpose_constant(node, *found, perm)
            return
        unpacking = self.dequantizer(value)
        source = self.source(unpacking.inputs[0] if unpacking else value)
        if source and (before := source[0].inputs[0]) and len(source[1]) == len(perm):
            if source[1] == inverse(perm):
                self._feed(*((unpacking, 0) if unpacking else (node, position)), before, node, source[1])
                self.drop_if_unused(source[0])
                return
            if not unpacking:
                editor.set_input(node, position, self.add(before, composed(source[1], perm), node))
                self.drop_if_unused(source[0])
                return
        twin = next(
            (one for one, _ in editor.edges(value, "Transpose") if perm_of(one) == perm and one is not node), None
        )
        editor.set_input(node, position, twin.outputs[0] if twin else self.add(value, perm, node))
        if not twin and (unpacking := editor.producer(value, DQ)):
            self.complete_unit(unpacking)

    def _transpose_constant(self, reader: GraphNode, node: GraphNode, position: int, value: Value, perm: Perm) -> None:
        if value.size == 1 or rank(value) != len(perm):
            return
        moved = constants.unread(value.type, _permuted(value.shape, perm))
        moved.data = None if value.data is None else np.transpose(value.data, perm)
        self._feed(node, position, moved, reader, inverse(perm))
        # The runtime changes the constant itself, and undoes that for its other readers.
        if self.editor.uses(value):
            self.editor.replace(value, self.add(moved, inverse(perm), reader))

    def unsqueeze_input(self, node: GraphNode, position: int, count: int) -> None:
        """Gives an input more axes in front."""
        editor, value, axes = self.editor, node.inputs[position], list(range(count))
        assert value and value.shape is not None
        shape, shifted = (*[1] * count, *value.shape), range(count, count + len(value.shape))
        if found := self._own_constant(node, position):
            holder, place, constant = found
            grown = constants.unread(constant.type, shape)
            grown.data = None if constant.data is None else constant.data.reshape((1,) * count + constant.data.shape)
            self._feed(holder, place, grown, node, shifted)
            if editor.uses(constant):
                editor.replace(constant, self._with_axes("Squeeze", grown, _like(constant, value.shape), node, axes))
            return
        unpacking = self.dequantizer(value)
        squeeze = editor.producer(unpacking.inputs[0] if unpacking else value, "Squeeze")
        if squeeze and (before := squeeze.inputs[0]) and axes_of(squeeze) == axes:
            self._feed(*((unpacking, 0) if unpacking else (node, position)), before, node, shifted)
            self.drop_if_unused(squeeze)
            return
        grown = self._with_axes("Unsqueeze", value, _like(value, shape), node, axes)
        editor.set_input(node, position, grown)
        assert grown.producer
        if source := self.source(value):
            unsqueeze = grown.producer
            self.transpose_input(unsqueeze, 0, inverse(source[1]))
            self.transpose_outputs(unsqueeze, unsqueezed(source[1], axes))
        elif unpacking:
            self.complete_unit(unpacking)

    def _with_axes(self, op: str, value: Value, result: Value, origin: GraphNode, axes: list[int]) -> Value:
        if self.editor.session.opset < 13:
            self.editor.add(op, [value], result, origin, self.why, axes=axes)
        else:
            self.editor.add(op, [value, constants.from_integers(axes)], result, origin, self.why)
        return result

    def transpose_outputs(self, node: GraphNode, perm: Perm, only_first: bool = False) -> None:
        """The node computes its results in another order of axes, and a Transpose by `perm` restores each."""
        if perm == tuple(range(len(perm))) and not only_first:
            return
        for position, value in enumerate(node.outputs[:1] if only_first else node.outputs):
            if value:
                self.editor.set_output(node, position, moved := _like(value, _permuted(value.shape, inverse(perm))))
                self.add(moved, perm, node, value)

    def permute_input(self, node: GraphNode, position: int, order: Sequence[int]) -> None:
        """Reorders an input that has a number for each axis, such as pads."""
        if (value := node.input(position)) is None:
            return
        if value.is_constant and value.shape in ((len(order),), (0,)):
            moved = constants.unread(value.type, value.shape)
            moved.data = value.data[list(order)] if value.data is not None and value.size else value.data
        else:
            moved = _like(value, None)
            self.editor.add("Gather", [value, constants.from_integers(order)], moved, node, self.why)
        self.editor.set_input(node, position, moved)

    def complete_unit(self, unpacking: GraphNode) -> None:
        """Quantizes and dequantizes the result of the one node that reads this DequantizeLinear."""
        editor = self.editor
        reader = editor.only_reader(unpacking, "Transpose", "Unsqueeze")
        if not reader or not (result := reader.outputs[0]) or not self.dequantizer(unpacking.outputs[0]):
            return
        if unpacking.input(2) or unpacking.types[0][0] == "tensor(uint8)" or editor.session.opset >= 21:
            quantization.insert_pair(editor, result, unpacking, [None])
