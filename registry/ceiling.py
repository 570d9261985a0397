"""The newest opset that a source was built for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import onnx

from opgap.errors import OpgapError
from opgap.registry import schemas
from opgap.registry.model import NHWC, ONNX, ONNX_ML, Registration

_PIN = re.compile(r"^onnx;[^;\n]*/(?:v|rel-)(\d++\.\d++)[^/;\n]*+;", re.MULTILINE)

_INFERRED = "is inferred from the newest kernels"

_ADDED_LATE = {(ONNX, "Attention", 25): 28}
"""Schemas that ONNX added to an opset after releasing it, and the newest opset of the release that did so."""
_IR_VERSIONS = {27: 13, 28: 14}
"""The IR version of each onnx release that the oldest supported onnx does not know, by its newest opset."""
_LOADED_UP_TO = dict.fromkeys(("1.28", "1.29", "1.30", "1.31"), 26)
"""These wheels have opset 27, and refuse it as under development unless ALLOW_RELEASED_ONNX_OPSET_ONLY is 0."""


@dataclass(frozen=True)
class Ceiling:
    """Which of the installed onnx's schemas count."""

    opsets: Mapping[str, int]
    release: int
    """The newest opset of the onnx release that is assumed."""
    notes: tuple[str, ...] = ()
    wanted: Mapping[str, int] = field(default_factory=dict)
    """The ceiling as the source or the user gave it. It is above `opsets` when the installed onnx is older."""
    is_inferred: bool = False
    """Neither the source nor the user stated it, so the runtime may load versions that no kernel names yet."""

    @property
    def doubt(self) -> str | None:
        """Why gaps may lie above this ceiling, unseen."""
        if self.opsets[ONNX] < self.wanted.get(ONNX, 0):
            return f"the installed onnx does not know opset {self.wanted[ONNX]}; upgrade it"
        if self.is_inferred:
            return "the source's opset ceiling is only inferred; give it with --opset N"
        return None

    def history(self, domain: str, op: str) -> list[schemas.Schema]:
        return [
            schema
            for schema in schemas.history(domain, op)
            if schema.version <= self.opsets[ONNX if domain == NHWC else domain] and self.released(schema)
        ]

    def released(self, schema: schemas.Schema) -> bool:
        return _ADDED_LATE.get((schema.domain, schema.op, schema.version), 0) <= self.release

    @property
    def ir_version(self) -> int | None:
        """The newest file format that the assumed release reads; None for a release that is too new."""
        known = [*((opset, ir) for _, ir, opset, *_ in onnx.helper.VERSION_TABLE), *_IR_VERSIONS.items()]
        if self.release > max(known)[0]:
            return None
        return max((ir for opset, ir in known if opset <= self.release), default=None)


def newest_loaded(release: str | None, opset: int) -> int:
    """The newest ai.onnx opset, up to `opset`, that a release's wheel loads. A checkout is taken to load all it has."""
    return min(opset, _LOADED_UP_TO.get((release or "").rpartition(".")[0], opset))


def from_pin(dependencies: str) -> dict[str, int] | None:
    """The opsets of the onnx release that cmake/deps.txt pins; None for a commit, or a release that is too new."""
    pin = _PIN.search(dependencies)
    for release, _, opset, ml_opset, *_ in onnx.helper.VERSION_TABLE:
        if pin and f"{release}.".startswith(f"{pin[1]}."):
            return {ONNX: opset, ONNX_ML: ml_opset}
    return None


def from_kernels(kernels: Iterable[Registration]) -> tuple[dict[str, int], str]:
    """Infers a ceiling from the newest version that a kernel names, and gives a note that says so."""
    opsets = {ONNX: 1, ONNX_ML: 1}
    newest = schemas.newest_opsets()
    for kernel in kernels:
        if kernel.domain in opsets:
            # An end past every known opset is a way to write "open".
            end = kernel.until if kernel.until and kernel.until <= newest[kernel.domain] else 0
            opsets[kernel.domain] = max(opsets[kernel.domain], kernel.since, end)
    return opsets, f"The opset ceiling, {opsets[ONNX]}, {_INFERRED}; --opset overrides it."


def choose(stated: Mapping[str, int], opset: int | str | None, notes: Iterable[str] = ()) -> Ceiling:
    """The ceiling to work with, given the source's own and the user's `--opset`.

    The source's `notes` tell whether its ceiling was inferred, because they are all that a stored snapshot has of that.
    """
    newest = schemas.newest_opsets()
    installed = f"the installed onnx {onnx.__version__} knows opsets up to {newest[ONNX]}"
    if str(opset).lower() == "latest":
        wanted = {domain: max(version, stated[domain]) for domain, version in newest.items()}
    elif opset is None:
        wanted = dict(stated)
    elif not re.fullmatch(r"[1-9][0-9]{0,8}", str(opset)):
        raise OpgapError(f"the opset must be a positive number or 'latest', not {opset!r}")
    elif int(opset) > newest[ONNX]:
        raise OpgapError(f"opset {opset} is unknown: {installed}")
    else:
        wanted = {**stated, ONNX: int(opset)}
    usable = {domain: min(wanted[domain], version) for domain, version in newest.items()}
    note = f"The source is built for opset {wanted[ONNX]}, but {installed}: upgrade onnx to see the newer gaps."
    own_notes = (note,) if usable[ONNX] < wanted[ONNX] else ()
    is_inferred = not str(opset).isdecimal() and any(_INFERRED in text for text in notes)
    return Ceiling(usable, max(stated[ONNX], wanted[ONNX]), own_notes, wanted, is_inferred)
