"""Judges whether a provider's kernels can take one more type, and whether that is safe."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from opgap.audit.faults.known import KnownFaults
from opgap.audit.faults.record import Run
from opgap.audit.gaps import Gap, Kind
from opgap.audit.schema_changes import listing, type_names
from opgap.audit.siblings.findings import Obstacle, Part
from opgap.audit.siblings.steps import COPYING, Step, steps_for
from opgap.audit.verdicts import Verdict
from opgap.registry import dtypes
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout.provider import Provider
from opgap.registry.dtypes import ElementType
from opgap.registry.matching import serves_version, serving
from opgap.registry.model import CPU, Registry, element_name
from opgap.registry.schemas import Schema

COMPILED_PROVIDERS = ("cuda", CPU)
"""These have code for each type, which opgap follows."""
SHADER_PROVIDERS = ("webgpu",)
"""These make their device code at run time, so a type needs nothing but its registration."""
NOT_PLAIN = "a type that is no plain C++ number needs code of its own"
_COMMENTS = re.compile(r"(?://.*\s*)+|/\*(?s:.*?)\*/|#\s*if 0\b[^#]*")
_RESERVATION = re.compile(r"(?i)\b(?:not|no|never|disabled?|unsupported|broken|removed?|todo|fixme)\b|n't")
_FLOAT_CODE = re.compile(r"\bf(?:16|32)\b|(?i:\bfloat|float16|fp16)|_FLOAT\b|WGSL_TEMPLATE")
_NEAR = 400
"""A comment within this many characters of a definition is taken to be about it."""


@dataclass(frozen=True)
class TypeVerdict:
    """This is the verdict on one type of one operator. It is never safe if there is a blocker."""

    verdict: Verdict
    steps: tuple[Step, ...] = ()
    blockers: tuple[Obstacle, ...] = ()
    """These are the reasons why opgap cannot write the type."""
    remarks: tuple[str, ...] = ()
    """These name the older ranges that cannot get the type, although the newer ones can."""


class TypeJudge:
    """`source` is None if the registry was not read from a checkout."""

    def __init__(
        self, registry: Registry, ceiling: Ceiling, provider: str, source: Provider | None, evidence: Sequence[Run] = ()
    ) -> None:
        self._registry, self._ceiling, self._provider, self._source = registry, ceiling, provider, source
        self._faults = KnownFaults(registry, provider, evidence)

    def judged(self, gap: Gap, is_thorough: bool) -> Gap:
        """Return a type gap with a verdict from the source. Unless `is_thorough`, only what may be safe is followed."""
        if gap.kind is not Kind.TYPE or gap.is_unresolved or not self._source or gap.domain not in self._ceiling.opsets:
            return gap
        types = sorted(frozenset().union(*gap.types.values()))
        plain = [one for one in types if dtypes.BY_NAME.get(element_name(one)) in dtypes.STANDARD]
        followed = {
            one: self.of(gap.domain, gap.op, one) for one in plain if is_thorough or self._may_be_safe(gap, one)
        }
        safe = frozenset(one for one, found in followed.items() if found.verdict.safe and not found.remarks)
        addable = frozenset(one for one, found in followed.items() if not found.blockers)
        reasons = list(joined_reasons(found.verdict for one, found in followed.items() if one not in safe))
        if rest := [one for one in plain if one not in followed]:
            reasons.append(f"{gap.versions[-1]} lacks {type_names(rest)}, for which the kernel's code needs a look.")
        if others := [one for one in types if one not in plain]:
            reasons.append(f"{gap.versions[-1]} lacks {type_names(others)}: {NOT_PLAIN}.")
        if gap.missing[-1].combinations or not types:
            reasons.append(f"{gap.versions[-1]} lacks combinations of types that the kernels take one by one.")
        kernels = self._registry.of(self._provider, gap.domain, gap.op)
        if unserved := [one for one in gap.versions if not any(serves_version(kernel, one) for kernel in kernels)]:
            reasons.append(f"{unserved[-1]} has no kernel that a type could be added to.")
        is_safe = not reasons and len(safe) == len(types)
        reasons += joined_reasons(followed[one].verdict for one in sorted(safe))
        return replace(
            gap, verdict=Verdict(is_safe, tuple(dict.fromkeys(reasons))), addable_types=addable, safe_types=safe
        )

    def _may_be_safe(self, gap: Gap, tensor: str) -> bool:
        """This reads only the code of a copy or of a compiled kernel, and only up to the first obstacle."""
        assert self._source
        history, new = self._ceiling.history(gap.domain, gap.op), dtypes.BY_NAME[element_name(tensor)]
        if self._provider not in COMPILED_PROVIDERS:
            return gap.op in COPYING
        newest = list(steps_for(self._source, history, new))[-1:]
        return any((gap.op in COPYING or step.unlisted) and not step.first_obstacle for step in newest)

    def of(self, domain: str, op: str, tensor: str) -> TypeVerdict:
        history, name = self._ceiling.history(domain, op), element_name(tensor)
        lacking = [schema for schema in history if self._lacking_names(schema, tensor)]
        version = lacking[0].version if lacking else history[-1].version
        new = dtypes.BY_NAME.get(name)
        if self._provider not in (*COMPILED_PROVIDERS, *SHADER_PROVIDERS):
            providers = listing((*COMPILED_PROVIDERS, *SHADER_PROVIDERS))
            return _blocked(version, name, [Obstacle(None, f"opgap adds types only for {providers}")])
        if not new or not new.cpp or (new not in dtypes.STANDARD and self._provider in COMPILED_PROVIDERS):
            return _blocked(version, name, [Obstacle(None, NOT_PLAIN)])
        if not lacking:
            return _blocked(version, name, [Obstacle(None, "no version that has a kernel lacks it")])
        if not self._source:
            return TypeVerdict(
                Verdict(False, (f"{version} allows {name}, and only a checkout shows what that takes.",))
            )
        if self._provider in SHADER_PROVIDERS:
            found = TypeVerdict(self._of_shader(self._source, lacking, new))
        else:
            found = _of_steps(list(steps_for(self._source, history, new)), version, new)
        faults = self._faults.reasons_for_type(lacking[-1], self._lacking_names(lacking[-1], tensor), tensor)
        return found if found.blockers else replace(found, verdict=found.verdict.with_reasons((), faults))

    def _lacking_names(self, schema: Schema, tensor: str) -> list[str]:
        kernels = serving(self._registry.of(self._provider, schema.domain, schema.op), schema)
        names = dict.fromkeys(name for kernel in kernels for name in kernel.types)
        allowing = (name for name in names if tensor in (schema.allowed(name) or ()))
        return [name for name in allowing if not any(tensor in kernel.types.get(name, ()) for kernel in kernels)]

    def _of_shader(self, source: Provider, lacking: Sequence[Schema], new: ElementType) -> Verdict:
        """A shader that copies floats, and names no float type, copies other 32-bit elements just as well."""
        op, version = lacking[0].op, lacking[0].version
        kernels = [one for one in source.kernels if one.op == op and serves_version(one, lacking[-1].version)]
        files = [file for file in source.files if re.search(rf"\b{op}(?:<\w+>)?::ComputeInternal", file.source.text)]
        copies_floats = any("tensor(float)" in one.types.get("T", ()) for one in kernels) and op in COPYING
        if copies_floats and new.bits == 32 and files and not any(_names_float(file.code) for file in files):
            return Verdict(True, (f"{version} allows {new.name}, which the shader copies as it does float.",))
        return Verdict(False, (f"{version} allows {new.name}; check that the kernel's code and shaders handle it.",))


def joined_reasons(verdicts: Iterable[Verdict]) -> tuple[str, ...]:
    """Reasons that differ only in the type that a version allows become one."""
    names: dict[tuple[str, str], dict[str, None]] = {}
    for reason in (reason for verdict in verdicts for reason in verdict.reasons):
        found = re.fullmatch(r"(\d+ allows )(\w+)(, .*)", reason, re.DOTALL)
        start, name, rest = found.groups() if found else (reason, "", "")
        names.setdefault((start, rest), {})[name] = None
    return tuple(start + listing(own) + rest for (start, rest), own in names.items())


def _names_float(code: str) -> bool:
    return bool(_FLOAT_CODE.search(re.sub(r"TypeConstraint\(.*", "", code)))


def _blocked(version: int, name: str, blockers: Sequence[Obstacle]) -> TypeVerdict:
    return TypeVerdict(Verdict(False, (f"{version} allows {name}, but {blockers[0]}.",)), blockers=tuple(blockers))


def _of_steps(steps: Sequence[Step], version: int, new: ElementType) -> TypeVerdict:
    if not steps:
        return _blocked(version, new.name, [Obstacle(None, "its kernels are made for fixed combinations of types")])
    blocked = {step.definition.since: step for step in reversed(steps) if step.blockers}
    if newest := blocked.get(steps[-1].definition.since):
        return _blocked(version, new.name, newest.blockers)
    op = steps[0].definition.op
    remarks = [f"{op} {one.kernel.versions} does not get {new.name}: {one.blockers[0]}." for one in blocked.values()]
    steps = [step for step in steps if step.definition.since not in blocked]
    start = f"{max(version, steps[0].definition.since)} allows {new.name}"
    doubts = dict.fromkeys(doubt for step in steps for doubt in (*step.obstacles[:1], *_reservations(step)))
    if doubts:
        verdict = Verdict(False, tuple(f"{start}, but {doubt}." for doubt in doubts))
    elif (unlisted := steps[-1].unlisted) and all(step.unlisted and step.is_compiled for step in steps):
        reason = f"{start}, whose kernel is compiled and is only missing from the table ({unlisted.span})."
        verdict = Verdict(True, (reason,))
    elif op in COPYING:
        verdict = Verdict(True, (f"{start}, and the kernel only copies elements.",))
    else:
        verdict = Verdict(False, (f"{start}, {_what_is_new(steps)}; build that, and check the results.",))
    return TypeVerdict(verdict, tuple(steps), remarks=tuple(remarks))


def _what_is_new(steps: Sequence[Step]) -> str:
    copies = [copy for step in steps for copy in step.copies]
    text = f"for which the kernel runs the same code as for {steps[-1].pair.sibling.name}"
    forwards = dict.fromkeys(f"`{copy.name}`" for copy in copies if copy.part is Part.FORWARD)
    return f"{text}, with a new overload that calls {listing(forwards)} in float" if forwards else text


def _reservations(step: Step) -> Iterator[Obstacle]:
    """A comment, or code that is switched off, may show that the maintainers left a type out on purpose."""
    new, definition = step.pair.new, step.unlisted or step.definition
    short_name = new.name.replace("bfloat", "bf").replace("float", "fp")
    spellings = re.compile(rf"(?i)\b(?:{new.cpp}|{new.name}|{short_name})\b")
    for source in (table.source for table in step.provider.tables if step.unlisted):
        for comment in _COMMENTS.finditer(source.text):
            if spellings.search(comment[0]) and re.search(rf"\b{definition.op}\b", comment[0]):
                yield Obstacle(source.span(*comment.span()), "a comment in the table may say why it is left out")
    site = definition.site
    for comment in _COMMENTS.finditer(site.source.text, max(0, site.start - _NEAR), site.end + _NEAR):
        is_disabled = re.search(rf"\b[A-Z_0-9]+\(.*\b{new.cpp}\b", comment[0])
        if is_disabled or (spellings.search(comment[0]) and _RESERVATION.search(comment[0])):
            yield Obstacle(site.source.span(*comment.span()), "a comment may say why it is left out")
