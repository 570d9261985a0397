"""Decides which missing operators get a new kernel, and what each adds to the registry."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opgap.audit import coverage
from opgap.audit.gaps import Gap
from opgap.audit.run import Audit
from opgap.audit.schema_changes import type_names
from opgap.kernels import catalog, functions
from opgap.kernels.operators import Backing
from opgap.registry import dtypes
from opgap.registry.checkout.conventions import PROVIDERS_FOLDER
from opgap.registry.model import CPU, Registration
from opgap.registry.schemas import Schema
from opgap.rewrite.plan import Declined, Plan, Range, new_ranges

_USUAL_FOLDERS = ("math", "tensor")


def elements(types: frozenset[str]) -> list[str]:
    """Return the names of those types that a new kernel can take, in the order in which it lists them."""
    return [one.name for one in dtypes.STANDARD if one.tensor in types]


@dataclass(frozen=True)
class NewKernel(Plan):
    """It extends no kernel. Its `base` is the schema of its first range."""

    backing: Backing | None
    """This is None for a skeleton, whose ranges are written out and switched off."""
    stem: str
    """Its files have this path, followed by a suffix such as `.cc` or `_impl.cu`."""

    @property
    def is_typed(self) -> bool:
        """This is true if each type has its own registration."""
        return bool(self.backing and self.backing.file)

    @property
    def types(self) -> frozenset[str]:
        """The kernel takes these types, as far as a version allows them."""
        return self.backing.function.types if self.backing and self.backing.function else functions.TYPES

    def extends(self, domain: str, op: str, since: int, until: int | None) -> bool:
        return False

    def kernels_in(self, new: Range) -> list[Registration]:
        types = {name: listed & self.types for name, listed in new.schema.constraints.items()}
        boxes = [types]
        if self.is_typed:
            name = new.schema.inputs[0].type
            boxes = [{name: dtypes.tensors(element)} for element in elements(types[name])]
        return [Registration(self.gap.provider, self.gap.domain, self.op, new.since, new.until, box) for box in boxes]

    @property
    def added(self) -> list[Registration]:
        return [kernel for new in self.ranges for kernel in self.kernels_in(new)] if self.backing else []

    def left_out(self) -> Mapping[int, coverage.Box]:
        """Return, for each version, the types that it allows and that no kernel takes."""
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
    """Return plans for some missing operators, those that are declined, and remarks."""
    plans: list[Plan] = []
    declined, remarks, writable = [], [], catalog.writable_versions()
    for gap in gaps:
        history = audit.ceiling.history(gap.domain, gap.op)
        backed = [schema for schema in history if schema.version in writable.get(gap.op, ())]
        if gap.deprecated:
            declined.append(Declined(gap.op, (f"{gap.versions[-1]} deprecates it, so no valid model has it.",)))
        elif backed and accept_review:
            backing = catalog.operators()[gap.op].backing
            plans.append(_plan(audit, gap, backed, backing))
            if backing and backing.function and backing.function.file.parent != functions.SHIPPED:
                remarks.append(
                    f"{gap.op}'s device code is not opgap's, so only a conformance run shows that it is right."
                )
            if others := [str(schema.version) for schema in history if schema not in backed]:
                remarks.append(f"{gap.op}'s device code does not serve version {', '.join(others)}.")
        elif scaffold:
            like_newest = [one for one in history if _signature(one) == _signature(history[-1])]
            plans.append(_plan(audit, gap, like_newest, None))
            if backed:
                remarks.append(f"{gap.op} has a backing kernel, which --accept-review writes in full.")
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
    if gap.op in catalog.writable_versions():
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
    """Return the folder that is named like the CPU kernel's. A minimal build skips it, and so needs no guard."""
    assert audit.registry.tree
    root = f"{PROVIDERS_FOLDER}/{gap.provider}"
    on_cpu = [kernel.span.file.split("/")[-2] for kernel in audit.registry.of(CPU, gap.domain, gap.op) if kernel.span]
    present = audit.registry.tree.folders(root)
    return next((f"{root}/{name}" for name in (*on_cpu, *_USUAL_FOLDERS) if name in present), root)
