"""The operators on sequences for which ONNX has no node case."""

from opgap.conformance.compare import Accuracy
from opgap.conformance.suites.suite import Suite, edge, floats, longs

_ROWS = [floats([[1, 2, 3]]), floats([[4, 5, 6]]), floats([[7, 8, 9]])]
_EDGES = [
    edge("ConcatFromSequence", 11, "along_rows", [_ROWS], axis=-1),
    edge("ConcatFromSequence", 11, "new_axis", [_ROWS], axis=1, new_axis=1),
    edge("SequenceAt", 11, "from_the_back", [_ROWS, longs(-1)]),
    edge("SequenceConstruct", 11, "three", _ROWS),
    edge("SequenceEmpty", 11, "plain", []),
    edge("SequenceErase", 11, "middle", [_ROWS, longs(1)]),
    edge("SequenceLength", 11, "three", [_ROWS]),
]

SUITES = {
    op: Suite(edges=[one for one in _EDGES if one.node.op_type == op], accuracy=Accuracy.COPY)
    for op in {one.node.op_type for one in _EDGES}
}
