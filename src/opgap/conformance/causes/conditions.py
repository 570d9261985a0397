"""Finds the few traits that tell failing cases from passing ones.

A set of cases is an integer with one bit for each, so that trying a trait costs two ANDs.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opgap.conformance.causes.traits import Trait

_MOST_TRAITS = 4
_BEAM = 6
_COST_OF_A_TRAIT = 0.9
"""A further trait must raise a condition's score by more than this takes away."""
_COPIES = 2
"""A sample runs at several versions and types, so about this many cases make one piece of evidence."""


@dataclass(frozen=True)
class Condition:
    traits: frozenset[Trait]
    failing: int
    """These are the failures that the condition explains."""
    passing: int
    """These cases have the traits too, and pass."""

    @property
    def failure_rate(self) -> float:
        return self.failing.bit_count() / (self.failing.bit_count() + self.passing.bit_count())

    @property
    def score(self) -> float:
        """A good condition explains many failures and takes in few passes. A vague one would hide several faults."""
        return self.failing.bit_count() * self.failure_rate**3 * _COST_OF_A_TRAIT ** len(self.traits)


class Evidence:
    """This knows which cases of one operator have each trait, and which of them pass."""

    def __init__(self, traits: Iterable[Iterable[Trait]], passing: int) -> None:
        having: dict[Trait, int] = defaultdict(int)
        for number, own in enumerate(traits):
            for trait in own:
                having[trait] |= 1 << number
        self._having, self._passing = dict(sorted(having.items(), key=_preference)), passing
        self._chance = math.log(len(having) + 1)

    def meeting(self, traits: Iterable[Trait], cases: int) -> int:
        for trait in traits:
            cases &= self._having[trait]
        return cases

    def shared_by(self, failing: int) -> Condition:
        """Returns the best condition that all of these failures meet."""
        return self._best(failing, [trait for trait, cases in self._having.items() if not failing & ~cases])

    def split(self, failing: int) -> list[Condition]:
        """Divides failures among conditions, the one that explains most first."""
        found: list[Condition] = []
        while failing:
            best = self._best(failing, list(self._having))
            failing &= ~best.failing
            found.append(best)
        while joined := self._join(found):
            found = joined
        return found

    def _join(self, conditions: list[Condition]) -> list[Condition] | None:
        """Joins the conditions that have a trait in common, if one wider condition is the simpler explanation.

        A fault whose real condition is no trait would otherwise fall into pieces, each with its accidental traits.
        """
        by_trait = ([trait] for trait in sorted({trait for one in conditions for trait in one.traits}))
        for shared in (*by_trait, []):
            parts = [one for one in conditions if self.meeting(shared, one.failing) == one.failing]
            whole = self.shared_by(sum(one.failing for one in parts)) if len(parts) > 1 else None
            if whole and self._cost(whole) < sum(map(self._cost, parts)):
                return [whole, *(one for one in conditions if one not in parts)]
        return None

    def _cost(self, condition: Condition) -> float:
        """Returns the length of a description of the failures: the condition, and then which of its cases fail."""
        counts = condition.failing.bit_count(), condition.passing.bit_count()
        exceptions = sum(count * math.log(sum(counts) / count) for count in counts if count)
        return (1 + len(condition.traits)) * self._chance + exceptions / _COPIES

    def _best(self, failing: int, traits: list[Trait]) -> Condition:
        best = Condition(frozenset(), failing, self._passing)
        beam = [best]
        for _ in range(_MOST_TRAITS):
            distinct: dict[tuple[int, int], Condition] = {}
            for narrower in (one for condition in beam for one in self._narrowings(condition, traits)):
                distinct.setdefault((narrower.failing, narrower.passing), narrower)
            beam = sorted(distinct.values(), key=lambda one: -one.score)[:_BEAM]
            best = max([best, *beam[:1]], key=lambda one: one.score)
        return best

    def _narrowings(self, condition: Condition, traits: list[Trait]) -> Iterator[Condition]:
        """A trait counts only if more failures have it than the luckiest of all the traits would gather by chance."""
        for trait in traits:
            if failing := condition.failing & (cases := self._having[trait]):
                narrower = Condition(condition.traits | {trait}, failing, condition.passing & cases)
                if failing.bit_count() * math.log(narrower.failure_rate / condition.failure_rate) > self._chance:
                    yield narrower


def _preference(item: tuple[Trait, int]) -> tuple[int, int, str]:
    trait, _ = item
    return trait.aspect, len(trait.text), trait.text


def members(cases: int) -> list[int]:
    return [number for number, bit in enumerate(reversed(f"{cases:b}")) if bit == "1"]
