"""`opgap register`."""

from pathlib import Path
from typing import Annotated

import typer

from opgap.cli import options
from opgap.cli.output import say
from opgap.errors import OpgapError
from opgap.page import count


def register(
    checkout: options.CheckoutPath,
    ops: Annotated[list[str] | None, typer.Argument(metavar="[OP]...", help="The operators to register.")] = None,
    provider: options.Provider = "cuda",
    opset: options.Opset = None,
    every: Annotated[bool, typer.Option("--all", help="Take every safe version gap.")] = False,
    accept_review: Annotated[bool, typer.Option("--accept-review", help="Take gaps that need review too.")] = False,
    write: Annotated[bool, typer.Option("--write", help="Change the files.")] = False,
    templates: Annotated[
        Path | None, typer.Option(help="A folder of templates that override the shipped ones.")
    ] = None,
    define: options.Define = None,
    undefine: options.Undefine = None,
) -> None:
    """Close version gaps. With no option that writes, print the change as a unified diff."""
    from opgap import api

    if every == bool(ops):
        raise OpgapError("name the operators to register, or give --all, but not both")
    flags = options.build_flags(define, undefine)
    patch = api.register(
        checkout,
        ops or (),
        provider=provider,
        opset=opset,
        accept_review=accept_review,
        templates=templates,
        flags=flags,
    )
    if write:
        patch.write()
    else:
        typer.echo(patch.diff(), nl=False)
    for plan in patch.plans:
        say(plan.summary())
    for note in patch.notes:
        say(note)
    for declined in patch.declined:
        say(f"Declined {declined.op}{f' ({declined.span})' if declined.span else ''}:")
        say("\n".join(f"  - {reason}" for reason in declined.reasons))
    if patch.files:
        say(f"{'Changed' if write else 'Would change'} {count(len(patch.files), 'file')}.")
    else:
        say("Nothing was changed." if patch.declined else "Nothing to change.")
    if patch.declined:
        raise typer.Exit(1)
