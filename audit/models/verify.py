"""Holds a prediction against the placement of a real session."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import zip_longest

import onnx

from opgap.audit.models import stand_in
from opgap.audit.models.predict import predict
from opgap.audit.models.results import Disagreement, PlacedNode, Placement, Verification
from opgap.audit.models.runtime import Runtime
from opgap.registry.model import CPU, provider_name

Observer = Callable[[bytes], Iterable[tuple[str, str, str, str]] | str]
"""Gives the name, operator, domain and provider of each node of a session, or the error that it failed with."""
_Key = tuple[str, str]
"""A node's tag and its operator. The calls of a function share its nodes' tags."""

_SIDES = {Placement.GPU: "gpu", Placement.CPU: "cpu", Placement.CPU_PREFERRED: "cpu", Placement.UNKNOWN: "unknown"}
_NOT_COMPARED = re.compile(r"InsertedPrecisionFreeCast_|Memcpy|opgap weight")
"""These are the names of the casts around a float16 node on the CPU, of the copies, and of the stand-ins."""
_UNTAGGED = "(added, or in a function body)"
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
    """The session must optimize if `runtime` does. A node that is called unknown is observed, and not compared."""
    copy = stand_in.tagged(model)
    prediction = predict(copy, runtime)
    stand_in.drop_external_data(copy, runtime.optimizes)
    seen = observe(copy.SerializeToString())
    if isinstance(seen, str) or not prediction.loads:
        error = seen if isinstance(seen, str) else None
        said = ["loads" if loads else "will not load" for loads in (prediction.loads, error is None)]
        disagreements = () if said[0] == said[1] else (Disagreement("(the model)", "", *said),)
        return Verification(1, disagreements, error=error)

    gone = {node.name for node in prediction.nodes if node.placement is Placement.REMOVED}
    key_of = partial(_key, gone)
    predicted: dict[_Key, list[str]] = defaultdict(list)
    for node in prediction.every_node():
        predicted[key_of(node)] += [_SIDES[node.placement]] if node.placement in _SIDES else []
    observed: dict[_Key, list[str]] = defaultdict(list)
    for name, op, _, provider in seen:
        if not _NOT_COMPARED.match(name):
            # A node that the session adds may be named after one of the file's.
            tag = re.search(stand_in.TAG, name)
            key = (tag[0], op) if tag and (tag[0], op) in predicted and "/duplicated" not in name else (_UNTAGGED, op)
            observed[key].append("cpu" if provider_name(provider) == CPU else "gpu")
    originals = predict(model, runtime).nodes
    in_file = {
        key: node for key, node in zip(map(key_of, prediction.nodes), originals, strict=True) if key[0] != _UNTAGGED
    }
    # An unknown node may have been expanded, into nodes that were not predicted.
    doubt = any("unknown" in sides for sides in predicted.values())

    def is_layouts(key: _Key) -> bool:
        """Whether a change of layout that the prediction does not follow may have added or removed it."""
        is_gone = bool(predicted[key]) and not observed[key]
        is_unfollowed = runtime.changes_layout and not runtime.optimizes
        return is_unfollowed and key[1] in _LAYOUT_OPS and (key[0] == _UNTAGGED or is_gone)

    def absence(key: _Key) -> str:
        """The word for a node that does not run."""
        is_expanded = key in in_file and in_file[key].placement is Placement.EXPANDED
        is_removed = is_layouts(key) or (runtime.optimizes and not is_expanded)
        return (Placement.REMOVED if is_removed else Placement.EXPANDED).value

    compared, wrong = 0, []
    for key in {**predicted, **observed}:
        if "unknown" in predicted[key] or (doubt and key[0] == _UNTAGGED) or is_layouts(key):
            continue
        if key[0] == _UNTAGGED and runtime.optimizes:
            pairs = list(_paired(predicted[key], observed[key]))
        else:
            pairs = [(_said(predicted[key]) or absence(key), _said(observed[key]) or absence(key))]
        compared += len(pairs)
        name = in_file[key].label if key in in_file else key[0]
        wrong += [Disagreement(name, key[1], ours, theirs) for ours, theirs in pairs if ours != theirs]
    agreed = {key: set(observed[key]) for key in predicted}
    sides = []
    for node, key in zip(prediction.nodes, map(key_of, prediction.nodes), strict=True):
        if key[0] == _UNTAGGED and node.placement not in _SIDES:
            sides.append(node.placement.value)
        elif key[0] == _UNTAGGED and _SIDES[node.placement] in agreed[key]:
            sides.append(_SIDES[node.placement])
        else:
            sides.append(_said(observed[key]) or absence(key))
    return Verification(compared, tuple(wrong), tuple(sides))


def _key(gone: Collection[str], node: PlacedNode) -> _Key:
    """The nodes of a branch lose their names when the session puts them in place of their If, which is then `gone`."""
    owner = next((one.rpartition(".")[0] for one in reversed(node.scope) if "." in one), None)
    tag = None if node.added or owner in gone else re.search(stand_in.TAG, node.name)
    return tag[0] if tag else _UNTAGGED, node.op


def _paired(predicted: list[str], observed: list[str]) -> Iterator[tuple[str, str]]:
    """Nodes without a tag cannot be told apart, so as many as possible are taken to agree."""
    ours, theirs = Counter(predicted), Counter(observed)
    yield from ((side, side) for side in (ours & theirs).elements())
    yield from zip_longest((ours - theirs).elements(), (theirs - ours).elements(), fillvalue="absent")


def _said(sides: list[str]) -> str:
    return "+".join(sorted(set(sides)))
