"""What `opgap adapt` changed, and which gaps remain."""

from dataclasses import asdict, replace

from opgap import stored
from opgap.adapt import Adaptation
from opgap.audit.report import models
from opgap.audit.report.common import Links, caveats
from opgap.page import Cell, Heading, Items, Page, Text, code


def document(result: Adaptation) -> dict[str, object]:
    return stored.ADAPTATION.document(
        {
            "source": result.runtime.registry.source,
            "provider": result.runtime.provider,
            "notes": [models.BEFORE_OPTIMIZATION, *result.notes, *result.runtime.notes],
            "changes": list(map(asdict, result.changes)),
            "before": models.model_document(result.before),
            "after": models.model_document(result.after),
        }
    )


def page(result: Adaptation) -> Page:
    runtime = result.runtime
    before, after = (models.summary(one, runtime.provider) for one in (result.before, result.after))
    blocks: list[Heading | Items | Cell] = [
        Heading(f"{code(result.after.path)}, for {runtime.provider} in {runtime.registry.source}"),
        Items([["Before:", before], ["After:", after]]),
    ]
    lines = [change.cells for change in result.changes]
    blocks += [Heading("Changes"), Items(lines)] if lines else ["Nothing was changed."]
    for group in result.after.causes:
        if not group.nodes or any(node.falls_back or node.placement == "unknown" for node in group.nodes):
            # Every opset has been tried already.
            remedies = tuple(remedy for remedy in group.remedies if remedy.kind != "opset")
            blocks += models.group_blocks(replace(group, remedies=remedies))
    notes = caveats([*result.notes, *runtime.notes], runtime.registry, links=Links())
    return [*blocks, *notes, Text(models.BEFORE_OPTIMIZATION, "dim")]
