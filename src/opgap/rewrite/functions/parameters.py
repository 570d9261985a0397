"""Gives a function that can build only an open range, or only one range, the parameters to build others."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opgap.cpp.macros import split_arguments
from opgap.cpp.source import punctuation
from opgap.cpp.syntax import Word, is_declared_at, split, words_in
from opgap.registry.checkout.expressions import Registered
from opgap.registry.checkout.provider import Provider
from opgap.registry.checkout.values import Builder
from opgap.registry.model import Registration
from opgap.rewrite.calls import UneditableError
from opgap.rewrite.functions.code import CodeEdit, Piece, extent, file_of, piece_of, statement_around
from opgap.templates import Templates

_Calls = Sequence[tuple[Registration, Registered]]
_Ranges = Sequence[tuple[int, int | None]]
_FIRST, _LAST = "since_version", "end_version"
_LAMBDA = re.compile(r"\b(\w+)\s*=\s*\[[^\]]*\]\s*(\()[^;{}]*\{")
_OPENING = re.compile(r"\s*(?:<[^;(){}]*>\s*)?\(")


@dataclass(frozen=True)
class _Function:
    """This function or lambda calls SinceVersion."""

    name: str
    body: Piece
    version_call: Piece
    """These are the arguments of SinceVersion, with their parentheses."""
    declarations: list[Piece]
    """Each of these, and each of the `uses`, is an empty piece just inside the parenthesis after the name."""
    uses: list[Piece]


def both_versions(calls: _Calls, ranges: _Ranges, provider: Provider, templates: Templates) -> Iterator[CodeEdit]:
    """The version is a number in the builder, so the function gets both ends of the range as its first parameters."""
    function = _function(calls, provider, (_FIRST, _LAST))
    if not re.fullmatch(r"\([\d\s,]+\)", function.version_call.text):
        raise UneditableError(
            function.version_call.span, "its version is written apart from the call that registers it"
        )
    yield function.version_call.replaced(f"({_FIRST}, {_LAST})")
    for place in function.declarations:
        yield place.replaced(_listed(templates.render("cpp/parameters.j2", names=[_FIRST, _LAST]), place))
    for use in function.uses:
        statement = statement_around(use, provider)
        before, after = statement.text[: use.start - statement.start], statement.text[use.start - statement.start :]
        yield from _repeated(statement, [before + _listed(_arguments(one, templates), use) + after for one in ranges])


def last_version(
    calls: _Calls, since: Piece, ranges: _Ranges, provider: Provider, templates: Templates
) -> Iterator[CodeEdit]:
    """The function takes the first version as an argument, and gets the last one after it."""
    function = _function(calls, provider, (_LAST,))
    position = next((index for index, one in enumerate(_arguments_at(function.uses[0])) if one == since), None)
    if position is None or len(function.uses) > 1 or "," in function.version_call.text:
        raise UneditableError(since.span, "no function was found that builds the same kernel for another range")
    yield function.version_call.replaced(f"{function.version_call.text[:-1]}, {_LAST})")
    for place in function.declarations:
        end = _arguments_at(place)[position]
        if "=" in end.text:
            raise UneditableError(end.span, "its first version has a default, so no parameter can follow it")
        yield end.replaced(f"{end.text}, {templates.render('cpp/parameters.j2', names=[_LAST])}")
    statement = statement_around(since, provider)
    before, after = statement.text[: since.start - statement.start], statement.text[since.end - statement.start :]
    yield from _repeated(statement, [before + _arguments(bounds, templates) + after for bounds in ranges])


def _arguments(bounds: tuple[int, int | None], templates: Templates) -> str:
    return templates.render("cpp/range_arguments.j2", since=bounds[0], until=bounds[1])


def _listed(text: str, place: Piece) -> str:
    """The text as the start of the list that begins at `place`."""
    return text if place.source.code[place.start :].lstrip().startswith(")") else f"{text}, "


def _repeated(statement: Piece, texts: Sequence[str]) -> Iterator[CodeEdit]:
    yield statement.replaced(texts[0])
    yield statement.followed_by(texts[1:])


def _arguments_at(place: Piece) -> list[Piece]:
    code, opening = place.source.code, place.start - 1
    end = next(end for _, end, depth in punctuation(code, opening) if not depth)
    arguments, _ = split_arguments(place.source.tokens(code[opening:end], opening), 0)
    return [Piece(place.source, one[0].start, one[-1].end) for one in arguments if one]


def _function(calls: _Calls, provider: Provider, new_names: Sequence[str]) -> _Function:
    """Every use of the function must be one that registers these kernels, since all of them have to change."""
    kernel, builder = calls[0][0], calls[0][1].value
    assert isinstance(builder, Builder) and builder.version_call
    version_call = extent((builder.version_call,))
    file = version_call and file_of(version_call.source, provider)
    outer = file and version_call and file.function_at(version_call.start)
    if not (version_call and file and outer and outer.name and split(builder.version_call.items)):
        raise UneditableError(kernel.span, "its call of SinceVersion is not written in a function")
    name, body = outer.name, Piece(file.source, outer.start, outer.end)
    places = [(one, 0, len(one.code)) for one in provider.files if name in one.source.text]
    lambdas = []
    for found in _LAMBDA.finditer(file.code, outer.start, version_call.start):
        end = next((end for _, end, depth in punctuation(file.code, found.end() - 1) if not depth), 0)
        if end > version_call.start:
            name, body = found[1], Piece(file.source, found.start(2), end)
            places, lambdas = [(file, end, outer.end)], [Piece(file.source, found.end(2), found.end(2))]
    if taken := set(new_names).intersection(re.findall(r"\w+", body.text)):
        raise UneditableError(body.span, f"{name} uses the name {min(taken)} already")
    followed = {
        piece_of(word)
        for _, call in calls
        for statement in call.statements
        for word in words_in(statement.items)
        if word == name and isinstance(word, Word)
    }
    function = _Function(name, body, version_call, lambdas, [])
    for one, start, end in places:
        for use in re.compile(rf"\b{name}\b").finditer(one.source.code, start, end or len(one.source.code)):
            word, opening = Piece(one.source, *use.span()), _OPENING.match(one.source.code, use.end())
            inside = opening and Piece(one.source, opening.end(), opening.end())
            if inside and word in followed:
                function.uses.append(inside)
            elif inside and is_declared_at(one, use.start()) and not one.source.code.startswith("void", inside.start):
                function.declarations.append(inside)
            else:
                raise UneditableError(word.span, f"{name} would need more parameters, and is also used here")
    if not function.uses:
        raise UneditableError(version_call.span, f"no call of {name} was found in the statements that register it")
    return function
