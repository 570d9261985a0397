"""A target is a provider that cases can run on. A module here adds one by naming a `Target` class as `TARGET`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from opgap.conformance.targets.base import Target
from opgap.declarations import declared_in
from opgap.errors import OpgapError, choose
from opgap.kernels import UnavailableError
from opgap.registry.options import Options


def target_classes() -> list[type[Target]]:
    """Returns the targets in the order in which they are tried when the user names none."""
    return sorted(declared_in(__name__, "TARGET"), key=lambda target: (target.order is None, target.order))


def find(name: str) -> type[Target] | None:
    """A target's own name, in any letter case, comes before the names that another target accepts."""
    classes = sorted(target_classes(), key=lambda target: target.name != name.lower())
    return next((target for target in classes if target.accepts(name)), None)


def open_target(
    name: str | None, ops: Sequence[str], python: Path | None, timeout: float, options: Options | None = None
) -> Target:
    """With no name, this opens the first target that has these operators and runs on this machine."""
    if name is not None:
        if not (named := find(name)):
            by_name = {target.name: target for target in target_classes()}
            named = by_name[name := choose("target", name, by_name)]
        if objection := named.objection(ops, python):
            raise OpgapError(objection)
        return named(name, python, timeout, options).open()
    if options:
        raise OpgapError("an option belongs to one provider, so --option needs --target")
    unavailable = defaultdict(list)
    for candidate in target_classes():
        if candidate.order is None or candidate.objection(ops, python):
            continue
        try:
            target = candidate(candidate.name, python, timeout).open()
        except UnavailableError as error:
            unavailable[str(error)].append(candidate.name)
        else:
            target.notes.insert(0, f"The best target here is {target.name}.{_why_not(unavailable)}")
            return target
    raise UnavailableError(f"no target runs here; opgap's extra `onnxruntime` gives ort-cpu.{_why_not(unavailable)}")


def _why_not(unavailable: Mapping[str, list[str]]) -> str:
    return "".join(f" Not {' or '.join(names)}: {why}." for why, names in unavailable.items())
