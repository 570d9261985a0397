"""Expands the macros of a patch, and holds them against those that they follow from.

The registry shows a kernel's range and types. It does not show its class, the rest of its builder, or the other
code of its wrapper, so those must expand to the very words that they did before.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from opgap.cpp import conditions
from opgap.cpp.macros import Macro
from opgap.cpp.outline import definitions
from opgap.cpp.preprocessor import Preprocessor, Site, Unit
from opgap.cpp.source import SourceError
from opgap.registry.checkout import conventions
from opgap.registry.checkout.provider import preprocessor_for
from opgap.registry.checkout.reader import Checkout
from opgap.rewrite.calls import Versions
from opgap.rewrite.constraints import Retyping
from opgap.rewrite.expansion import Kernel, kernels_and_code
from opgap.rewrite.plan import Plan
from opgap.rewrite.tables import extent

Fault = tuple[str | None, str]
"""An operator, and what is wrong with it."""


class _Use(NamedTuple):
    """A kernel at one place."""

    versions: Versions
    kernel: Kernel
    guard: frozenset[str]
    code: tuple[str, ...]
    """What surrounds a declaration or a table entry in its macro."""


def expansion_faults(before: Checkout, after: Checkout, provider: str, plans: Sequence[Plan]) -> Iterator[Fault]:
    """This reads only the files that hold the plans' kernels, or that the patch changes."""
    by_op = {plan.op: plan for plan in plans}
    mentions = before.provider(provider).mentions
    touched = (one for one in mentions if one.op in by_op or one.site.source.path in after.tree.overlay)
    others: dict[str, tuple[Preprocessor, Preprocessor]] = {}
    for path in dict.fromkeys(one.unit.source.path for one in touched):
        old, new = _unit(before.preprocessor, path), _unit(after.preprocessor, path)
        yield from _faults(old, new, by_op)
        if _plain_code(old) != _plain_code(new):
            yield None, f"the patch would add other code than registrations to {path}"
        used = _macros_used(new, by_op)
        yield from _redefinitions(used, before.preprocessor, after.preprocessor)
        for flag, is_set in sorted(_deciding_flags(used, after.preprocessor).items()):
            if flag not in others:
                flags = {**before.flags, flag: None if is_set else "1"}
                others[flag] = preprocessor_for(before.tree, flags), preprocessor_for(after.tree, flags)
            try:
                old = _unit(others[flag][0], path)
            except SourceError:
                continue  # That build did not compile before the patch either.
            for op, text in _faults(old, _unit(others[flag][1], path), by_op):
                yield op, f"{'without' if is_set else 'with'} {flag} defined, {text}"


def _unit(preprocessor: Preprocessor, path: str) -> Unit:
    """A header is run as it is when a file includes it."""
    if path.endswith((".cc", ".cpp")):
        return preprocessor.unit(path, conventions.folder_guard(path))
    return preprocessor.unit(path, depth=1)


def _faults(old: Unit, new: Unit, plans: Mapping[str, Plan]) -> Iterator[Fault]:
    (old_uses, old_code), (new_uses, new_code) = _contents(old), _contents(new)
    path = old.source.path
    for op in sorted(old_uses.keys() | new_uses.keys()):
        plan, were, are = plans.get(op), old_uses[op], new_uses[op]
        if plan and plan.added:
            continue  # A new kernel follows from no old one.
        # Capping changes only the end of a range, and the registry is held against the plan for that.
        kept = {_uncapped(use) for use in are}
        for use in were:
            if _uncapped(use) not in kept:
                yield op, f"{op} {use.versions[0]} in {path} would no longer expand to the same kernel"
        known = {_uncapped(use) for use in were}
        for use in are:
            if _uncapped(use) not in known and not (plan and any(_follows(use, one, plan) for one in were)):
                yield op, f"{op} {use.versions[0]} in {path} would not expand to the kernel that it follows from"
    for owner, _ in (old_code - new_code) + (new_code - old_code):
        yield owner, f"the other code of a macro in {path} would change"


def _contents(unit: Unit) -> tuple[dict[str, list[_Use]], Counter[tuple[str | None, tuple[str, ...]]]]:
    """The kernels by operator, and the code that stands beside an operator's definitions."""
    uses = defaultdict(list)
    beside: Counter[tuple[str | None, tuple[str, ...]]] = Counter()
    for site in unit.sites:
        kernels, code = kernels_and_code(site.output)
        is_item = len(kernels) == 1 and kernels[0][1].builder is None
        for versions, kernel in kernels:
            uses[kernel.op].append(_Use(versions, kernel, frozenset(site.guard), code if is_item else ()))
        if code and not is_item:
            beside.update((op, code) for op in {kernel.op for _, kernel in kernels} or [None])
    return uses, beside


def _uncapped(use: _Use) -> _Use:
    return use._replace(versions=(use.versions[0], None))


def _follows(new: _Use, old: _Use, plan: Plan) -> bool:
    """Whether `new` is `old` in one of the plan's ranges."""
    target = next((one for one in plan.ranges if one.arguments[0] == new.versions[0]), None)
    last = old.versions[1] or old.versions[0]
    if not target or not last.isdecimal() or not plan.base.version <= int(last) <= plan.cap:
        return False
    if new._replace(versions=old.versions, kernel=new.kernel._replace(builder=old.kernel.builder)) != old:
        return False
    if old.kernel.builder is None or new.kernel.builder is None:
        return old.kernel.builder == new.kernel.builder
    return Retyping(plan, target).gives(old.kernel.builder, new.kernel.builder)


def _plain_code(unit: Unit) -> str:
    """The file without its directives, its registrations and its white space."""
    source = unit.source
    cuts = [*source.directives(), *(extent(site)[:2] for site in unit.sites if site.source is source)]
    parts, position = [], 0
    for start, end in sorted(cuts):
        parts.append(source.code[position:start].strip().lstrip(",;"))
        position = max(position, end)
    return "".join("".join([*parts, source.code[position:].strip().lstrip(",;")]).split())


def _macros_used(unit: Unit, ops: Iterable[str]) -> list[tuple[str, Site, Macro]]:
    """Each macro that a use which registers one of `ops` can reach."""
    used = []
    for site in unit.sites:
        for op in {kernel.op for _, kernel in kernels_and_code(site.output)[0]}.intersection(ops):
            text = site.source.code[site.start : site.end]
            names = list(dict.fromkeys(token.text for token in site.source.tokens(text)))
            for name in names:
                if name in site.macros and not conventions.is_kept(name):
                    used.append((op, site, site.macros[name]))
                    names += sorted(site.macros[name].words.difference(names))
    return used


def _namesakes(macro: Macro, preprocessor: Preprocessor) -> list[tuple[Macro, conditions.Guard]]:
    """Every definition of the macro's name in its file, with the conditions around it."""
    return [found for found in definitions(preprocessor.outline(macro.source.path)[1]) if found[0].name == macro.name]


def _redefinitions(used: Sequence[tuple[str, Site, Macro]], old: Preprocessor, new: Preprocessor) -> Iterator[Fault]:
    for op, macro in dict.fromkeys((op, macro) for op, _, macro in used):
        if len(found := _namesakes(macro, new)) > len(_namesakes(macro, old)):
            for (one, outer), (other, inner) in combinations(found, 2):
                words = [[token.text for token in each.body] for each in (one, other)]
                if words[0] != words[1] and ({*outer} <= {*inner} or {*inner} <= {*outer}):
                    yield op, f"{macro.name} would be defined twice in {macro.source.path}"


def _deciding_flags(used: Sequence[tuple[str, Site, Macro]], preprocessor: Preprocessor) -> dict[str, bool]:
    """The build flags that choose among the definitions of these macros, and whether this build sets each."""
    flags: dict[str, bool] = {}
    for _, site, macro in used:
        for _, guard in _namesakes(macro, preprocessor):
            deciding = conditions.flags_in(tuple(one for one in guard if one not in site.guard))
            flags |= {flag: flag in site.macros for flag in deciding}
    return flags
