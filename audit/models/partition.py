"""Places the nodes as the runtime does: the provider chooses, the CPU takes what it can, the rest is expanded."""

from collections.abc import Mapping
from dataclasses import replace

from opgap.audit.models import functions, providers
from opgap.audit.models.graph import Graph, Op
from opgap.audit.models.loading import Loader
from opgap.audit.models.results import Cause, Placement, Why
from opgap.audit.models.runtime import Offer, Runtime
from opgap.audit.models.shape_arithmetic import kept_on_cpu
from opgap.audit.report.common import operator_name
from opgap.registry.model import CPU

SHAPE = Cause(Why.SHAPE, "shape arithmetic, which the runtime keeps on the CPU by choice")
_UNSURE = Cause(
    Why.UNKNOWN, "whether the runtime keeps it on the CPU as shape arithmetic hangs on an unknown node or kernel"
)


def partition(loader: Loader) -> Graph:
    """The model's main graph, with every node placed."""
    main = loader.load()
    while loader.has_functions and any([_expand_ahead(graph, loader) for graph in list(main.graphs())]):  # noqa: C419
        pass
    while True:
        left: dict[Op, Offer] = {}
        graphs = list(main.graphs())
        for graph in graphs:
            left |= _round(graph, loader.runtime)
        # An expansion starts another round, in which the nodes that were left are offered again.
        if not any([_expand(graph, left, loader) for graph in graphs]):  # noqa: C419
            break
    for op, offer in left.items():
        _last_resort(op, offer)
    return main


def _expand_ahead(graph: Graph, loader: Loader) -> bool:
    """In a model with functions, the runtime first opens, level by level, the calls and what no provider would take."""
    runtime = loader.runtime
    unplaced = [op for op in graph.ops if op.placement is None]
    bodied = {op: _offer(op, runtime) for op in unplaced if op.schema and op.schema.has_function}
    bodied = {op: offer for op, offer in bodied.items() if offer.cpu is False}
    left = {op: offer for op, offer in bodied.items() if offer.gpu is False}
    if len(left) < len(bodied) and runtime.behaviour.shape_arithmetic_on_cpu:
        kept, _ = kept_on_cpu(graph, {op: _offer(op, runtime) for op in unplaced})
        left |= {op: replace(offer, cause=SHAPE) for op, offer in bodied.items() if op in kept}
    return _expand(graph, left, loader)


def _round(graph: Graph, runtime: Runtime) -> dict[Op, Offer]:
    """Offers the unplaced nodes to both providers, and gives those that neither takes."""
    offers = {op: _offer(op, runtime) for op in graph.ops if op.placement is None}
    for op, offer in offers.items():
        if offer.gpu is None and offer.cause:
            op.place(Placement.UNKNOWN, offer.cause.text, offer.cause)
    surely, perhaps = kept_on_cpu(graph, offers) if runtime.behaviour.shape_arithmetic_on_cpu else ({}, {})
    left = {}
    served = f"{runtime.provider} has a kernel"
    for op, offer in offers.items():
        if op in surely:
            op.after = surely[op]
            offer = replace(offer, cause=SHAPE)
        if op.placement:
            continue
        if op in perhaps and op not in surely:
            op.place(Placement.UNKNOWN, _UNSURE.text, _UNSURE)
        elif offer.cause is None:
            op.place(Placement.GPU, served)
            _construct(op, runtime.provider)
        elif offer.cpu or (offer.cpu is None and offer.cause is SHAPE):
            _to_cpu(op, offer.cause)
        elif offer.cpu is None:
            op.place(Placement.UNKNOWN, f"{offer.cause.text}; whether the CPU has one is not known", offer.cause)
        else:
            left[op] = offer
    return left


def _offer(op: Op, runtime: Runtime) -> Offer:
    assert op.schema
    offer = runtime.offer(op.schema, *op.types)
    op.memory = offer.memory
    if offer.gpu is not False and (rule := runtime.behaviour.objection(op, fails=False)):
        reason = f"{runtime.provider} declines {operator_name(op.domain, op.op)} when {rule}"
        return replace(offer, gpu=False, cause=Cause(Why.ATTRIBUTE, reason, op.domain, op.op, op.schema.version))
    return offer


def _to_cpu(op: Op, cause: Cause, remark: str = "") -> None:
    reason = f"it reads only what is on the CPU already, as {op.after.text}" if op.after else cause.text
    op.place(Placement.CPU_PREFERRED if cause is SHAPE else Placement.CPU, reason + remark, cause)
    _construct(op, CPU)


def _construct(op: Op, provider: str) -> None:
    """A kernel may throw while the session is being made."""
    if rule := providers.behaviour(provider).objection(op, fails=True):
        reason = f"{provider}'s kernel for {operator_name(op.domain, op.op)} fails to load when {rule}"
        op.place(Placement.NONE, reason, Cause(Why.ATTRIBUTE, reason, op.domain, op.op, op.version))


def _expand(graph: Graph, left: Mapping[Op, Offer], loader: Loader) -> bool:
    running: list[Op] = []
    changed = False
    for op in graph.ops:
        if op.callee is not None:
            running += op.callee
            changed = True
            continue
        if op in left and op.schema and op.schema.has_function and (cause := left[op].cause):
            if not functions.is_defined(op.schema):
                op.place(Placement.UNKNOWN, f"{cause.text}; the installed onnx lacks the function body, if any", cause)
            elif body := loader.body(op):
                op.place(Placement.EXPANDED, cause.text, cause)
                running += loader.expand(op, body, graph)
                changed = True
                continue
        running.append(op)
    graph.ops = running
    return changed


def _last_resort(op: Op, offer: Offer) -> None:
    """The runtime casts a float16 node to float, and gives it to the CPU."""
    assert offer.cause
    if op.placement:
        return
    if offer.cpu_as_float and not op.subgraphs:
        _to_cpu(op, offer.cause, "; the CPU runs it in float, between casts")
    elif offer.cpu_as_float is None:
        op.place(Placement.UNKNOWN, f"{offer.cause.text}; whether the CPU has one is not known", offer.cause)
    else:
        op.place(
            Placement.NONE, f"{offer.cause.text}; the CPU has no kernel for it, so the model will not load", offer.cause
        )
