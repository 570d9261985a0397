"""Writes a patch's branch name, title, commit message and description."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from opgap import page
from opgap.audit import coverage, labels, schema_changes
from opgap.audit.report.audit import EFFECTS, effect_text
from opgap.audit.report.common import short_types
from opgap.conformance import Report
from opgap.cpp.source import blank_comments
from opgap.errors import OpgapError
from opgap.registry.checkout.conventions import NHWC_SCHEMAS_FILE
from opgap.registry.model import NHWC, Registration, element_name
from opgap.registry.schemas import history
from opgap.rewrite.changes.base import Change, Range
from opgap.rewrite.changes.compiled_types import CompiledTypes
from opgap.rewrite.changes.new_kernel import NewKernel
from opgap.rewrite.changes.types import TypeChange
from opgap.rewrite.handover import evidence
from opgap.rewrite.handover.costs import ModelRun
from opgap.rewrite.handover.syntax import SyntaxCheck
from opgap.rewrite.patch import Patch
from opgap.templates import Templates
from opgap.tree import Tree

MAX_DESCRIPTION = 65_536
"""This is GitHub's limit, in characters."""
_PROVIDER_NAMES = {"webgpu": "WebGPU", "cupy": "CuPy"}
_NAMED_IN_BRANCH = 2
_OWN_TERMS = {
    r"would move a valid node onto a known fault": "exposes a bug of the kernel",
    r" on `(?:edge|sweep)_\w+`": " on a valid node",
    r"; see `opgap explain \w+`": "",
}
"""A reason may have words that mean nothing outside opgap, such as the names of its own conformance cases."""


@dataclass(frozen=True)
class Proposal:
    """This presents a patch, or one group of it, as a pull request. The branch exists only after the commit."""

    patch: Patch
    branch: str
    title: str
    message: str
    """This is the commit message."""
    description: str
    url: str | None = None
    """This is the pull request's address, if one was opened."""


def branch_name(patch: Patch, group: str | None, chosen: str | None) -> str:
    """Return a name such as `opgap/cuda-round-22`. For a group, a `chosen` name is the start of the branch's."""
    if chosen is not None:
        return f"{chosen}-{slug(group)}" if group else chosen
    subject = group or ("-".join(patch.ops) if len(patch.ops) <= _NAMED_IN_BRANCH else f"{len(patch.ops)}-operators")
    versions = _versions([change for change in patch.changes if not isinstance(change, TypeChange)])
    ending = versions[-1] if versions else "-".join(_added_types(patch.changes)[:_NAMED_IN_BRANCH])
    return f"opgap/{slug(f'{patch.provider}-{subject}-{ending}')}"


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())


def propose(
    patch: Patch,
    group: str | None,
    branch: str,
    syntax: SyntaxCheck | None,
    runs: Sequence[Report],
    models: Sequence[ModelRun],
    templates: Templates,
) -> Proposal:
    """docs/pull-requests.md lists the values that the templates get."""
    new = [change for change in patch.changes if isinstance(change, NewKernel)]
    typed = [change for change in patch.changes if isinstance(change, TypeChange)]
    edited = [change for change in patch.changes if not isinstance(change, NewKernel | TypeChange)]
    values = {
        "patch": patch,
        "provider": _PROVIDER_NAMES.get(patch.provider, slug(patch.provider).upper()),
        "group": group and slug(group).removesuffix("-review"),
        "versions": _versions(edited),
        "operators": list(map(_operator, edited)),
        "types": _added_types(typed),
        "typed": list(map(_type_change, typed)),
        "kernels": [_new_kernel(change) for change in new if change.backing],
        "skeletons": [{"name": change.op, "file": f"{change.stem}.cc"} for change in new if not change.backing],
        "schema_changes": _shared(edited, _schema_changes),
        "left_out": _shared(patch.changes, _left_out),
        "nhwc_schemas": _nhwc_schemas(patch, edited),
        "notes": [note for note in patch.notes if note not in patch.remarks],
        "syntax": syntax,
        "models": [run for run in models if run.concerns(patch.ops)],
        "runs": [evidence.summarize(run, patch, new) for run in runs],
        "listing": lambda items: schema_changes.listing(map(str, items)),
        "count": page.count,
        "text": markdown_text,
        "plain": _for_maintainers,
    }
    title = " ".join(templates.render("pull_request/title.j2", **values).split())
    if not title:
        raise OpgapError("the template pull_request/title.j2 gives an empty title")
    message = templates.render("pull_request/commit.j2", title=title, **values).strip() + "\n"
    for brief in (False, True):
        description = templates.render("pull_request/description.md.j2", brief=brief, **values).strip() + "\n"
        if len(description) <= MAX_DESCRIPTION:
            break
    return Proposal(patch, branch, title, message, description)


def markdown_text(text: str) -> str:
    """Return Markdown that shows `text` as it is, but for its code spans.

    GitHub finds mentions and issue numbers after it has removed the backslashes, so a word joiner breaks them.
    """
    escaped = page.markdown([text]).removesuffix("\n")
    return re.sub(r"\\([@#])|\\.|`[^`]+`", lambda match: f"{match[0]}&#8288;" if match[1] else match[0], escaped)


def _versions(changes: Sequence[Change]) -> list[int]:
    return sorted({new.since for change in changes for new in change.ranges})


def _added_types(changes: Sequence[Change]) -> list[str]:
    return sorted({element_name(one) for change in changes if isinstance(change, TypeChange) for one in change.types})


def _type_change(change: TypeChange) -> dict[str, object]:
    return {
        "name": change.op,
        "ranges": change.versions,
        "types": _added_types([change]),
        "options": [(element_name(one), "=".join(gate)) for one, gate in change.gates.items()],
        "effect": _type_effect(change),
        "parts": change.parts if isinstance(change, CompiledTypes) else (),
        "review": _for_maintainers(change.gap.review_reasons),
    }


def _type_effect(change: TypeChange) -> str:
    """Say what becomes of a node of the newest changed version today, for each of the added types."""
    by_effect = defaultdict(list)
    for tensor in sorted(change.types):
        by_effect[EFFECTS[change.effects[tensor]]].append(element_name(tensor))
    texts = [f"{effect} ({', '.join(names)})" for effect, names in by_effect.items()]
    return "; ".join(texts) if len(texts) > 1 else next(iter(by_effect))


def _for_maintainers(reasons: Iterable[str]) -> list[str]:
    texts = list(reasons)
    for pattern, replacement in _OWN_TERMS.items():
        texts = [re.sub(pattern, replacement, text) for text in texts]
    return texts


def _nhwc_schemas(patch: Patch, changes: Sequence[Change]) -> dict[str, list[str]] | None:
    """Sort the new NHWC versions by whether the runtime has a schema for them. Return None if its list is absent."""
    if not (text := Tree(patch.root).read(NHWC_SCHEMAS_FILE)):
        return None
    listed = {f"{op}-{since}" for op, since in re.findall(r"\bREGISTER_\w+\(fn, (\w+), (\d+)\)", blank_comments(text))}
    with_nhwc = (change for change in changes if any(kernel.domain == NHWC for kernel in change.added))
    new = [f"{change.op}-{one.since}" for change in with_nhwc for one in change.ranges]
    return {"present": [one for one in new if one in listed], "absent": [one for one in new if one not in listed]}


def _new_kernel(change: NewKernel) -> dict[str, object]:
    assert change.backing

    def types(new: Range) -> str:
        return short_types(coverage.union(k.types for k in change.kernels_in(new))[change.constraint_in(new)])

    return {
        "name": change.op,
        "ranges": [(str(new), types(new)) for new in change.ranges],
        "effect": effect_text(change.gap),
        "function": change.backing.function,
        "file": f"{change.stem}_impl.cu" if change.is_typed else None,
    }


def _operator(change: Change) -> dict[str, object]:
    def ranges(kernels: Iterable[Registration]) -> list[str]:
        return list(dict.fromkeys(kernel.versions for kernel in sorted(kernels, key=lambda kernel: kernel.since)))

    return {
        "name": change.op,
        "before": ranges(change.removed),
        "after": ranges(change.added),
        "effect": effect_text(change.gap),
        "nhwc": any(kernel.domain == NHWC for kernel in change.added),
        "review": _for_maintainers(change.gap.review_reasons),
    }


def _schema_changes(change: Change) -> Iterable[str]:
    new_versions = {new.since for new in change.ranges}
    for old, new in pairwise(history(change.gap.domain, change.op)):
        if new.version in new_versions:
            found = schema_changes.diff(old, new)
            texts = [one.text for one in found if one.kind not in schema_changes.PROSE]
            # The checklist quotes the texts that matter.
            if subjects := [one.subject_text for one in found if one.kind in schema_changes.PROSE]:
                label = labels.wording(old, new)
                gist = f" (as a language model sums it up: {label.why.rstrip('.')})" if label else ""
                texts.append(f"Changes the description of {schema_changes.listing(subjects)}{gist}.")
            yield f"Version {new.version}: {' '.join(texts) or 'The schema shows no change.'}"


def _left_out(change: Change) -> Iterable[str]:
    return (f"`{name}`: {short_types(listed)}" for name, listed in change.left_out().items())


def _shared(changes: Sequence[Change], lines: Callable[[Change], Iterable[str]]) -> list[tuple[list[str], object]]:
    """Group the operators that have the same lines, since one opset often changes many schemas in the same way."""
    by_lines = defaultdict(list)
    for change in changes:
        by_lines[tuple(lines(change))].append(change.op)
    return [(ops, own) for own, ops in by_lines.items() if own]
