"""A hard draw has the shapes and the values that break kernels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE, Draw, integer_boundaries, special_values
from opgap.opinfo.core.values import Array, Value, converted, dtype, is_float, is_integer, limits

Shape = tuple[int, ...]

VECTOR_LENGTHS = ("short", "under", "aligned", "over")
SHAPES = (*VECTOR_LENGTHS, "long", "deep", Apart("least"), Apart("empty"))
"""These are the kinds that `HardDraw.lengths` takes."""
FEW_SHAPES = ("short", "over", "deep", Apart("least"), Apart("empty"))
"""These are enough for an operator that only moves elements."""
AXES = ("first", "middle", "last")


class HardDraw(Draw):
    def has(self, name: str) -> bool:
        """Tells whether this version has an attribute or an input of that name."""
        return name in self.schema.attributes or any(one.name == name for one in self.schema.inputs)

    def length(self, kind: str) -> int:
        """A kernel takes whole vectors in one loop and the rest in another, so lengths lie around a vector's width."""
        if kind in ("under", "aligned", "over"):
            return self.choice(8, 16, 32, 64, 128) + {"under": -1, "aligned": 0, "over": 1}[kind]
        if kind == "long":  # A sum of this many float16 terms stalls, and a loop is cut into blocks.
            return self.integer(4100, 6000)
        return {"empty": 0, "least": 1}.get(kind, self.integer(2, 7))

    def lengths(self, kind: str, min_rank: int = 0, max_rank: int = 7) -> Shape:
        """Returns a shape whose last axis has a length of that kind. In an empty one, any axis may be the empty one."""
        if kind == "least":
            return (1,) * min(min_rank + self.choice(0, 0, 1), max_rank)
        wanted = {"deep": self.integer(5, 7), "long": self.integer(1, 2), "short": self.integer(3, 4)}
        rank = min(max(wanted.get(kind, self.integer(2, 3)), min_rank), max_rank)
        outer = [self.choice(1, 2, 2, 3) if kind in ("deep", "long") else self.integer(2, 4) for _ in range(rank - 1)]
        shape = [*outer, self.length(kind)]
        return tuple(self.shuffled(shape) if kind == "empty" else shape)

    def along(self, kind: str, where: str, min_rank: int = 1) -> tuple[Shape, int]:
        """Returns a shape and one of `AXES`. The length of that kind is on this axis, or sometimes on the last."""
        shape = list(self.lengths(kind, max(min_rank, 3 if where == "middle" else 1)))
        axis = self.integer(1, len(shape) - 2) if where == "middle" else 0 if where == "first" else len(shape) - 1
        if kind == "long" or self.choice(True, True, False):
            shape[axis], shape[-1] = shape[-1], shape[axis]
        return tuple(shape), axis

    def spelled(self, axis: int, rank: int) -> int:
        """Counts an axis from the back half of the time, where the version allows that."""
        return axis - rank if self.version >= NEGATIVE_AXES_SINCE and self.choice(True, False) else axis

    def shuffled(self, items: Sequence[int]) -> list[int]:
        return [items[position] for position in self.rng.permutation(len(items))]

    def some_axes(self, rank: int) -> list[int]:
        """Returns at least one axis if there is any, in any order."""
        return self.shuffled(range(rank))[: self.integer(1, rank or 1)]

    def shape(self, min_rank: int = 0, max_rank: int = 4, *, empty: bool = True) -> Shape:
        """This and `array` make a plain sweep harder when it runs with a hard draw."""
        kind = self.choice(*VECTOR_LENGTHS, "short", "deep", "least", "empty" if empty else "short")
        return self.lengths(kind, min_rank, max_rank)

    def array(
        self, input: int, shape: Sequence[int], low: float = -8, high: float = 8, *, special: bool = True
    ) -> Array:
        array = super().array(input, shape, low, high, special=special)
        return self.sprinkle(array, integer_boundaries(array.dtype)) if special and is_integer(array.dtype) else array

    def node(self, *inputs: Value, outputs: int = 1, **attributes: Any) -> Sample:
        """An input that is omitted at the end is sometimes there as an empty name, which a kernel counts."""
        sample = super().node(*inputs, outputs=outputs, **attributes)
        absent = [one for one in self.schema.inputs[len(sample.node.input) :] if one.option == "optional"]
        if absent and not self.integer(0, 3):
            sample.node.input.extend([""] * len(absent))
        return sample

    def node_with(self, wanted: Sequence[object], *inputs: Value, **attributes: Any) -> Sample:
        """The node has each output whose place in `wanted` is true."""
        count = max(position for position, is_wanted in enumerate(wanted, 1) if is_wanted)
        sample = self.node(*inputs, outputs=count, **attributes)
        sample.node.output[:] = [name if wanted[position] else "" for position, name in enumerate(sample.node.output)]
        return sample

    def uniform(self, input: int, shape: Sequence[int], low: float = -2, high: float = 2) -> Array:
        return self.array(input, shape, low, high, special=False)

    def values(self, input: int, shape: Sequence[int], kind: str = "limits") -> Array:
        """Returns values of one of the kinds that `_integers` and `_floats` describe."""
        element = self.element(input)
        if is_integer(dtype(element)):
            return self._integers(dtype(element), tuple(shape), kind)
        if is_float(dtype(element)):
            return np.asarray(converted(self._floats(dtype(element), tuple(shape), kind), element))
        return self.array(input, shape)

    def _mixed(self, values: Array, others: Any, share: float) -> Array:
        """Overwrites a share of the values with the others, which all get their turn if there is room."""
        flat = np.array(values).reshape(-1)
        places = self.rng.permutation(flat.size)[: math.ceil(share * flat.size)]
        flat[places] = np.resize(self.rng.permutation(others), len(places))
        return flat.reshape(np.shape(values))

    def _integers(self, kind: np.dtype[Any], shape: Shape, name: str) -> Array:
        low, high = int(limits(kind).min), int(limits(kind).max)
        small = np.asarray(self.rng.randint(-100, 101, shape), object)
        match name:
            case "limits" | "nan" | "infinite":
                ends = [*special_values(kind).tolist(), *integer_boundaries(kind).tolist(), 1, -1, 2]
                exact = self._mixed(small, np.array(ends, object), 0.75)
            case "ties":
                exact = small % 5 - 2
            case "negative":
                exact = -abs(small) - 1
            case "offset":  # Neighbours differ by less than a float of the same width can tell.
                exact = high // 2 + small % 7
            case "wide" | "large":
                bits = np.asarray(self.rng.randint(0, 2**63 - 1, shape, np.int64), object) * 2 + small % 2
                shifts = np.asarray(self.rng.randint(64 - high.bit_length(), 64, shape), object)
                exact = (bits >> shifts) * np.asarray(self.rng.choice([-1, 1], shape), object)
            case _:
                exact = small
        inside = np.asarray(np.asarray(exact if low else abs(exact), object).clip(low, high), object)
        return inside.astype(np.int64 if low else np.uint64).astype(kind)

    def _floats(self, kind: np.dtype[Any], shape: Shape, name: str) -> Array:
        info, unit = limits(kind), np.asarray(self.rng.uniform(-1, 1, shape))
        few = min(3 / max(unit.size, 1), 0.25)
        match name:
            case "limits":
                ends = [*special_values(kind).astype(np.float64), *integer_boundaries(np.dtype(np.int64)), 2.0**63]
                values = self._mixed(4 * unit, [one for one in ends if not math.isnan(one)], 0.75)
            case "nan":  # A reduction starts from its first element, and a loop ends with a tail of its own.
                values = self._mixed(4 * unit, [np.nan], few)
                values.reshape(-1)[self.choice(slice(0), slice(1), slice(-1, None))] = np.nan
            case "infinite":
                values = self._mixed(4 * unit, self.choice([np.inf], [-np.inf], [np.inf, -np.inf]), few)
            case "ties":  # Rounding gives zeros of both signs.
                values = np.rint(5 * unit) / 2
            case "negative":
                values = 2 * unit - 3
            case "positive":
                values = unit / 2 + 1
            case "offset":  # The squares of these values have lost the digits that tell them apart.
                values = unit + self.choice(1, -1) * 2.0 ** (info.nmant // 2)
            case "wide":  # Half of the magnitudes span the type's range, and half the range in which `exp` is finite.
                reach = np.where(self.rng.uniform(size=shape) < 0.5, info.maxexp - 1, 10)
                values = np.copysign(2.0 ** (reach * self.rng.uniform(-1, 1, shape)), unit)
            case "large":  # Their squares and their long sums are beyond float16, and `exp` of them beyond double.
                values = 1000 * unit
            case "small":  # An epsilon outweighs their squares.
                values = unit / 500
            case _:
                values = 4 * unit
        return np.asarray(values)
