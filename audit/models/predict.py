"""From one model to its prediction."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import onnx

from opgap.audit.models import reexport, remedies
from opgap.audit.models.copies import count_copies
from opgap.audit.models.graph import Op, descend
from opgap.audit.models.loading import Loader
from opgap.audit.models.partition import partition
from opgap.audit.models.results import GAPS, Cause, Group, PlacedNode, Placement, Prediction, Why
from opgap.audit.models.runtime import Runtime
from opgap.registry import ceiling, runtime_schemas
from opgap.registry.model import ONNX, Registry

_WORST_FIRST = [Placement.NONE, Placement.CPU, Placement.UNKNOWN, Placement.EXPANDED, Placement.CPU_PREFERRED]
_LEAVES = (Placement.NONE, Placement.CPU)


def place(model: onnx.ModelProto, registry: Registry, provider: str = "cuda") -> tuple[PlacedNode, ...]:
    """Where each node of `model` goes, under the registry's own ceiling."""
    return predict(model, Runtime(registry, provider, ceiling.choose(registry.opsets, None)), advise=False).nodes


def predict(model: onnx.ModelProto, runtime: Runtime, path: str = "", advise: bool = True) -> Prediction:
    """With `advise`, each cause gets its remedies."""
    loader = Loader(model, runtime)
    main = partition(loader)
    ops = descend(main.listed)
    troubled = [op for op in ops if op.written and any(one.placement in _LEAVES for one in _with_body(op))]
    refusal = _refusal(model, loader)
    opset = None
    if advise and (troubled or loader.opsets[ONNX] > runtime.opsets[ONNX]):
        opset = reexport.gpu_opset((op for op in ops if op.written), loader, troubled)
    if refusal:
        ops = [op for op in ops if op.written]
        for op in ops:
            op.place(Placement.NONE, f"the model will not load: {refusal.text}", refusal)
            op.after = None
    nodes, frozen = _freeze(ops)
    total, copies = count_copies(main)
    groups = list(_groups(ops, frozen, copies, runtime if advise else None, opset))
    if refusal and not groups:
        groups = [Group(refusal, Placement.NONE, (), 0, 0, ())]
    groups.sort(key=lambda group: (_WORST_FIRST.index(group.placement), -group.copies, -len(group.nodes)))
    return Prediction(path, loader.imports, nodes, tuple(groups), total, opset)


def _with_body(op: Op) -> Sequence[Op]:
    return descend([op]) if op.body and op.schema else (op,)


def _refusal(model: onnx.ModelProto, loader: Loader) -> Cause | None:
    """Why the runtime would not even look at the nodes."""
    limits, newest = loader.runtime.opsets, loader.runtime.ceiling.ir_version
    for domain, opset in loader.imports.items():
        if domain in runtime_schemas.newest_opsets() and opset > limits[domain]:
            return Cause(
                Why.CEILING, f"opset {opset} of {domain} is above the source's ceiling of {limits[domain]}", domain
            )
    if newest and model.ir_version > newest:
        return Cause(Why.CEILING, f"IR version {model.ir_version} is above the source's ceiling of {newest}")
    if not model.HasField("ir_version"):
        return Cause(Why.INVALID, "it has no IR version")
    return None


def _freeze(ops: Sequence[Op]) -> tuple[tuple[PlacedNode, ...], dict[Op, PlacedNode]]:
    """The nodes of the file, each holding those of ONNX's bodies that follow it; and every node's result."""
    frozen = {}
    nodes: list[PlacedNode] = []
    body: list[PlacedNode] = []
    for op in reversed(ops):
        assert op.placement
        held: tuple[PlacedNode, ...] = ()
        reason = op.reason
        if op.written and body:
            held, body = tuple(reversed(body)), []
            reason += f"; its function body has {_tally(held)}"
        frozen[op] = PlacedNode(
            op.name, op.domain, op.op, op.version, op.placement, reason, op.cause, op.output_name, op.scope, held
        )
        (nodes if op.written else body).append(frozen[op])
    return tuple(reversed(nodes)), frozen


def _tally(nodes: Sequence[PlacedNode]) -> str:
    counts: Counter[Placement] = Counter(node.placement for node in nodes if node.placement is not Placement.EXPANDED)
    return ", ".join(f"{counts[one]} {one}" for one in Placement if counts[one]) or "only constants"


def _groups(
    ops: Sequence[Op],
    frozen: Mapping[Op, PlacedNode],
    copies: Counter[Cause],
    runtime: Runtime | None,
    opset: int | None,
) -> Iterator[Group]:
    grouped: dict[tuple[Cause, Placement], list[Op]] = defaultdict(list)
    followers = Counter(op.after for op in ops if op.after and op.placement is Placement.CPU_PREFERRED)
    for op in ops:
        if op.cause and op.placement and not (op.after and op.placement is Placement.CPU_PREFERRED):
            grouped[op.cause, op.placement].append(op)
    for (cause, placement), members in grouped.items():
        advice = []
        if runtime and opset and placement in _LEAVES and (cause.kind in GAPS or cause.domain == ONNX):
            advice.append(remedies.at_opset(opset, members, runtime))
        if runtime and (placement is not Placement.EXPANDED or cause.kind is Why.VERSION):
            advice += remedies.for_cause(cause, members, runtime)
        # One cause can both send nodes to the CPU and, for other types, stop them from loading.
        own = placement in (Placement.CPU, Placement.CPU_PREFERRED)
        nodes = tuple(frozen[op] for op in members)
        yield Group(cause, placement, nodes, followers[cause] * own, copies[cause] * own, tuple(advice))
