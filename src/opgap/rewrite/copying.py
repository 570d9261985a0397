"""Writes the code of a sibling type again for a new type, in the way in which the file writes it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from opgap.audit.siblings.findings import Copy, Part
from opgap.cpp.entities import entities
from opgap.cpp.expanded import ExpandedFile, MacroUse
from opgap.cpp.macros import Call, Expander, flatten
from opgap.cpp.source import SourceError, Token, spell
from opgap.edits import Edit, apply, indentation, line_end, line_start
from opgap.registry.checkout import conventions
from opgap.registry.checkout.mentions import Mention
from opgap.rewrite.calls import UneditableError, tokens_of, without_backslashes
from opgap.rewrite.functions.code import CodeEdit, Piece
from opgap.rewrite.tables import BESIDE_SIBLING, NewItem, item_of
from opgap.templates import Templates

_SHARED = "a macro puts this together from several places"


def copy_edits(copies: Iterable[Copy], templates: Templates) -> Iterator[CodeEdit]:
    by_use: dict[MacroUse, list[Copy]] = defaultdict(list)
    for copy in dict.fromkeys(copies):
        if copy.part is Part.ELEMENT:
            yield _element(copy)
        elif copy.part is not Part.OPERAND and (use := _only_use(copy)):
            by_use[use].append(copy)
        else:
            yield _absent(_plain(copy, templates), copy.excerpt.file)
    for use, own in by_use.items():
        yield from (_absent(edit, own[0].excerpt.file) for edit in _through_macro(use, own))


def _absent(edit: CodeEdit, file: ExpandedFile) -> CodeEdit:
    """Return the edit, unless a branch that this build skips has its statement. Other builds would have it twice."""
    words = [re.escape(token.text) for token in tokens_of(edit.text.rstrip(";"))]
    if edit.start == edit.end and edit.text.startswith("\n"):
        for found in re.finditer(r"(?m)^[ \t]*(" + r"\s*".join(words) + r")(?![^\n]*\\)", file.source.code):
            if not any(one and one.start == found.start(1) for one in (*file.uses, *file.tokens)):
                raise UneditableError(file.source.span(*found.span(1)), "only some builds have this for the type")
    return edit


def item_copy(sibling: Mention, tag: str, peers: Sequence[Mention]) -> NewItem:
    """Copy a declaration or a table entry for another type. It goes after those `peers` that follow the sibling."""
    item, (written, *more) = item_of(sibling), sibling.argument("tag")
    if more or not item.is_alone or sibling.is_called or not _is_in(written, Piece(item.source, item.start, item.end)):
        raise UneditableError(
            sibling.span, f"its {sibling.role} is made by a macro that holds the type or other kernels"
        )
    text = item.source.text[item.start : written.start] + tag + item.source.text[written.end : item.end]
    for peer in sorted((item_of(one) for one in peers if one.site.source is item.source), key=lambda one: one.start):
        if peer.start > item.start and not item.source.code[item.stop : peer.start].strip():
            item = peer
    return NewItem(item, BESIDE_SIBLING, without_backslashes(text))


def _tokens(copy: Copy) -> list[Token]:
    return list(dict.fromkeys(copy.excerpt.file.tokens[index] for index in copy.positions))


def _is_in(token: Token, piece: Piece) -> bool:
    is_inside = token.source is piece.source and piece.start <= token.start < piece.end
    return is_inside and token.source.text.startswith(token.text, token.start)


def _respelled(piece: Piece, copy: Copy) -> str:
    """Return the text with the new type in place of the sibling. Aligned lines move with their parenthesis."""
    tokens = [token for token in _tokens(copy) if token.start < piece.end or token.source is not piece.source]
    if not all(_is_in(token, piece) for token in tokens):
        raise UneditableError(piece.span, _SHARED)
    edits = [Edit("", token.start, token.end, copy.respelled(token.text)) for token in tokens]
    text = without_backslashes(apply(piece.text, edits, piece.start))
    old, new = (one.partition("\n")[0] for one in (piece.text, text))
    if (opening := old.find("(")) > 0 and not old.rstrip(" \\\r").endswith("("):
        column = piece.start - line_start(piece.source.text, piece.start) + 1
        text = re.sub(rf"\n {{{column + opening}}}", "\n" + " " * (column + new.find("(")), text)
    return text


def _only_use(copy: Copy) -> MacroUse | None:
    file, start, stop = copy.excerpt
    last = stop - 2 if file.words[stop - 1] == ";" and not file.uses[stop - 1] else stop - 1
    return file.uses[start] if file.uses[start] is file.uses[last] else None


def _element(copy: Copy) -> CodeEdit:
    """A list is edited where it is written, which may be inside a `#define`."""
    file, start, stop = copy.excerpt
    first, last = file.tokens[start], file.tokens[stop - 1]
    piece = Piece(first.source, first.start, last.end)
    is_listed = any(
        _are_adjacent(*file.tokens[one : one + 2]) for one in (start - 1, stop - 1) if one + 1 < len(file.tokens)
    )
    if not is_listed or [token.text for token in tokens_of(piece.text)] != copy.excerpt.words:
        raise UneditableError(file.span(start), _SHARED)
    is_alone = piece.starts_line and len(copy.excerpt.words) > 1
    separator = "\n" + indentation(piece.source.text, piece.start) if is_alone else " "
    return CodeEdit(piece.source.path, piece.end, piece.end, f",{separator}{_respelled(piece, copy)}")


def _are_adjacent(first: Token, second: Token) -> bool:
    between = first.source.code[first.end : second.start]
    return first.source is second.source and first.start < second.start and not between.strip(" \t\r\n\\")


def _plain(copy: Copy, templates: Templates) -> CodeEdit:
    span = copy.excerpt.span
    piece = Piece(copy.excerpt.file.source, span.start, span.end)
    if copy.part is Part.FORWARD:
        head = Piece(piece.source, piece.start, piece.source.code.index("{", piece.start))
        parameter = re.findall(r"\w+", head.text)[-1]
        text = templates.render(
            "cpp/forward.j2", head=_respelled(head, copy).rstrip(), function=copy.name, parameter=parameter
        )
        return _after(piece, text)
    if "#" in piece.source.code[piece.start : piece.end]:
        raise UneditableError(span, "the code to copy has a preprocessor directive in it")
    text = _respelled(piece, copy)
    if copy.part is Part.OPERAND:
        return CodeEdit(span.file, span.end, span.end, f" {copy.name} {text}")
    if copy.part is Part.BRANCH:
        space = " " if text.endswith("}") else "\n" + indentation(piece.source.text, piece.start)
        return CodeEdit(span.file, span.end, span.end, f"{space}else {text}")
    return _after(piece, text, is_spaced="\n" in text and copy.part is not Part.CASE)


def _after(piece: Piece, text: str, is_spaced: bool = True) -> CodeEdit:
    """Put a statement after the piece. It gets a semicolon if the piece is followed by one."""
    if piece.source.code.startswith(";", piece.end):
        piece, text = Piece(piece.source, piece.start, piece.end + 1), f"{text};"
    edit = piece.followed_by([text])
    return CodeEdit(edit.file, edit.start, edit.end, f"\n{edit.text}") if is_spaced else edit


def _through_macro(use: MacroUse, copies: Sequence[Copy]) -> Iterator[CodeEdit]:
    """If the type is an argument, the call is copied. Otherwise a wider wrapper or an inner call is used."""
    piece = Piece(use.tokens[0].source, use.start, use.end)
    inner: dict[str, None] = {}
    for copy in copies:
        is_argument = all(_is_in(token, piece) for token in _tokens(copy))
        if is_argument and not _repeats(text := _respelled(piece, copy), use, copy):
            yield _after(_last_alike(piece, copy), text, is_spaced="\n" in text and copy.part is not Part.CASE)
        else:
            inner[_inner_call(use, copy)] = None
    if inner and (wider := _wider_wrapper(use, piece.text, inner)):
        yield Piece(piece.source, use.start, use.tokens[0].end).replaced(wider)
    else:
        yield from (_after(piece, text, is_spaced=False) for text in inner)


def _last_alike(piece: Piece, copy: Copy) -> Piece:
    """Return the last of the following lines that make the same call for other types."""
    source, marks = piece.source, [Edit("", token.start, token.end, "\0") for token in _tokens(copy)]
    call = r"[\w:]+".join(map(re.escape, apply(piece.text, marks, piece.start).split("\0")))
    pattern = re.compile(rf"[ \t]*\r?\n[ \t]*({call})")
    while found := pattern.match(source.code, line_end(source.text, piece.end)):
        piece = Piece(source, *found.span(1))
    return piece


def _words(text: str, use: MacroUse) -> list[str]:
    return [word for word in flatten(Expander(use.macros).expand(tokens_of(text))) if word != ";"]


def _repeats(text: str, use: MacroUse, copy: Copy) -> bool:
    """Tell whether a call would also write something that the file has, such as the new type's other ranges."""
    if copy.part is Part.CASE:
        return False
    file = copy.excerpt.file
    added = ExpandedFile(file.source, ((token, None) for token in Expander(use.macros).expand(tokens_of(text))))
    return not _heads(file).isdisjoint(_heads(added))


@lru_cache(maxsize=4)
def _heads(file: ExpandedFile) -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(entity.head.words) for entity in entities(file))


def _inner_call(use: MacroUse, copy: Copy) -> str:
    """Return the outermost call inside a wrapper that is given the sibling, for the new type."""
    wanted = " ".join(word for word in copy.excerpt.words if word != ";")
    places = {(token.source, token.start) for token in _tokens(copy)}

    def written(call: Call, is_new: bool) -> str:
        def own(token: Token) -> Token:
            is_type = is_new and (token.source, token.start) in places
            return token._replace(text=copy.respelled(token.text)) if is_type else token

        return f"{call.name.text}({', '.join(spell(list(map(own, argument))) for argument in call.arguments)})"

    for call in _calls_inside(use):
        is_given = places <= {(token.source, token.start) for argument in call.arguments for token in argument}
        holds_code = is_given and wanted in " ".join(_words(written(call, is_new=False), use))
        if holds_code and not _repeats(text := written(call, is_new=True), use, copy):
            is_whole = flatten(Expander(use.macros).expand(tokens_of(text)))[-1] in ";})"
            return text if is_whole or use.tokens[0].source.code.startswith(";", use.end) else f"{text};"
    raise UneditableError(copy.excerpt.span, "no macro writes just this for a type that it is given")


def _calls_inside(use: MacroUse) -> Iterator[Call]:
    """Yield the macro calls that a use leads to, the outer ones first, with their arguments filled in."""
    names = [use.tokens[0].text]
    for name in names:
        body = use.macros[name].body if name in use.macros else ()
        called = (token.text for token in body if token.text in use.macros or conventions.form(token.text))
        names += [one for one in dict.fromkeys(called) if one not in names]
    for name in names[1:]:
        yield from filter(None, (token.call for token in Expander(use.macros, name.__eq__).expand(use.tokens)))


def _wider_wrapper(use: MacroUse, text: str, added: Iterable[str]) -> str | None:
    """Return the name of a macro that expands to what this use does and to the added calls, and to nothing else."""
    name = use.tokens[0].text
    wanted = Counter(word for one in (text, *added) for word in _words(one, use))
    own = use.macros[name]
    for macro in use.macros.values():
        if macro.source is own.source and len(macro.parameters or ()) == len(own.parameters or ()):
            try:
                if Counter(_words(macro.name + text.removeprefix(name), use)) == wanted:
                    return macro.name
            except SourceError:
                continue  # This macro takes other arguments.
    return None
