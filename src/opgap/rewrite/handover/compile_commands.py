"""Reads a compile_commands.json, and turns its commands into ones that only check syntax."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path, PureWindowsPath

from opgap.errors import OpgapError
from opgap.outputs import note_input

_LAUNCHERS = {"ccache", "sccache", "buildcache", "distcc", "icecc"}


@dataclass(frozen=True)
class _Driver:
    syntax_only: str
    quote_include: str
    dropped: str
    """This matches the options that compile, write a file or colour the messages."""
    dropped_with_next: str


_GNU = _Driver(
    "-fsyntax-only",
    "-iquote",
    r"-(c|o.+|M|M[MPGD]|MMD|M[FTQJ].+|Wp,-MM?D,.*|-?save-temps.*|-coverage|ftest-coverage|ftime-trace.*"
    r"|gsplit-dwarf|fdiagnostics-color.*|fcolor-diagnostics|-output=.*)",
    r"-(o|M[FTQJ]|-output|-serialize-diagnostics)",
)
# Here -MD and -MT choose the runtime library, and stay. Without /Yu and /Fp, a precompiled header is read as text.
_MSVC = _Driver(
    "/Zs",
    "/I",
    r"[-/](c|F[aAdeopR].*|FS|Y[cu].*|Z[iI7]|showIncludes.*|clang:-M.*|(source|scan)Dependencies.+)",
    r"[-/](F[deop]:|o|(source|scan)Dependencies(:directives)?)",
)


@dataclass(frozen=True)
class Command:
    folder: Path
    file: Path
    arguments: tuple[str, ...]
    """These start with the compiler, and leave out any launcher such as ccache."""

    @property
    def compiler(self) -> str:
        return _program(self.arguments[0])

    @property
    def usable(self) -> bool:
        """nvcc cannot check only syntax, and a source that is named in a response file cannot be swapped."""
        return self.compiler != "nvcc" and any(map(self._is_source, self.arguments))

    def _is_source(self, argument: str) -> bool:
        named = os.path.normcase(argument).endswith(os.path.normcase(self.file.name))
        return named and (self.folder / argument).resolve() == self.file.resolve()

    def syntax_check(self, source: Path, includes: Sequence[Path]) -> list[str]:
        """Return a command that checks `source` as if it were this file, and searches `includes` first."""
        msvc = self.compiler in ("cl", "clang-cl") or "--driver-mode=cl" in self.arguments
        driver = _MSVC if msvc else _GNU
        # Windows would look for a relative compiler in opgap's own working folder.
        first = Path(self.arguments[0])
        compiler = self.folder / first if len(first.parts) > 1 else self.arguments[0]
        command = [str(compiler), driver.syntax_only, *(f"-I{folder}" for folder in includes)]
        command.append(f"{driver.quote_include}{self.file.parent}")
        rest = iter(self.arguments[1:])
        for argument in rest:
            if self._is_source(argument):
                command.append(str(source))
            elif re.fullmatch(driver.dropped_with_next, argument):
                next(rest, None)
            elif not re.fullmatch(driver.dropped, argument):
                command.append(argument)
        return command


def read(database: Path, files: Sequence[Path]) -> dict[Path, Command]:
    """Return the first usable command of each of `files` that has one."""
    wanted = {file.resolve(): file for file in files}
    names = {os.path.normcase(file.name) for file in wanted}
    found: dict[Path, Command] = {}
    note_input(database)
    try:
        for item in json.loads(database.read_bytes()):
            folder = database.parent.absolute() / item["directory"]
            file = folder / item["file"]
            if os.path.normcase(file.name) in names and (own := wanted.get(file.resolve())):
                words = item.get("arguments") or (windows_split if os.name == "nt" else shlex.split)(item["command"])
                compiler, *arguments = dropwhile(lambda word: _program(word) in _LAUNCHERS, map(os.fspath, words))
                if (command := Command(folder, file, (compiler, *arguments))).usable:
                    found.setdefault(own, command)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise OpgapError(f"{database} is not a readable compile_commands.json: {reason}") from error
    return found


def windows_split(command: str) -> list[str]:
    """Split a command as Windows does. Backslashes are escapes only if a quote follows them."""
    words = re.findall(r'(?:\\[\\"]|"(?:\\.|[^"\\])*"|[^\s"])+', command)
    return [re.sub(r'(\\*)"', lambda m: "\\" * (len(m[1]) // 2) + '"' * (len(m[1]) % 2), word) for word in words]


def _program(path: str) -> str:
    return PureWindowsPath(path).name.lower().removesuffix(".exe")
