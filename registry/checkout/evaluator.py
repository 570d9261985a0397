"""Runs the statements of the C++ functions that build kernels. What is not understood is unresolved, never guessed."""

from collections.abc import Iterator
from typing import NamedTuple

from opgap.cpp.syntax import Group, Items, first_statement, split, words_in
from opgap.registry.checkout import conventions
from opgap.registry.checkout.conversions import convert, split_declarator
from opgap.registry.checkout.expressions import Expressions, is_reference
from opgap.registry.checkout.symbols import UnresolvedError
from opgap.registry.checkout.typelists import unresolved
from opgap.registry.checkout.values import (
    SUCCESS,
    Aggregate,
    Builder,
    Callee,
    Maybe,
    Struct,
    Types,
    Written,
    elements,
    is_changeable,
)

_MAX_TURNS = 1000
_LOOPS = ("for", "while", "do", "switch")


class _Jump(NamedTuple):
    """A `return`, a `break` or a `continue` has run."""

    keyword: str
    value: object = SUCCESS


_Flow = _Jump | UnresolvedError | None
"""An error says that the statement may have jumped. None says that the next statement follows."""


class Scope(Expressions):
    def result_of(self, body: Items) -> object:
        flow = self._run(body)
        return flow.value if isinstance(flow, _Jump) else flow or SUCCESS

    def _run(self, items: Items) -> _Flow:
        block = self.block()
        while items:
            self.symbols.spend(len(items))
            statement, items = first_statement(items)
            flow = block._execute(statement) if statement else None
            if isinstance(flow, UnresolvedError):
                block.forget(items, flow)  # The block may go on.
            if flow is not None:
                return flow
        return None

    def _execute(self, statement: Items) -> _Flow:
        match statement:
            case ("if", *_, Group("(", condition), Group("{", chosen), "else", Group("{", other)):
                *start, condition = split(condition, ";") or [()]
                block = self.block()
                for one in start:
                    block._execute(one)
                test = block.attempt(condition, ("bool",))
                return block._run(chosen if test else other) if isinstance(test, int) else block._skip(statement[-3:])
            case (Group("{", body),) | ("do", Group("{", body), "while", Group("(", ("0" | "false",))):
                flow = self._run(body)
                return _after_loop(flow, body) if statement[0] == "do" else flow
            case ("for", Group("(", head), Group("{", body)):
                return self._loop(head, body)
            case ("for" | "while" | "switch" | "do" | "try" | "goto", *_):
                return self._skip(statement)
            case ("break" | "continue" as keyword,):
                return _Jump(keyword)
        self.run.statements.append(Written(statement, self))
        try:
            return self._simple(statement)
        finally:
            self.run.statements.pop()

    def _simple(self, statement: Items) -> _Flow:
        match statement:
            case ("return", *value):
                return _Jump("return", self.attempt(tuple(value)) if value else SUCCESS)
            case ("using", str(name), "=", *aliased):
                self.local[name] = self.attempt((*aliased, Group("{", ())))
            case ("struct", str(name), Group("{", members)):
                self.local[name] = Struct(members)
            case (str(name), "=", *value) if name in self.local:
                declared = ("optional", Group("<", ())) if isinstance(self.local[name], Maybe) else ("auto",)
                self.assign(name, self.attempt(tuple(value), declared))
            case (Group("(", ("void",)), *value):
                self._effects(tuple(value))
            case _ if "=" in statement and _is_declarator(declarator := statement[: statement.index("=")]):
                self._declare(declarator, statement[len(declarator) + 1 :])
            case (*_, "KernelDefBuilder", str(name)) | (*_, "KernelDefBuilder", str(name), Group("{", ())):
                self.local[name] = Builder()
            case (*declarator, Group("{") as value) if _is_declarator(tuple(declarator)):
                self._declare(tuple(declarator), (value,))
            case (*kind, Group("<") as arguments, str(name), Group("(", inner)) if inner:
                self.local[name] = self.attempt((*kind[-1:], arguments, Group("(", inner)))
            case (*_, Group("<"), str()):
                self._declare(statement, (Group("{", ()),))
            case (*_, "KernelCreateInfo", str(name), Group("(", inner)):
                self.local[name] = self.attempt((Group("{", inner),))
            case _ if "=" in statement and self._registers(statement):
                self.forget(target := statement[: statement.index("=") + 1], unresolved(statement))
                self._effects(statement[len(target) :])
            case (str(name), "." | "->" | Group("("), *_) if name in self.local:
                self.attempt(statement)
            case _ if self._registers(statement):
                self._effects(statement)
            case (*_, str(), Group("(", arguments)) if self._has_number(arguments):
                self.attempt(statement)  # The function's parameters show whether it may change that number.
                return self._skip(statement)
            case _:
                return self._skip(statement)
        return None

    def _has_number(self, items: Items) -> bool:
        return any(isinstance(item, str) and isinstance(self.local.get(item), int) for item in items)

    def _registers(self, items: Items) -> bool:
        return any(
            word == "Register" or word in self.run.registering or isinstance(self.local.get(word), Callee)
            for word in words_in(items)
        )

    def _effects(self, expression: Items) -> None:
        """A macro such as ORT_RETURN_IF_ERROR runs its first argument, and a registration is taken to succeed."""
        match expression:
            case (str(name), Group("(", arguments)) if conventions.checks_status(name) and arguments:
                first, *others = split(arguments) or [()]
                self._effects(first)
                for other in others:
                    self.forget(other, unresolved(other))
            case _:
                self.attempt(expression)

    def _declare(self, declarator: Items, expression: Items) -> None:
        # A reference and the variable behind it change together, which values cannot follow.
        aliased = [word for word in words_in(expression) if is_changeable(self.local.get(word))]
        if is_reference(declarator) and "const" not in declarator and expression[:1] and expression[0] in self.local:
            aliased.append(str(expression[0]))
        is_part = "const" in declarator and len(expression) > 1 and expression[0] in aliased
        if is_reference(declarator) and not is_part:
            for word in aliased:
                if not isinstance(self.local[word], Callee):
                    self.assign(word, unresolved(expression))
        kind, name = split_declarator(declarator)
        match kind, expression:
            case (*_, "int" | "bool"), (Group("{", inner),) if inner:
                expression = inner
        value = self.attempt(expression, kind)
        # A static variable keeps its first value, but each instance of a template has its own.
        is_static = "static" in kind and isinstance(value, Types | int | str) and value != Types()
        if is_static and self.run.statics.setdefault(id(declarator[-1]), value) != value:
            value = UnresolvedError(f"the static {name} is given different values")
        self._bind_names(declarator, value)

    def _bind_names(self, declarator: Items, value: object) -> None:
        match declarator:
            case (*_, "auto" | "&" | "&&", Group("[", listed)):
                names = [str(name) for name in listed if name != ","]
                fits = isinstance(value, Aggregate) and value.names and len(value.items) == len(names)
                parts = value.items if isinstance(value, Aggregate) and fits else [unresolved(declarator)] * len(names)
                self.local.update(zip(names, parts, strict=True))
            case _:
                self.local[split_declarator(declarator)[1]] = value

    def _loop(self, head: Items, body: Items) -> _Flow:
        block = self.block()
        try:
            for _ in block._counted_turns(head, body) if ";" in head else block._range_turns(head, body):
                flow = block._run(body)
                if isinstance(flow, UnresolvedError):
                    raise flow
                if flow and flow.keyword != "continue":
                    return _after_loop(flow, body)
        except UnresolvedError as error:
            block.forget((*head, Group("{", body)), error)
            return error if "return" in words_in(body) else None
        return None

    def _range_turns(self, head: Items, body: Items) -> Iterator[None]:
        if len(parts := split(head, ":")) != 2:
            raise unresolved(head)
        declarator, expression = parts
        if isinstance(value := self.attempt(expression), UnresolvedError):
            raise value
        items = elements(value)
        # A list of types is kept as a set, so it is not known which of them come before a jump.
        if items is None or (isinstance(value, Types) and {"break", "return"} & set(words_in(body))):
            raise unresolved(expression)
        for item in items:
            self._bind_names(declarator, convert(item, declarator[:-1], self))
            before = dict(self.local.maps[0])
            yield
            if is_reference(declarator) and "const" not in declarator and before != self.local.maps[0]:
                self.forget(expression, UnresolvedError("a loop may change the list that it runs over"))

    def _counted_turns(self, head: Items, body: Items) -> Iterator[None]:
        match split(head, ";"):
            case [start, condition, ("+", "+", str(name)) | (str(name), "+", "+")]:
                self._execute(start)
            case _:
                raise unresolved(head)
        if name not in self.local:
            raise unresolved(head)
        for _ in range(_MAX_TURNS):
            if not self.number(condition):
                return
            yield
            self.assign(name, self.number((name,)) + 1)
        raise UnresolvedError(f"a loop takes more than the limit of {_MAX_TURNS:,} turns")

    def _skip(self, statement: Items) -> UnresolvedError | None:
        """Pass over a statement that is not understood. If it may jump, what follows it is unknown."""
        self.forget(statement, error := unresolved(statement))
        jumps = {"return", "goto"} if statement[0] in _LOOPS else {"return", "goto", "break", "continue"}
        if statement[0] == "switch":
            jumps.add("continue")
        return error if jumps.intersection(words_in(statement)) else None


def _after_loop(flow: _Flow, body: Items) -> _Flow:
    """Only a `return` goes beyond a loop."""
    if isinstance(flow, _Jump):
        return flow if flow.keyword == "return" else None
    return flow if "return" in words_in(body) else None


def _is_declarator(items: Items) -> bool:
    """Whether the items declare a variable: `const auto& name` does, and `a.name`, `*name` and `name[0]` do not."""
    match items:
        case (*_, "auto" | "&" | "&&", Group("[")) if "auto" in items:
            return True
        case (*start, Group("[")):
            return _is_declarator(tuple(start))
        case (first, *_, str(name)) if name.isidentifier():
            return first not in ("*", "struct", "else") and items[-2] not in (".", "->", "::", ",")
    return False
