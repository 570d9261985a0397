"""Which cases to run, and which are expected to fail."""

import os
import re
import zlib
from collections.abc import Callable, Iterable
from fnmatch import translate
from pathlib import Path

from opgap.conformance import results
from opgap.errors import OpgapError
from opgap.tree import read_file

NameTest = Callable[[str], bool]


def matcher(patterns: Iterable[str]) -> NameTest:
    """Names, or patterns with `*` and `?`, in any letter case."""
    lowered = {pattern.lower() for pattern in patterns}
    wild = re.compile("|".join(translate(pattern) for pattern in lowered if re.search(r"[*?]", pattern)) or "(?!)")
    return lambda name: name.lower() in lowered or bool(wild.match(name.lower()))


def shard(spelling: str) -> NameTest:
    """A case's shard depends on its name alone, so machines with other cases still agree."""
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", spelling.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise OpgapError(f"a shard is I/N with I from 1 to N, such as 2/4, not {spelling!r}")
    return lambda name: zlib.crc32(name.encode()) % int(match[2]) == int(match[1]) - 1


def expected_failures(file: str | os.PathLike[str] | None) -> NameTest:
    """From a list of names and patterns, or from an earlier JSON report, of which all but the passes count."""
    if file is None:
        return matcher([])
    if Path(file).suffix.lower() == ".json":
        listed = (*results.FAILURES, results.Status.FALLBACK)
        return {case.name for case in results.load(file).cases if case.status in listed}.__contains__
    try:
        lines = read_file(Path(file)).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise OpgapError(f"{file} is not UTF-8 text") from error
    return matcher(filter(None, (line.partition("#")[0].strip() for line in lines)))
