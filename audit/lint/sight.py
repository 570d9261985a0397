"""Where opgap may not see a provider's kernels, so that their absence proves nothing."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from opgap.cpp.preprocessor import Unit
from opgap.registry import table
from opgap.registry.checkout.conventions import CONTRIB_FOLDER, PROVIDERS_FOLDER
from opgap.registry.checkout.mentions import Role
from opgap.registry.checkout.reader import Checkout
from opgap.registry.model import Registration
from opgap.spans import Span

_REGISTER_CALL = re.compile(r"(?<![\w.>])(Register\w+)\s*\(\s*[*&]?\s*(\w+)(?:\.get\(\))?\s*[,)]")


class Missing(NamedTuple):
    """A part of a provider that was not read, and may hold any kernel."""

    span: Span | None
    name: str
    message: str


class Sight:
    """What is hidden of one provider of a checkout."""

    def __init__(self, checkout: Checkout, provider: str) -> None:
        self._checkout = checkout
        self._provider = checkout.provider(provider)
        self._folder = checkout.folders[provider]

    @cached_property
    def missing(self) -> list[Missing]:
        provider = self._provider
        found = list(self._missing_tables())
        if provider.is_generated:
            message = f"{len(provider.undefined)} table entries have no definition, so most kernels were not checked"
            found.append(Missing(provider.undefined[0].span, "definitions", message))
        elif all(kernel.unresolved for kernel in provider.kernels):
            span = provider.unresolved[0].span if provider.unresolved else None
            found.append(Missing(span, "kernels", "not one kernel of this build could be read in full"))
        return found

    def may_hide(self, op: str) -> bool:
        """Whether the operator may have a kernel, or a table entry, that was not read."""
        provider = self._provider
        return (
            bool(self.missing)
            or any(item.op in (None, op) for item in provider.unresolved)
            or any(entry.op == op for entry in provider.undefined)
            or any(_has_unread_use(unit, op) for unit in self._tables)
        )

    def unseen_rows(self, domain: str, op: str) -> list[Registration]:
        """The operator's rows of OperatorKernels.md that say more than the source does, and may yet be right."""
        key = self._provider.name, domain, op
        seen = table.merge(one for one in self._provider.kernels if (one.provider, one.domain, one.op) == key)
        rows = [row for row in self._checkout.documented if (row.provider, row.domain, row.op) == key]
        extra = [(row, types) for row in rows if (types := _typings([row], row) - _typings(seen, row))]
        return [row for row, types in extra if self.may_hide(op) or self._in_other_build(row, types)]

    def _in_other_build(self, row: Registration, types: set[tuple[str, str]]) -> bool:
        """The file may come from a build with other flags, which lists a kernel that this one skips."""
        provider = self._provider
        for entry in provider.mentions:
            same = (entry.domain, entry.op, entry.since, entry.until) == (row.domain, row.op, row.since, row.until)
            if same and entry.role is Role.ENTRY and not entry.site.enabled:
                kernels = list(map(provider.registration, provider.named(entry.class_name, Role.DEFINITION)))
                if not kernels or any(kernel.unresolved for kernel in kernels) or types & _typings(kernels, row):
                    return True
        return False

    @cached_property
    def _tables(self) -> list[Unit]:
        """The files that list or declare kernels."""
        items = (one for one in self._provider.mentions if one.role is not Role.DEFINITION and one.site.enabled)
        return list(dict.fromkeys(one.unit for one in items))

    def _missing_tables(self) -> Iterator[Missing]:
        """What a table's file calls or includes to get more kernels, where the checkout lacks it."""
        own = [f"{folder.partition('/')[2]}/{self._folder}/" for folder in (PROVIDERS_FOLDER, CONTRIB_FOLDER)]
        units = [unit for unit in self._checkout.preprocessor.units if f"/{self._folder}/" in unit.source.path]
        for unit in self._tables:
            for include in unit.missing:
                if include.path.startswith(tuple(own)) or unit.function_at(include.start):
                    message = f"{include.path} was not found, so the kernels behind it were not checked"
                    yield Missing(unit.source.span(include.start, include.start), include.path, message)
            for call in _REGISTER_CALL.finditer(unit.code):
                if not re.search(rf"KernelRegistry\W+{call[2]}\b|\b{call[2]}\s*=[^;]*KernelRegistry", unit.code):
                    continue  # It registers something else, such as streams.
                body = re.compile(rf"\b{call[1]}\s*\([^;{{}}]*\)\s*\{{")
                if not any(call[1] in one.source.text and body.search(one.source.code) for one in units):
                    message = f"no definition of {call[1]} was found, so its kernels were not checked"
                    yield Missing(unit.source.span(*call.span(1)), call[1], message)


def linked_providers(checkout: Checkout) -> list[str]:
    """The links to folders among the providers, which are not followed."""
    entries = (checkout.root / PROVIDERS_FOLDER).iterdir()
    return sorted(entry.name for entry in entries if entry.is_symlink() and not entry.is_file())


def _typings(kernels: Sequence[Registration], row: Registration) -> set[tuple[str, str]]:
    """Each constraint and type of the kernels that have the row's range."""
    same = (kernel for kernel in kernels if kernel.versions == row.versions)
    return {(name, one) for kernel in same for name, types in kernel.types.items() for one in types}


def _has_unread_use(unit: Unit, op: str) -> bool:
    """The operator is the argument of a macro that leads to no kernel here, as when its header is absent."""
    uses = re.finditer(rf"[(,]\s*{re.escape(op)}\s*[,)]", unit.code)
    return any(not any(site.start <= use.start() < site.end for site in unit.sites) for use in uses)
