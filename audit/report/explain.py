"""The report on one operator."""

from itertools import groupby

from opgap import stored
from opgap.audit import coverage, labels
from opgap.audit.explain import Explanation, Step
from opgap.audit.gaps import Backed, Kind
from opgap.audit.report import audit as audit_report
from opgap.audit.report.common import Links, box_text, caveats, closing_command, numbers, operator_name, short_types
from opgap.page import Cell, Heading, Items, Page, Text, code_of_command
from opgap.registry import snapshot
from opgap.registry.model import ONNX, Registry


def step_notes(steps: tuple[Step, ...], index: int) -> list[str]:
    """The model-labelled remarks on the step that leads to `steps[index]`."""
    schema = steps[index].schema
    wording = labels.wording(steps[index - 1].schema, schema) if index else None
    found = {"Only the wording changed": wording, "Behaviour": labels.behaviour(schema)}
    return [f"{kind} (model-labelled): {label.why.rstrip('.')}." for kind, label in found.items() if label]


def document(explanation: Explanation) -> dict[str, object]:
    versions = [
        {
            "version": step.schema.version,
            "deprecated": step.schema.deprecated,
            "has_function": step.schema.has_function,
            "changes": [{"kind": one.kind, "subject": one.subject, "text": one.text} for one in step.changes],
            "labels": step_notes(explanation.steps, index),
            "kernels": [snapshot.kernel_document(kernel) for kernels in step.kernels.values() for kernel in kernels],
        }
        for index, step in enumerate(explanation.steps)
    ]
    head = stored.AUDIT.document({"domain": explanation.domain, "op": explanation.op, "versions": versions})
    return head | audit_report.document(explanation.audit)


def page(explanation: Explanation, links: Links) -> Page:
    audit = explanation.audit
    name = operator_name(explanation.domain, explanation.op)
    blocks: list[Heading | Items | Cell] = [
        Heading(f"{name} in {audit.registry.source}, up to opset {audit.ceiling.opsets[ONNX]}")
    ]
    if not explanation.steps:
        blocks.append("The operator is newer than this opset; `--opset latest` shows it.")
    elif not audit.gaps:
        blocks.append(f"{audit.provider} has no gap.")
    for gap in audit.gaps:
        head = f"{gap.priority} {gap.kind} gap ({audit_report.effect_text(gap)}): {gap.provider} "
        head += "lacks" if gap.is_certain else "may lack"
        if gap.kind is Kind.TYPE:
            runs = groupby(gap.missing, audit_report.missing_text)
            blocks += [head, Items([[f"at {numbers(one.version for one in run)}: {text}"] for text, run in runs])]
        else:
            blocks.append(f"{head} version {numbers(gap.versions)}.")
        blocks += audit_report.option_texts(gap)
        if gap.addable_types:
            command = closing_command(audit.registry, audit.ceiling, gap)
            blocks.append(f"{code_of_command(command)} adds {short_types(gap.addable_types)}.")
        if reason := audit.declined([gap]).get(gap.op):
            blocks.append(f"`opgap register` declines it: {reason}")
        elif gap.backing is Backed.PATCH:
            command = closing_command(audit.registry, audit.ceiling, gap)
            blocks.append(f"It has a backing kernel, which {code_of_command(command)} writes.")
        elif gap.backing:
            blocks.append(f"It is backed: {audit_report.BACKINGS[gap.backing]}.")
        if gap.verdict:
            blocks += [Heading(f"Verdict: {audit_report.verdict_name(gap)}"), Items([[r] for r in gap.verdict.reasons])]
    for index, step in enumerate(explanation.steps):
        schema = step.schema
        marks = ", deprecated" if schema.deprecated else ""
        marks += ", with a function body" if schema.has_function else ""
        texts = [*(change.text for change in step.changes), *step_notes(explanation.steps, index)]
        lines: list[list[Cell]] = [[text] for text in texts]
        lines += [_served_by(audit.registry, provider, step, links) for provider in step.kernels]
        blocks += [Heading(f"Version {schema.version}{marks}"), Items(lines)]
    return [*blocks, *caveats(audit.notes, audit.registry, links=links)]


def _served_by(registry: Registry, provider: str, step: Step, links: Links) -> list[Cell]:
    kernels = step.kernels[provider]
    if not kernels:
        is_hidden = registry.may_hide(provider, step.schema.domain, step.schema.op, step.schema.version)
        return [Text(f"{provider}: unknown", "yellow") if is_hidden else Text(f"{provider}: no kernel", "red")]
    ranges = ", ".join(dict.fromkeys(kernel.versions for kernel in kernels))
    admitted = coverage.union(coverage.served(kernels, step.schema))
    unresolved = any(kernel.unresolved for kernel in kernels)
    types = "types unresolved" if unresolved else box_text(admitted)
    return [Text(f"{provider}: {ranges}", "green"), f"({types})", links.place(kernels[0].span)]
