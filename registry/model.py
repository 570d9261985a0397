"""One model of a kernel registration, whatever it was read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from opgap.spans import Span

ONNX = "ai.onnx"
ONNX_ML = "ai.onnx.ml"


@dataclass(frozen=True)
class Registration:
    """A claim that a provider runs an operator, at some schema versions, for some types."""

    provider: str
    domain: str
    op: str
    since: int
    until: int | None
    """The last version of a capped range. None for an open one, which serves `since` alone."""
    types: Mapping[str, frozenset[str]] = field(hash=False)
    """Constraint name to the types that it admits, spelled as ONNX does: `tensor(float16)`."""
    unresolved: frozenset[str] = frozenset()
    """Constraints whose types could not be read. Their entry in `types` is empty."""
    span: Span | None = field(default=None, compare=False)

    @property
    def versions(self) -> str:
        """The range as ONNX Runtime's tables abbreviate it: `11-21`, `22` or `23+`."""
        if self.until is None:
            return f"{self.since}+"
        return str(self.since) if self.since == self.until else f"{self.since}-{self.until}"
