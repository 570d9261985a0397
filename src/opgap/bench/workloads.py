"""Chooses among the workloads that the operators' records declare."""

from collections.abc import Callable, Iterable

from opgap.errors import OpgapError, choose
from opgap.opinfo.core.lookup import all_opinfos
from opgap.opinfo.core.workloads import SETS, Workload


def every() -> list[Workload]:
    """Returns the workloads by set, and within a set by operator."""
    declared = [workload for info in all_opinfos() for workload in info.workloads]
    return sorted(declared, key=lambda workload: SETS.index(workload.set))


def matcher(ops: Iterable[str], sets: Iterable[str], names: Iterable[str]) -> Callable[[str, str, str], bool]:
    """Returns a test of a workload's set, operator and name. An empty filter passes everything."""
    operators = {choose("workload operator", op, (each.op for each in every())) for op in ops}
    chosen = {choose("set", name, SETS) for name in sets}
    phrases = [set(name.lower().split()) for name in names] or [set()]
    return lambda set_name, op, name: (
        (not chosen or set_name in chosen)
        and (not operators or op in operators)
        and any(words.issubset(name.lower().split()) for words in phrases)
    )


def select(ops: Iterable[str] = (), sets: Iterable[str] = (), names: Iterable[str] = ()) -> list[Workload]:
    passes = matcher(ops, sets, names)
    selected = [each for each in every() if passes(each.set, each.op, each.name)]
    if not selected:
        raise OpgapError("no workload matches; `opgap bench --list` prints their names")
    return selected
