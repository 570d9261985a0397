"""The audit's report."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from opgap import stored
from opgap.audit import coverage
from opgap.audit.effects import Effect
from opgap.audit.gaps import COMMON_TYPES, SCHEMAS, Backed, Gap, Kind, Missing
from opgap.audit.report.common import (
    Links,
    box_document,
    box_text,
    caveats,
    closing_command,
    numbers,
    operator_name,
    settings_document,
    short_types,
)
from opgap.audit.run import Audit
from opgap.page import Cell, Heading, Items, Page, Table, Text, code, code_of_command, count
from opgap.registry import snapshot
from opgap.registry.model import ONNX

EFFECTS = {
    Effect.CPU: "falls back to the CPU",
    Effect.EXPANDED: "expanded as a function",
    Effect.FAILS: "fails to load",
    Effect.UNKNOWN: "unknown",
}
BACKINGS = {
    Backed.PATCH: "`opgap register --accept-review` writes the kernel",
    Backed.CUPY: "opgap's CuPy provider runs what is missing",
}
_TITLES = {Kind.VERSION: "Version gaps", Kind.OPERATOR: "Missing operators", Kind.TYPE: "Type gaps"}


def gap_document(gap: Gap) -> dict[str, object]:
    verdict = gap.verdict
    return {
        "provider": gap.provider,
        "domain": gap.domain,
        "op": gap.op,
        "kind": gap.kind,
        "versions": gap.versions,
        "deprecated": gap.deprecated,
        "priority": gap.priority,
        "effect": gap.effect,
        "registered": gap.registered,
        "backed": gap.backing is not None,
        "backing": gap.backing,
        **({"verdict": verdict_name(gap), "reasons": list(verdict.reasons)} if verdict else {}),
        **({"types": box_document(gap.types), "safe_types": sorted(gap.safe_types)} if gap.kind is Kind.TYPE else {}),
        "missing": [
            {"version": one.version, "effect": one.effect}
            | ({"types": box_document(one.types)} if one.types else {})
            | ({"combinations": list(map(box_document, one.combinations))} if one.combinations else {})
            | ({"unserved": box_document(one.unserved)} if one.unserved else {})
            | ({"unresolved": True} if one.is_unresolved else {})
            for one in gap.missing
        ],
        **({"options": [vars(one) | {"types": box_document(one.types)} for one in gap.options]} if gap.options else {}),
        **snapshot.location(gap.span),
    }


def document(audit: Audit, new: Collection[Gap] | None = None) -> dict[str, object]:
    """With a baseline, `new` holds the gaps that it lacks, and each gap says whether it is one."""
    return stored.AUDIT.document(
        {
            "source": audit.registry.source,
            "provider": audit.provider,
            "against": audit.against,
            "opsets": dict(audit.ceiling.opsets),
            "common_types": sorted(COMMON_TYPES),
            **settings_document(audit.registry),
            "notes": list(audit.notes),
            "unresolved": list(map(snapshot.unresolved_document, audit.registry.unresolved)),
            "gaps": [gap_document(gap) | ({} if new is None else {"new": gap in new}) for gap in audit.gaps],
        }
    )


def verdict_name(gap: Gap) -> str:
    return "" if gap.verdict is None else "safe" if gap.verdict.safe else "review"


def effect_text(gap: Gap) -> str:
    if gap.kind is Kind.VERSION and len({missing.effect for missing in gap.missing}) > 1:
        return "; ".join(f"{missing.version}: {EFFECTS[missing.effect]}" for missing in gap.missing)
    return EFFECTS[gap.effect]


def missing_text(missing: Missing) -> str:
    """The types that a type gap lacks at one version."""
    together = [f"together, {box_text(box)}" for box in missing.combinations[:2]]
    more = [count(len(missing.combinations) - 2, "more combination")] if len(missing.combinations) > 2 else []
    parts = [box_text(coverage.beyond(missing.types, missing.unserved)), *together, *more]
    if missing.unserved:
        parts.append(f"on the CPU too, {box_text(missing.unserved)}")
    return "; ".join(filter(None, parts))


def option_texts(gap: Gap) -> list[str]:
    """A sentence on each provider option that would serve a part of the gap."""
    texts = []
    for one in gap.options:
        served = f"{box_text(one.types) or 'more combinations of types'} at {numbers(one.versions)}"
        result = "closes the gap" if one.closes and gap.kind is Kind.TYPE else f"serves {served}"
        texts.append(f"The provider option {code(one.option)} {result}.")
    return texts


def current_gaps(audit: Audit) -> list[Gap]:
    """The gaps that a report counts: they are certain, and their operators are not deprecated."""
    return [gap for gap in audit.gaps if gap.is_certain and not gap.deprecated]


def summary(audit: Audit) -> str:
    current = current_gaps(audit)
    kinds = {kind: [gap for gap in current if gap.kind is kind] for kind in Kind}
    safe = sum(verdict_name(gap) == "safe" for gap in kinds[Kind.VERSION])
    text = count(len(kinds[Kind.VERSION]), "version gap")
    text += f" ({safe} safe, {len(kinds[Kind.VERSION]) - safe} for review)" if kinds[Kind.VERSION] else ""
    text += f", {count(len(kinds[Kind.OPERATOR]), 'missing operator')} and {count(len(kinds[Kind.TYPE]), 'type gap')}."
    if deprecated := sum(gap.is_certain and gap.deprecated for gap in audit.gaps):
        text += f" Deprecated operators add {deprecated}."
    if unknown := {gap.name for gap in audit.gaps if not gap.is_certain}:
        text += f" Unresolved code leaves {count(len(unknown), 'operator')} unknown."
    return text


def title(audit: Audit) -> str:
    against = "the ONNX schemas" if audit.against == SCHEMAS else audit.against
    return f"{audit.provider} against {against}, up to opset {audit.ceiling.opsets[ONNX]}, in {audit.registry.source}"


def overview(audit: Audit, links: Links) -> Page:
    """A screen or two: the version gaps, then only the names of the rest."""
    current = current_gaps(audit)
    blocks: list[Heading | Items | Table | Cell] = [Heading(title(audit)), summary(audit)]
    if versions := [gap for gap in current if gap.kind is Kind.VERSION]:
        blocks += [Heading("Version gaps: the operator runs here at an older opset"), _table(versions)]
    for kind in (Kind.OPERATOR, Kind.TYPE):
        if lines := list(_name_lists([gap for gap in current if gap.kind is kind])):
            blocks += [Heading(_TITLES[kind]), Items(lines)]
    blocks += [*_unknown(audit.gaps), *_behind_options(current), *_backed(current)]
    safe = [gap for gap in versions if not gap.needs_review]
    declined = audit.declined(safe)
    if closable := [gap for gap in safe if gap.op not in declined]:
        command = closing_command(audit.registry, audit.ceiling, closable[0], every=True)
        blocks.append(f"{code_of_command(command)} prints the patch for {count(len(closable), 'safe gap')}.")
    if typed := [gap for gap in current if gap.safe_types]:
        command = closing_command(audit.registry, audit.ceiling, typed[0], every=True)
        blocks.append(
            f"{code_of_command(command)} prints the patch for the safe types of {count(len(typed), 'operator')}."
        )
    if declined:
        blocks.append(f"opgap cannot write the patch for {', '.join(declined)}; `opgap explain OP` says why.")
    if audit.gaps:
        blocks.append(
            Text("`--full` shows every gap with its types and reasons; `opgap explain OP` shows one operator.", "dim")
        )
    return [*blocks, *caveats(audit.notes, audit.registry, links=links)]


def _unknown(gaps: Sequence[Gap]) -> list[Heading | Cell]:
    names = sorted({operator_name(gap.domain, gap.op) for gap in gaps if not gap.is_certain})
    return [Heading("Unknown: code that opgap could not read may serve these"), ", ".join(names)] if names else []


def _behind_options(gaps: Sequence[Gap]) -> list[Heading | Items]:
    ops: dict[str, set[str]] = defaultdict(set)
    for gap in gaps:
        for one in gap.options:
            types = short_types(frozenset().union(*one.types.values())) or "more"
            ops[f"{code(f'--option {one.option}')} {'closes' if one.closes else f'serves {types} in'}"].add(gap.op)
    lines: list[list[Cell]] = [
        [Text(f"{text} ({len(names)}):", "bold"), ", ".join(sorted(names))] for text, names in sorted(ops.items())
    ]
    return [Heading("Gaps that a provider option narrows or closes"), Items(lines)] if lines else []


def _backed(gaps: Sequence[Gap]) -> list[Heading | Items]:
    names = {text: sorted({gap.op for gap in gaps if gap.backing is kind}) for kind, text in BACKINGS.items()}
    lines: list[list[Cell]] = [
        [Text(f"{text} ({len(ops)}):", "bold"), ", ".join(ops)] for text, ops in names.items() if ops
    ]
    return [Heading("Gaps with a backing kernel"), Items(lines)] if lines else []


def _name_lists(gaps: Sequence[Gap]) -> Iterator[list[Cell]]:
    for priority, effect in dict.fromkeys((gap.priority, gap.effect) for gap in gaps):
        names = [gap.name for gap in gaps if (gap.priority, gap.effect) == (priority, effect)]
        listed = ", ".join(names) if priority != "P3" or len(names) <= 12 else f"{', '.join(names[:9])} and others"
        yield [Text(f"{priority}, {EFFECTS[effect]} ({len(names)}):", "bold"), listed]


def _table(gaps: Sequence[Gap], links: Links | None = None) -> Table:
    """Gaps of one kind. With `links`, columns say what backs each and where it is registered."""
    kind = gaps[0].kind
    columns: dict[str, list[Cell]] = {
        "": [gap.priority for gap in gaps],
        "operator": [operator_name(gap.domain, gap.op) + (" (deprecated)" if gap.deprecated else "") for gap in gaps],
        "has": [gap.registered or "" for gap in gaps if kind is Kind.VERSION],
        "at" if kind is Kind.TYPE else "lacks": [numbers(gap.versions) for gap in gaps],
        "a node there": [Text(effect_text(gap), "red" if gap.effect is Effect.FAILS else "") for gap in gaps],
        "verdict": [Text(verdict_name(g), "green" if g.verdict.safe else "yellow") for g in gaps if g.verdict],
        "backing": [gap.backing or "" for gap in gaps] if links and any(gap.backing for gap in gaps) else [],
        "types missing at the newest": [missing_text(gap.missing[-1]) for gap in gaps if kind is Kind.TYPE],
        "where": [links.place(gap.span) for gap in gaps] if links and any(gap.span for gap in gaps) else [],
    }
    filled = {name: cells for name, cells in columns.items() if cells}
    return Table(list(filled), list(zip(*filled.values(), strict=True)))


def details(gaps: Sequence[Gap], links: Links) -> Page:
    """Every gap, and why those that opgap could write are for review."""
    blocks: list[Heading | Items | Table | Cell] = []
    for kind, heading in _TITLES.items():
        if found := [gap for gap in gaps if gap.kind is kind and gap.is_certain]:
            blocks += [Heading(heading), _table(found, links)]
        for gap in found:
            if gap.needs_review and (kind is Kind.VERSION or gap.addable_types):
                blocks += [Heading(f"Why {gap.op} is for review"), Items([[reason] for reason in gap.review_reasons])]
    return [*blocks, *_unknown(gaps), *_behind_options(gaps)]


def full(audit: Audit, links: Links, new: Sequence[Gap] | None = None) -> Page:
    """With a baseline, only the gaps in `new` are shown."""
    against_baseline = (
        [] if new is None else [f"{count(sum(gap.is_certain for gap in new), 'gap')} not in the baseline."]
    )
    shown = details(audit.gaps if new is None else new, links)
    return [
        Heading(title(audit)),
        summary(audit),
        *against_baseline,
        *shown,
        *caveats(audit.notes, audit.registry, links=links),
    ]


def tracking_issue(audit: Audit, links: Links) -> Page:
    """A task for each gap, by priority. GitHub takes 65,536 characters in an issue, so P3 gaps are only named."""
    blocks: list[Heading | Items | Cell] = [Heading(f"Kernel coverage: {title(audit)}"), summary(audit)]
    for priority in ("P1", "P2", "P3"):
        for kind, heading in _TITLES.items():
            gaps = [gap for gap in audit.gaps if (gap.priority, gap.kind) == (priority, kind) and gap.is_certain]
            if gaps and priority == "P3" and kind is not Kind.VERSION:
                blocks += [Heading(f"{priority}: {heading}"), ", ".join(f"`{gap.name}`" for gap in gaps)]
            elif gaps:
                tasks = [_task(gap, links) for gap in gaps]
                blocks += [Heading(f"{priority}: {heading}"), Items(tasks, tasks=True)]
    blocks += [*_unknown(audit.gaps), *_behind_options(audit.gaps), *_backed(audit.gaps)]
    return [*blocks, *caveats(audit.notes, audit.registry, links=links)]


def _task(gap: Gap, links: Links) -> list[Cell]:
    name = links.to(f"`{gap.name}`", gap.span)
    backed = [f"Backed: {BACKINGS[gap.backing]}."] if gap.backing else []
    backed += option_texts(gap)
    if gap.kind is Kind.TYPE:
        safe = [f"Safe to add: {short_types(gap.safe_types)}."] if gap.safe_types else []
        return [name, f"{gap.versions[-1]} lacks {missing_text(gap.missing[-1])} ({effect_text(gap)}).", *safe, *backed]
    has = f"has {gap.registered} and " if gap.registered else ""
    verdict = [f"Verdict: {verdict_name(gap)}.", *gap.verdict.reasons] if gap.verdict else []
    return [name, f"{has}lacks {numbers(gap.versions)} ({effect_text(gap)}).", *verdict, *backed]
