"""Splits a patch into parts that can be reviewed and merged apart."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from opgap.audit.gaps import Kind
from opgap.errors import OpgapError
from opgap.rewrite.changes.base import Change
from opgap.rewrite.patch import Patch


def split(patch: Patch) -> dict[str, Patch]:
    """Return the verified patch of each group, by the group's name."""
    groups = _groups(patch.changes)
    parts = {name: patch.only(ops) for name, ops in groups.items()}
    # A part is declined when a macro in a header gives its version to operators of another part.
    if tied := [name for name, part in parts.items() if part.declined]:
        joined = patch.only([op for name in tied for op in groups[name]])
        if joined.declined:
            first = joined.declined[0]
            raise OpgapError(f"--split cannot set {first.op} apart from the other operators: {first.reasons[0]}")
        parts = {name: part for name, part in parts.items() if name not in tied} | {"-".join(tied): joined}
    return parts


def _groups(changes: Sequence[Change]) -> dict[str, list[str]]:
    """Operators that share a source file are one cluster. Clusters are grouped by their folder, and those that need
    review are set apart, so that they do not hold up the rest. An operator's first kernel is a group of its own.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    clusters: dict[frozenset[str], list[Change]] = {}
    for change in changes:
        if change.gap.kind is Kind.OPERATOR:
            groups[f"new-{change.op.lower()}"].append(change.op)
            continue
        files = frozenset(kernel.span.file if kernel.span else "" for kernel in (*change.removed, *change.added))
        sharing = [other for other in clusters if other & files]
        clusters[files.union(*sharing)] = [*(member for other in sharing for member in clusters.pop(other)), change]
    for files, members in clusters.items():
        folder = PurePosixPath(min(files)).parent.name or "operators"
        needs_review = any(change.gap.needs_review for change in members)
        groups[f"{folder}-review" if needs_review else folder] += [change.op for change in members]
    return {name: list(dict.fromkeys(ops)) for name, ops in sorted(groups.items())}
