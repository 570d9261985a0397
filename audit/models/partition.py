"""Places the nodes as the runtime does: the provider chooses, the CPU takes what it can, the rest is expanded."""

from collections.abc import Mapping
from dataclasses import replace

from opgap.audit.models import functions, providers
from opgap.audit.models.graph import Graph, GraphNode
from opgap.audit.models.loading import Loader
from opgap.audit.models.results import Cause, CauseKind, Placement
from opgap.audit.models.runtime import KernelMatch, Runtime
from opgap.audit.models.shape_arithmetic import Kept, kept_on_cpu
from opgap.audit.report.common import operator_name
from opgap.registry.model import CPU, ONNX

SHAPE = Cause(CauseKind.SHAPE, "shape arithmetic, which the runtime keeps on the CPU by choice")
_UNSURE = Cause(
    CauseKind.UNKNOWN, "whether the runtime keeps it on the CPU as shape arithmetic hangs on an unknown node or kernel"
)


def partition(loader: Loader) -> Graph:
    """The model's main graph, with every node placed."""
    main = loader.load()
    while loader.has_functions and any([_expand_ahead(graph, loader) for graph in list(main.graphs())]):  # noqa: C419
        pass
    while True:
        left: dict[GraphNode, KernelMatch] = {}
        graphs = list(main.graphs())
        for graph in graphs:
            left |= _placement_round(graph, loader.runtime, loader.opsets[ONNX])
        # An expansion starts another round, in which the nodes that were left are offered again.
        if not any([_expand(graph, left, loader) for graph in graphs]):  # noqa: C419
            break
    for node, found in left.items():
        _cast_for_cpu(node, found, loader.runtime)
    return main


def place_alone(node: GraphNode, runtime: Runtime, opset: int) -> Placement:
    """Places a node that reads nothing from another one. It is `EXPANDED` if its function body would take its place."""
    assert node.schema
    if found := _placement_round(Graph(running=[node]), runtime, opset).get(node):
        has_body = node.schema.has_function and functions.is_defined(node.schema)
        if has_body and functions.operator_body(node.schema, node.attributes, *node.types, {ONNX: opset}):
            return Placement.EXPANDED
        _cast_for_cpu(node, found, runtime)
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
        kept, _ = kept_on_cpu(graph, {node: _match(node, runtime, opset) for node in unplaced})
        left |= {node: replace(found, cause=SHAPE) for node, found in with_body.items() if node in kept}
    return _expand(graph, left, loader)


def _placement_round(graph: Graph, runtime: Runtime, opset: int) -> dict[GraphNode, KernelMatch]:
    """Offers the unplaced nodes to both providers, and gives those that neither takes."""
    matches = {node: _match(node, runtime, opset) for node in graph.running if node.placement is None}
    for node, found in matches.items():
        if found.gpu is None and found.cause:
            node.place(Placement.UNKNOWN, found.cause.text, found.cause)
    surely, perhaps = kept_on_cpu(graph, matches) if runtime.behaviour.shape_arithmetic_on_cpu else ({}, {})
    if runtime.changes_layout and perhaps:
        surely, perhaps = _kept_again(graph, matches, surely, perhaps)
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


def _kept_again(
    graph: Graph, matches: Mapping[GraphNode, KernelMatch], surely: Kept, perhaps: Kept
) -> tuple[Kept, Kept]:
    """After it has changed the layout, the runtime offers the provider the nodes that it left.

    The nodes that it took are no longer looked at, so their results in CPU memory draw nothing after them.
    """
    taken = {node for node, found in matches.items() if found.gpu and node not in perhaps}
    if not taken:
        return surely, perhaps

    def offered(kept: Kept) -> dict[GraphNode, KernelMatch]:
        return {node: found for node, found in matches.items() if node in kept or not found.gpu}

    return kept_on_cpu(graph, offered(surely), taken)[0], kept_on_cpu(graph, offered(perhaps), taken)[1]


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


def _cast_for_cpu(node: GraphNode, found: KernelMatch, runtime: Runtime) -> None:
    """The runtime casts a float16 node to float, and gives it to the CPU."""
    assert found.cause
    if node.placement:
        return
    if found.cpu_as_float and not node.subgraphs:
        _to_cpu(node, found.cause, "; the CPU runs it in float, between casts")
        if runtime.provider == CPU and node.placement is Placement.CPU:
            node.cause = None  # The node is where it was meant to be.
    elif found.cpu_as_float is None:
        node.place(Placement.UNKNOWN, f"{found.cause.text}; whether the CPU has one is not known", found.cause)
    else:
        assert node.schema
        lacks = "; ".join(dict.fromkeys([found.cause.text, runtime.lack_of_cpu(node.schema, *node.types)]))
        node.place(Placement.NONE, f"{lacks}, so the model will not load", replace(found.cause, text=lacks))
