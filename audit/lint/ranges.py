"""Rules that hold the registered ranges and types against each other and against the schemas."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from opgap.audit import coverage
from opgap.audit.lint.rule import Defect, Severity, Subject, rule
from opgap.audit.schema_changes import listing, names, type_names
from opgap.cpp.macros import flatten
from opgap.registry import schemas
from opgap.registry.checkout.conventions import CONTRIB_FOLDER
from opgap.registry.checkout.mentions import Role
from opgap.registry.matching import serves_version
from opgap.registry.model import ANY_CONSTRAINT, NHWC, ONNX, Registration
from opgap.registry.schemas import Schema

_SHARED_LIST = re.compile(r"(?!BuildKernelDefConstraints$)\w+(?:Types\w*|TypeList|Constraints)")


def _defect(kernel: Registration, problem: str, key: str = "", severity: Severity | None = None) -> Defect:
    name = f"{kernel.op} {kernel.versions}" + ("" if kernel.domain == ONNX else f" in {kernel.domain}")
    return Defect(kernel.domain, kernel.op, kernel.span, f"{name} {problem}", key or str(kernel.since), severity)


def _operators(subject: Subject) -> Iterator[tuple[list[Schema], list[list[Registration]]]]:
    """Each operator's schemas, and its kernels grouped by range, so that one defect is not told once per type."""
    grouped: dict[tuple[str, str], dict[str, list[Registration]]] = defaultdict(lambda: defaultdict(list))
    for kernel in subject.provider.kernels:
        grouped[kernel.domain, kernel.op][kernel.versions].append(kernel)
    for (domain, op), ranges in grouped.items():
        yield subject.ceiling.history(domain, op), sorted(ranges.values(), key=lambda kernels: kernels[0].since)


def _served(history: Sequence[Schema], kernel: Registration) -> list[Schema]:
    return [schema for schema in history if serves_version(kernel, schema.version)]


def _versions(history: Sequence[Schema]) -> str:
    return listing(str(schema.version) for schema in history)


def _overlap(earlier: Registration, later: Registration) -> bool:
    shared = earlier.types.keys() & later.types.keys()
    return serves_version(earlier, later.since) and all(earlier.types[name] & later.types[name] for name in shared)


@rule(Severity.ERROR)
def overlapping_ranges(subject: Subject) -> Iterator[Defect]:
    """Two kernels serve the same node. The runtime refuses to start, or takes whichever it meets first."""
    provider = subject.provider
    for _, ranges in _operators(subject):
        kernels = [kernel for kernels in ranges for kernel in kernels if not kernel.unresolved]
        for index, kernel in enumerate(kernels):
            if earlier := next((one for one in kernels[:index] if _overlap(one, kernel)), None):
                yield _defect(kernel, f"serves nodes that {earlier.versions} at {earlier.span} serves too")
    for entry in provider.active(Role.ENTRY):
        first = next(other for other in provider.named(entry.class_name, Role.ENTRY) if other.site.enabled)
        if first is not entry and first.unit is entry.unit:
            message = f"{entry.label} is listed twice, first at {first.span}"
            yield Defect(entry.domain, entry.op, entry.span, message, entry.class_name)


@rule(Severity.ERROR)
def version_hole(subject: Subject) -> Iterator[Defect]:
    """A schema version between two served ones has no kernel. Extend the range below it."""
    for history, ranges in _operators(subject):
        served = {schema.version for kernels in ranges for schema in _served(history, kernels[0])}
        unserved = set(range(min(served, default=0), max(served, default=0))) - served
        if holes := [schema for schema in history if schema.version in unserved]:
            below = [kernels[0] for kernels in ranges if kernels[0].since < holes[0].version][-1]
            yield _defect(below, f"is followed by a hole: nothing serves version {_versions(holes)}")


@rule(Severity.ERROR)
def not_a_schema_version(subject: Subject) -> Iterator[Defect]:
    """A range starts at a number that is no version of the operator's schema. If it then holds no version, its
    kernel never matches; if it holds one, the start only misleads, which is a warning.
    """
    newest = schemas.newest_opsets()
    for _, ranges in _operators(subject):
        for kernel, *_ in ranges:
            history = schemas.history(kernel.domain, kernel.op)
            if not history or kernel.since > newest[history[0].domain] or kernel.since in (s.version for s in history):
                continue
            # The runtime has schemas of its own: for operators that it ran before ONNX adopted them, and for NHWC.
            contrib = kernel.span and kernel.span.file.startswith(CONTRIB_FOLDER)
            if kernel.since < history[0].version and (contrib or kernel.domain == NHWC):
                continue
            problem = f"starts at {kernel.since}, and the schema has versions {_versions(history)}"
            if _served(history, kernel):
                yield _defect(kernel, problem, severity=Severity.WARNING)
            else:
                yield _defect(kernel, f"never matches: it {problem}")


@rule(Severity.WARNING)
def superseded_open_range(subject: Subject) -> Iterator[Defect]:
    """An open range reads as "and later" but serves its first version only. Cap it when a later range exists. If
    only a later schema exists, this is a version gap, and a note.
    """
    for history, ranges in _operators(subject):
        for kernel, *_ in ranges:
            if kernel.until is not None or not _served(history, kernel):
                continue
            if later := [kernels[0] for kernels in ranges if kernels[0].since > kernel.since]:
                yield _defect(kernel, f"is open, although {later[0].versions} follows it")
            elif newer := [s for s in history if s.version > kernel.since and not s.deprecated]:
                yield _defect(kernel, f"does not serve version {_versions(newer)}", severity=Severity.NOTE)


@rule(Severity.ERROR)
def unknown_constraint(subject: Subject) -> Iterator[Defect]:
    """A type constraint has a name that is none of the schema's type parameters, inputs and outputs. The runtime
    throws when it tries to match such a kernel.
    """
    for history, ranges in _operators(subject):
        for kernels in ranges:
            for name in sorted({name for kernel in kernels for name in kernel.types} - {ANY_CONSTRAINT}):
                if lacking := [s for s in _served(history, kernels[0]) if s.allowed(name) is None]:
                    kernel = next(kernel for kernel in kernels if name in kernel.types)
                    known = f"; it has {names(lacking[0].constraints)}" if lacking[0].constraints else ""
                    problem = f"constrains `{name}`, which version {_versions(lacking)} of the schema lacks{known}"
                    yield _defect(kernel, problem, key=name)


@rule(Severity.WARNING)
def forbidden_type(subject: Subject) -> Iterator[Defect]:
    """A kernel spells out a type that no schema version in its range allows, so no valid node has it. Types from
    a shared list, such as AllTensorTypes(), are passed over.
    """
    provider = subject.provider
    definitions = provider.active(Role.DEFINITION)
    explicit = {
        one.span for one in definitions if not any(map(_SHARED_LIST.fullmatch, flatten(one.argument("builder"))))
    }
    for history, ranges in _operators(subject):
        for kernels in ranges:
            spelled = [kernel for kernel in kernels if kernel.span in explicit]
            for name, types in coverage.union(kernel.types for kernel in spelled).items():
                allowed = [found for s in _served(history, kernels[0]) if (found := s.allowed(name)) is not None]
                if allowed and (forbidden := types.difference(*allowed)):
                    kernel = next(kernel for kernel in spelled if kernel.types.get(name, frozenset()) & forbidden)
                    problem = f"registers {type_names(forbidden)} for `{name}`, which the schema does not allow"
                    yield _defect(kernel, problem, key=f"{kernel.since} {name}")


@rule(Severity.ERROR)
def serves_no_node(subject: Subject) -> Iterator[Defect]:
    """Every kernel of a range asks for types that a schema version in it does not allow, so that version only looks
    covered. This happens when a registration is copied to a version that renamed its constraints.
    """
    for history, ranges in _operators(subject):
        every = [kernel for kernels in ranges for kernel in kernels]
        for kernels in ranges:
            if empty := [schema for schema in _served(history, kernels[0]) if not coverage.served(every, schema)]:
                problem = (
                    f"matches no node of version {_versions(empty)}: the schema allows none of its type combinations"
                )
                yield _defect(kernels[0], problem)
