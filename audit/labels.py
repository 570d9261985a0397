"""The model-labelled steps of wording.toml: what a comparison of two schemas cannot tell."""

import hashlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from opgap.audit.prose import flat
from opgap.audit.schema_changes import texts
from opgap.registry.schemas import Schema


@dataclass(frozen=True)
class Label:
    why: str
    """A clause that follows the version: `fixes a typo`."""
    digests: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    """The only types that the step concerns. Empty means none for wording, and all for behaviour."""
    attributes: tuple[str, ...] = ()
    """New attributes that act only on types which the step itself allows."""


def digest(old: Schema, new: Schema) -> str:
    """A fingerprint of every text that the step changes or adds."""
    parts = [part for pair in texts(old, new) for part in pair]
    parts += [
        f"{a.name} {a.type} {a.default} {a.required} {a.doc}"
        for a in new.attributes.values()
        if a.name not in old.attributes
    ]
    return hashlib.sha256("\n".join(map(flat, parts)).encode()).hexdigest()[:10]


def wording(old: Schema, new: Schema) -> Label | None:
    """The label that calls the step's texts harmless, if it was given to exactly these texts."""
    label = table("wording").get(f"{new.op}-{new.version}")
    return label if label and digest(old, new) in label.digests else None


def behaviour(new: Schema) -> Label | None:
    """A change of behaviour that the texts hide or bury. It can only ask for review, so it needs no digest."""
    return table("behaviour").get(f"{new.op}-{new.version}")


@cache
def table(name: str) -> Mapping[str, Label]:
    """A table of wording.toml, by `Operator-version`."""
    rows = tomllib.loads(files("opgap.audit").joinpath("wording.toml").read_text("utf-8"))[name]
    return {step: Label(row.pop("why"), **{key: tuple(row[key]) for key in row}) for step, row in rows.items()}
