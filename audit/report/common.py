"""Wording and links that the reports share."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from opgap.audit.coverage import Box
from opgap.audit.gaps import Gap, Kind
from opgap.errors import OpgapError
from opgap.page import Cell, Heading, Items, Page, Text, command_line, count
from opgap.registry.ceiling import Ceiling
from opgap.registry.model import ONNX, Registry, Unresolved, element_name
from opgap.registry.options import settings_of
from opgap.spans import Span
from opgap.tree import Tree

_UPSTREAM = "https://github.com/microsoft/onnxruntime/blob"
_UNRESOLVED_SHOWN = 10


@dataclass(frozen=True)
class Links:
    """Turns a place in a checkout into an address. Without a base, places stay plain text."""

    base: str | None = None

    def url(self, span: Span | None) -> str | None:
        return f"{self.base.rstrip('/')}/{file_uri(span)}#L{span.line}" if self.base and span else None

    def to(self, text: str, span: Span | None) -> Cell:
        return Text(text, url=self.url(span))

    def place(self, span: Span | None) -> Cell:
        return self.to(f"{posixpath.basename(span.file)}:{span.line}", span) if span else ""


def file_uri(span: Span) -> str:
    return quote(span.file, errors="replace")


def links_for(tree: Tree | None, base: str | None = None) -> Links:
    """By default, links go to the checkout's commit on GitHub, or to `main` if git's files do not name it."""
    if base and not base.startswith(("https://", "http://")):
        raise OpgapError(f"the link base must be an http or https address, not {base!r}")
    if base or tree is None:
        return Links(base)
    # The files are read, as running git in a checkout can run the commands that its configuration names.
    head = (tree.read(".git/HEAD") or "").strip()
    if head.startswith("ref: "):
        name = head.removeprefix("ref: ")
        packed = re.search(rf"^(\w+) {re.escape(name)}$", tree.read(".git/packed-refs") or "", re.MULTILINE)
        head = (tree.read(f".git/{name}") or (packed[1] if packed else "")).strip()
    return Links(f"{_UPSTREAM}/{head if re.fullmatch(r'[0-9a-f]{40}', head) else 'main'}")


def closing_command(
    registry: Registry, ceiling: Ceiling, gap: Gap, *, every: bool = False, types: Collection[str] = ()
) -> str:
    """The `opgap register` that closes a gap, or only its `types`, or `every` safe one of its provider."""
    checkout = registry.source if registry.tree else "CHECKOUT"
    words = [
        "opgap",
        "register",
        f"./{checkout}" if checkout.startswith("-") else checkout,
        "--all" if every else gap.op,
    ]
    if gap.kind is Kind.TYPE:
        types = () if every else types or gap.addable_types
        words += [word for one in sorted(types) or ["all"] for word in ("--type", element_name(one))]
    is_safe = set(types) <= gap.safe_types if types else not gap.needs_review
    if gap.provider != "cuda":
        words += ["--provider", gap.provider]
    if ceiling.wanted[ONNX] != registry.opsets[ONNX]:
        words += ["--opset", str(ceiling.opsets[ONNX])]
    if gap.kind is Kind.OPERATOR or not (every or is_safe):
        words.append("--accept-review")
    return command_line(words)


def operator_name(domain: str, op: str) -> str:
    return op if domain == ONNX else f"{domain}.{op}"


def numbers(versions: Iterable[int]) -> str:
    return ", ".join(map(str, versions))


def short_types(types: Collection[str]) -> str:
    """Lists types as `float16, int8`. Sequences and optionals are counted, as there are dozens of them."""
    plain = sorted(re.sub(r"^tensor\((\w+)\)$", r"\1", name) for name in types)
    wrapped = [name for name in plain if name.startswith(("seq(", "optional("))]
    if len(wrapped) < 3:
        return ", ".join(plain)
    return ", ".join([*(name for name in plain if name not in wrapped), f"{len(wrapped)} sequence or optional types"])


def box_text(box: Box) -> str:
    return "; ".join(f"{name}: {short_types(types)}" for name, types in box.items())


def box_document(box: Box) -> dict[str, list[str]]:
    return {name: sorted(types) for name, types in box.items()}


def settings_document(registry: Registry) -> dict[str, object]:
    """The value of each provider option that decides about kernels, if the source has such options."""
    deciding = {key for kernel in (*registry.kernels, *registry.inactive) for key, _ in kernel.needs}
    settings = (one for provider in registry.providers for one in settings_of(registry.options, provider))
    return {"options": {key: value for key, value in sorted(settings) if key in deciding}} if deciding else {}


def caveats(notes: Sequence[str], *registries: Registry, links: Links) -> Page:
    """What limits a report: the source's notes, and whatever its reader could not resolve."""
    blocks: list[Heading | Items | Cell] = [Text(note, "yellow") for note in notes]
    unresolved: list[Unresolved] = [item for registry in registries for item in registry.unresolved]
    if unresolved:
        shown = unresolved[:_UNRESOLVED_SHOWN]
        blocks += [
            Heading(f"{count(len(unresolved), 'unresolved place')}: the report may be wrong about these"),
            Items(
                [
                    [links.to(f"{item.span}:" if item.span else f"{item.provider}:", item.span), item.message]
                    for item in shown
                ]
            ),
        ]
        if len(shown) < len(unresolved):
            blocks.append("`--format json` lists them all.")
    return blocks
