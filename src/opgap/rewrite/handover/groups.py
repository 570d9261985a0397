"""Splits a patch into parts that can be reviewed and merged apart."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from opgap.errors import OpgapError
from opgap.rewrite.new_kernels.plan import NewKernel
from opgap.rewrite.patch import Patch
from opgap.rewrite.plan import Plan


def split(patch: Patch) -> dict[str, Patch]:
    """The verified patch of each group, by the group's name."""
    groups = _groups(patch.plans)
    parts = {name: patch.only([plan.op for plan in plans]) for name, plans in groups.items()}
    # A part is declined when a macro in a header gives its version to operators of another part.
    if tied := {name: part for name, part in parts.items() if part.declined}:
        joined = patch.only([plan.op for name in tied for plan in groups[name]])
        if joined.declined:
            first = joined.declined[0]
            raise OpgapError(f"--split cannot set {first.op} apart from the other operators: {first.reasons[0]}")
        parts = {name: part for name, part in parts.items() if name not in tied} | {"-".join(tied): joined}
    return parts


def _groups(plans: Sequence[Plan]) -> dict[str, list[Plan]]:
    """Operators that share a source file are one unit. Units are grouped by their folder, and those that need review
    are set apart, so that they do not hold up the rest. A new kernel is a group of its own.
    """
    groups: dict[str, list[Plan]] = defaultdict(list)
    units: list[tuple[set[str], list[Plan]]] = []
    for plan in plans:
        if isinstance(plan, NewKernel):
            groups[f"new-{plan.op.lower()}"].append(plan)
            continue
        files = {kernel.span.file if kernel.span else "" for kernel in plan.kernels}
        sharing = [unit for unit in units if unit[0] & files]
        units = [unit for unit in units if not unit[0] & files]
        units.append((files.union(*(f for f, _ in sharing)), [*(p for _, own in sharing for p in own), plan]))
    for files, members in units:
        folder = PurePosixPath(min(files)).parent.name or "operators"
        groups[folder + "-review" * any(plan.gap.needs_review for plan in members)] += members
    return dict(sorted(groups.items()))
