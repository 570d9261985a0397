"""What is said about a patch: its branch, title, commit message and description."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from opgap import page
from opgap.audit import coverage, labels, schema_changes
from opgap.audit.report.audit import effect_text
from opgap.audit.report.common import short_types
from opgap.conformance import Report
from opgap.errors import OpgapError
from opgap.registry.model import NHWC, Registration
from opgap.registry.schemas import history
from opgap.rewrite.handover import evidence
from opgap.rewrite.handover.syntax import SyntaxCheck
from opgap.rewrite.new_kernels.plan import NewKernel
from opgap.rewrite.patch import Patch
from opgap.rewrite.plan import Plan
from opgap.templates import Templates

MAX_DESCRIPTION = 65_536
"""GitHub's limit, in characters."""
_PROVIDER_NAMES = {"webgpu": "WebGPU", "cupy": "CuPy"}
_NAMED_IN_BRANCH = 2


@dataclass(frozen=True)
class Proposal:
    """A patch, or one group of it, as a pull request. The branch exists only once it has been committed."""

    patch: Patch
    branch: str
    title: str
    message: str
    """The commit message."""
    description: str
    """Markdown."""
    url: str | None = None
    """The pull request's address, if one was opened."""


def branch_name(patch: Patch, group: str | None, chosen: str | None) -> str:
    """`opgap/cuda-round-22`. For a group, a chosen name is the start of the branch's."""
    if chosen is not None:
        return f"{chosen}-{slug(group)}" if group else chosen
    ops = [plan.op for plan in patch.plans]
    subject = group or ("-".join(ops) if len(ops) <= _NAMED_IN_BRANCH else f"{len(ops)}-operators")
    return f"opgap/{slug(f'{patch.provider}-{subject}-{_versions(patch.plans)[-1]}')}"


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())


def propose(
    patch: Patch,
    group: str | None,
    branch: str,
    syntax: SyntaxCheck | None,
    runs: Sequence[Report],
    templates: Templates,
) -> Proposal:
    """docs/pull-requests.md lists the values that the templates get."""
    plans = [plan for plan in patch.plans if not isinstance(plan, NewKernel)]
    new = [plan for plan in patch.plans if isinstance(plan, NewKernel)]
    values = {
        "patch": patch,
        "provider": _PROVIDER_NAMES.get(patch.provider, slug(patch.provider).upper()),
        "group": group and slug(group).removesuffix("-review"),
        "versions": _versions(plans),
        "operators": list(map(_operator, plans)),
        "kernels": [_new_kernel(plan) for plan in new if plan.backing],
        "skeletons": [{"name": plan.op, "file": f"{plan.stem}.cc"} for plan in new if not plan.backing],
        "schema_changes": _shared(plans, _schema_changes),
        "left_out": _shared(patch.plans, _left_out),
        "syntax": syntax,
        "runs": [evidence.about(run, patch) for run in runs],
        "listing": lambda items: schema_changes.listing(map(str, items)),
        "count": page.count,
        "text": markdown_text,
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
    """Markdown that shows `text` as it is, but for its code spans.

    GitHub finds mentions and issue numbers after it has removed the backslashes, so a word joiner breaks them.
    """
    escaped = page.markdown([text]).removesuffix("\n")
    return re.sub(r"\\([@#])|\\.|`[^`]+`", lambda match: match[0] + "&#8288;" * bool(match[1]), escaped)


def _versions(plans: Sequence[Plan]) -> list[int]:
    return sorted({new.since for plan in plans for new in plan.ranges})


def _new_kernel(plan: NewKernel) -> dict[str, object]:
    assert plan.backing
    types = [
        short_types(coverage.union(k.types for k in plan.kernels_in(new))[new.schema.inputs[0].type])
        for new in plan.ranges
    ]
    return {
        "name": plan.op,
        "ranges": list(zip(map(str, plan.ranges), types, strict=True)),
        "effect": effect_text(plan.gap),
        "form": plan.backing.form,
        "function": plan.backing.function,
        "file": f"{plan.stem}_impl.cu" if plan.backing.source else None,
    }


def _operator(plan: Plan) -> dict[str, object]:
    def ranges(kernels: Iterable[Registration]) -> list[str]:
        return list(dict.fromkeys(kernel.versions for kernel in sorted(kernels, key=lambda kernel: kernel.since)))

    return {
        "name": plan.op,
        "before": ranges(plan.kernels),
        "after": [*ranges(map(plan.capped, plan.kernels)), *map(str, plan.ranges)],
        "effect": effect_text(plan.gap),
        "nhwc": any(kernel.domain == NHWC for kernel in plan.kernels),
        "review": plan.gap.review_reasons,
    }


def _schema_changes(plan: Plan) -> Iterable[str]:
    new_versions = {new.since for new in plan.ranges}
    for old, new in pairwise(history(plan.gap.domain, plan.op)):
        if new.version in new_versions:
            found = schema_changes.diff(old, new)
            texts = [change.text for change in found if change.kind not in schema_changes.PROSE]
            # The checklist quotes the texts that matter.
            if subjects := [change.subject_text for change in found if change.kind in schema_changes.PROSE]:
                label = labels.wording(old, new)
                gist = f" (model-labelled: {label.why.rstrip('.')})" if label else ""
                texts.append(f"Changes the description of {schema_changes.listing(subjects)}{gist}.")
            yield f"Version {new.version}: {' '.join(texts) or 'The schema shows no change.'}"


def _left_out(plan: Plan) -> Iterable[str]:
    types = coverage.union(plan.left_out().values())
    return (f"`{name}`: {short_types(listed)}" for name, listed in types.items())


def _shared(plans: Sequence[Plan], lines: Callable[[Plan], Iterable[str]]) -> list[tuple[list[str], tuple[str, ...]]]:
    """The operators that have the same lines, with those lines: many versions make one change to many operators."""
    by_lines = defaultdict(list)
    for plan in plans:
        by_lines[tuple(lines(plan))].append(plan.op)
    return [(ops, own) for own, ops in by_lines.items() if own]
