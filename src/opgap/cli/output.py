"""Where reports and messages go."""

import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

import rich.box
import rich.console
import rich.table
import rich.text
import typer

from opgap import outputs, page
from opgap.page import Cell, Code, Heading, Items, Page, Table, Text


def as_output(file: Path | None) -> Path | None:
    """The callback of an option that names an output. Found out later, a bad name would cost the whole run."""
    if file:
        outputs.note_output(file)
    return file


FORMAT = typer.Option("--format", case_sensitive=False, help="The form of the report.")
FormatOption = Annotated[Literal["table", "json", "markdown"], FORMAT]
FormatOrPageOption = Annotated[Literal["table", "json", "markdown", "html"], FORMAT]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", callback=as_output, help="Write the report to this file.")
]

_WIDTH_WITHOUT_TERMINAL = 120


def say(message: str) -> None:
    """A message for the user, on standard error."""
    print("\n".join(map(page.printable, message.splitlines())), file=sys.stderr)


def fail_with(failures: Sequence[str]) -> None:
    """Names the checks that failed and exits 1, if any did."""
    for failure in failures:
        say(f"opgap: {failure}")
    if failures:
        raise typer.Exit(1)


def show(form: str, output: Path | None, document: Mapping[str, object], content: Page, title: str = "") -> None:
    """Write a report: `document` is its JSON, and `content` its table, its Markdown, or its HTML page of that title."""
    if form == "json":
        write(json.dumps(document, indent=2) + "\n", output)
    elif form == "markdown":
        write(page.markdown(content), output)
    elif form == "html":
        from opgap.templates import pages

        write(pages.render(content, title), output)
    elif output is None and sys.stdout.isatty():
        _print(rich.console.Console(), content)
    else:
        buffer = io.StringIO()
        _print(rich.console.Console(file=buffer, width=_WIDTH_WITHOUT_TERMINAL), content)
        write("".join(line.rstrip() + "\n" for line in buffer.getvalue().splitlines()), output)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Takes what is going on, and the share that is done. It shows only in a terminal."""
    from rich import progress

    console = rich.console.Console(stderr=True)
    label = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), label
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda message, share: bar.update(task, description=page.printable(message), completed=min(share, 0.99))


def write(text: str, output: Path | None) -> None:
    data = text.encode(errors="replace")  # A file's name, or a JSON escape, can be half a surrogate pair.
    if output is None:
        typer.echo(data, nl=False)
    else:
        outputs.write(output, data)


def _print(console: rich.console.Console, content: Page) -> None:
    for index, block in enumerate(content):
        if index and not isinstance(content[index - 1], Heading):
            console.print()
        match block:
            case Heading(text):
                console.print(_rich(Text(text, "bold")))
            case Items(items):
                _print_items(console, items)
            case Table():
                console.print(_table(block, console.width))
            case Code():
                console.print(rich.text.Text("\n".join(block.lines)), soft_wrap=True)
            case _:
                console.print(_rich(block))


def _print_items(console: rich.console.Console, items: Sequence[Sequence[Cell]]) -> None:
    for item in items:
        lines: list[rich.text.Text] = []
        for own_line, cells in groupby(item, lambda cell: isinstance(cell, Text) and cell.is_own_line):
            text = rich.text.Text(" ").join(map(_rich, cells))
            lines += [text] if own_line else text.wrap(console, max(console.width - 2, 1), overflow="fold")
        for number, line in enumerate(lines):
            line.rstrip()
            console.print(rich.text.Text("  " if number else "- ") + line, soft_wrap=True)


def _table(block: Table, width: int) -> rich.table.Table:
    table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    rows = [list(map(_rich, row)) for row in (block.columns, *block.rows)]
    words = [[cell.plain.split() or [""] for cell in column] for column in zip(*rows, strict=True)]
    # Rich squeezes every column alike. Where there is room, those of single words are spared, so that no name breaks.
    has_room = sum(max(len(word) for cell in column for word in cell) + 2 for column in words) <= width
    for heading, column in zip(rows[0], words, strict=True):
        table.add_column(heading, overflow="fold", no_wrap=has_room and all(len(cell) == 1 for cell in column))
    for row in rows[1:]:
        table.add_row(*row)
    return table


def _rich(cell: Cell) -> rich.text.Text:
    """Text objects are never parsed as markup, so a name from a checkout stays a name."""
    cell = Text(cell) if isinstance(cell, str) else cell
    return rich.text.Text(page.printable(cell.text), style=cell.style)
