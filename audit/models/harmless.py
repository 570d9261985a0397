"""Shape arithmetic that the provider has no kernel for, and that loses nothing by running on the CPU."""

import math
from collections.abc import Sequence

from opgap.audit.models.copies import Copy
from opgap.audit.models.graph import Graph, GraphNode, Value
from opgap.audit.models.optimizer.constants import lengths
from opgap.audit.models.results import GAPS, Cause, CauseKind, Placement
from opgap.audit.models.shape_arithmetic import SMALL

HARMLESS = Cause(CauseKind.SHAPE, "shape arithmetic that has no kernel on the GPU, and costs no copy on the CPU")
_GROWING = {
    *("AffineGrid", "BlackmanWindow", "CenterCropPad", "Col2Im", "ConstantOfShape", "DFT", "Expand", "HammingWindow"),
    *("HannWindow", "If", "Loop", "MaxUnpool", "MelWeightMatrix", "OneHot", "Pad", "Range", "Resize", "Scan", "Tile"),
}
"""These operators can make a large tensor from a few numbers."""


def excuse_shape_arithmetic(main: Graph, copies: Sequence[Copy]) -> None:
    """Such a node is no gap: the runtime would keep it on the CPU by choice, or gain nothing by moving it."""
    nodes = [node for graph in main.graphs() for node in graph.running]
    arithmetic = _shape_arithmetic(nodes)
    costly = {node for copy in copies for node in copy.nodes}
    for node in reversed(nodes):
        # A gap answers for the nodes that it draws to the CPU.
        if node.drawn_by and (node in costly or node not in arithmetic):
            costly.update(value.producer for value in node.inputs if value and value.producer)
    for node in nodes:
        if node not in arithmetic or node in costly or not node.cause:
            continue
        if node.placement is Placement.CPU and node.cause.kind in GAPS:
            node.place(Placement.CPU_PREFERRED, f"shape arithmetic that costs no copy; {node.cause.text}", HARMLESS)
            node.drawn_by = None
        elif node.drawn_by and not any(value and _comes_of_gap(value) for value in node.inputs):
            node.reason, node.drawn_by = node.cause.text, None


def _comes_of_gap(value: Value) -> bool:
    return value.producer is not None and (value.producer.placement is Placement.CPU or bool(value.producer.drawn_by))


def _shape_arithmetic(nodes: Sequence[GraphNode]) -> set[GraphNode]:
    """The nodes that compute a few numbers from the shapes of tensors."""
    found: set[GraphNode] = set()
    for node in nodes:
        inputs = list(filter(None, node.inputs))
        derived = [value.producer in found for value in inputs]
        if node.op in ("Shape", "Size"):
            found.add(node)
        elif any(derived) and all(is_derived or _is_small(v) for is_derived, v in zip(derived, inputs, strict=True)):
            outputs = list(filter(None, node.outputs))
            if node.op not in _GROWING or all(map(_is_small, outputs)) or _has_length_of_shape(node, found):
                found.add(node)
    return found


def _is_small(value: Value) -> bool:
    shape = lengths(value)
    return shape is not None and math.prod(shape) <= SMALL


def _has_length_of_shape(node: GraphNode, found: set[GraphNode]) -> bool:
    """PyTorch exports `expand` with a ConstantOfShape that has one element for each axis."""
    shape = node.inputs[0].producer if node.op == "ConstantOfShape" and node.inputs[0] else None
    measured = shape.input(0) if shape and shape.op == "Shape" else None
    return measured is not None and measured.producer in found
