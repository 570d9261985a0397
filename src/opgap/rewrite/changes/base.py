"""A change removes some registrations of one operator and adds others, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from opgap.audit import coverage
from opgap.audit.gaps import Gap
from opgap.edits import Edit
from opgap.registry.checkout.provider import Provider
from opgap.registry.matching import serving
from opgap.registry.model import Registration, range_name
from opgap.registry.schemas import Schema
from opgap.rewrite.expansion import Use
from opgap.rewrite.tables import NewItem
from opgap.spans import Span
from opgap.templates import Templates
from opgap.tree import Tree


@dataclass(frozen=True)
class Range:
    """The range starts at one schema version. `until` is None if it is open."""

    schema: Schema
    until: int | None

    @property
    def since(self) -> int:
        return self.schema.version

    @property
    def arguments(self) -> tuple[str, str | None]:
        """A macro call takes the versions in this form."""
        return str(self.since), None if self.until is None else str(self.until)

    def __str__(self) -> str:
        return range_name(self.since, self.until)


def unserved_ranges(history: Sequence[Schema], kernels: Sequence[Registration] = ()) -> list[Range]:
    """Return a range for each schema version that has no kernel. It ends where the next version or kernel starts."""
    starts = sorted({schema.version for schema in history} | {kernel.since for kernel in kernels})
    return [
        Range(schema, next((start - 1 for start in starts if start > schema.version), None))
        for schema in history
        if not serving(kernels, schema)
    ]


@dataclass(frozen=True)
class Change(ABC):
    """A kind of change needs only `summary` and `edits`. The checks, docs and description read the fields."""

    gap: Gap
    ranges: tuple[Range, ...]
    """There is one for each schema version at which the change closes the gap."""
    removed: tuple[Registration, ...]
    """A registration that is edited is in here as it was, and in `added` as it will be."""
    added: tuple[Registration, ...]

    task: ClassVar[str] = "edit this registration"
    """This completes "opgap cannot ..." if the change is declined."""
    stage: ClassVar[int] = 0
    """A change is written to the source as the changes of earlier stages leave it."""

    @property
    def op(self) -> str:
        return self.gap.op

    @abstractmethod
    def summary(self) -> str:
        """Return the line that `register` prints."""

    @abstractmethod
    def edits(
        self, provider: Provider, tree: Tree, templates: Templates, together: Sequence["Change"]
    ) -> Iterable[Edit | NewItem]:
        """Write the change in C++, or raise UneditableError. `together` has all the changes of the patch."""

    def fitted(self, provider: Provider) -> "Change":
        """Return the nearest change that the provider's source is able to spell."""
        return self

    @property
    def compared_schemas(self) -> Sequence[Schema]:
        """At these versions, a kernel is compared by the nodes that it serves, and not by its whole type lists."""
        return [new.schema for new in self.ranges]

    def may_become(self, old: Use, new: Use) -> bool:
        """Tell whether `new` may follow from `old`, given that only their ranges and type constraints differ."""
        return new.versions == old.versions

    def introduces(self, new: Use) -> bool:
        """Tell whether `new` is a kernel that this change adds, and that follows from no old one."""
        return False

    def beside(self, changes: Sequence["Change"]) -> "Change":
        """Return this change as it should be described in a patch that has these changes."""
        return self

    def mismatches(self, before: Provider, after: Provider) -> Iterable[str]:
        """Say what is wrong with the patched source, where the checks that every change gets cannot see it."""
        return ()

    def kernels_in(self, new: Range) -> list[Registration]:
        return serving(self.added, new.schema)

    def expected_types(self, new: Range) -> coverage.Box:
        """Return the types that a reader would expect the change to register in this range."""
        return new.schema.constraints

    def left_out(self) -> coverage.Box:
        """Return the expected types that the change does not register."""
        return coverage.union(
            coverage.beyond(self.expected_types(new), coverage.union(coverage.served(self.added, new.schema)))
            for new in (self.ranges if self.added else ())
        )


@dataclass(frozen=True)
class Declined:
    op: str
    reasons: tuple[str, ...]
    span: Span | None = None


@dataclass
class Selection:
    """This collects the changes to make, the operators that are declined, and remarks on those that are skipped."""

    changes: list[Change] = field(default_factory=list)
    declined: list[Declined] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def decline(self, op: str, span: Span | None, *reasons: str) -> None:
        self.declined.append(Declined(op, reasons, span))
        self.changes = [change for change in self.changes if change.op != op]
