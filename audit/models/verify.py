"""Holds a prediction against the placement of a real session."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import onnx

from opgap.audit.models import stand_in
from opgap.audit.models.predict import predict
from opgap.audit.models.results import Disagreement, Placement, Verification
from opgap.audit.models.runtime import Runtime
from opgap.registry.model import CPU, provider_name

Observer = Callable[[bytes], Iterable[tuple[str, str, str, str]] | str]
"""Gives the name, operator, domain and provider of each node of a session, or the error that it failed with."""

_SIDES = {Placement.GPU: "gpu", Placement.CPU: "cpu", Placement.CPU_PREFERRED: "cpu", Placement.UNKNOWN: "unknown"}
_ADDED = re.compile(r"InsertedPrecisionFreeCast_|Memcpy|opgap weight")
"""How the names of nodes start that are not the model's."""
_BODIES = "(function bodies)"
_LAYOUT_OPS = {
    "Transpose",
    "Squeeze",
    "Unsqueeze",
    "Reshape",
    "Gather",
    "Identity",
    "QuantizeLinear",
    "DequantizeLinear",
}
"""The runtime adds and removes nodes of these operators as it changes a model's layout."""


def verify(observe: Observer, model: onnx.ModelProto, runtime: Runtime) -> Verification:
    """A node that the prediction calls unknown is observed, and not compared."""
    copy = stand_in.tagged(model)
    prediction = predict(copy, runtime, advise=False)
    stand_in.drop_external_data(copy)
    seen = observe(copy.SerializeToString())
    if isinstance(seen, str) or not prediction.loads:
        error = seen if isinstance(seen, str) else None
        said = ["loads" if loads else "will not load" for loads in (prediction.loads, error is None)]
        disagreements = () if said[0] == said[1] else (Disagreement("(the model)", "", *said),)
        return Verification(1, disagreements, error=error)

    # The calls of a function share its nodes' tags, and the nodes of ONNX's bodies have none.
    def key(name: str, op: str) -> tuple[str, str]:
        tag = re.search(stand_in.TAG, name)
        return tag[0] if tag else _BODIES, op

    observed: dict[tuple[str, str], set[str]] = defaultdict(set)
    predicted: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name, op, _, provider in seen:
        if not _ADDED.match(name):
            observed[key(name, op)].add("cpu" if provider_name(provider) == CPU else "gpu")
    for node in prediction.every_node():
        predicted[key(node.name, node.op)] |= {_SIDES[node.placement]} if node.placement in _SIDES else set()
    originals = predict(model, runtime, advise=False).nodes
    labels = {copied.name: node.label for copied, node in zip(prediction.nodes, originals, strict=True)}
    # An unknown node may have been expanded, into nodes that were not predicted.
    doubt = any("unknown" in sides for sides in predicted.values())

    def is_layouts(name: str, op: str) -> bool:
        """Whether the change of layout may have added these nodes, or has removed this one."""
        is_gone = bool(predicted[name, op]) and not observed[name, op]
        return runtime.changes_layout and op in _LAYOUT_OPS and (name == _BODIES or is_gone)

    compared = [
        one
        for one in {**predicted, **observed}
        if "unknown" not in predicted[one] and not (doubt and one[0] == _BODIES) and not is_layouts(*one)
    ]
    own = [key(node.name, node.op) for node in prediction.nodes]
    return Verification(
        len(compared),
        tuple(
            Disagreement(labels.get(name, name), op, _said(predicted[name, op]), _said(observed[name, op]))
            for name, op in compared
            if predicted[name, op] != observed[name, op]
        ),
        tuple("removed" if is_layouts(*one) else _said(observed[one]) for one in own),
    )


def _said(sides: set[str]) -> str:
    return "+".join(sorted(sides)) or Placement.EXPANDED.value
