"""`opgap register`."""

from pathlib import Path
from typing import Annotated

import typer

from opgap.cli import options
from opgap.cli.output import say
from opgap.errors import OpgapError
from opgap.page import count

_DONE = {"preview": "Would change", "write": "Changed", "commit": "Committed", "pr": "Pushed"}


def register(
    checkout: options.CheckoutPath,
    ops: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OP]...", autocompletion=options.operator_names, help="The operators to register."),
    ] = None,
    provider: options.Provider = "cuda",
    opset: options.Opset = None,
    every: Annotated[
        bool, typer.Option("--all", help="Take every safe version gap, or with --type, every operator.")
    ] = False,
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="TYPE", help="Add this element type, such as int8, or `all`. Repeatable."),
    ] = None,
    for_model: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Take the gaps of this model, or folder of models. May be repeated."),
    ] = None,
    accept_review: Annotated[
        bool, typer.Option("--accept-review", help="Take gaps that need review too, and write new kernels.")
    ] = False,
    scaffold: Annotated[
        bool, typer.Option("--scaffold", help="Write an unregistered skeleton for an operator that has no kernel.")
    ] = False,
    write: Annotated[bool, typer.Option("--write", help="Change the files.")] = False,
    commit: Annotated[bool, typer.Option("--commit", help="Make a branch with one commit.")] = False,
    pr: Annotated[bool, typer.Option("--pr", help="Commit, push, and open a draft pull request with gh.")] = False,
    split: Annotated[
        bool, typer.Option("--split", help="One branch for each group of related operators. Alone, list the groups.")
    ] = False,
    branch: Annotated[str | None, typer.Option(help="The branch's name; with --split, how each name starts.")] = None,
    remote: Annotated[str | None, typer.Option(help="Where --pr pushes. The default is git's, or origin.")] = None,
    base: Annotated[str | None, typer.Option(help="The branch that the pull request is to be merged into.")] = None,
    description: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the pull request's description here.")
    ] = None,
    compile_commands: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Syntax-check the patch with this compile_commands.json.")
    ] = None,
    evidence: options.Evidence = None,
    no_tests: Annotated[bool, typer.Option("--no-tests", help="Add no C++ tests.")] = False,
    templates: Annotated[
        Path | None, typer.Option(help="A folder of templates that override the shipped ones.")
    ] = None,
    kernels: options.Kernels = None,
    option: options.ProviderOption = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
) -> None:
    """Close version and type gaps, and add missing kernels. With no option that writes, print a unified diff."""
    from opgap import api
    from opgap.rewrite.handover import Action, CompileError, hand_over

    if every == bool(ops or for_model):
        raise OpgapError("name the operators to register, or give --all, but not both; --for-model names a model's")
    if write + commit + pr > 1:
        raise OpgapError("--write, --commit and --pr exclude each other")
    action: Action = "write" if write else "commit" if commit else "pr" if pr else "preview"
    flags = options.build_flags(define, undefine)
    patch = api.register(
        checkout,
        ops or (),
        provider=provider,
        opset=opset,
        accept_review=accept_review,
        tests=not no_tests,
        templates=templates,
        flags=flags,
        options=options.provider_options(option),
        for_models=for_model or (),
        scaffold=scaffold,
        evidence=evidence or (),
        types=types or (),
        repair=action != "preview",
    )
    try:
        proposals = hand_over(
            patch,
            action,
            split=split,
            branch=branch,
            remote=remote,
            base=base,
            description=description,
            compile_commands=compile_commands,
            evidence=evidence or (),
            templates=templates,
            progress=say,
        )
    except CompileError as error:
        say(f"opgap: {error}")
        raise typer.Exit(1) from error
    if action == "preview" and not split:
        typer.echo(patch.diff(), nl=False)
    for proposal in proposals:
        if pr or commit:
            typer.echo(proposal.url if pr else proposal.branch)
        elif split:
            typer.echo(f"{proposal.branch}: {', '.join(proposal.patch.ops)}")
    for plan in patch.plans:
        say(plan.summary())
    for note in patch.notes:
        say(note)
    for declined in patch.declined:
        say(f"Declined {declined.op}{f' ({declined.span})' if declined.span else ''}:")
        say("\n".join(f"  - {reason}" for reason in declined.reasons))
    if patch.files:
        where = f" on {proposals[0].branch}" if len(proposals) == 1 else f" on {len(proposals)} branches"
        say(f"{_DONE[action]} {count(len(patch.files), 'file')}{where * (commit or pr)}.")
    else:
        say("Nothing was changed." if patch.declined else "Nothing to change.")
    if patch.declined:
        raise typer.Exit(1)
