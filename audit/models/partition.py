"""Places the nodes as the runtime does: the provider chooses, the CPU takes what it can, the rest is expanded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from opgap.audit.models import functions, providers
from opgap.audit.models.graph import Graph, GraphNode
from opgap.audit.models.loading import Loader
from opgap.audit.models.optimizer.passes import Optimizer
from opgap.audit.models.results import Cause, CauseKind, Placement
from opgap.audit.models.runtime import KernelMatch, Runtime
from opgap.audit.models.shape_arithmetic import Kept, kept_on_cpu
from opgap.audit.report.common import operator_name
from opgap.registry.model import CPU, ONNX

SHAPE = Cause(CauseKind.SHAPE, "shape arithmetic, which the runtime keeps on the CPU by choice")
_FIRST_OPSET_FOR_CASTS = 6
"""An older Cast takes its type as a name, and the runtime gives it a number."""
_UNSURE = Cause(
    CauseKind.UNKNOWN, "whether the runtime keeps it on the CPU as shape arithmetic hangs on an unknown node or kernel"
)


@dataclass
class _Offer:
    """The unplaced nodes of a graph as the provider sees them, with those that the runtime keeps on the CPU."""

    matches: dict[GraphNode, KernelMatch]
    surely: Kept
    perhaps: Kept

    @property
    def taken(self) -> set[GraphNode]:
        return {node for node, found in self.matches.items() if found.gpu and node not in self.perhaps}


def partition(loader: Loader, optimizer: Optimizer | None = None) -> Graph:
    """The model's main graph, with every node placed. With an `optimizer`, it is the graph of a default session."""
    main, runtime, opset = loader.load(), loader.runtime, loader.opsets[ONNX]
    while loader.has_functions and any([_expand_ahead(graph, loader) for graph in list(main.graphs())]):  # noqa: C419
        pass
    if optimizer:
        optimizer.optimize(main)
    while True:
        left: dict[GraphNode, KernelMatch] = {}
        graphs = list(main.graphs())
        offers = [_first_offer(graph, runtime, opset) for graph in graphs]
        if optimizer and runtime.changes_layout:
            optimizer.change_layout(main, set().union(*(offer.taken for offer in offers)))
        for graph, offer in zip(graphs, offers, strict=True):
            left |= _settle(_second_offer(graph, offer, runtime, opset) if runtime.changes_layout else offer, runtime)
        # An expansion starts another round, in which the nodes that were left are offered again.
        if not any([_expand(graph, left, loader) for graph in graphs]):  # noqa: C419
            break
    for node, found in left.items():
        _cast_for_cpu(node, found, runtime, opset)
    return main


def place_alone(node: GraphNode, runtime: Runtime, opset: int) -> Placement:
    """Places a node that reads nothing from another one. It is `EXPANDED` if its function body would take its place."""
    assert node.schema
    if found := _settle(_first_offer(Graph(running=[node]), runtime, opset), runtime).get(node):
        has_body = node.schema.has_function and functions.is_defined(node.schema)
        if has_body and functions.operator_body(node.schema, node.attributes, *node.types, {ONNX: opset}):
            return Placement.EXPANDED
        _cast_for_cpu(node, found, runtime, opset)
    assert node.placement
    return node.placement


def _expand_ahead(graph: Graph, loader: Loader) -> bool:
    """In a model with functions, the runtime first opens, level by level, the calls and what no provider would take."""
    runtime, opset = loader.runtime, loader.opsets[ONNX]
    unplaced = [node for node in graph.running if node.placement is None]
    with_body = {node: _match(node, runtime, opset) for node in unplaced if node.schema and node.schema.has_function}
    with_body = {node: found for node, found in with_body.items() if found.cpu is False}
    left = {node: found for node, found in with_body.items() if found.gpu is False}
    if len(left) < len(with_body) and runtime.behaviour.shape_arithmetic_on_cpu:
        kept, _ = kept_on_cpu(graph, {node: _match(node, runtime, opset) for node in unplaced}, runtime)
        left |= {node: replace(found, cause=SHAPE) for node, found in with_body.items() if node in kept}
    return _expand(graph, left, loader)


def _matches(nodes: Iterable[GraphNode], runtime: Runtime, opset: int) -> dict[GraphNode, KernelMatch]:
    """The kernels for the unplaced ones of `nodes`. Where those are not known, neither is the placement."""
    matches = {node: _match(node, runtime, opset) for node in nodes if node.placement is None}
    for node, found in matches.items():
        if found.gpu is None and found.cause:
            node.place(Placement.UNKNOWN, found.cause.text, found.cause)
    return matches


def _first_offer(graph: Graph, runtime: Runtime, opset: int) -> _Offer:
    matches = _matches(graph.running, runtime, opset)
    surely, perhaps = kept_on_cpu(graph, matches, runtime) if runtime.behaviour.shape_arithmetic_on_cpu else ({}, {})
    return _Offer(matches, surely, perhaps)


def _second_offer(graph: Graph, first: _Offer, runtime: Runtime, opset: int) -> _Offer:
    """After it has changed the layout, the runtime offers the provider the nodes that it left, and the new ones.

    The nodes that it took are no longer looked at, so their results in CPU memory draw nothing after them.
    """
    new = _matches((node for node in graph.running if node not in first.matches), runtime, opset)
    matches = {node: first.matches[node] for node in graph.running if node in first.matches} | new
    taken = first.taken
    if not new and not (taken and first.perhaps):
        return replace(first, matches=matches)

    def kept(before: Kept) -> tuple[Kept, Kept]:
        offered = {node: found for node, found in matches.items() if node in before or node in new or not found.gpu}
        return kept_on_cpu(graph, offered, runtime, taken)

    return _Offer(matches, kept(first.surely)[0], kept(first.perhaps)[1])


def _settle(offer: _Offer, runtime: Runtime) -> dict[GraphNode, KernelMatch]:
    """Places the nodes with one provider or the other, and gives those that neither takes."""
    matches, surely, perhaps = offer.matches, offer.surely, offer.perhaps
    left = {}
    served = f"{runtime.provider} has a kernel"
    for node, found in matches.items():
        if node in surely:
            node.drawn_by = surely[node]
            found = replace(found, cause=SHAPE)
        if node.placement:
            continue
        if node in perhaps and node not in surely:
            node.place(Placement.UNKNOWN, _UNSURE.text, _UNSURE)
        elif found.cause is None:
            node.place(Placement.CPU if runtime.provider == CPU else Placement.GPU, served)
            _check_construction(node, runtime.provider)
        elif found.cpu or (found.cpu is None and found.cause is SHAPE):
            _to_cpu(node, found.cause)
        elif found.cpu is None:
            node.place(Placement.UNKNOWN, f"{found.cause.text}; whether the CPU has one is not known", found.cause)
        else:
            left[node] = found
    return left


def _match(node: GraphNode, runtime: Runtime, opset: int) -> KernelMatch:
    assert node.schema
    found = runtime.match(node.schema, *node.types)
    node.memory = found.memory
    if opset < runtime.oldest_opset:
        reason = f"{runtime.provider} prefers channels last, so it gets no node below opset {runtime.oldest_opset}"
        return replace(found, gpu=False, cause=Cause(CauseKind.LAYOUT, reason))
    if found.gpu is not False and (rule := runtime.behaviour.matching_rule(node, fails=False)):
        reason = f"{runtime.provider} declines {operator_name(node.domain, node.op)} when {rule}"
        return replace(
            found, gpu=False, cause=Cause(CauseKind.ATTRIBUTE, reason, node.domain, node.op, node.schema.version)
        )
    return found


def _to_cpu(node: GraphNode, cause: Cause, remark: str = "") -> None:
    reason = f"it reads only what is on the CPU already, as {node.drawn_by.text}" if node.drawn_by else cause.text
    node.place(Placement.CPU_PREFERRED if cause is SHAPE else Placement.CPU, reason + remark, cause)
    _check_construction(node, CPU)


def _check_construction(node: GraphNode, provider: str) -> None:
    """A kernel may throw while the session is being made."""
    if rule := providers.behaviour(provider).matching_rule(node, fails=True):
        reason = f"{provider}'s kernel for {operator_name(node.domain, node.op)} fails to load when {rule}"
        node.place(Placement.NONE, reason, Cause(CauseKind.ATTRIBUTE, reason, node.domain, node.op, node.version))


def _expand(graph: Graph, left: Mapping[GraphNode, KernelMatch], loader: Loader) -> bool:
    running: list[GraphNode] = []
    changed = False
    for node in graph.running:
        if node.callee is not None:
            running += node.callee
            changed = True
            continue
        if node in left and node.schema and node.schema.has_function and (cause := left[node].cause):
            if not functions.is_defined(node.schema):
                node.place(
                    Placement.UNKNOWN, f"{cause.text}; the installed onnx lacks the function body, if any", cause
                )
            elif body := loader.body(node):
                node.place(Placement.EXPANDED, cause.text, cause)
                running += loader.expand(node, body, graph)
                changed = True
                continue
        running.append(node)
    graph.running = running
    return changed


def _cast_for_cpu(node: GraphNode, found: KernelMatch, runtime: Runtime, opset: int) -> None:
    """The runtime casts a float16 node to float, and gives it to the CPU."""
    assert found.cause
    if node.placement:
        return
    if found.cpu_as_float and opset < _FIRST_OPSET_FOR_CASTS:
        why = f"{found.cause.text}, and the runtime writes no valid Cast to float below opset {_FIRST_OPSET_FOR_CASTS}"
        node.place(Placement.NONE, f"{why}, so the model will not load", replace(found.cause, text=why))
    elif found.cpu_as_float and not node.subgraphs:
        _to_cpu(node, found.cause, "; the CPU runs it in float, between casts")
        if runtime.provider == CPU and node.placement is Placement.CPU:
            node.cause = None  # The node is where it was meant to be.
    elif found.cpu_as_float is None:
        node.place(Placement.UNKNOWN, f"{found.cause.text}; whether the CPU has one is not known", found.cause)
    else:
        assert node.schema
        lacks = "; ".join(dict.fromkeys([found.cause.text, runtime.lack_of_cpu(node.schema, *node.types)]))
        node.place(Placement.NONE, f"{lacks}, so the model will not load", replace(found.cause, text=lacks))
