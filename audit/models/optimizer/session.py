"""What the optimizer keeps for a whole model."""

import itertools
from collections.abc import Hashable, Sequence
from functools import lru_cache

import onnx

from opgap.audit.models import functions
from opgap.audit.models.graph import Dims, GraphNode, Value
from opgap.audit.models.loading import Loader
from opgap.audit.models.optimizer import constants
from opgap.audit.models.optimizer.releases import Feature, features
from opgap.audit.models.results import Placement
from opgap.registry.model import ONNX
from opgap.registry.schemas import Schema

_NEWEST_VERSION = 25
"""Most rules list the versions that they apply to, and the lists end here."""


class Session:
    def __init__(self, loader: Loader) -> None:
        self.runtime = loader.runtime
        self.opset = loader.opsets[ONNX]
        self.features = features(self.runtime.registry)
        self.edits = 0
        self.added: list[GraphNode] = []
        self.numbers: dict[GraphNode, int] = {}
        """The runtime numbers nodes as they arrive, and sorts a graph by these numbers."""
        self.channels_last: set[GraphNode] = set()
        """The nodes whose layout has been changed."""
        self.free_lengths: set[str] = set()
        """The names of the lengths that the model's inputs leave open."""
        self.may_go: set[GraphNode] = set()
        """The nodes that a session removes or not, depending on something that opgap does not know."""
        self.may_add: dict[GraphNode, str] = {}
        """The nodes beside which it may add one that the provider has no kernel for, with that one's operator."""
        self.inferred: dict[Hashable, Sequence[Dims | None]] = {}
        self.inferred_once: set[GraphNode] = set()
        self._schemas: dict[tuple[str, str], Schema | None] = {}
        self._defaults: dict[Schema | None, dict[str, Hashable]] = {None: {}}
        self._settings: dict[GraphNode, Hashable] = {}
        self._count = itertools.count()
        self._opsets = loader.opsets

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    def lists(self, node: GraphNode | None, formerly: int = _NEWEST_VERSION) -> bool:
        """Whether a rule lists the node's version. Before release 1.25, its list ended at `formerly`."""
        newest = _NEWEST_VERSION if Feature.KNOWS_NEW_VERSIONS in self.features else formerly
        return node is not None and (node.version or 0) <= newest

    def number(self, node: GraphNode) -> int:
        if node not in self.numbers:
            self.numbers[node] = next(self._count)
        return self.numbers[node]

    def schema(self, op: str, domain: str = ONNX) -> Schema | None:
        if (domain, op) not in self._schemas:
            self._schemas[domain, op] = self.runtime.schema(domain, op, self._opsets.get(domain, 0))
        return self._schemas[domain, op]

    def read(self, value: Value | None, *nodes: GraphNode) -> constants.Array | None:
        """The elements of a constant. If they are not known, neither is the fate of `nodes`."""
        if value is None or not value.is_constant:
            return None
        if value.data is None:
            self.may_go.update(nodes)
        return value.data

    def scalar(self, value: Value | None, *nodes: GraphNode) -> float | None:
        """As `read`, for a constant with one element."""
        data = self.read(value, *nodes) if value and value.size == 1 else None
        return None if data is None or data.dtype.kind == "c" else float(data.ravel()[0])

    def suspect_adding(self, node: GraphNode, op: str, *inputs: str) -> None:
        """Notes that a node of `op` may be added. It would have the type of its first input."""
        if (schema := self.schema(op)) and not self.runtime.match(schema, inputs, inputs[:1]).gpu:
            self.may_add[node] = op

    def is_open(self, node: GraphNode) -> bool:
        """Whether rules may change the node. They leave alone what opgap does not understand."""
        return node.placement in (None, Placement.GPU) and node not in self.channels_last

    def settings(self, node: GraphNode) -> Hashable:
        """A key that is the same for nodes with equal attributes."""
        if not node.attributes:
            return ()
        if node not in self._settings:
            if node.schema and node.schema not in self._defaults:
                defaults = functions.defaults(node.schema)
                self._defaults[node.schema] = {name: _key(one) for name, one in defaults.items()}
            usual = self._defaults[node.schema]
            keys = [(name, _key(node.attributes[name])) for name in sorted(node.attributes)]
            self._settings[node] = tuple([pair for pair in keys if pair[1] != usual.get(pair[0])])
        return self._settings[node]

    def set_attributes(self, node: GraphNode, **values: int | Sequence[int] | None) -> None:
        """None deletes an attribute."""
        attributes = {name: one for name, one in node.attributes.items() if name not in values}
        for name, value in values.items():
            if value is not None:
                attributes[name] = _attribute(name, value if isinstance(value, int) else tuple(value))
        node.attributes = attributes
        self._settings.pop(node, None)


@lru_cache(maxsize=1024)
def _attribute(name: str, value: int | tuple[int, ...]) -> onnx.AttributeProto:
    if isinstance(value, int):
        return onnx.AttributeProto(name=name, type=onnx.AttributeProto.INT, i=value)
    return onnx.AttributeProto(name=name, type=onnx.AttributeProto.INTS, ints=value)


def _key(attribute: onnx.AttributeProto) -> Hashable:
    match attribute.type:
        case attribute.INT:
            return attribute.i
        case attribute.INTS:
            return tuple(attribute.ints)
        case attribute.FLOAT | attribute.FLOATS | attribute.STRING | attribute.STRINGS:
            return attribute.f, attribute.s, *attribute.floats, *attribute.strings
        case attribute.TENSOR if attribute.t.dims == [1]:
            constants.load(value := Value(stored=attribute))
            if value.data is not None:
                return attribute.t.data_type, value.data.tobytes()
    return object()  # The runtime takes no two such attributes to be equal.
