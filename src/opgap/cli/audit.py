"""`opgap audit` and `opgap explain`."""

from typing import Annotated

import typer

from opgap.cli import options
from opgap.cli.output import FormatOption, FormatOrPageOption, OutputOption, fail_with, say, show, write
from opgap.errors import choose
from opgap.page import count


def audit(
    source: options.Source = None,
    provider: options.SourceProvider = None,
    against: options.Against = "cpu",
    op: Annotated[
        list[str] | None,
        typer.Option(autocompletion=options.operator_names, help="Only this operator. May be repeated."),
    ] = None,
    contrib: Annotated[
        bool,
        typer.Option("--contrib", help="Add the contrib operators, with their types against the runtime's schemas."),
    ] = False,
    opset: options.Opset = None,
    models: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Rank the gaps by this model, or folder of models. May be repeated."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Show every gap with its types and reasons.")] = False,
    form: FormatOrPageOption = "table",
    output: OutputOption = None,
    baseline: options.Baseline = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="any|version|type|operator|P1|P2|P3", help="Exit 1 on such a gap. May be repeated."),
    ] = None,
    evidence: options.Evidence = None,
    kernels: options.Kernels = None,
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
    link_base: options.LinkBase = None,
) -> None:
    """List a provider's gaps against the CPU provider and the ONNX schemas."""
    from opgap import api
    from opgap.audit import baselines, gate
    from opgap.audit.report import audit as report
    from opgap.audit.report.common import links_for

    flags = options.build_flags(define, undefine)
    conditions = [choose("--fail-on condition", one, gate.GAP_CONDITIONS) for one in fail_on or ()]
    known = baselines.read_baseline(baseline) if baseline else None
    result = api.audit(
        source,
        provider=provider,
        against=against,
        ops=op or (),
        opset=opset,
        flags=flags,
        options=options.provider_options(option),
        models=models or (),
        evidence=evidence or (),
        contrib=contrib,
    )
    new = known.new(result.gaps) if known else None
    ranking = result.ranking
    counted = [gap for gap in (result.gaps if new is None else new) if not ranking or ranking.impact(gap).models]
    failures = [f"--fail-on cannot pass: {text}" for text in gate.blind_spots(result, conditions)]
    if failing := gate.failing_gaps(counted, conditions, known):
        names = gate.some_names(gap.name for gap in failing)
        failures.append(f"--fail-on matched {count(len(failing), 'gap')}: {names}")
    links = links_for(result.registry.tree, link_base)
    if ranking:
        from opgap.audit.report.models import ranked_document, ranked_page

        content = ranked_page(result, ranking, links, new, full)
        show(form, output, ranked_document(result, ranking, new), content, "Gaps, ranked by models")
        ranking.survey.require_all()
    elif form == "html":
        from opgap.audit.report import html

        write(html.render(result, links), output)
    elif form == "json":
        show(form, output, report.document(result, new), ())
    elif full or op or baseline:
        show(form, output, {}, report.full(result, links, new))
    else:
        page = report.tracking_issue if form == "markdown" else report.overview
        show(form, output, {}, page(result, links))
    if known and not known.has_common_types and any(one.unserved for gap in result.gaps for one in gap.missing):
        say(f"{baseline} does not cover the common types that no provider serves; record it again to check those too.")
    fail_with(failures)


def explain(
    op: Annotated[
        str,
        typer.Argument(
            autocompletion=options.operator_names, help="An operator, such as Pad or com.microsoft.Attention."
        ),
    ],
    source: options.Source = None,
    provider: options.SourceProvider = None,
    against: options.Against = "cpu",
    opset: options.Opset = None,
    form: FormatOption = "table",
    output: OutputOption = None,
    evidence: options.Evidence = None,
    kernels: options.Kernels = None,
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
    link_base: options.LinkBase = None,
) -> None:
    """Show what each schema version of one operator changed, and who serves it."""
    from opgap import api
    from opgap.audit.report import explain as report
    from opgap.audit.report.common import links_for

    flags = options.build_flags(define, undefine)
    result = api.explain(
        op,
        source,
        provider=provider,
        against=against,
        opset=opset,
        flags=flags,
        options=options.provider_options(option),
        evidence=evidence or (),
    )
    show(form, output, report.document(result), report.page(result, links_for(result.audit.registry.tree, link_base)))
