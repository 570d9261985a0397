"""A sweep is a function that makes a sample from seeded random choices."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from opgap.opinfo.core.samples import Sample, make_sample
from opgap.opinfo.core.values import Array, Value, converted, dtype, is_float, is_integer, limits
from opgap.registry.model import element_name
from opgap.registry.schemas import Schema, parameter

_T = TypeVar("_T")

SHAPE_KINDS = 6
NEGATIVE_AXES_SINCE = 11
SEVERAL_BLOCKS = 70_001
"""A GPU kernel needs several blocks of threads for this many elements."""
_NARROWER_BITS = (7, 8, 15, 16, 24, 31, 32, 53)
_SPECIAL_FLOATS = (0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, -1.5, 2.5, -2.5, np.inf, -np.inf, np.nan)


def random_state(name: str, seed: int) -> np.random.RandomState:
    """Unlike a Generator's, this stream is the same in every NumPy, so a case's name always means one case."""
    return np.random.RandomState([zlib.crc32(name.encode()), seed])


class Draw:
    """One seeded draw of a sweep, for one schema version and one element type for each constraint."""

    def __init__(self, name: str, schema: Schema, types: Mapping[str, str], number: int, seed: int = 0) -> None:
        self.name, self.schema, self.version, self.types, self.number = name, schema, schema.version, types, number
        self.seed = seed
        self.rng = random_state(name, seed)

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
        """Successive draws give a shape that is long and odd, small, aligned, empty, of the least rank, and small."""
        kind = self.number % SHAPE_KINDS
        rank = min_rank if kind == 4 else self.integer(max(min_rank, 1), max_rank)
        lengths = [self.integer(1, 5 if rank < 4 else 3) for _ in range(rank)]
        if kind == 0:
            lengths[self.choice(-1, self.axis(rank))] = 2 * self.integer(16, 300) + 1
        elif kind == 2:
            lengths[-1] = 16 * self.integer(1, 8)
        elif kind == 3 and empty:
            lengths[self.axis(rank)] = 0
        return tuple(lengths)

    def broadcastable(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Returns a shape that broadcasts to `shape`, which may be that shape itself."""
        if self.choice(True, False, False):
            return shape
        return tuple(self.choice(1, length, length) for length in shape[self.integer(0, len(shape)) :])

    def element(self, input: int = 0) -> str:
        """Returns the element type of the input at this position."""
        spelling = parameter(self.schema.inputs, input).type
        return self.types.get(spelling) or element_name(spelling)

    def cast(self, input: int, values: Any) -> Array:
        """Converts values to the element type of an input."""
        return np.asarray(converted(np.asarray(values, np.float64), self.element(input)))

    def array(
        self, input: int, shape: Sequence[int], low: float = -8, high: float = 8, *, special: bool = True
    ) -> Array:
        """Returns uniform values for an input. With `special`, up to a third are ties, limits, infinities and NaN."""
        kind, values = dtype(self.element(input)), self.rng.uniform(low, high, shape)
        array = self.cast(input, np.rint(values) if is_integer(kind) else values)
        if kind.kind == "c":
            array = np.asarray(array + 1j * self.rng.uniform(low, high, shape), kind)
        if special and (is_integer(kind) or is_float(kind)):
            self.sprinkle(array, special_values(kind))
        return array

    def sprinkle(self, array: Array, values: Array) -> Array:
        """Overwrites up to a third of an array with some of these values, each used once."""
        chosen = self.rng.permutation(values)[: (array.size + self.integer(0, 2)) // 3]
        array.reshape(-1)[self.rng.permutation(array.size)[: len(chosen)]] = chosen
        return array

    def node(self, *inputs: Value, outputs: int = 1, **attributes: Any) -> Sample:
        """None omits an input or an attribute. An attribute that this version lacks is left out."""
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        known = {name: value for name, value in attributes.items() if name in self.schema.attributes}
        return make_sample(self.schema.op, self.name, self.version, given, outputs, **known)


def integer_boundaries(kind: np.dtype[Any]) -> Array:
    """Returns the integers of a type that lie where a narrower integer, or a float's mantissa, runs out."""
    near = (sign * (2**bits + step) for bits in _NARROWER_BITS for step in (-1, 0, 1) for sign in (1, -1))
    return np.array([one for one in near if limits(kind).min <= one <= limits(kind).max], kind)


@np.errstate(all="ignore")
def special_values(kind: np.dtype[Any]) -> Array:
    info = limits(kind)
    if is_integer(kind):
        return np.array([info.min, info.min + 1, 0, info.max - 1, info.max], kind)
    tiny, whole = float(info.smallest_subnormal), 2.0**info.nmant
    extremes = float(info.max), float(info.min), float(info.smallest_normal), tiny, -tiny
    return np.array([*_SPECIAL_FLOATS, *extremes, whole - 0.5, whole + 1, 0.5 - float(info.eps) / 4]).astype(kind)
