"""Where opgap may not see a provider's kernels, so that their absence proves nothing."""

from collections.abc import Sequence
from functools import cached_property

from opgap.registry import table
from opgap.registry.checkout.conventions import PROVIDERS_FOLDER
from opgap.registry.checkout.mentions import Role
from opgap.registry.checkout.reader import Checkout
from opgap.registry.checkout.unread import Absent, unread_use
from opgap.registry.model import Registration


class Visibility:
    """What is hidden of one provider of a checkout."""

    def __init__(self, checkout: Checkout, provider: str) -> None:
        self._checkout = checkout
        self._provider = checkout.provider(provider)

    @cached_property
    def absent(self) -> list[Absent]:
        provider = self._provider
        found = list(provider.absent)
        if provider.is_generated:
            message = f"{len(provider.undefined)} table entries have no definition, so most kernels were not checked"
            found.append(Absent(provider.undefined[0].span, "definitions", message))
        elif all(kernel.unresolved for kernel in provider.kernels):
            span = provider.unresolved[0].span if provider.unresolved else None
            found.append(Absent(span, "kernels", "not one kernel of this build could be read in full"))
        return found

    def may_hide(self, op: str) -> bool:
        """Whether the operator may have a kernel, or a table entry, that was not read."""
        unresolved = self._provider.contents.unresolved
        is_named = any(not item.ops or op in item.ops for item in unresolved)
        return is_named or bool(self.absent) or any(unread_use(unit, op) for unit in self._provider.tables)

    def unseen_rows(self, domain: str, op: str) -> list[Registration]:
        """The operator's rows of OperatorKernels.md that say more than the source does, and may yet be right."""
        key = self._provider.name, domain, op
        seen = table.merge(one for one in self._provider.kernels if (one.provider, one.domain, one.op) == key)
        rows = [row for row in self._checkout.documented if (row.provider, row.domain, row.op) == key]
        extra = [
            (row, types) for row in rows if (types := _constraint_types([row], row) - _constraint_types(seen, row))
        ]
        return [row for row, types in extra if self.may_hide(op) or self._in_other_build(row, types)]

    def _in_other_build(self, row: Registration, types: set[tuple[str, str]]) -> bool:
        """The file may come from a build with other flags, which lists a kernel that this one skips."""
        provider = self._provider
        for entry in provider.mentions:
            same = (entry.domain, entry.op, entry.since, entry.until) == (row.domain, row.op, row.since, row.until)
            if same and entry.role is Role.ENTRY and not entry.site.enabled:
                kernels = list(map(provider.registration, provider.named(entry.class_name, Role.DEFINITION)))
                if (
                    not kernels
                    or any(kernel.unresolved for kernel in kernels)
                    or types & _constraint_types(kernels, row)
                ):
                    return True
        return False


def linked_providers(checkout: Checkout) -> list[str]:
    """The links to folders among the providers, which are not followed."""
    entries = (checkout.root / PROVIDERS_FOLDER).iterdir()
    return sorted(entry.name for entry in entries if entry.is_symlink() and not entry.is_file())


def _constraint_types(kernels: Sequence[Registration], row: Registration) -> set[tuple[str, str]]:
    """Each constraint and type of the kernels that have the row's range."""
    same = (kernel for kernel in kernels if kernel.versions == row.versions)
    return {(name, one) for kernel in same for name, types in kernel.types.items() for one in types}
