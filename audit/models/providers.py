"""The rules of providers.toml: when a provider refuses a node that it has a kernel for."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import onnx

from opgap.audit.models.graph import GraphNode, text
from opgap.registry.model import ONNX

_TESTS: dict[str, Callable[[Any, Sequence[Any]], bool]] = {
    "is set": lambda value, values: True,
    "is": lambda value, values: value in values,
    "is not": lambda value, values: value not in values,
    # One list for each direction of a recurrent operator.
    "are not": lambda value, values: any(str(one).lower() != values[i % len(values)] for i, one in enumerate(value)),
    "are asymmetric": lambda value, values: value[: len(value) // 2] != value[len(value) // 2 :],
    "is given": lambda value, values: True,
    "is not a constant": lambda value, values: not value.is_constant,
}
_OF_ARGUMENTS = ("is given", "is not a constant")
_OF_LISTS = ("are not", "are asymmetric")


@dataclass(frozen=True)
class Rule:
    test: str
    name: str
    """An attribute, or for some tests an input or output."""
    values: Sequence[object] = ()
    default: object = None
    fails: bool = False
    text: str = ""

    def __str__(self) -> str:
        joint = ", " if self.test in _OF_LISTS else " or "
        return self.text or f"`{self.name}` {self.test} {joint.join(map(str, self.values))}".rstrip()

    def holds(self, node: GraphNode) -> bool:
        value: object = self.default
        if self.test in _OF_ARGUMENTS and node.schema:
            pairs = (
                *zip(node.schema.inputs, node.inputs, strict=False),
                *zip(node.schema.outputs, node.outputs, strict=False),
            )
            value = next((argument for parameter, argument in pairs if parameter.name == self.name), None)
        elif self.name in node.attributes:
            value = _value(node.attributes[self.name], self.test in _OF_LISTS)
        return value is not None and _TESTS[self.test](value, self.values)


def _value(attribute: onnx.AttributeProto, listed: bool) -> object:
    if listed:
        return [*attribute.ints, *map(text, attribute.strings)]
    return text(attribute.s) if attribute.type == onnx.AttributeProto.STRING else attribute.i


@dataclass(frozen=True)
class Behaviour:
    rules: Mapping[tuple[str, str], Sequence[Rule]] = field(default_factory=dict)
    shape_arithmetic_on_cpu: bool = True
    channels_last: bool = False
    """The provider asks for the channels-last layout, unless its option `preferredLayout` is NCHW."""
    keeps_layout: Sequence[str] = ()
    """The operators that such a provider still runs with channels first."""
    known: bool = False

    def matching_rule(self, node: GraphNode, fails: bool) -> Rule | None:
        for rule in self.rules.get((node.domain, node.op), ()):
            if rule.fails == fails and rule.holds(node):
                return rule
        return None


@cache
def behaviour(provider: str) -> Behaviour:
    table = tomllib.loads(files("opgap.audit.models").joinpath("providers.toml").read_text("utf-8"))
    settings = table.get(provider, {})
    rules: dict[tuple[str, str], list[Rule]] = {}
    for row in settings.pop("rules", []):
        domain, ops = row.pop("domain", ONNX), row.pop("ops")
        for op in ops:
            rules.setdefault((domain, op), []).append(Rule(**row))
    return Behaviour(rules, known=provider in table, **settings)
