"""The report of `opgap model`, and the audit's when it is ranked by models."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict

from opgap import stored
from opgap.audit.gaps import Gap
from opgap.audit.models.results import Cause, Group, PlacedNode, Placement, Prediction, Verification
from opgap.audit.models.survey import Impact, Ranking, Survey
from opgap.audit.report import audit as audit_report
from opgap.audit.report import remedies
from opgap.audit.report.common import Links, caveats, numbers, operator_name
from opgap.audit.run import Audit
from opgap.page import Cell, Heading, Items, Page, Table, Text, code, count
from opgap.registry.model import CPU, ONNX

BEFORE_OPTIMIZATION = (
    "This is a prediction for the graph before optimization. By default a session first folds constants and fuses "
    "nodes, which can remove some of these nodes and add others."
)
_TITLES = {
    Placement.NONE: "Will not load",
    Placement.CPU: "On the CPU",
    Placement.UNKNOWN: "Unknown",
    Placement.EXPANDED: "Expanded",
    Placement.GPU: "Copied",
    Placement.CPU_PREFERRED: "On the CPU by choice",
}
_NEVER_RUN = (Placement.EXPANDED, Placement.REMOVED)
_NAMES_SHOWN = 5
_ROWS_SHOWN = 20


def document(survey: Survey) -> dict[str, object]:
    runtime = survey.runtime
    return stored.MODELS.document(
        {
            "source": runtime.registry.source,
            "provider": runtime.provider,
            "opsets": dict(runtime.ceiling.wanted),
            "optimized": runtime.optimizes,
            "notes": list(survey.notes) if runtime.optimizes else [BEFORE_OPTIMIZATION, *survey.notes],
            "unreadable": _unreadable(survey),
            "models": list(map(model_document, survey.models)),
        }
    )


def _unreadable(survey: Survey) -> list[dict[str, str]]:
    return [{"path": path, "message": message} for path, message in survey.unreadable]


def model_document(model: Prediction) -> dict[str, object]:
    causes = {(group.cause, group.placement): index for index, group in enumerate(model.causes)}

    def node_document(node: PlacedNode) -> dict[str, object]:
        return {
            "name": node.name,
            "op": node.op,
            "domain": node.domain,
            "version": node.version,
            "placement": node.placement,
            "reason": node.reason,
            "output": node.output,
            **({"cause": causes[key]} if node.cause and (key := (node.cause, node.placement)) in causes else {}),
            **({"added": True} if node.added else {}),
            **({"scope": node.scope} if node.scope else {}),
            **({"body": list(map(node_document, node.body))} if node.body else {}),
        }

    nodes = list(map(node_document, model.nodes))
    checked = model.verification
    for node, observed in zip(nodes, checked.observed if checked else (), strict=False):
        node["observed"] = observed
    return {
        "path": model.path,
        "opsets": dict(model.opsets),
        "loads": model.loads,
        "copies": model.copies,
        "gpu_opset": model.gpu_opset,
        "causes": list(map(_group_document, model.causes)),
        **({"verification": _verification_document(checked)} if checked else {}),
        "nodes": nodes,
    }


def _cause_document(cause: Cause) -> dict[str, object]:
    return asdict(cause) | {"types": dict(cause.types)}


def _group_document(group: Group) -> dict[str, object]:
    return _cause_document(group.cause) | {
        "placement": group.placement,
        "nodes": len(group.nodes),
        "followers": group.followers,
        "copies": group.copies,
        "remedies": remedies.documents(group.remedies),
    }


def _verification_document(checked: Verification) -> dict[str, object]:
    return {
        "compared": checked.compared,
        "error": checked.error,
        "disagreements": list(map(asdict, checked.disagreements)),
    }


def page(survey: Survey, full: bool = False) -> Page:
    """With `full`, every node is listed."""
    runtime = survey.runtime
    blocks: list[Heading | Items | Table | Cell] = []
    if len(survey.models) > 1:
        blocks += [Heading(f"{count(len(survey.models), 'model')} on {runtime.provider}"), _overview(survey.models)]
    for model in survey.models:
        opset = f", opset {model.opsets[ONNX]}," if ONNX in model.opsets else ""
        blocks += [
            Heading(f"{code(model.path)}{opset} on {runtime.provider} in {runtime.registry.source}"),
            summary(model, runtime.provider),
            *_optimization(model),
        ]
        for group in model.causes if full else model.causes[:_ROWS_SHOWN]:
            blocks += group_blocks(group)
        if not full and len(model.causes) > _ROWS_SHOWN:
            blocks.append(f"`--full` shows {count(len(model.causes) - _ROWS_SHOWN, 'more cause')}.")
        if model.verification:
            blocks += _verification(model.verification)
        if full:
            rows = [[_name(node.label), _name(node.op), node.placement, node.reason] for node in model.every_node()]
            blocks += [Heading("Nodes"), Table(["node", "operator", "placement", "reason"], rows)]
    if not runtime.optimizes:
        blocks.append(Text(BEFORE_OPTIMIZATION, "dim"))
    return [*blocks, *caveats(survey.notes, runtime.registry, links=Links())]


def _name(name: str) -> str:
    return code(name if len(name) <= 100 else f"{name[:40]}...{name[-57:]}")


def _copies(number: int) -> str:
    return f"{number} {'copy' if number == 1 else 'copies'}"


def _counts(model: Prediction) -> Counter[Placement]:
    return Counter(node.placement for node in model.every_node() if node.placement not in _NEVER_RUN)


def _optimization(model: Prediction) -> list[str]:
    removed = sum(node.placement is Placement.REMOVED for node in model.every_node())
    added = sum(bool(node.added) for node in model.nodes)
    changes = [f"{verb} {count(number, 'node')}" for verb, number in (("removes", removed), ("adds", added)) if number]
    return [f"A default session first {' and '.join(changes)}."] if changes else []


def summary(model: Prediction, provider: str) -> str:
    counts = _counts(model)
    listed = ", ".join(f"{counts[one]} {one}" for one in Placement if counts[one])
    text = f"{count(counts.total(), 'node')} to run{f': {listed}' if listed else ''}."
    if provider == CPU and model.loads:
        return f"{'Whether it loads is unknown' if counts[Placement.UNKNOWN] else 'It loads'}. {text}"
    return f"{text} {_copies(model.copies)} between host and device." if model.loads else f"It will not load. {text}"


def _overview(models: Sequence[Prediction]) -> Table:
    shown = [one for one in Placement if one not in _NEVER_RUN]
    rows = []
    for model in models:
        counts = _counts(model)
        rows.append([code(model.path), *(str(counts[one]) for one in shown), str(model.copies)])
    return Table(["model", *shown, "copies"], rows)


def some_labels(labels: Sequence[str]) -> str:
    return ", ".join(map(_name, labels[:_NAMES_SHOWN])) + (", ..." if len(labels) > _NAMES_SHOWN else "")


def group_blocks(group: Group) -> list[Heading | Items]:
    names = some_labels([node.label for node in group.nodes])
    line = count(len(group.nodes), "node") + (f", {_copies(group.copies)}" if group.copies else "")
    line += f": {names}" if names else ""
    items: list[list[Cell]] = [[line]]
    for why, number in Counter(node.added for node in group.nodes if node.added).items():
        items.append([f"A default session adds {number} of them {why}."])
    if group.followers:
        items.append([f"The runtime then keeps {count(group.followers, 'more node')} on the CPU, to avoid a copy."])
    items += remedies.items(group.remedies)
    return [Heading(f"{_TITLES[group.placement]}: {group.cause.text}"), Items(items)]


def _verification(checked: Verification) -> Page:
    wrong = checked.disagreements
    if checked.observed or not (wrong or checked.error):
        text = f"{checked.compared - len(wrong)} of {count(checked.compared, 'placement')} agree with a real session."
    else:
        text = f"A real session fails: {code(checked.error)}" if checked.error else "A real session loads the model."
    rows = [[_name(one.name), _name(one.op), one.predicted, one.observed] for one in wrong[:_ROWS_SHOWN]]
    tables = [Table(["node", "operator", "predicted", "observed"], rows)] if rows else []
    return [Heading("Verified"), text, *tables]


def _impact_document(impact: Impact) -> dict[str, object]:
    return {"models": list(impact.models), "hurt": impact.hurt, "nodes": impact.nodes, "copies": impact.copies}


def ranked_document(audit: Audit, ranking: Ranking, new: Collection[Gap] | None) -> dict[str, object]:
    """The audit's document, in which each gap also says what it does to the models."""
    unranked = audit_report.document(audit, new)
    gaps = unranked["gaps"]
    assert isinstance(gaps, list)
    return unranked | {
        "notes": _ranked_notes(audit, ranking),
        "gaps": [item | _impact_document(ranking.impact(gap)) for item, gap in zip(gaps, audit.gaps, strict=True)],
        "models": [model.path for model in ranking.survey.models],
        "unreadable": _unreadable(ranking.survey),
        "other_causes": [_cause_document(cause) | _impact_document(impact) for cause, impact in ranking.others],
    }


def _ranked_notes(audit: Audit, ranking: Ranking) -> list[str]:
    unknown = sum(_counts(model)[Placement.UNKNOWN] for model in ranking.survey.models)
    doubt = [f"The placement of {count(unknown, 'node')} is unknown; `opgap model` says why."] if unknown else []
    return list(dict.fromkeys([*audit.notes, *ranking.survey.notes, *doubt]))


def ranked_page(audit: Audit, ranking: Ranking, links: Links, new: Collection[Gap] | None, full: bool) -> Page:
    """The page shows only the gaps that a model falls into, and with a baseline only those in `new`."""
    ranked = [(gap, impact) for gap, impact in ranking.gaps if new is None or gap in new]
    found = f"{count(len(ranked), 'gap')}{'' if new is None else ' not in the baseline'}"
    blocks: list[Heading | Items | Table | Cell] = [
        Heading(audit_report.title(audit)),
        f"The nodes of {count(len(ranking.survey.models), 'model')} fall into {found}.",
    ]
    columns = ["models hurt", "nodes", "copies", "in"]
    if ranked:
        rows = [
            [
                operator_name(gap.domain, gap.op),
                gap.kind,
                numbers(gap.versions),
                audit_report.verdict_name(gap),
                *_cells(impact),
            ]
            for gap, impact in ranked
        ]
        blocks.append(Table(["operator", "gap", "at", "verdict", *columns], rows))
    if ranking.others:
        rows = [[cause.text, *_cells(impact)] for cause, impact in ranking.others]
        blocks += [Heading("Other causes"), Table(["cause", *columns], rows)]
    details = audit_report.details([gap for gap, _ in ranked], links) if full else []
    return [*blocks, *details, *caveats(_ranked_notes(audit, ranking), audit.registry, links=links)]


def _cells(impact: Impact) -> list[str]:
    models = ", ".join(map(code, impact.models[:3])) + (", ..." if len(impact.models) > 3 else "")
    return [str(impact.hurt), str(impact.nodes), str(impact.copies), models]
