"""The reports on sources themselves: one registry, and the difference between two."""

from opgap import stored
from opgap.audit.compare import Comparison
from opgap.audit.report.common import Links, box_document, box_text, caveats, numbers, operator_name
from opgap.page import Cell, Heading, Page, Table, code, count
from opgap.registry import snapshot, table
from opgap.registry.model import Registration, Registry
from opgap.registry.options import alternatives


def registry_page(registry: Registry, links: Links) -> Page:
    """One row for each range, with the types of its kernels merged."""
    blocks: list[Heading | Table | Cell] = []
    for provider in registry.providers:
        kernels = [kernel for kernel in registry.kernels if kernel.provider == provider]
        rows = [
            [operator_name(k.domain, k.op), k.versions, _types(k), links.place(k.span)] for k in table.merge(kernels)
        ]
        blocks += [
            Heading(f"{provider}: {count(len(kernels), 'kernel')}"),
            Table(["operator", "range", "types", "where"], rows),
            *_with_options(registry, provider),
        ]
    return [*blocks, *caveats(registry.notes, registry, links=links)]


def _with_options(registry: Registry, provider: str) -> list[str]:
    ops: dict[str, list[str]] = {}
    for op in sorted({kernel.op for kernel in registry.inactive}):
        for option, _ in alternatives(registry, provider, op):
            ops.setdefault(option, []).append(op)
    return [f"{code(f'--option {option}')} changes the kernels of {', '.join(names)}." for option, names in ops.items()]


def _types(kernel: Registration) -> str:
    return box_text(
        {name: frozenset({"unresolved"}) if name in kernel.unresolved else t for name, t in kernel.types.items()}
    )


def comparison_document(comparison: Comparison) -> dict[str, object]:
    return stored.DIFF.document(
        {
            "old": comparison.old.source,
            "new": comparison.new.source,
            "providers": comparison.providers,
            "notes": comparison.notes,
            "unresolved": list(
                map(snapshot.unresolved_document, (*comparison.old.unresolved, *comparison.new.unresolved))
            ),
            "changes": [vars(one) | {"types": box_document(one.types)} for one in comparison.differences],
            "unknown": [vars(one) for one in comparison.unknown],
        }
    )


def comparison_page(comparison: Comparison) -> Page:
    blocks: list[Heading | Table | Cell] = [Heading(f"From {comparison.old.source} to {comparison.new.source}")]
    changes = (*comparison.differences, *comparison.unknown)
    blocks.append(f"Compared: {', '.join(comparison.providers)}." + ("" if changes else " No coverage changed."))
    for change in ("lost", "unknown", "won"):
        found = [one for one in changes if one.change == change]
        rows = [
            [
                d.provider,
                operator_name(d.domain, d.op),
                numbers(d.versions),
                ("together, " if d.together else "")
                + (box_text(d.types) or ("unresolved" if change == "unknown" else "all")),
            ]
            for d in found
        ]
        if rows:
            heading = f"{change.title()}, in {count(len({(d.provider, d.domain, d.op) for d in found}), 'operator')}"
            blocks += [Heading(heading), Table(["provider", "operator", "versions", "types"], rows)]
    return [*blocks, *caveats(comparison.notes, comparison.old, comparison.new, links=Links())]
