"""A page is what a report says, apart from how it is shown. The terminal, Markdown and HTML all render it."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


@dataclass(frozen=True)
class Text:
    """The text has a colour for the terminal, or a link for Markdown."""

    text: str
    style: str = ""
    url: str | None = None
    is_own_line: bool = False
    """In a list, the terminal gives it a line that is never wrapped, so that a command can be copied."""


Cell = str | Text


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Items:
    """The items form a bulleted list, or a checklist if they are `tasks`."""

    items: Sequence[Sequence[Cell]]
    tasks: bool = False


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Code(Text):
    """As a block of its own, this text keeps its lines."""

    language: str = ""

    @property
    def lines(self) -> list[str]:
        return list(map(printable, self.text.strip("\n").split("\n")))


Page = Sequence[Heading | Items | Table | Cell]
"""The blocks run from top to bottom. A cell on its own is a paragraph."""


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def code(name: str) -> str:
    """Put a name from outside into a code span, in which Markdown finds no markup and no link."""
    return f"`{name.replace('`', chr(39))}`" if name else ""


def command_line(words: Sequence[str]) -> str:
    """Quote the words for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def code_of_command(command: str) -> str:
    """Put a command line into a code span. A POSIX shell gets an escape for each character that cannot stand in one."""

    def escaped(match: re.Match[str]) -> str:  # `command_line` has put any such character between single quotes.
        return "'$'" + "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape")) + "''"

    return code(command if os.name == "nt" else re.sub(f"`|{_UNPRINTABLE}", escaped, command))


def printable(text: str) -> str:
    """Return `text` on one line, without the control characters that a terminal would obey or cannot encode."""
    return re.sub(_UNPRINTABLE, " ", text)


def markdown(page: Page) -> str:
    """Render GitHub-flavoured Markdown. Only `code spans` are markup in a page's text; the rest is escaped."""
    blocks = []
    for block in page:
        match block:
            case Heading(text):
                blocks.append(f"## {_inline(text)}")
            case Items(items, tasks):
                bullet = "- [ ] " if tasks else "- "
                blocks.append("\n".join(bullet + " ".join(map(_inline, item)) for item in items))
            case Table(columns, rows):
                lines = [[_inline(cell).replace("|", r"\|") for cell in row] for row in (columns, *rows)]
                lines.insert(1, ["---"] * len(columns))
                blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
            case Code(text=text, language=language):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                blocks.append("\n".join([fence + language, *block.lines, fence]))
            case _:
                blocks.append(_inline(block))
    return "\n\n".join(blocks) + "\n"


def _inline(cell: Cell) -> str:
    if isinstance(cell, Text):
        text = _inline(cell.text)
        return f"[{text}]({quote(cell.url, ':/#%', errors='replace')})" if cell.url else text
    return re.sub(r"(`[^`]+`)|[\\`*_\[\]<>&~#@$]", lambda match: match[1] or "\\" + match[0], printable(cell))
