"""What a prediction says."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Placement(StrEnum):
    GPU = "gpu"
    CPU = "cpu"
    CPU_PREFERRED = "cpu-preferred"
    EXPANDED = "expanded"
    REMOVED = "removed"
    NONE = "none"
    UNKNOWN = "unknown"


class CauseKind(StrEnum):
    VERSION = "version"
    TYPE = "type"
    OPERATOR = "operator"
    ATTRIBUTE = "attribute"
    LAYOUT = "layout"
    """The provider prefers channels last, and the runtime cannot give it that."""
    SHAPE = "shape"
    """The runtime's choice to keep shape arithmetic on the CPU."""
    MEMORY = "memory"
    """A kernel of the provider keeps an argument in CPU memory, which costs a copy."""
    CEILING = "ceiling"
    INVALID = "invalid"
    UNKNOWN = "unknown"


GAPS = (CauseKind.VERSION, CauseKind.TYPE, CauseKind.OPERATOR, CauseKind.ATTRIBUTE, CauseKind.LAYOUT)
"""The causes that are the provider's doing."""


@dataclass(frozen=True)
class Cause:
    """Why some nodes do not run on the GPU."""

    kind: CauseKind
    text: str
    domain: str | None = None
    op: str | None = None
    version: int | None = None
    types: tuple[tuple[str, str], ...] = ()
    """For a type gap, each type parameter and its type."""


@dataclass(frozen=True, slots=True)
class PlacedNode:
    name: str
    domain: str
    op: str
    version: int | None
    """The schema version."""
    placement: Placement
    reason: str
    cause: Cause | None
    output: str
    """The name of its first output, which tells unnamed nodes apart."""
    scope: tuple[str, ...]
    """The subgraphs and function calls that it is in, outermost first."""
    body: tuple["PlacedNode", ...] = ()
    """For an expanded operator, the nodes of ONNX's function body, with those of any body inside it."""
    added: str = ""
    """For a node that the file does not have, why a default session adds it."""

    @property
    def label(self) -> str:
        return "/".join([*self.scope, self.name or f"{self.op} of {self.output}"])

    @property
    def falls_back(self) -> bool:
        """Whether a gap keeps it off the GPU, or it will not load."""
        gap = self.placement is Placement.UNKNOWN and self.cause is not None and self.cause.kind in GAPS
        return gap or self.placement is Placement.NONE or (self.placement is Placement.CPU and self.cause is not None)


@dataclass(frozen=True)
class Remedy:
    kind: str
    """docs/remedies.md lists the kinds."""
    text: str
    value: str | int | None = None
    """The opset, the option, the release, the type or the command."""
    commands: tuple[str, ...] = ()
    """The commands that the text gives, in order."""


@dataclass(frozen=True)
class Group:
    """The nodes that have one cause and one placement."""

    cause: Cause
    placement: Placement
    nodes: tuple[PlacedNode, ...]
    followers: int
    """How many more nodes the runtime keeps on the CPU because they read the results of these."""
    copies: int
    remedies: tuple[Remedy, ...]

    @property
    def calls_for_advice(self) -> bool:
        """A function body costs only speed, which is worth no more than a missing version's registration."""
        if self.placement is Placement.EXPANDED:
            return self.cause.kind is CauseKind.VERSION
        return self.placement is Placement.NONE or any(node.falls_back for node in self.nodes)


@dataclass(frozen=True)
class Disagreement:
    """A node, or the nodes of one operator in ONNX's function bodies, that a real session placed otherwise."""

    name: str
    op: str
    predicted: str
    observed: str


@dataclass(frozen=True)
class Verification:
    compared: int
    disagreements: tuple[Disagreement, ...]
    observed: tuple[str, ...] = ()
    """For each of the prediction's nodes: `gpu`, `cpu`, `cpu+gpu` if its function's calls differ, `expanded`, or
    `removed` if a change of layout did away with it."""
    error: str | None = None
    """The runtime's message, if the model did not load."""


@dataclass(frozen=True)
class Prediction:
    path: str
    opsets: Mapping[str, int] = field(hash=False)
    nodes: tuple[PlacedNode, ...]
    """The file's nodes, in order. A subgraph's follow their owner, and a model function's follow each call. The
    nodes that a default session adds come last."""
    causes: tuple[Group, ...]
    copies: int
    """The number of copies between host and device, apart from those of the model's inputs and outputs."""
    gpu_opset: int | None
    """For a model that falls back, the newest opset at which none of it would."""
    verification: Verification | None = None

    def every_node(self) -> Iterator[PlacedNode]:
        for node in self.nodes:
            yield node
            yield from node.body

    @property
    def loads(self) -> bool:
        return all(group.placement is not Placement.NONE for group in self.causes)
