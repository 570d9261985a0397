"""Builds a small table of options in which every value meets every value of each other option."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

Row = tuple[int, ...]
"""A row has the position of one value for each option."""
_Choice = tuple[int, int]
"""This is the position of an option, and that of one of its values."""


@dataclass(frozen=True)
class Apart:
    """This value can hide the faults of the others in its row, as an empty tensor does, so it gets rows of its own."""

    value: Any


class Table:
    def __init__(self, options: Mapping[str, Sequence[Any]]) -> None:
        self.options = options
        self._apart = [
            (option, position)
            for option, values in enumerate(options.values())
            for position, value in enumerate(values)
            if isinstance(value, Apart)
        ]
        self._ordinary = [
            [position for position in range(len(values)) if (option, position) not in self._apart]
            for option, values in enumerate(options.values())
        ]
        self.rows = _all_pairs(self._ordinary)
        for option, position in self._apart:
            others = [[position] if own == option else values for own, values in enumerate(self._ordinary)]
            self.rows += [tuple(one[n % len(one)] for one in others) for n in range(max(map(len, others)))]

    def values(self, row: Row, variant: str = "") -> dict[str, Any]:
        """Each variant renames the values of an option among themselves. It so has every pair, but other triples."""
        chosen = {}
        for (name, values), position, ordinary in zip(self.options.items(), row, self._ordinary, strict=True):
            if position not in ordinary:
                chosen[name] = values[position].value
            else:
                turn = int.from_bytes(hashlib.blake2s(f"{variant} {name}".encode(), digest_size=4).digest())
                chosen[name] = values[ordinary[(ordinary.index(position) + turn) % len(ordinary)]]
        return chosen

    def each_value_once(self, start: int) -> list[int]:
        """Returns the numbers of a few rows among which every value appears. Another `start` gives other rows."""
        shown = [set(enumerate(row)).intersection(self._apart) or set(enumerate(row)) for row in self.rows]
        order = [(start + step) % len(self.rows) for step in range(len(self.rows))]
        missing, chosen = set[_Choice]().union(*shown), list[int]()
        while missing or not chosen:
            chosen.append(max(order, key=lambda number: len(shown[number] & missing)))
            missing -= shown[chosen[-1]]
        return chosen


def _all_pairs(options: Sequence[Sequence[int]]) -> list[Row]:
    """Each row starts from a pair that is still missing. Every other option then takes the value that adds most."""
    if len(options) < 2:
        return list(product(*options))
    longest_first = sorted(range(len(options)), key=lambda option: -len(options[option]))
    missing = dict.fromkeys(
        frozenset({(a, x), (b, y)}) for a, b in combinations(longest_first, 2) for x in options[a] for y in options[b]
    )
    rows, uses = [], Counter[_Choice]()
    while missing:
        row = dict(next(iter(missing)))
        for option in (option for option in longest_first if option not in row):
            gains = {
                value: (sum(frozenset({(option, value), one}) in missing for one in row.items()), -uses[option, value])
                for value in options[option]
            }
            row[option] = max(gains, key=gains.__getitem__)
        for pair in combinations(row.items(), 2):
            missing.pop(frozenset(pair), None)
        uses.update(row.items())
        rows.append(tuple(row[option] for option in range(len(options))))
    return rows
