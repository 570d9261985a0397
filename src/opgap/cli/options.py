"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from opgap.errors import OpgapError
from opgap.outputs import note_input


def operator_names(incomplete: str) -> list[str]:
    """The shell's completion offers these."""
    from opgap.registry.schemas import operators

    return [op for _, op in operators() if op.startswith(incomplete)]


def _as_input(file: Path | None) -> Path | None:
    """A baseline is read last, and an output of the same name should be refused before the work."""
    if file:
        note_input(file)
    return file


_PROVIDERS = ["cpu", "cuda", "webgpu", "js", "cann", "dml", "cupy"]

SOURCE_HELP = (
    "A checkout, an OperatorKernels.md, a .json snapshot, a release such as 1.24, 'installed', "
    "or a plugin's library, which is run."
)

Source = Annotated[str | None, typer.Argument(help=f"{SOURCE_HELP} The default is the newest shipped release.")]
SourceOption = Annotated[str | None, typer.Option(help=f"{SOURCE_HELP} The default is the newest shipped release.")]
CheckoutPath = Annotated[Path, typer.Argument(help="An ONNX Runtime checkout. It need not be built.")]
Provider = Annotated[
    str,
    typer.Option(
        "--provider", "-p", autocompletion=lambda: _PROVIDERS, help=f"{', '.join(_PROVIDERS)} or a fork's own."
    ),
]
SourceProvider = Annotated[
    str | None,
    typer.Option(
        "--provider",
        "-p",
        autocompletion=lambda: _PROVIDERS,
        help=f"{', '.join(_PROVIDERS)}, a fork's own or a plugin's. The default is cuda, or a library's own.",
    ),
]
Providers = Annotated[
    list[str] | None,
    typer.Option("--provider", "-p", autocompletion=lambda: _PROVIDERS, help="Only this provider. May be repeated."),
]
Operators = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OP]...", autocompletion=operator_names, help="Operators; by default all."),
]
Against = Annotated[str, typer.Option(help="The provider whose types count, or 'onnx' for all that the schemas allow.")]
Opset = Annotated[str | None, typer.Option(metavar="N|latest", help="Use this ceiling in place of the source's own.")]
Define = Annotated[list[str] | None, typer.Option("-D", "--define", metavar="NAME[=VALUE]", help="Set a build flag.")]
Undefine = Annotated[list[str] | None, typer.Option("-U", "--undefine", metavar="NAME", help="Unset a default flag.")]
ProviderOption = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="Set a provider option, such as enableInt64=1. Repeatable."),
]
Baseline = Annotated[
    Path | None,
    typer.Option(callback=_as_input, help="This command's JSON from an earlier run. Only what is new counts."),
]
Evidence = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A JSON report of `opgap conform` on your build, for the verdicts. Repeatable."),
]
LinkBase = Annotated[
    str | None,
    typer.Option(metavar="URL", help="What source links start with. The default is the checkout's commit on GitHub."),
]


def _use_kernels(folder: Path | None) -> Path | None:
    if folder:
        from opgap.kernels import use_folder

        use_folder(folder)
    return folder


Kernels = Annotated[
    Path | None,
    typer.Option("--kernels", metavar="FOLDER", callback=_use_kernels, help="A folder of your own device functions."),
]


def build_flags(define: list[str] | None, undefine: list[str] | None) -> dict[str, str | None]:
    flags: dict[str, str | None] = {}
    for flag in define or []:
        name, equals, value = flag.partition("=")
        flags[name] = value if equals else "1"
    flags |= dict.fromkeys(undefine or [])
    for name in flags:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise OpgapError(f"{name!r} is not the name of a build flag")
    return flags


def provider_options(given: list[str] | None) -> dict[str, str]:
    options: dict[str, str] = {}
    for option in given or []:
        key, equals, value = option.partition("=")
        if not key or not equals:
            raise OpgapError(f"--option takes KEY=VALUE, such as enableInt64=1, not {option!r}")
        options[key] = value
    return options
