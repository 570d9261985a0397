"""Expands macros, and records the chain of calls behind the output."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from opgap.cpp.source import Source, SourceError, Token, blank_comments, spell
from opgap.spans import Span

MAX_NESTING = 100
MAX_EXPANSION = 1_000_000
"""One file may produce this many tokens. The largest file of ONNX Runtime needs less than a tenth of it."""


class LimitError(SourceError):
    """The input is past a stated limit. Unlike other errors, this one is not excused inside a disabled `#if`."""


@dataclass
class Budget:
    """This limits the work for one file, which is counted in tokens."""

    spent: int = 0

    def spend(self, size: int, source: Source, offset: int) -> None:
        self.spent += size
        if self.spent > MAX_EXPANSION:
            raise LimitError(
                source.span(offset, offset), f"preprocessing exceeds the limit of {MAX_EXPANSION:,} tokens"
            )


@dataclass(frozen=True, eq=False)
class Macro:
    """Most macros are never used, so the text of a `#define` is parsed on demand."""

    name: str
    source: Source
    start: int
    """The directive starts here."""
    name_end: int
    end: int

    @cached_property
    def _tokens(self) -> list[Token]:
        return self.source.tokens(blank_comments(self.source.text[self.name_end : self.end]), self.name_end)

    @cached_property
    def _body_index(self) -> int:
        if not self.source.text.startswith("(", self.name_end):
            return 0
        return split_arguments(self._tokens, 0)[1]

    @cached_property
    def parameters(self) -> list[str] | None:
        """This is None for an object-like macro. A variadic one ends with `__VA_ARGS__`."""
        if not self._body_index:
            return None
        names = [token.text for token in self._tokens[1 : self._body_index - 1] if token.text != ","]
        return ["__VA_ARGS__" if name == "..." else name for name in names if name != self._variadic_name]

    @cached_property
    def _variadic_name(self) -> str | None:
        """This is `rest` in the GNU form `F(first, rest...)`."""
        match [token.text for token in self._tokens[: self._body_index]][-3:]:
            case [name, "...", _] if name.isidentifier():
                return name
        return None

    @cached_property
    def body(self) -> list[Token]:
        tokens = self._tokens[self._body_index :]
        return [token._replace(text="__VA_ARGS__") if token.text == self._variadic_name else token for token in tokens]

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.source.text[self.name_end : self.end]))


@dataclass(frozen=True, eq=False, slots=True)
class Call:
    """A call is one use of a macro. `parent` is the call whose body made it, or None if it is in plain code."""

    name: Token
    arguments: Sequence[Sequence[Token]]
    last: Token
    macro: Macro | None
    """This is None for a call that was kept unexpanded."""
    parent: "Call | None"

    @property
    def span(self) -> Span:
        """The call is written here, which may be inside a `#define`."""
        last = self.last if self.last.source is self.name.source and self.last.start >= self.name.start else self.name
        return self.name.source.span(self.name.start, last.end)

    def chain(self) -> Iterator["Call"]:
        """Yield this call, then each one around it."""
        call: Call | None = self
        while call:
            yield call
            call = call.parent


def split_arguments(tokens: Sequence[Token], opening: int) -> tuple[list[list[Token]], int]:
    """Return the arguments in the parentheses that open at `opening`, and the index after the closing one."""
    arguments: list[list[Token]] = [[]]
    depth = 0
    for index in range(opening + 1, len(tokens)):
        token = tokens[index]
        text = token.text
        if text == "(":
            depth += 1
        elif text == ")":
            if not depth:
                return arguments, index + 1
            depth -= 1
        elif text == "," and not depth:
            arguments.append([])
            continue
        arguments[-1].append(token)
    raise tokens[opening].source.error(tokens[opening].start, "this parenthesis is never closed")


def flatten(tokens: Sequence[Token]) -> list[str]:
    """Return the tokens' text, with kept calls written out."""
    words = []
    for token in tokens:
        words.append(token.text)
        if token.call:
            for index, argument in enumerate(token.call.arguments):
                words += ["," if index else "(", *flatten(argument)]
            words.append(")")
            Budget().spend(len(words), token.source, token.start)
    return words


class Expander:
    """This expands `macros`, except calls to names that `keep` accepts: each of those becomes one token."""

    def __init__(
        self,
        macros: Mapping[str, Macro],
        keep: Callable[[str], object] = lambda name: False,
        budget: Budget | None = None,
    ) -> None:
        self.macros = macros
        self.keep = keep
        self._budget = budget or Budget()

    def expand(
        self, tokens: Sequence[Token], parent: Call | None = None, active: frozenset[str] = frozenset(), depth: int = 0
    ) -> list[Token]:
        macros, keep = self.macros, self.keep
        output: list[Token] = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            index += 1
            if token.text not in macros and not keep(token.text):
                output.append(token)
                continue
            # The loop runs again when an expansion ends in a name whose arguments follow the call.
            while not token.inert:
                if token.text in active:
                    token = token._replace(inert=True)
                    break
                macro = None if keep(token.text) else macros[token.text]
                arguments: list[list[Token]] = []
                if macro is None or macro.parameters is not None:
                    if index == len(tokens) or tokens[index].text != "(":
                        break
                    arguments, index = split_arguments(tokens, index)
                self._spend(token, depth, (len(macro.body) if macro else 0) + sum(map(len, arguments)) // 2)
                if macro is None:
                    arguments = [self._prescan(argument, parent, active, depth) for argument in arguments]
                    call = Call(token, arguments, tokens[index - 1], None, parent)
                    token = Token(token.text, token.start, token.source, True, call)
                    break
                call = Call(token, arguments, tokens[index - 1], macro, parent)
                body = self._substitute(macro, call, active, depth)
                result = self.expand(body, call, active | {macro.name}, depth + 1)
                if not result or not (result[-1].text in macros or keep(result[-1].text)):
                    output += result
                    token = _CONSUMED
                    break
                output += result[:-1]
                token = result[-1]
            if token is not _CONSUMED:
                output.append(token)
        return output

    def _prescan(self, tokens: list[Token], parent: Call | None, active: frozenset[str], depth: int) -> list[Token]:
        """Expand an argument before it is substituted. Most arguments name no macro, and are not copied."""
        for token in tokens:
            if token.text in self.macros or self.keep(token.text):
                return self.expand(tokens, parent, active, depth + 1)
        return tokens

    def _spend(self, token: Token, depth: int, size: int) -> None:
        self._budget.spend(size + 8, token.source, token.start)
        if depth > MAX_NESTING:
            span = token.source.span(token.start, token.end)
            raise LimitError(span, f"the expansion of {token.text} nests deeper than {MAX_NESTING}")

    def _substitute(self, macro: Macro, call: Call, active: frozenset[str], depth: int) -> list[Token]:
        raw = _arguments_by_parameter(macro, call)
        expanded: dict[str, list[Token]] = {}
        body = macro.body
        output: list[Token] = []
        left_is_empty = False
        text = ""
        for index, token in enumerate(body):
            before, text = text, token.text
            if text not in raw and "#" not in text and before != "##":
                output.append(token)
                left_is_empty = False
                continue
            if text == "##" or (text == "#" and raw):
                continue
            if text not in raw:
                piece = [token]
            elif before == "#":
                quoted = spell(raw[text]).replace("\\", "\\\\").replace('"', '\\"')
                piece = [token._replace(text=f'"{quoted}"')]
                self._spend(token, depth, len(quoted))
            elif before == "##" or (index + 1 < len(body) and body[index + 1].text == "##"):
                piece = raw[text]
            else:
                if text not in expanded:
                    expanded[text] = self._prescan(raw[text], call.parent, active, depth)
                piece = expanded[text]
            self._budget.spend(len(piece), token.source, token.start)
            if before != "##" or left_is_empty or not output:
                output += piece
                left_is_empty = not piece
            elif output[-1].text == "," and text == "__VA_ARGS__":
                # The GNU form `, ##__VA_ARGS__` drops its comma when there is nothing to follow it.
                output[-1:] = [output[-1], *piece] if piece else []
            elif piece:
                pasted = Token(output[-1].text + piece[0].text, output[-1].start, output[-1].source)
                self._spend(token, depth, len(pasted.text) // 16)
                output[-1:] = [pasted, *piece[1:]]
        return output


_CONSUMED = Token("", 0, Source("", ""), inert=True)


def _arguments_by_parameter(macro: Macro, call: Call) -> dict[str, list[Token]]:
    parameters = macro.parameters or []
    arguments = [list(argument) for argument in call.arguments]
    if parameters[-1:] == ["__VA_ARGS__"]:
        fixed = len(parameters) - 1
        comma = call.last._replace(text=",")
        arguments[fixed:] = [[token for argument in arguments[fixed:] for token in (comma, *argument)][1:]]
    if len(arguments) != len(parameters) and (parameters or arguments != [[]]):
        message = f"{macro.name} takes {len(parameters)} arguments, not {len(call.arguments)}"
        raise SourceError(call.span, message)
    return dict(zip(parameters, arguments, strict=False))
