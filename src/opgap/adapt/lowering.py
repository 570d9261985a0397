"""Spells a node as an older version of its operator does, where each step between them is neutral for that node."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TypeVar

from opgap.audit import labels, meaning
from opgap.audit.models.inference import violation
from opgap.audit.node_facts import NodeFacts
from opgap.audit.schema_changes import PROSE, SchemaChange, diff
from opgap.registry import schemas
from opgap.registry.schemas import Schema

_T = TypeVar("_T")

OLDEST_OPSET = 13
"""Below it, axes and pads are attributes and Cast has no bfloat16, so few nodes have an older form."""

_REVIEWED_STEPS = {
    "Attention": (25,),
    "AveragePool": (19, 22),
    "Cast": (24,),
    "CastLike": (24,),
    "DequantizeLinear": (19, 21, 23),
    "GridSample": (20,),
    "LpPool": (18, 22),
    "MaxPool": (22,),
    "Mod": (28,),
    "Pad": (18, 19),
    "QuantizeLinear": (19, 21, 23),
    "Resize": (18, 19),
    "ScatterElements": (16, 18, 29),
    "ScatterND": (16, 18, 29),
    "SpaceToDepth": (28,),
}
"""The new texts of these versions concern only new attributes, values and inputs, and what `meaning` lists.

The table is model-labelled. A step that is neither here nor labelled as mere wording is never crossed.
"""
_OLDER_SPELLINGS = {("GridSample", "linear"): "bilinear", ("GridSample", "cubic"): "bicubic"}

_diff, _wording = cache(diff), cache(labels.wording)


class NotNeutralError(Exception):
    """The older version cannot say what the node says. The message completes "version N ..."."""


@dataclass(frozen=True)
class Respelling:
    """What changes in a node that stays itself."""

    dropped: frozenset[str] = frozenset()
    strings: tuple[tuple[str, str], ...] = ()
    """These attributes get these values."""
    drops_omitted: bool = False
    """The omitted arguments at the end go, because the older version may not have them."""


def lower(node: NodeFacts, target: Schema) -> Respelling:
    """Raises NotNeutralError unless the node means the same at `target`."""
    history = [one for one in schemas.history(target.domain, target.op) if target.version <= one.version]
    steps = list(pairwise(one for one in history if one.version <= node.schema.version))
    dropped: set[str] = set()
    strings: dict[str, str] = {}
    for old, new in reversed(steps):
        _require_reviewed(node, old, new)
        for change in _diff(old, new):
            if change.kind == "attribute-added" and _is_inert(node, change.subject, old, new):
                dropped.add(change.subject)
            elif change.kind in ("values", "default") and isinstance(value := node.setting(change.subject), str):
                value = strings.get(change.subject, value)
                if spelling := _OLDER_SPELLINGS.get((new.op, value)):
                    strings[change.subject] = spelling
                elif value in change.added:
                    raise NotNeutralError(f"{new.version} adds its value of `{change.subject}`")
                elif change.kind == "default":
                    strings[change.subject] = value
            elif _concerns(node, change, new):
                what = change.text.partition(":")[0].rstrip(".")
                raise NotNeutralError(f"{new.version} {what[0].lower()}{what[1:]}")
    if problem := violation(target, *map(trimmed, node.types)):
        raise NotNeutralError(f"{target.version} does not take it, as {problem}")
    return Respelling(frozenset(dropped & node.attributes.keys()), tuple(strings.items()), drops_omitted=True)


def trimmed(arguments: Sequence[_T]) -> tuple[_T, ...]:
    """The arguments without those that are omitted at the end."""
    last = max((position for position, one in enumerate(arguments) if one), default=-1)
    return tuple(arguments[: last + 1])


def _require_reviewed(node: NodeFacts, old: Schema, new: Schema) -> None:
    if change := meaning.changed_meaning(node, [new.version]):
        raise NotNeutralError(f"{new.version} {change.what}")
    wording, behaviour = _wording(old, new), labels.behaviour(new)
    elements = {f"tensor({name})" for label in (wording, behaviour) if label for name in label.types}
    if any(one.type in elements for one in node.arguments):
        raise NotNeutralError(f"{new.version} changes what its types do")
    changes = _diff(old, new)
    is_plain = bool(changes) and not any(change.kind in PROSE for change in changes)
    is_neutral = (is_plain or wording) and (not behaviour or behaviour.types)
    if old.deprecated or not (is_neutral or new.version in _REVIEWED_STEPS.get(new.op, ())):
        raise NotNeutralError(f"{new.version} changes the operator in a way that opgap has not reviewed")


def _is_inert(node: NodeFacts, name: str, old: Schema, new: Schema) -> bool:
    """Whether a new attribute leaves this node as the older version has it."""
    label, value = _wording(old, new), node.setting(name)
    if label and name in label.attributes:  # It acts only on types that the older version forbids.
        return True
    return set(value or [1]) == {1} if name == "dilations" else value == new.attributes[name].default


def _concerns(node: NodeFacts, change: SchemaChange, new: Schema) -> bool:
    if change.kind in ("input-added", "output-added"):
        formal, actual = (new.inputs, node.inputs) if change.kind == "input-added" else (new.outputs, node.outputs)
        return any(one.name == change.subject and given for one, given in zip(formal, actual, strict=False))
    # The types are checked once, against the oldest version.
    return change.kind not in ("types", "constraint", "function", *PROSE)
