"""Decides which cases run, and which are expected to fail."""

import os
import re
import zlib
from collections.abc import Callable, Collection, Iterable
from fnmatch import translate
from pathlib import Path

from opgap.conformance import results
from opgap.conformance.cases import NameTest
from opgap.conformance.results import Status
from opgap.errors import OpgapError
from opgap.tree import read_file


def matcher(patterns: Iterable[str]) -> NameTest:
    """Returns a test that accepts these names, or patterns with `*` and `?`, in any letter case."""
    lowered = {pattern.lower() for pattern in patterns}
    wild = re.compile("|".join(translate(pattern) for pattern in lowered if re.search(r"[*?]", pattern)) or "(?!)")
    return lambda name: name.lower() in lowered or bool(wild.match(name.lower()))


def shard(spelling: str) -> NameTest:
    """A case's shard depends on its name alone, so machines with other cases still agree."""
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", spelling.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise OpgapError(f"a shard is I/N with I from 1 to N, such as 2/4, not {spelling!r}")
    return lambda name: zlib.crc32(name.encode()) % int(match[2]) == int(match[1]) - 1


def expected_failures(file: str | os.PathLike[str] | None) -> Callable[[str, Status], bool]:
    """Returns a test of whether a case is listed with this status, or is listed at all and has passed.

    The file is an earlier JSON report, or has a name or a pattern on each line, which statuses may follow.
    """
    listed = [] if file is None else _reported(file) if Path(file).suffix.lower() == ".json" else _listed(Path(file))
    tests = {
        status: matcher(name for name, statuses in listed if status in statuses or status is Status.PASS)
        for status in Status
    }
    return lambda name, status: tests[status](name)


def _reported(file: str | os.PathLike[str]) -> list[tuple[str, Collection[Status]]]:
    return [(case.name, [case.status]) for case in results.load(file).cases if case.status is not Status.PASS]


def _listed(file: Path) -> list[tuple[str, Collection[Status]]]:
    try:
        lines = read_file(file).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise OpgapError(f"{file} is not UTF-8 text") from error
    listed: list[tuple[str, Collection[Status]]] = []
    for line in filter(None, (line.partition("#")[0].strip() for line in lines)):
        statuses = []
        # The name of a saved case is that of its folder, so it may have spaces too.
        while (words := line.rsplit(maxsplit=1))[1:] and words[1].lower() in list(Status):
            line = words[0]
            statuses.append(Status(words[1].lower()))
        listed.append((line, statuses or list(Status)))
    return listed
