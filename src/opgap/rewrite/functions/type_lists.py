"""Adds types to the list of a constraint, without touching the other operators that share that list.

The list is traced back through the variables and parameters that passed it on. The first expression on that way
which only this operator uses is replaced: by a wider list that the provider has, or else by a new one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from opgap.cpp.syntax import Group, located, nest, words_in
from opgap.edits import Edit, apply, indentation, line_end, line_start
from opgap.registry import dtypes
from opgap.registry.checkout.evaluator import Scope
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.registry.checkout.typelists import TypeValue
from opgap.registry.checkout.values import Builder, Identity, Types, Written, as_types
from opgap.registry.model import Setting
from opgap.rewrite.calls import UneditableError, without_backslashes
from opgap.rewrite.functions.code import CodeEdit, Piece, extent, file_of, trial
from opgap.spans import Span
from opgap.templates import Templates

HELPER = "WithType"
"""This function template gives a list with one more type. A patch defines it where a list hangs on an option."""
_MAX_SPELLED = 10
_NAMESPACES = re.compile(r"(?m)^(?:namespace\s+[\w:]+\s*\{[ \t\r]*\n)+")


@dataclass(frozen=True)
class Constraint:
    """This is one type constraint of one kernel. A function's kernel has one for each setting of the options."""

    identity: Identity
    name: str
    types: Types
    settings: frozenset[Setting] = frozenset()
    definition: Mention | None = None

    @property
    def op(self) -> str:
        return self.identity[1]

    @property
    def is_per_type(self) -> bool:
        """Whether the kernel's class is made for its one type, so that another type needs another kernel."""
        if self.definition:
            return bool(self.definition.tags) and self.types.is_single
        origin = self.types.origins[0]
        return any(isinstance(origin.scope.local.get(word), TypeValue) for word in words_in(origin.items))


@dataclass(frozen=True)
class Wish:
    """A constraint should gain the types in `added`. Its schemas allow those in `allowed`."""

    added: frozenset[str]
    allowed: frozenset[str]


def constraints_of(provider: Provider) -> list[Constraint]:
    """Every constraint that could be read, also those of kernels that this build leaves out."""
    if provider.symbols not in _CONSTRAINTS:
        _CONSTRAINTS.clear()
        _CONSTRAINTS[provider.symbols] = _read_constraints(provider)
    return _CONSTRAINTS[provider.symbols]


_CONSTRAINTS: dict[Symbols, list[Constraint]] = {}
"""Every change of a patch asks for the same provider's constraints, so the last answer is kept."""


def _read_constraints(provider: Provider) -> list[Constraint]:
    builders: list[tuple[Identity | None, object, frozenset[Setting], Mention | None]] = [
        (call.value.identity, call.value, settings, None)
        for settings, outcome in provider.functions.outcomes.items()
        for call in outcome.built
        if isinstance(call.value, Builder)
    ]
    provider.symbols.start_again()
    for one in (one for one in provider.mentions if one.role is Role.DEFINITION):
        builder = Scope(provider.symbols, one.unit).attempt(nest(located(one.argument("builder"))))
        builders.append(((one.domain, one.op, one.since, one.until), builder, frozenset(), one))
    return [
        Constraint(identity, name, types, settings, definition)
        for identity, builder, settings, definition in builders
        if identity and isinstance(builder, Builder)
        for name, types in builder.types.items()
        if isinstance(types, Types)
    ]


@dataclass
class ListEditor:
    """`gates` has the setting under which a type is added, for each type that an option decides about."""

    provider: Provider
    constraints: Sequence[Constraint]
    wish: Callable[[Constraint], Wish]
    gates: Mapping[str, Setting]
    templates: Templates

    def edits(self, op: str) -> Iterator[Edit]:
        users: dict[Piece, list[tuple[Constraint, Written]]] = defaultdict(list)
        for constraint in self.constraints:
            for origin in constraint.types.origins:
                if piece := extent(origin.items):
                    users[piece].append((constraint, origin))
        wanting = [one for one in self.constraints if one.op == op and self.wish(one).added and not one.is_per_type]
        own: dict[Piece, None] = {}
        shared: dict[Span, list[tuple[Constraint, Piece]]] = defaultdict(list)
        for constraint in wanting:
            pieces = [
                extent(origin.items) for origin in constraint.types.origins if self._may_replace(constraint, origin)
            ]
            if piece := next((one for one in pieces if one and all(user.op == op for user, _ in users[one])), None):
                own[piece] = None
            elif constraint.definition and pieces and pieces[-1]:
                shared[constraint.definition.span].append((constraint, pieces[-1]))
            else:
                place = constraint.definition or extent(constraint.types.origins[-1].items)
                message = f"the list of `{constraint.name}` is shared with other operators, or a macro puts it together"
                raise UneditableError(place.span if place else None, message)
        known = list(dict.fromkeys(piece.text for piece in users if re.fullmatch(r"\w+\([^()]*\)", piece.text)))
        for piece in own:
            text = self._wider(piece, users[piece], known)
            is_in_macro = users[piece][0][0].definition is not None
            yield Edit.replacing(piece.span, text) if is_in_macro else piece.replaced(text)
            yield from self._helper(piece, text)
        for found in shared.values():
            yield from self._written_out(found, known)

    def _may_replace(self, constraint: Constraint, origin: Written) -> bool:
        """A new list has no address, and does not fit a variable for one type. A static one would ignore an option."""
        piece = extent(origin.items)
        is_static = piece and "static" in piece.source.code[line_start(piece.source.text, piece.start) : piece.start]
        is_last = origin is constraint.types.origins[-1]
        return (
            "&" not in origin.items and (is_last or not constraint.types.is_single) and not (is_static and self.gates)
        )

    def _wider(self, piece: Piece, users: Sequence[tuple[Constraint, Written]], known: Sequence[str]) -> str:
        """An expression that gives each user its old types and the added ones."""
        added = frozenset().union(*(self.wish(user).added for user, _ in users))
        allowed = frozenset().union(*(self.wish(user).allowed for user, _ in users))

        def fits(text: str) -> bool:
            for user, origin in users:
                scope, items = trial(origin.scope, text)
                value = scope.attempt(items)
                wanted = user.types | {
                    one for one in added if one not in self.gates or self.gates[one] in user.settings
                }
                if not isinstance(value, Types) or value.is_single or (value ^ wanted) & self.wish(user).allowed:
                    return False
            return True

        first, origin = users[0]
        text = next(filter(fits, self._candidates(piece, origin, known)), None)
        if not text and (spelled := self._spelled((first.types | added) & allowed)) and fits(spelled):
            text = spelled
        text = text or self._with_helper(piece, origin, added)
        before = piece.source.code[: piece.start].rstrip()[-1:]
        if isinstance(origin.items[0], Group) and origin.items[0].bracket == "{" and before not in "=,(":
            return f"{{{text}}}"
        return f"({text})" if "," in text.partition("(")[0] and _is_macro_argument(piece, first) else text

    def _candidates(self, piece: Piece, origin: Written, known: Sequence[str]) -> Iterator[str]:
        """The lists that can be named here: earlier variables, this call with a switch flipped, and shared lists."""
        scope = origin.scope
        for name, value in scope.local.items():
            made = isinstance(value, Types) and value.origins and extent(value.origins[-1].items)
            if made and made.source is piece.source and made.end < piece.start:
                yield name
        switches = [name for name, _ in self.provider.functions.switches.variables if name in scope.local]
        for call in (piece.text, *known):
            if not (found := re.fullmatch(r"(\w+)\(.*\)", call)):
                continue
            try:
                home = scope.symbols.find(scope.unit, "", found[1]).unit
            except UnresolvedError:
                continue
            if call == piece.text or home.source.path in scope.unit.includes:
                yield call
                for flag in re.finditer(r"\bfalse\b", call):
                    yield from (call[: flag.start()] + other + call[flag.end() :] for other in ("true", *switches))

    def _spelled(self, types: frozenset[str]) -> str | None:
        names = [one.cpp for one in dtypes.ALL if one.tensor in types and one.cpp]
        is_whole = len(names) == len(types) <= _MAX_SPELLED
        return self.templates.render("cpp/type_list.j2", types=names) if is_whole else None

    def _with_helper(self, piece: Piece, origin: Written, added: frozenset[str]) -> str:
        text = piece.text
        if (types := as_types(origin.scope.attempt(origin.items))) is None or types.is_single:
            raise UneditableError(piece.span, "this is not a list that a type can be added to")
        for one in (one for one in dtypes.ALL if one.tensor in added):
            switch = self._switch(piece, origin, self.gates[one.tensor][0]) if one.tensor in self.gates else None
            text = self.templates.render("cpp/with_type.j2", helper=HELPER, list=text, type=one.cpp, switch=switch)
        return text

    def _switch(self, piece: Piece, origin: Written, key: str) -> str:
        for name in origin.scope.local:
            if self.provider.functions.switches.key_of(name) == key:
                return name
        raise UneditableError(piece.span, f"the value of the option {key} is not at hand here")

    def _helper(self, piece: Piece, text: str) -> Iterator[CodeEdit]:
        source = piece.source
        if HELPER not in text or re.search(rf"\b{HELPER}\(std::vector<MLDataType>", source.code):
            return
        opened = _NAMESPACES.search(source.code, 0, piece.start)
        if not opened or HELPER in source.code or not file_of(source, self.provider):
            raise UneditableError(piece.span, f"no place was found in this file to define {HELPER}")
        position = line_end(source.text, opened.end() - 1)
        definition = self.templates.render("cpp/with_type_helper.j2", helper=HELPER)
        yield CodeEdit(source.path, position, position, f"\n\n{definition}")

    def _written_out(self, found: Sequence[tuple[Constraint, Piece]], known: Sequence[str]) -> Iterator[Edit]:
        """The list is in a wrapper that other operators use too, so this use of the wrapper is replaced by its body."""
        definition = found[0][0].definition
        assert definition
        call, site = list(definition.call.chain())[-1], definition.site
        macro = call.macro
        inside = macro and all(
            piece.source is macro.source and macro.start < piece.start < macro.end for _, piece in found
        )
        if not macro or not inside or any("#" in token.text for token in macro.body) or "__VA_ARGS__" in macro.words:
            raise UneditableError(definition.span, "its list is in a macro that other operators use too")
        edits = []
        for piece in dict.fromkeys(piece for _, piece in found):
            users = [(constraint, constraint.types.origins[-1]) for constraint, own in found if own == piece]
            edits.append(Edit.replacing(piece.span, text := self._wider(piece, users, known)))
            yield from self._helper(Piece(site.source, site.start, site.end), text)
        given = [site.source.text[one[0].start : one[-1].end] if one else "" for one in call.arguments]
        arguments = dict(zip(macro.parameters or (), given, strict=False))
        start, end = macro.body[0].start, macro.body[-1].end
        body = without_backslashes(apply(macro.source.text[start:end], edits, start))
        body = re.sub(r'"[^"]*"|\w+', lambda word: arguments.get(word[0], word[0]), body)
        body = body.replace(
            f"\n{indentation(macro.source.text, start)}", f"\n{indentation(site.source.text, site.start)}"
        )
        yield Edit.replacing(
            definition.span, body.removesuffix(";") if site.source.text.startswith(";", site.end) else body
        )


def _is_macro_argument(piece: Piece, constraint: Constraint) -> bool:
    """The preprocessor would split such an argument at a comma between angle brackets."""
    calls = constraint.definition.call.chain() if constraint.definition else ()
    is_argument = any(one and one[0].start == piece.start for call in calls for one in call.arguments)
    callee = re.search(r"(\w+)\s*\([^()]*$", piece.source.code[max(0, piece.start - 300) : piece.start])
    return is_argument or bool(callee and callee[1].isupper())
