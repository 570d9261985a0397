"""What an operator declares to get more than ONNX's node cases."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample, sample
from opgap.conformance.values import Array, Value, converted, dtype, is_float, is_integer, limits
from opgap.registry.model import element_name
from opgap.registry.schemas import Schema, parameter

_T = TypeVar("_T")

_SPECIAL = (0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, -1.5, 2.5, -2.5, np.inf, -np.inf, np.nan)
_KINDS_OF_SHAPE = 6


class UndefinedError(Exception):
    """A reference raises this for a node to which the specification gives no answer."""


class Draw:
    """One seeded draw of a sweep, for one schema version and one element type for each constraint."""

    def __init__(self, name: str, schema: Schema, types: Mapping[str, str], number: int, seed: int = 0) -> None:
        self.name, self.schema, self.version, self.types, self.number = name, schema, schema.version, types, number
        # Unlike a Generator's, this stream is the same in every NumPy, so a case's name always means one case.
        self.rng = np.random.RandomState([zlib.crc32(name.encode()), seed])

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return int(self.rng.randint(low, high + 1))

    def choice(self, *options: _T) -> _T:
        return options[self.integer(0, len(options) - 1)]

    def maybe(self, value: _T) -> _T | None:
        return self.choice(value, None)

    def axis(self, rank: int, *, negative: bool = True) -> int:
        return self.integer(-rank if negative else 0, rank - 1)

    def shape(self, min_rank: int = 0, max_rank: int = 4, *, empty: bool = True) -> tuple[int, ...]:
        """Successive draws give: long and odd, small, aligned, empty, of the least rank, and small again."""
        kind = self.number % _KINDS_OF_SHAPE
        rank = min_rank if kind == 4 else self.integer(max(min_rank, 1), max_rank)
        lengths = [self.integer(1, 5 if rank < 4 else 3) for _ in range(rank)]
        if kind == 0:
            lengths[self.choice(-1, self.axis(rank))] = 2 * self.integer(16, 300) + 1
        elif kind == 2:
            lengths[-1] = 16 * self.integer(1, 8)
        elif kind == 3 and empty:
            lengths[self.axis(rank)] = 0
        return tuple(lengths)

    def element(self, input: int = 0) -> str:
        """The element type of an input, by its position."""
        spelling = parameter(self.schema.inputs, input).type
        return self.types.get(spelling) or element_name(spelling)

    def typed(self, input: int, values: Any) -> Array:
        result = converted(np.asarray(values, np.float64), self.element(input))
        assert isinstance(result, np.ndarray)
        return result

    def array(self, input: int, shape: Sequence[int], low: float = -8, high: float = 8, *, edges: bool = True) -> Array:
        """Uniform values for an input. With `edges`, up to a third are ties, limits, infinities and NaN."""
        kind, values = dtype(self.element(input)), self.rng.uniform(low, high, shape)
        array = self.typed(input, np.rint(values) if is_integer(kind) else values)
        if kind.kind == "c":
            array = np.asarray(array + 1j * self.rng.uniform(low, high, shape), kind)
        if edges and (is_integer(kind) or is_float(kind)):
            special = self.rng.permutation(_edge_values(kind))[: (array.size + self.integer(0, 2)) // 3]
            array.reshape(-1)[self.rng.permutation(array.size)[: len(special)]] = special
        return array

    def node(self, *inputs: Value, outputs: int = 1, **attributes: Any) -> Sample:
        """None omits an input or an attribute. An attribute that this version lacks is left out."""
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        known = {name: value for name, value in attributes.items() if name in self.schema.attributes}
        return sample(self.schema.op, self.name, self.version, given, outputs, **known)


@np.errstate(all="ignore")
def _edge_values(kind: np.dtype[Any]) -> Array:
    info = limits(kind)
    if is_integer(kind):
        return np.array([info.min, info.min + 1, 0, info.max - 1, info.max], kind)
    tiny, whole = float(info.smallest_subnormal), 2.0**info.nmant
    extremes = float(info.max), float(info.min), float(info.smallest_normal), tiny, -tiny
    return np.array([*_SPECIAL, *extremes, whole - 0.5, whole + 1, 0.5 - float(info.eps) / 4]).astype(kind)


@dataclass(frozen=True)
class Suite:
    """Every field may be left out."""

    sweep: Callable[[Draw], Sample] | None = None
    draws: int = _KINDS_OF_SHAPE
    """For each version and typing."""
    edges: Sequence[Sample] = ()
    """One with an answer runs in its own types alone."""
    reference: Callable[[Sample], Sequence[Value]] | None = None
    """Stands in for `onnx.reference`. float64 results are rounded to the outputs' types."""
    accuracy: Accuracy | Callable[[Sample], Accuracy] = Accuracy.SUM
    check: Callable[[Sample, Sequence[Any]], str | None] | None = None
    """For a random operator: what is wrong with outputs of the right types and shapes, in place of a comparison."""
    retypes: bool = True
    """False if the node cases' values have no defined answer in other types."""


def edge(op: str, opset: int, name: str, inputs: Sequence[Value], *outputs: Value, **attributes: Any) -> Sample:
    """A case that some implementation has got wrong. Its answer, if it has one, follows the specification's text."""
    return sample(op, f"edge_{op.lower()}_{name}", opset, inputs, outputs or 1, **attributes)


def array(name: str, values: object) -> Array:
    """Of an ONNX element type."""
    return np.array(values, dtype(name))


def floats(values: object) -> Array:
    return array("float", values)


def longs(values: object) -> Array:
    return array("int64", values)
