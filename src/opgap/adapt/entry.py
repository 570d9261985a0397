"""One line of a report on a model."""

from dataclasses import dataclass

from opgap.audit.report.models import some_labels
from opgap.page import Cell, count


@dataclass(frozen=True)
class Entry:
    """It tells of a change, or of a gap that remains. docs/adapt.md and docs/runtime.md list the kinds."""

    kind: str
    text: str
    nodes: tuple[str, ...] = ()
    """These are the names of the nodes that it concerns. There are none if it concerns the whole model."""

    @property
    def cells(self) -> list[Cell]:
        if not self.nodes:
            return [self.text]
        return [self.text, f"{count(len(self.nodes), 'node')}: {some_labels(self.nodes)}"]
