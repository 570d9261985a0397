"""Each operator's own cases. A module here declares `SUITES`, by operator, or only `EDGES`; nothing else lists it."""

from dataclasses import replace
from functools import cache, partial

from opgap.conformance.compare import Accuracy
from opgap.conformance.suites.elementwise import function_sweep
from opgap.conformance.suites.suite import Suite
from opgap.declarations import declared_in
from opgap.kernels.catalog import device_functions

# How closely the operators without a suite are compared. The others are sums.
_ACCURACY = {
    Accuracy.COPY: """
        CenterCropPad Compress Concat Constant ConstantOfShape DepthToSpace Expand Flatten Gather GatherElements
        GatherND Identity OneHot Reshape ReverseSequence Scatter SequenceInsert Slice SpaceToDepth Split
        SplitToSequence TensorScatter Tile Transpose Trilu Upsample
    """,
    Accuracy.EXACT: """
        Abs ArgMax ArgMin Ceil Clip Floor GlobalMaxPool Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Max Min Neg
        NonZero ReduceMax ReduceMin Relu Sign TopK Unique Where
    """,
}


@cache
def _declared() -> dict[str, Suite]:
    found = {op: Suite(accuracy=accuracy) for accuracy, ops in _ACCURACY.items() for op in ops.split()}
    found |= {op: suite for table in declared_in(__name__, "SUITES") for op, suite in table.items()}
    for edge in (edge for edges in declared_in(__name__, "EDGES") for edge in edges):
        suite = found.get(edge.node.op_type, Suite())
        found[edge.node.op_type] = replace(suite, edges=(*suite.edges, edge))
    return found


def suite_of(op: str) -> Suite:
    """A user's own device function gets a sweep too."""
    suite = _declared().get(op)
    if (suite and suite.sweep) or op not in device_functions():
        return suite or Suite()
    return replace(suite or Suite(accuracy=Accuracy.ACTIVATION), sweep=partial(function_sweep, edges=False))
