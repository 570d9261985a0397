"""What the runtime does with a node that a provider leaves."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from opgap.audit import coverage
from opgap.audit.coverage import Box
from opgap.registry.model import CPU, Registry
from opgap.registry.schemas import Schema

FLOAT, FLOAT16 = "tensor(float)", "tensor(float16)"


class Effect(StrEnum):
    """The members are in order of harm, the worst first."""

    FAILS = "fails"
    UNKNOWN = "unknown"
    """The gap rests on code that was not read, or the source does not tell what the CPU provider has."""
    CPU = "cpu"
    EXPANDED = "expanded"


def worst(effects: Iterable[Effect]) -> Effect:
    return min(effects, key=list(Effect).index)


class Fallback:
    """What stands ready for the nodes of one schema version: the CPU's kernels, and then the function body."""

    def __init__(self, registry: Registry, schema: Schema) -> None:
        kernels = registry.of(CPU, schema.domain, schema.op)
        self._schema = schema
        self._sure = _with_float16(coverage.surely_served(kernels, schema))
        is_hidden = registry.may_hide(CPU, schema.domain, schema.op, schema.version)
        self._possible = [schema.constraints] if is_hidden else _with_float16(coverage.served(kernels, schema))

    def of_version(self) -> Effect:
        """The effect on the nodes whose types the CPU has, if it has any."""
        return self._effect(bool(self._sure), bool(self._possible))

    def of_type(self, constraint: str, name: str) -> Effect:
        """The effect on the nodes that give a constraint this type, at best."""
        return self.of_any_node({**self._schema.constraints, constraint: frozenset([name])})

    def of_any_node(self, nodes: Box) -> Effect:
        """The CPU counts here if it takes any one of these nodes."""
        sure, possible = (coverage.subtract([nodes], boxes) != [nodes] for boxes in (self._sure, self._possible))
        return self._effect(sure, possible)

    def of_nodes(self, nodes: Sequence[Box]) -> Effect:
        """The worst effect on any of these nodes."""
        left = coverage.subtract(nodes, self._sure)
        effects = [] if left == list(nodes) else [Effect.CPU]
        if left:
            effects.append(self._effect(False, not coverage.subtract(left, self._possible)))
        return worst(effects)

    def _effect(self, is_sure: bool, is_possible: bool) -> Effect:
        if is_sure:
            return Effect.CPU
        if is_possible:
            return Effect.UNKNOWN
        return Effect.EXPANDED if self._schema.has_function else Effect.FAILS


def _with_float16(boxes: Iterable[Box]) -> list[Box]:
    """Around a CPU kernel for float, the runtime inserts casts to serve float16 too."""
    return [{name: types | {FLOAT16} if FLOAT in types else types for name, types in box.items()} for box in boxes]
