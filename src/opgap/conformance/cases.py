"""ONNX's node cases for one operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray

from opgap.conformance.onnx_cases import arrays, single_node_cases
from opgap.errors import OpgapError

_INTERPOLATION_TOLERANCE = 1e-5
_ALIGN_CORNERS = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")}
_DISPUTES = {"edge_squeeze_empty_axes": "the specification is silent, and ONNX Runtime squeezes every axis"}


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    opset: int
    model: onnx.ModelProto
    inputs: Sequence[NDArray[Any]]
    expected: Sequence[NDArray[Any]]

    @property
    def tolerance(self) -> float:
        """As a share of the largest expected magnitude. Only interpolation leaves the order of rounding open."""
        attributes = self.model.graph.node[0].attribute
        interpolates = any(each.name == "mode" and each.s != b"nearest" for each in attributes)
        return _INTERPOLATION_TOLERANCE if interpolates and self.expected[0].dtype.kind == "f" else 0

    @property
    def dispute(self) -> str | None:
        """Why another answer than the expected one may be right too."""
        if self.name in _ALIGN_CORNERS and tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24):
            return "onnx 1.24 changed this case's answer to ONNX Runtime's"
        return _DISPUTES.get(self.name)


def node_cases(op: str) -> list[Case]:
    """The cases that the installed onnx defines, by name."""
    cases = [
        Case(case.name, op, case.model.opset_import[0].version, case.model, arrays(inputs), arrays(outputs))
        for case in single_node_cases(op)
        for inputs, outputs in case.data_sets
    ]
    if not cases:
        raise OpgapError(f"the installed onnx gives no node case for {op}")
    return sorted(cases, key=lambda case: case.name)
