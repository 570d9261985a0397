"""`opgap conform`."""

from typing import Annotated

import typer

from opgap.cli.output import Format, FormatOption, OutputOption, show


def conform(
    ops: Annotated[
        list[str] | None, typer.Argument(metavar="[OP]...", help="Operators; by default all that the target has.")
    ] = None,
    target: Annotated[str, typer.Option(help="The provider to test: cupy, opgap's own kernels.")] = "cupy",
    form: FormatOption = Format.TABLE,
    output: OutputOption = None,
) -> None:
    """Run ONNX's node cases and opgap's edge cases on a provider's kernels. Exits 1 if a case fails."""
    from opgap import conformance
    from opgap.conformance.report import document, page

    report = conformance.conform(ops or (), target=target)
    show(form, output, document(report), page(report))
    if report.failed:
        raise typer.Exit(1)
