"""What a new kernel adds to a registry, and which missing operators get one."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opgap.audit import coverage
from opgap.audit.changes import type_names
from opgap.audit.gaps import CPU, Gap
from opgap.audit.run import Audit
from opgap.kernels import catalog, functions
from opgap.kernels.backing import Backing, backings
from opgap.registry.checkout.conventions import PROVIDERS_FOLDER
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema
from opgap.rewrite.plan import Declined, Plan, Range, new_ranges

_USUAL_FOLDERS = ("math", "tensor")
_ORDER = "float double float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"


def elements(types: frozenset[str]) -> list[str]:
    """Those that a new kernel takes, in the order in which it lists them."""
    return [name for name in _ORDER.split() if f"tensor({name})" in types]


@dataclass(frozen=True)
class NewKernel(Plan):
    """It extends no kernel. Its `base` is the schema of its first range."""

    backing: Backing | None
    """None for a skeleton, whose ranges are written out and switched off."""
    stem: str
    """Its files' path, up to `.cc` or `_impl.cu`."""

    @property
    def is_typed(self) -> bool:
        """Each type has its own registration."""
        return bool(self.backing and self.backing.source)

    def extends(self, domain: str, op: str, since: int, until: int | None) -> bool:
        return False

    def kernels_in(self, new: Range) -> list[Registration]:
        types = {name: listed & functions.TYPES for name, listed in new.schema.constraints.items()}
        boxes = [types]
        if self.is_typed:
            name = new.schema.inputs[0].type
            boxes = [{name: frozenset({f"tensor({element})"})} for element in elements(types[name])]
        return [Registration(self.gap.provider, self.gap.domain, self.op, new.since, new.until, box) for box in boxes]

    @property
    def added(self) -> list[Registration]:
        return [kernel for new in self.ranges for kernel in self.kernels_in(new)] if self.backing else []

    def left_out(self) -> Mapping[int, coverage.Box]:
        """For each version, the types that it allows and that no kernel takes."""
        found = {
            new.since: coverage.beyond(new.schema.constraints, coverage.union(k.types for k in self.kernels_in(new)))
            for new in self.ranges
        }
        return {version: types for version, types in found.items() if types and self.backing}

    def summary(self) -> str:
        if not self.backing:
            return f"{self.op}: a skeleton in {self.stem}.cc, which is not registered"
        types = {name for box in self.left_out().values() for listed in box.values() for name in listed}
        text = f"{self.op}: a new kernel for {', '.join(map(str, self.ranges))}"
        return text + (f"; left out: {type_names(types)}" if types else "")


def select(
    audit: Audit, gaps: Sequence[Gap], accept_review: bool, scaffold: bool
) -> tuple[list[Plan], list[Declined], list[str]]:
    """Plans for some missing operators; those declined; and remarks."""
    plans: list[Plan] = []
    declined, remarks, known = [], [], backings()
    for gap in gaps:
        history = audit.ceiling.history(gap.domain, gap.op)
        backing = known.get(gap.op)
        backed = [schema for schema in history if backing and schema.version in backing.versions]
        if gap.deprecated:
            declined.append(Declined(gap.op, (f"{gap.versions[-1]} deprecates it, so no valid model has it.",)))
        elif backed and accept_review:
            plans.append(_plan(audit, gap, backed, backing))
            if backing and backing.function and backing.function.file.parent != functions.SHIPPED:
                remarks.append(
                    f"{gap.op}'s device code is not opgap's, so only a conformance run shows that it is right."
                )
            if others := [str(schema.version) for schema in history if schema not in backed]:
                remarks.append(f"{gap.op}'s device code does not serve version {', '.join(others)}.")
        elif scaffold:
            plans.append(
                _plan(audit, gap, [one for one in history if _signature(one) == _signature(history[-1])], None)
            )
            remarks += [f"{gap.op} has a backing kernel, which --accept-review writes in full."] * bool(backed)
        else:
            declined.append(Declined(gap.op, _reasons(gap, bool(backed))))
    return plans, declined, remarks


def _signature(schema: Schema) -> object:
    parameters = [(one.name, one.option) for one in (*schema.inputs, *schema.outputs)]
    return parameters, [(one.name, one.type, one.default) for one in schema.attributes.values()], schema.deprecated


def _reasons(gap: Gap, is_backed: bool) -> tuple[str, ...]:
    lacks = f"{gap.provider} has no kernel for it"
    if is_backed:
        return f"{lacks}. opgap can write one, and a new kernel always needs review.", "--accept-review writes it."
    skeleton = "--scaffold writes a skeleton to fill in."
    if gap.op in backings():
        return f"{lacks}, and opgap's device code serves none of its versions up to this opset.", skeleton
    if gap.op in catalog.operators():
        return f"{lacks}. opgap has a CuPy kernel, but no template that makes a patch of it.", skeleton
    return f"{lacks}, so there is nothing to extend, and opgap has no backing kernel.", skeleton


def _plan(audit: Audit, gap: Gap, versions: Sequence[Schema], backing: Backing | None) -> NewKernel:
    history = audit.ceiling.history(gap.domain, gap.op)
    ranges = tuple(new for new in new_ranges(history, (), history[-1]) if new.schema in versions)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", gap.op).lower()
    return NewKernel(gap, versions[0], (), ranges, backing, posixpath.join(_folder(audit, gap), name))


def _folder(audit: Audit, gap: Gap) -> str:
    """The namesake of the CPU kernel's folder. A minimal build compiles none of these, and so needs no guard."""
    assert audit.registry.tree
    root = f"{PROVIDERS_FOLDER}/{gap.provider}"
    on_cpu = [kernel.span.file.split("/")[-2] for kernel in audit.registry.of(CPU, gap.domain, gap.op) if kernel.span]
    present = audit.registry.tree.folders(root)
    return next((f"{root}/{name}" for name in (*on_cpu, *_USUAL_FOLDERS) if name in present), root)
