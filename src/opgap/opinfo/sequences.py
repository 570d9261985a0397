"""These operators work on sequences. ONNX has no node case for most of them."""

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import edge_case
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import floats, int64s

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

OPINFOS = [
    OpInfo(op, accuracy=Accuracy.COPY, edge_cases=[one for one in _EDGES if one.op == op])
    for op in {"SequenceInsert", "SplitToSequence", *(one.op for one in _EDGES)}
]
