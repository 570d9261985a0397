"""What a session closed, and what remains."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from opgap.adapt.entry import Entry
from opgap.audit.models.graph import GraphNode
from opgap.page import Cell, Heading, Items, Page, code, printable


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


def grouped(found: Iterable[tuple[str, str, GraphNode]]) -> list[Entry]:
    """Each of `found` is a kind, the predicate of a sentence about a node, and that node."""
    labels = defaultdict(list)
    for kind, predicate, node in found:
        subject = f"{node.op}-{node.version}" if node.version else code(node.op)
        labels[kind, f"{subject} {predicate}."].append("/".join([*node.scope, node.label]))
    return [Entry(kind, text, tuple(nodes)) for (kind, text), nodes in labels.items()]
