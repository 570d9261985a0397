"""Reads a patched source back, and holds it against the changes that it should make.

The registry shows a kernel's range and types. It does not show its class, the rest of its builder, or the other
code of its wrapper, so those must expand to the very words that they did before.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

from opgap.audit.lint import lint
from opgap.cpp import conditions
from opgap.cpp.macros import Macro
from opgap.cpp.outline import definitions
from opgap.cpp.preprocessor import Preprocessor, Site, Unit
from opgap.cpp.source import SourceError
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout import conventions
from opgap.registry.checkout.expressions import Registered
from opgap.registry.checkout.provider import Provider, preprocessor_for
from opgap.registry.checkout.reader import Checkout
from opgap.registry.checkout.values import Builder
from opgap.registry.matching import admitted, serves_version
from opgap.registry.model import Registration, Setting
from opgap.registry.options import with_values
from opgap.rewrite.changes.base import Change
from opgap.rewrite.expansion import Use, uses_and_code
from opgap.rewrite.tables import extent

Mismatch = tuple[str | None, str]
"""A mismatch names an operator, if it can, and says what is wrong."""


def all_mismatches(
    before: Checkout, after: Checkout, coded: Checkout, provider: str, changes: Sequence[Change], ceiling: Ceiling
) -> Iterator[Mismatch]:
    """`coded` has only the edits to plain code. The kernels are compared in each setting of the provider's options."""
    old, new = before.provider(provider), after.provider(provider)
    settings = list(dict.fromkeys([*old.settings, *new.settings]))
    for one in settings:
        yield from registry_mismatches(old.variants, new.variants, changes, one)
    yield from _builder_mismatches(old, new, changes)
    yield from expansion_mismatches(before, after, coded, provider, changes)
    yield from ((change.op, text) for change in changes for text in change.mismatches(old, new))
    for one in settings:
        options = with_values(old.contents.options, dict(one))
        errors = lint(after, ceiling, [provider], options).errors_since(lint(before, ceiling, [provider], options))
        for _, finding in sorted({error.fingerprint: error for error in errors}.items()):
            yield finding.op, f"the patch would add a lint error: {finding.message}"


def _builder_mismatches(before: Provider, after: Provider, changes: Sequence[Change]) -> Iterator[Mismatch]:
    """A function's kernel must have the other calls and the factory of its old self, or of the one that it follows."""

    def rest(call: Registered) -> object:
        assert isinstance(call.value, Builder)
        return call.value.rest

    olds = defaultdict(list)
    for kernel, call in before.calls:
        olds[kernel.op].append((kernel, rest(call)))
    by_op = {change.op: change for change in changes}
    for kernel, call in after.calls:
        change = by_op.get(kernel.op)
        if change and not change.removed:
            continue  # An instance for another type has another class.
        same_range = [found for old, found in olds[kernel.op] if old.since == kernel.since]
        followed = [found for old, found in olds[kernel.op] if change and old in change.removed]
        if rest(call) not in (same_range or followed):
            yield kernel.op, f"{kernel.op} {kernel.versions} would not be built like the kernel that it follows from"


def registry_mismatches(
    before: Iterable[Registration],
    after: Iterable[Registration],
    changes: Sequence[Change],
    settings: frozenset[Setting] = frozenset(),
) -> Iterator[Mismatch]:
    """The registry must be as it was, less what the changes remove and with what they add."""
    compared = {change.op: change.compared_schemas for change in changes}

    def identity(kernel: Registration) -> tuple[str, str, str, object]:
        # A shared list of types may hold more than a new schema allows; what counts there is the nodes served.
        schemas = [schema for schema in compared.get(kernel.op, ()) if serves_version(kernel, schema.version)]
        boxes = [admitted(kernel, schema) for schema in schemas] or [dict(kernel.types)]
        types = frozenset(kernel.types), *(frozenset(box.items()) for box in boxes)
        return kernel.op, kernel.versions, kernel.domain, types

    def counted(*groups: Iterable[Registration]) -> Counter[tuple[str, str, str, object]]:
        return Counter(identity(kernel) for kernels in groups for kernel in kernels if kernel.needs <= settings)

    expected = counted(before, *(change.added for change in changes))
    found = counted(after, *(change.removed for change in changes))
    for problem, kernels in (("lacks the planned", expected - found), ("has an unplanned", found - expected)):
        for op, versions, domain, _ in kernels:
            yield op, f"the patched source {problem} kernel {op} {versions} in {domain}"


def expansion_mismatches(
    before: Checkout, after: Checkout, coded: Checkout, provider: str, changes: Sequence[Change]
) -> Iterator[Mismatch]:
    """This reads only the files that hold the changed operators' kernels, or that the patch edits."""
    by_op = {change.op: change for change in changes}
    mentions = before.provider(provider).mentions
    touched = (one for one in mentions if one.op in by_op or one.site.source.path in after.tree.overlay)
    other_builds: dict[str, tuple[Preprocessor, Preprocessor]] = {}
    for path in dict.fromkeys(one.unit.source.path for one in touched):
        old, new = _unit(coded.preprocessor, path), _unit(after.preprocessor, path)
        yield from _compare_units(old, new, by_op)
        if _plain_code(old) != _plain_code(new):
            yield None, f"the patch would add other code than registrations to {path}"
        used = _macros_used(new, by_op)
        yield from _redefinitions(used, before.preprocessor, after.preprocessor)
        for flag, is_set in sorted(_deciding_flags(used, after.preprocessor).items()):
            if flag not in other_builds:
                flags = {**before.flags, flag: None if is_set else "1"}
                other_builds[flag] = preprocessor_for(coded.tree, flags), preprocessor_for(after.tree, flags)
            try:
                old = _unit(other_builds[flag][0], path)
            except SourceError:
                continue  # That build did not compile before the patch either.
            for op, text in _compare_units(old, _unit(other_builds[flag][1], path), by_op):
                yield op, f"{'without' if is_set else 'with'} {flag} defined, {text}"


def _unit(preprocessor: Preprocessor, path: str) -> Unit:
    """A header is preprocessed as it is when a file includes it."""
    if path.endswith((".cc", ".cpp")):
        return preprocessor.unit(path, conventions.folder_guard(path))
    return preprocessor.unit(path, depth=1)


def _compare_units(before: Unit, after: Unit, changes: Mapping[str, Change]) -> Iterator[Mismatch]:
    (old_uses, old_code), (new_uses, new_code) = _contents(before), _contents(after)
    path = before.source.path
    for op in sorted(old_uses.keys() | new_uses.keys()):
        change, olds, news = changes.get(op), old_uses[op], new_uses[op]
        if change and change.added and not change.removed:
            continue  # What this change adds follows from no old kernel.
        # Capping changes only the end of a range, which `registry_mismatches` checks.
        unchanged = set(map(_uncapped, olds)) & set(map(_uncapped, news))
        for old in olds:
            in_place = (new for new in news if new.versions == old.versions)
            if _uncapped(old) not in unchanged and not any(_follows(old, new, change) for new in in_place):
                yield op, f"{op} {old.versions[0]} in {path} would no longer expand to the same kernel"
        for new in (new for new in news if not (change and change.introduces(new))):
            if _uncapped(new) not in unchanged and not any(_follows(old, new, change) for old in olds):
                yield op, f"{op} {new.versions[0]} in {path} would not expand to the kernel that it follows from"
    for owner, _ in (old_code - new_code) + (new_code - old_code):
        yield owner, f"the other code of a macro in {path} would change"


def _contents(unit: Unit) -> tuple[dict[str, list[Use]], Counter[tuple[str | None, tuple[str, ...]]]]:
    """Return the kernels by operator, and the other code that an operator's defining macros expand to."""
    by_op = defaultdict(list)
    other_code: Counter[tuple[str | None, tuple[str, ...]]] = Counter()
    for site in unit.sites:
        uses, code = uses_and_code(site.output)
        is_item = len(uses) == 1 and uses[0].kernel.builder is None
        for use in uses:
            by_op[use.kernel.op].append(Use(use.versions, use.kernel, frozenset(site.guard), code if is_item else ()))
        if code and not is_item:
            other_code.update((op, code) for op in {use.kernel.op for use in uses} or [None])
    return by_op, other_code


def _uncapped(use: Use) -> Use:
    return use._replace(versions=(use.versions[0], None))


def _follows(old: Use, new: Use, change: Change | None) -> bool:
    """Tell whether `new` is `old` with another range or other types, which the change asks for."""
    undone = new._replace(versions=old.versions, kernel=new.kernel._replace(constraints=old.kernel.constraints))
    return change is not None and undone == old and change.may_become(old, new)


def _plain_code(unit: Unit) -> str:
    """Return the file without its directives, its registrations and its white space."""
    source = unit.source
    cuts = [*source.directives(), *(extent(site)[:2] for site in unit.sites if site.source is source)]
    parts, position = [], 0
    for start, end in sorted(cuts):
        parts.append(source.code[position:start].strip().lstrip(",;"))
        position = max(position, end)
    return "".join("".join([*parts, source.code[position:].strip().lstrip(",;")]).split())


def _macros_used(unit: Unit, ops: Iterable[str]) -> list[tuple[str, Site, Macro]]:
    """Return each macro that can be reached from a site which registers one of `ops`."""
    used = []
    for site in unit.sites:
        for op in {use.kernel.op for use in uses_and_code(site.output)[0]}.intersection(ops):
            text = site.source.code[site.start : site.end]
            names = list(dict.fromkeys(token.text for token in site.source.tokens(text)))
            for name in names:
                if name in site.macros and not conventions.is_kept(name):
                    used.append((op, site, site.macros[name]))
                    names += sorted(site.macros[name].words.difference(names))
    return used


def _definitions_of(macro: Macro, preprocessor: Preprocessor) -> list[tuple[Macro, conditions.Guard]]:
    """Return every `#define` of the macro's name in its file, with the conditions around it."""
    return [found for found in definitions(preprocessor.outline(macro.source.path)[1]) if found[0].name == macro.name]


def _redefinitions(used: Sequence[tuple[str, Site, Macro]], old: Preprocessor, new: Preprocessor) -> Iterator[Mismatch]:
    for op, macro in dict.fromkeys((op, macro) for op, _, macro in used):
        if len(found := _definitions_of(macro, new)) > len(_definitions_of(macro, old)):
            for (one, outer), (other, inner) in combinations(found, 2):
                words = [[token.text for token in each.body] for each in (one, other)]
                if words[0] != words[1] and ({*outer} <= {*inner} or {*inner} <= {*outer}):
                    yield op, f"{macro.name} would be defined twice in {macro.source.path}"


def _deciding_flags(used: Sequence[tuple[str, Site, Macro]], preprocessor: Preprocessor) -> dict[str, bool]:
    """Map each build flag that chooses among the definitions of these macros to whether this build sets it."""
    flags: dict[str, bool] = {}
    for _, site, macro in used:
        for _, guard in _definitions_of(macro, preprocessor):
            deciding = conditions.flags_in(tuple(one for one in guard if one not in site.guard))
            flags |= {flag: flag in site.macros for flag in deciding}
    return flags
