"""What a session closed, and what remains."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from opgap.audit.report.models import some_labels
from opgap.page import Cell, Heading, Items, Page, count, printable


@dataclass(frozen=True)
class Entry:
    """One thing that holds for some nodes, or for the whole model."""

    kind: str
    """What was closed is a `kernel` or one of `adapt`'s kinds. What remains is `none`, `cpu`, `unknown` or `fault`."""
    text: str
    nodes: tuple[str, ...] = ()

    @property
    def cells(self) -> list[Cell]:
        return (
            [self.text, f"{count(len(self.nodes), 'node')}: {some_labels(self.nodes)}"] if self.nodes else [self.text]
        )


@dataclass(frozen=True)
class Report:
    """It is about the model's own graph. The runtime's optimizers may remove some of the nodes."""

    closed: tuple[Entry, ...] = ()
    remaining: tuple[Entry, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def page(self) -> Page:
        blocks: list[Heading | Items | Cell] = []
        for title, entries in (("Closed", self.closed), ("Remaining", self.remaining)):
            blocks += [Heading(title), Items([one.cells for one in entries]) if entries else "Nothing."]
        return [*blocks, *self.notes]

    def __str__(self) -> str:
        lines = [f"closed: {' '.join(map(str, one.cells))}" for one in self.closed]
        lines += [f"remaining: {' '.join(map(str, one.cells))}" for one in self.remaining]
        return "\n".join(map(printable, [*lines, *self.notes])) or "The model falls into no gap."


def grouped(found: Iterable[tuple[str, str, str]]) -> list[Entry]:
    """Each of `found` is a kind, a text and a node's label."""
    labels = defaultdict(list)
    for kind, text, label in found:
        labels[kind, text].append(label)
    return [Entry(kind, text, tuple(nodes)) for (kind, text), nodes in labels.items()]
