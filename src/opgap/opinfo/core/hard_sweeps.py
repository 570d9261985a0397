"""A hard sweep makes a sample from one row of a table of options, in which each pair of values appears."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.pairs import Row, Table
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.sweeps import Draw

_LEAST_REDRAWS = 12


@dataclass(frozen=True, eq=False)
class HardSweep:
    make: Callable[..., Sample]
    """This takes a `HardDraw`, and one value of each option by name."""
    options: Mapping[str, Sequence[Any]]
    most_for_a_type: int | None = None
    """A type other than the usual one gets at most this many rows. None gives it each value of every option."""
    narrowings: Sequence[Mapping[str, Sequence[Any]]] = ()
    """Each gives some options fewer values, and makes a further table for the usual types."""

    @cached_property
    def table(self) -> Table:
        return Table(self.options)

    @cached_property
    def _rows(self) -> list[tuple[Table, Row]]:
        tables = [self.table, *(Table({**self.options, **fewer}) for fewer in self.narrowings)]
        return [(table, row) for table in tables for row in table.rows]

    def numbers(self, rounds: int, typing: str | None = None) -> Iterator[int]:
        """Yields the number of each draw. A `typing`, which is any text that stands for some types, gets only some."""
        count = len(self._rows)
        for turn in range(rounds):
            rows: Sequence[int] = range(count)
            if typing is not None:
                rows = self.table.each_value_once(zlib.crc32(typing.encode()))[: self.most_for_a_type]
            yield from (turn * count + row for row in sorted(rows))

    def sample(self, draw: HardDraw) -> Sample:
        """After the table's rows the options are drawn at random, which reaches triples of values too."""
        if draw.number < len(self._rows):
            table, row = self._rows[draw.number]
        else:
            table, row = self.table, tuple(draw.integer(0, len(values) - 1) for values in self.options.values())
        return self.make(draw, **table.values(row, f"{draw.version} {sorted(draw.types.items())} {draw.seed}"))

    def with_options(self, **options: Sequence[Any]) -> "HardSweep":
        return replace(self, options={**self.options, **options})

    def also_with(self, **fewer: Sequence[Any]) -> "HardSweep":
        """Adds rows for options that matter only together, or that a kernel serves on a path without the others."""
        return replace(self, narrowings=[*self.narrowings, fewer])

    def for_copies(self) -> "HardSweep":
        """A kernel that only moves elements has the same code for all types, so each needs few rows."""
        return replace(self, most_for_a_type=2)


def hard_sweep(**options: Sequence[Any]) -> Callable[[Callable[..., Sample]], HardSweep]:
    """Decorates a function that takes a `HardDraw` and these options."""
    return lambda make: HardSweep(make, options)


def hardened(sweep: Callable[[Draw], Sample], draws: int) -> HardSweep:
    """Runs a plain sweep again, with the lengths and the integers of a hard draw."""

    def make(draw: HardDraw, number: int, repeat: int) -> Sample:
        draw.number = number
        return sweep(draw)

    return HardSweep(make, {"number": range(draws), "repeat": range(max(2, _LEAST_REDRAWS // draws))})
