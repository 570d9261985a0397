"""Rules on whether definitions, declarations and table entries agree."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from opgap.audit import coverage
from opgap.audit.lint.rule import Defect, Severity, Subject, rule
from opgap.cpp import conditions
from opgap.cpp.macros import Macro
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider


def _defect(mention: Mention, problem: str, severity: Severity | None = None, key: str = "") -> Defect:
    key = key or mention.class_name
    return Defect(mention.domain, mention.op, mention.span, f"{mention.label} {problem}", key, severity)


def _declarations(provider: Provider, entry: Mention) -> list[Mention]:
    """What makes the class known where `entry` names it. A definition in the same file declares it too."""
    visible = {entry.unit.source.path, *entry.unit.includes}
    mentions = (mention for role in Role for mention in provider.named(entry.class_name, role))
    return [m for m in mentions if (m.declares or m.role is Role.DEFINITION) and m.site.source.path in visible]


@rule(Severity.ERROR)
def defined_not_listed(subject: Subject) -> Iterator[Defect]:
    """A kernel is compiled but is in no table, so it never runs. List it, or remove its definition. The newest
    unlisted range of a type is the error, and older ones are warnings. It is a warning too for an operator that ONNX
    does not define, and where the type's oldest unlisted range would serve no new node: a macro made that kernel in
    passing, and no coverage was lost.
    """
    provider = subject.provider
    families = defaultdict(list)
    for one in sorted(provider.active(Role.DEFINITION), key=lambda one: one.since):
        if not provider.entries(one):
            families[one.domain, one.op, one.tags].append(one)
    for (domain, op, tags), definitions in families.items():
        history = subject.ceiling.history(domain, op)
        listed = [kernel for kernel in provider.kernels if (kernel.domain, kernel.op) == (domain, op)]
        wins = [
            any(coverage.subtract(coverage.served([kernel], s), coverage.served(listed, s)) for s in history)
            for kernel in map(provider.registration, definitions)
        ]
        for definition, useful in zip(definitions, wins, strict=True):
            problem = "is defined but is in no table"
            problem += ", so it never runs" if useful else "; it would serve no new node" if history else ""
            pressing = useful and wins[0] and definition is definitions[-1]
            yield _defect(definition, problem, None if pressing else Severity.WARNING, key="_".join(tags) or "*")


@rule(Severity.ERROR)
def listed_not_defined(subject: Subject) -> Iterator[Defect]:
    """A table entry has no definition, so the provider fails to link or to load."""
    if not subject.provider.is_generated:
        for entry in subject.provider.undefined:
            yield _defect(entry, "is in the table, but this build defines no such kernel")


@rule(Severity.ERROR)
def listed_not_declared(subject: Subject) -> Iterator[Defect]:
    """A table entry names a class that its file does not declare, so the file does not compile."""
    for entry in subject.provider.active(Role.ENTRY):
        if not any(one.site.enabled for one in _declarations(subject.provider, entry)):
            yield _defect(entry, "is in the table, but its class is not declared")


@rule(Severity.WARNING)
def stale_declaration(subject: Subject) -> Iterator[Defect]:
    """A class is declared, and nothing defines or lists it. Remove the declaration. The rule is off when build flags
    are given, and for an operator whose kernels opgap may not see.
    """
    provider = subject.provider
    if subject.checkout.flags:
        return
    for one in provider.active(Role.DECLARATION):
        used = provider.named(one.class_name, Role.ENTRY) or provider.named(one.class_name, Role.DEFINITION)
        if not used and not subject.visibility.may_hide(one.op):
            yield _defect(one, "is declared, but nothing defines or lists it")


@rule(Severity.ERROR)
def guard_mismatch(subject: Subject) -> Iterator[Defect]:
    """With one build flag changed, a table entry is compiled and its definition or declaration is not. Put the
    same `#if` around all three.
    """
    provider = subject.provider
    for entry in provider.mentions:
        if entry.role is not Role.ENTRY:
            continue
        needed = {
            Role.DEFINITION: provider.named(entry.class_name, Role.DEFINITION),
            Role.DECLARATION: _declarations(provider, entry),
        }
        for role, mentions in needed.items():
            if flag := _breaking_flag(entry, mentions):
                state = "without" if flag in entry.site.macros else "with"
                yield _defect(entry, f"is listed {state} {flag} defined, and then its {role} is not compiled")


def _breaking_flag(entry: Mention, needed: Sequence[Mention]) -> str | None:
    if not needed or any(set(one.site.guard) <= set(entry.site.guard) for one in needed):
        return None
    for flag in sorted(conditions.flags_in(tuple(c for one in (entry, *needed) for c in one.site.guard))):
        if _compiled(entry, flag) and not any(_compiled(one, flag) for one in needed):
            return flag
    return None


def _compiled(mention: Mention, flipped: str) -> bool:
    macros: Mapping[str, Macro] = mention.site.macros
    if flipped in macros:
        macros = {name: macro for name, macro in macros.items() if name != flipped}
    else:
        macros = {**macros, **conditions.define({flipped: "1"})}
    try:
        return all(conditions.holds(condition, macros) for condition in mention.site.guard)
    except ValueError:
        return mention.site.enabled
