"""Caps the range of a kernel that a function builds, and registers the kernel again for further ranges.

The version is traced to the place where it is written: an element of a list, the arguments of a call, or the builder
itself. That element or statement is copied. Each way to spell a range there is tried in the evaluator, and is taken
only if it gives the very same kernel for that range.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from opgap.cpp.source import punctuation
from opgap.cpp.syntax import Word, words_in
from opgap.edits import indentation
from opgap.registry.checkout.expressions import Registered
from opgap.registry.checkout.provider import Provider
from opgap.registry.checkout.values import Builder, Number, Written
from opgap.registry.model import Registration
from opgap.rewrite.calls import UneditableError
from opgap.rewrite.functions import parameters
from opgap.rewrite.functions.code import CodeEdit, Piece, instantiations, is_visible, piece_of, statement_around, trial
from opgap.templates import Templates

Bounds = tuple[int, int | None]

_SECOND = re.compile(r"\s*,\s*(?:\.\w+\s*=\s*)?((?:\w+::)*\w+(?:<\w+>::max\(\))?|\{\}|-1)(?=\s*[,)}>])")
_CALLEE = re.compile(r"(\w+)\s*(?:<[^<>()]*>\s*)?[(<][^()<>]*$")
_OPEN_ENDS = ("std::nullopt", "INT_MAX")


@dataclass(frozen=True)
class _Version:
    """The first version of some kernels is written at `place`."""

    place: Piece
    calls: Sequence[tuple[Registration, Registered]]
    provider: Provider

    @property
    def kernel(self) -> Registration:
        return self.calls[0][0]

    @property
    def frames(self) -> list[Written]:
        """These are the runs of the statement that holds the version, if `Register` was called during that."""
        found = (one for _, call in self.calls for one in call.statements if _holds(one, self.place))
        return list({id(one): one for one in found}.values())


def range_edits(
    kernels: Collection[Registration],
    ranges: Sequence[Bounds],
    alike: Collection[str],
    provider: Provider,
    templates: Templates,
) -> Iterator[CodeEdit]:
    """`ranges` starts with the kernels' own range as it will be. The operators in `alike` get the same ranges."""
    for version in _versions(kernels, provider):
        for other, call in provider.calls:
            if other.op not in alike and _since(call) == version.place:
                message = f"this version is also that of {other.op}, which does not get the same ranges"
                raise UneditableError(version.place.span, message)
        own = [(version.kernel.since, ranges[0][1]), *ranges[1:]]
        if element := _element_around(version.place):
            yield _element_edit(version, element, own)
        elif not version.frames:
            yield from parameters.both_versions(version.calls, own, provider, templates)
        else:
            yield from _statement_edits(version, own, templates)


def takes_equal_versions_as_open(kernels: Collection[Registration], provider: Provider) -> bool:
    """Whether the kernels' function can cap a range at any version but its first, as `Create<23, 23>` cannot."""
    try:
        for version in _versions(kernels, provider):
            if version.frames and not _element_around(version.place):
                statement, since = statement_around(version.place, provider), version.kernel.since
                return not _spell(version, statement, (since, since)) and bool(
                    _spell(version, statement, (since, since + 1))
                )
    except UneditableError:
        pass  # The edits say why.
    return False


def _versions(kernels: Collection[Registration], provider: Provider) -> list[_Version]:
    by_place = defaultdict(list)
    for kernel, call in provider.calls:
        if kernel in kernels:
            if not (place := _since(call)):
                raise UneditableError(kernel.span, "its first version is not written as a number")
            by_place[place].append((kernel, call))
    return [_Version(place, calls, provider) for place, calls in by_place.items()]


def _since(call: Registered) -> Piece | None:
    assert isinstance(call.value, Builder)
    since = call.value.settings.get("SinceVersion", [None])[0]
    return piece_of(since.word) if isinstance(since, Number) else None


def _holds(statement: Written, place: Piece) -> bool:
    return any(isinstance(word, Word) and piece_of(word) == place for word in words_in(statement.items))


def _element_around(place: Piece) -> Piece | None:
    """The braces around a version, if they are an element of a braced list."""
    code, opened = place.source.code, []
    for mark, end, _ in punctuation(code, 0):
        if mark in "({":
            opened.append(end - 1)
        elif mark in ")}" and opened and (start := opened.pop()) < place.start < end:
            is_listed = mark == "}" and opened and code[opened[-1]] == "{" and code[:start].rstrip()[-1:] in ",{"
            return Piece(place.source, start, end) if is_listed and ";" not in code[start:end] else None
    return None


def _spellings(version: _Version, around: Piece, bounds: Bounds, open_ends: Sequence[str | None]) -> Iterator[str]:
    """The text of `around` with other versions. An open range has one of `open_ends`, where None stands for no end."""
    (since, until), text = bounds, around.text
    before, after = text[: version.place.start - around.start], text[version.place.end - around.start :]
    second = _SECOND.match(after)
    if until is None and version.kernel.until is None:
        yield f"{before}{since}{after}"
    for end in open_ends if until is None else [str(until)]:
        if second:
            between = after[: second.start(1)]
            yield f"{before}{since}{between + end if end else ''}{after[second.end() :]}"
        if end:
            yield f"{before}{since}, {end}{after}"


def _gives(version: _Version, statement: str, bounds: Bounds, old_statement: str) -> bool:
    """Whether a statement registers what the old one does, but for the range of the kernels that are extended."""

    def kernels(text: str, frame: Written) -> list[object]:
        scope, items = trial(frame.scope, text)
        scope.result_of(items)
        return [call.value for call in scope.run.registered]

    def key(value: object, is_old: bool) -> object:
        if not isinstance(value, Builder) or not value.identity:
            return object()
        domain, op, *own = value.identity
        is_extended = is_old and own == [version.kernel.since, version.kernel.until]
        return domain, op, *(bounds if is_extended else own), frozenset(value.types.items()), value.rest

    for frame in version.frames:
        old = Counter(key(value, True) for value in kernels(old_statement, frame))
        if not old or old != Counter(key(value, False) for value in kernels(statement, frame)):
            return False
    return True


def _element_edit(version: _Version, element: Piece, ranges: Sequence[Bounds]) -> CodeEdit:
    """A list that stands apart from the call of `Register` cannot be tried there, and is only read back."""
    statement = statement_around(element, version.provider) if version.frames else None
    open_ends = [*(end for end in _OPEN_ENDS if end in element.source.code), "INT_MAX", None]

    def fits(text: str, bounds: Bounds) -> bool:
        if not statement:
            return True
        whole = (
            statement.text[: element.start - statement.start] + text + statement.text[element.end - statement.start :]
        )
        return _gives(version, whole, bounds, statement.text)

    texts = []
    for bounds in ranges:
        if not (
            text := next((one for one in _spellings(version, element, bounds, open_ends) if fits(one, bounds)), "")
        ):
            raise UneditableError(element.span, f"no way was found to write the range from {bounds[0]} in this list")
        texts.append(text)
    separator = f",\n{indentation(element.source.text, element.start)}" if element.starts_line else ", "
    return element.replaced(separator.join(texts))


def _spell(version: _Version, statement: Piece, bounds: Bounds) -> str | None:
    """The statement for another range, with its own function or with a sibling such as the `Versioned` one."""
    callee = _callee(version, statement)
    for text in _spellings(version, statement, bounds, [None, "INT_MAX"]):
        for name in [callee[1], *_siblings(version, callee[1])] if callee else [""]:
            renamed = text[: callee.start(1)] + name + text[callee.end(1) :] if callee else text
            if _gives(version, renamed, bounds, statement.text):
                return renamed
    return None


def _callee(version: _Version, statement: Piece) -> re.Match[str] | None:
    return _CALLEE.search(statement.text[: version.place.start - statement.start])


def _siblings(version: _Version, name: str) -> list[str]:
    """The functions that build the operator's other ranges, and those that differ from `name` in one word."""
    file = version.frames[0].scope.unit
    stem = name.replace("Versioned", "")
    texts = (one.code for one in (file, *file.includes.values()) if "Versioned" in one.source.text)
    names = {found for text in texts if stem[:10] in text for found in re.findall(r"\b\w*Versioned\w*", text)}
    names = {one for one in (*names, stem) if one.replace("Versioned", "") == stem}
    for other, call in version.provider.calls:
        if other.op == version.kernel.op and (place := _since(call)):
            names.update(_CALLEE.findall(place.source.code[max(0, place.start - 200) : place.start]))
    return [one for one in sorted(names - {name}) if is_visible(one, file) or one in file.macros]


def _statement_edits(version: _Version, ranges: Sequence[Bounds], templates: Templates) -> Iterator[CodeEdit]:
    statement = statement_around(version.place, version.provider)
    texts = list(filter(None, (_spell(version, statement, bounds) for bounds in ranges)))
    if len(texts) < len(ranges):
        yield from parameters.last_version(version.calls, version.place, ranges, version.provider, templates)
        return
    yield statement.replaced(texts[0])
    yield statement.followed_by(texts[1:])
    yield from _instantiation_edits(version, statement, texts)


def _instantiation_edits(version: _Version, statement: Piece, texts: Sequence[str]) -> Iterator[CodeEdit]:
    """A template whose body is in another file links only for the arguments that this file lists."""
    callee = _callee(version, statement)
    calls = [
        re.compile(r"(\w+)\s*<([^<>()]*)>").match(text, callee.start(1)) for text in (statement.text, *texts) if callee
    ]
    if not calls or not (old := calls[0]):
        return
    lines = list(instantiations(old[1], version.provider))
    own = next((line for line, arguments in lines if "".join(arguments.text.split()) == "".join(old[2].split())), None)
    scope = version.frames[0].scope
    if not own:
        defined = (
            scope.symbols.find(scope.unit, "", call[1]).unit for call in calls if call and call[1] not in scope.local
        )
        if any(file is not scope.unit and file.source.path not in scope.unit.includes for file in defined):
            raise UneditableError(statement.span, f"no explicit instantiation of {old[0]} was found to follow")
        return
    new = []
    for call in filter(None, calls[1:]):
        # A sibling may take other parameters, so its own instantiation is the model where it has one.
        model = next((line for line, _ in instantiations(call[1], version.provider)), own)
        if model.source is not own.source or model.start > own.start:
            raise UneditableError(own.span, f"{call[1]} is not instantiated before this line, in this file")
        new.append(re.sub(r"\w+\s*<[^;]*>", call[0], model.text, count=1))
    yield own.replaced(new[0])
    yield own.followed_by(new[1:])
