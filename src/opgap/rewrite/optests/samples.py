"""Nodes with inputs that a test can start from: opgap's own in samples.toml, then ONNX's node cases."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import onnx
import onnx.parser

from opgap.conformance import samples as shared
from opgap.conformance.onnx_cases import node_cases
from opgap.conformance.values import dtype


@dataclass(frozen=True, eq=False)
class Sample(shared.Sample):
    """samples.toml describes these fields. opgap's own samples have no opset, and run as they are."""

    shows: tuple[int, ...] = ()
    like: tuple[onnx.NodeProto, ...] = ()
    bounds: tuple[float, float] | None = None


@cache
def settings() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("samples.toml").read_text(encoding="utf-8"))


def samples(op: str) -> list[Sample]:
    own = [_own(name, entry) for name, entry in settings()["samples"].get(op, {}).items()]
    return own if op in settings()["without_node_cases"] else own + _node_cases(op)


def _own(name: str, entry: Mapping[str, Any]) -> Sample:
    node = onnx.parser.parse_node(entry["node"])
    inputs = {
        argument: np.array(values, dtype(kind))
        for argument in filter(None, node.input)
        for kind, values in entry[argument].items()
    }
    like = tuple(map(onnx.parser.parse_node, entry.get("like", "").splitlines()))
    return Sample(name, node, inputs, shows=tuple(entry.get("shows", ())), like=like, bounds=entry.get("bounds"))


def _node_cases(op: str) -> list[Sample]:
    """Those on tensors."""
    found = [
        Sample(case.name.removeprefix("test_").removeprefix(op.lower()), case.node, case.inputs, case.opset)
        for case in node_cases(op)
        if not case.optionals and all(isinstance(value, np.ndarray) for value in case.values.values())
    ]
    return sorted(found, key=lambda sample: sample.name)
