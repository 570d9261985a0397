"""From one model to its prediction."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import onnx

from opgap.audit.models.copies import Copy, find_copies
from opgap.audit.models.graph import GraphNode, descend
from opgap.audit.models.harmless import excuse_shape_arithmetic
from opgap.audit.models.loading import Loader
from opgap.audit.models.optimizer.passes import Optimizer
from opgap.audit.models.partition import partition
from opgap.audit.models.results import Cause, CauseKind, Group, PlacedNode, Placement, Prediction
from opgap.audit.models.runtime import Runtime
from opgap.registry import ceiling, runtime_schemas
from opgap.registry.model import Registry

_WORST_FIRST = [
    Placement.NONE,
    Placement.CPU,
    Placement.UNKNOWN,
    Placement.EXPANDED,
    Placement.GPU,
    Placement.CPU_PREFERRED,
]


def place(model: onnx.ModelProto, registry: Registry, provider: str = "cuda") -> tuple[PlacedNode, ...]:
    """Where each node of `model` goes, under the registry's own ceiling."""
    return predict(model, Runtime(registry, provider, ceiling.choose(registry.opsets, None))).nodes


def predict(model: onnx.ModelProto, runtime: Runtime, path: str = "") -> Prediction:
    """Places every node, in a default session if `runtime.optimizes`."""
    loader = Loader(model, runtime)
    refusal = _refusal(model, loader)
    optimizer = Optimizer(loader) if runtime.optimizes and not refusal else None
    main = partition(loader, optimizer)
    if optimizer:
        excuse_shape_arithmetic(main, find_copies(main))
        optimizer.admit_doubts()
    nodes = descend([*main.listed, *(optimizer.added if optimizer else ())])
    listed = [node for node in nodes if node.is_listed]
    if refusal:
        nodes = listed
        for node in nodes:
            node.place(Placement.NONE, f"the model will not load: {refusal.text}", refusal)
            node.drawn_by = None
    placed, frozen = _freeze(nodes)
    copies = find_copies(main)
    # In a default session each copy is charged to one cause, so that the causes add up to the total.
    charged = Counter(cause for copy in copies for cause in copy.causes[: 1 if optimizer else None])
    groups = list(_groups(nodes, frozen, charged))
    if optimizer:
        groups += _other_copies(copies, groups, frozen, runtime.provider)
    if refusal and not groups:
        groups = [Group(refusal, Placement.NONE, (), 0, 0, ())]
    groups.sort(key=lambda group: (_WORST_FIRST.index(group.placement), -group.copies, -len(group.nodes)))
    return Prediction(path, loader.imports, placed, tuple(groups), len(copies), None)


def _refusal(model: onnx.ModelProto, loader: Loader) -> Cause | None:
    """Why the runtime would not even look at the nodes."""
    limits, newest = loader.runtime.opsets, loader.runtime.ceiling.ir_version
    for domain, opset in loader.imports.items():
        if domain in runtime_schemas.newest_opsets() and opset > limits[domain]:
            return Cause(
                CauseKind.CEILING,
                f"opset {opset} of {domain} is above the source's ceiling of {limits[domain]}",
                domain,
            )
    if newest and model.ir_version > newest:
        return Cause(CauseKind.CEILING, f"IR version {model.ir_version} is above the source's ceiling of {newest}")
    if not model.HasField("ir_version"):
        return Cause(CauseKind.INVALID, "it has no IR version")
    return None


def _freeze(nodes: Sequence[GraphNode]) -> tuple[tuple[PlacedNode, ...], dict[GraphNode, PlacedNode]]:
    """The listed nodes, each holding those of ONNX's bodies that follow it; and every node's result."""
    frozen = {}
    placed: list[PlacedNode] = []
    body: list[PlacedNode] = []
    for node in reversed(nodes):
        assert node.placement
        held: tuple[PlacedNode, ...] = ()
        reason = node.reason
        if node.added:
            reason = f"a default session adds it {node.added}; {reason}"
        if node.is_listed and body:
            held, body = tuple(reversed(body)), []
            reason += f"; its function body has {_tally(held)}"
        frozen[node] = PlacedNode(
            node.name,
            node.domain,
            node.op,
            node.version,
            node.placement,
            reason,
            node.cause,
            node.output_name,
            node.scope,
            held,
            node.added,
        )
        (placed if node.is_listed else body).append(frozen[node])
    return tuple(reversed(placed)), frozen


def _tally(nodes: Sequence[PlacedNode]) -> str:
    counts: Counter[Placement] = Counter(node.placement for node in nodes if node.placement is not Placement.EXPANDED)
    return ", ".join(f"{counts[one]} {one}" for one in Placement if counts[one]) or "only constants"


def _groups(
    nodes: Sequence[GraphNode], frozen: Mapping[GraphNode, PlacedNode], copies: Counter[Cause]
) -> Iterator[Group]:
    grouped: dict[tuple[Cause, Placement], list[GraphNode]] = defaultdict(list)
    followers = Counter(node.drawn_by for node in nodes if node.drawn_by and node.placement is Placement.CPU_PREFERRED)
    for node in nodes:
        if node.cause and node.placement and not (node.drawn_by and node.placement is Placement.CPU_PREFERRED):
            grouped[node.cause, node.placement].append(node)
    for (cause, placement), members in grouped.items():
        # One cause can both send nodes to the CPU and, for other types, stop them from loading.
        on_cpu = placement in (Placement.CPU, Placement.CPU_PREFERRED)
        counts = (followers[cause], copies[cause]) if on_cpu else (0, 0)
        placed = tuple(frozen[node] for node in members)
        yield Group(cause, placement, placed, *counts, ())


def _other_copies(
    copies: Sequence[Copy], groups: Sequence[Group], frozen: Mapping[GraphNode, PlacedNode], provider: str
) -> list[Group]:
    """A group for each cause of the copies that `groups` do not explain."""
    explained = {group.cause for group in groups if group.copies}
    rest: dict[tuple[Cause, Placement], list[GraphNode]] = defaultdict(list)
    for copy in copies:
        if not (causes := copy.causes):
            rest[copy.memory_cause(provider), Placement.GPU].append(copy.nodes[0])
        elif causes[0] not in explained:
            rest[causes[0], Placement.CPU_PREFERRED].append(copy.nodes[0])
    return [
        Group(cause, placement, tuple(frozen[node] for node in dict.fromkeys(blamed)), 0, len(blamed), ())
        for (cause, placement), blamed in rest.items()
    ]
