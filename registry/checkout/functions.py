"""Runs the functions that fill a provider's registry, once for each setting of the options that they read."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from opgap.cpp.macros import Expander
from opgap.cpp.preprocessor import Unit
from opgap.cpp.syntax import (
    Group,
    Items,
    Word,
    arguments_of,
    first_statement,
    located,
    nest,
    split,
    statement_at,
    words_in,
)
from opgap.registry.checkout import conventions
from opgap.registry.checkout.callers import Callers, Defined, Place, register_calls
from opgap.registry.checkout.conversions import split_declarator
from opgap.registry.checkout.evaluator import Scope
from opgap.registry.checkout.expressions import Registered, Run
from opgap.registry.checkout.switches import Switches, read_switches, undeclared
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.registry.checkout.values import Builder, Entries
from opgap.registry.model import Setting
from opgap.registry.options import settings_of, with_values

MAX_SWITCHES = 4
"""Each switch that decides about kernels doubles the work. What hangs on a further one is unresolved."""
_TOO_DEEP = "the function is too long or too deep to follow"
_SWITCH_NAME = re.compile(r"\b(enable_\w*[^\W_])_?\b")


@dataclass
class Outcome:
    """This is what the functions register in one setting."""

    built: list[Registered] = field(default_factory=list)
    """The value of each is a Builder that names its kernel."""
    classes: set[tuple[str, ...]] = field(default_factory=set)
    """These are the table entries that were reached."""
    unread: dict[Place, object] = field(default_factory=dict)
    """These calls of `Register` were not followed. Each has its error, or a value that names no kernel."""


@dataclass(frozen=True)
class Functions:
    switches: Switches = field(default_factory=Switches)
    outcomes: Mapping[frozenset[Setting], Outcome] = field(default_factory=lambda: {frozenset(): Outcome()})
    """The settings have only the switches that the functions read. The default one comes first."""
    have_run: bool = False


def run_functions(provider: str, files: Sequence[Unit], symbols: Symbols) -> Functions:
    """A provider with no options, and with no `Register` outside a table's loop, needs no evaluation."""
    switches = read_switches(provider, files)
    in_tables, others = register_calls(files)
    if not others and not switches.variables:
        return Functions(switches)
    callers = Callers.of([*in_tables, *others], files)
    roots = callers.roots()
    if is_undeclared := not switches.options:
        switches = undeclared(provider, {name for root in roots for name in _switch_names(root, callers)})
    runner = _Runner(symbols, callers, switches, roots)
    keys: list[str] = []
    while True:
        outcomes = {settings: runner.outcome(settings) for settings in _settings(switches, provider, keys)}
        if not (new := sorted(runner.keys_read.difference(keys))[: MAX_SWITCHES - len(keys)]):
            break
        keys += new
    first = next(iter(outcomes.values()))
    first.unread |= dict.fromkeys((*(one for one in others if not one.function), *runner.never_entered()))
    for call in in_tables:
        # A table whose loop is not understood counts as it stands, unless an option decides about that loop.
        if all(call in outcome.unread for outcome in outcomes.values()):
            for outcome in outcomes.values():
                del outcome.unread[call]
    if is_undeclared:
        switches = undeclared(provider, (name for name, key in switches.variables if key in runner.keys_read))
    return Functions(switches, outcomes, have_run=True)


def _switch_names(root: Defined, callers: Callers) -> list[str]:
    """A root's parameters may be switches, and so may the members that it or its callers read."""
    around = [root, *filter(None, (use.function for use in callers.uses[root]))]
    return [name for function in around for name in _SWITCH_NAME.findall(function.code)]


def _settings(switches: Switches, provider: str, keys: Sequence[str]) -> list[frozenset[Setting]]:
    """The combinations of these switches that a session can have, with the default one first."""
    choices = [{}, *(dict(zip(keys, values, strict=True)) for values in product("01", repeat=len(keys)))]
    whole = (settings_of(with_values(switches.options, choice), provider) for choice in choices)
    return list(dict.fromkeys(frozenset(one for one in settings if one[0] in keys) for settings in whole))


@dataclass
class _Runner:
    symbols: Symbols
    callers: Callers
    switches: Switches
    roots: Sequence[Defined]
    keys_read: set[str] = field(default_factory=set)
    _entered: set[str] = field(default_factory=set)
    _parsed: dict[Defined, tuple[list[Items], Items] | None] = field(default_factory=dict)

    def outcome(self, settings: frozenset[Setting]) -> Outcome:
        self.symbols.start_again()
        outcome = Outcome()
        names = {function.name for function in self.callers.callees} - {""}
        for root in self.roots:
            run = Run(self.switches.values(settings), names)
            if not self._run_root(root, run):
                outcome.unread |= dict.fromkeys(self._calls_below(root), UnresolvedError(_TOO_DEEP))
            self.keys_read.update(filter(None, map(self.switches.key_of, run.switches_read)))
            self._entered |= run.entered
            earlier = {(_place_of(one.word), *_key(one)) for one in outcome.built}
            unread: dict[str | tuple[str, int], object] = {}
            for one in run.registered:
                if isinstance(one.value, Entries):
                    outcome.classes |= one.value.classes
                elif not isinstance(one.value, Builder) or not one.value.identity:
                    unread.setdefault(_place_of(one.word) if one.word == "Register" else one.word, one.value)
                elif (_place_of(one.word), *_key(one)) not in earlier:  # Two roots fill two registries.
                    outcome.built.append(one)
            outcome.unread = dict(self._unread_calls(root, unread)) | outcome.unread
        return outcome

    def never_entered(self) -> Iterator[Place]:
        """A function whose address is taken may have been called in a way that was not seen."""
        for function in self.callers.callees:
            is_unseen = function not in self.roots and function.name not in self._entered
            if is_unseen and self.callers.is_passed_around(function):
                yield from self._calls_below(function)

    def _calls_below(self, function: Defined) -> list[Place]:
        return [call for one in self.callers.below(function) for call in self.callers.calls.get(one, ())]

    def _unread_calls(
        self, root: Defined, unread: Mapping[str | tuple[str, int], object]
    ) -> Iterator[tuple[Place, object]]:
        """The calls of `Register` that are meant by the name of a function, or by the place of that word."""
        calls = {(call.file.source.path, call.offset): call for call in self._calls_below(root)}
        in_macros = [call for call in calls.values() if not call.file.code.startswith("Register", call.offset)]
        for key, value in unread.items():
            if isinstance(key, str):
                named = (function for function in self.callers.below(root) if function.name == key)
                yield from ((call, value) for function in named for call in self._calls_below(function))
            elif key in calls:
                yield calls[key], value
            else:  # A word from a macro has the place of its `#define`.
                yield from ((call, value) for call in in_macros)

    def _run_root(self, root: Defined, run: Run) -> bool:
        try:
            if not (parsed := self._parse(root)):
                return False
            parameters, body = parsed
            given = self._arguments(root, parameters, run)
            Scope(self.symbols, root.file, ChainMap(given), run).result_of(body)
        except (UnresolvedError, RecursionError):
            return False
        return True

    def _parse(self, function: Defined) -> tuple[list[Items], Items] | None:
        if function not in self._parsed:
            file = function.file
            tokens = Expander(file.macros, conventions.is_kept_in_function).expand(
                statement_at(file, function.function.start)
            )
            match nest(located(tokens)):
                case (Group("(", parameters), *_, Group("{", body)):
                    self._parsed[function] = split(parameters), body
                case _:
                    self._parsed[function] = None
        return self._parsed[function]

    def _arguments(self, root: Defined, parameters: Sequence[Items], run: Run) -> dict[str, object]:
        """A switch has the value that the root's callers give it in this setting, if they agree."""
        calls = []
        if any("bool" in parameter for parameter in parameters):
            for caller in dict.fromkeys(filter(None, (use.function for use in self.callers.uses[root]))):
                own, body = self._parse(caller) or ([], ())
                probe = Run(run.switches, switches_read=run.switches_read)
                scope = Scope(self.symbols, caller.file, ChainMap(self._by_name(own, probe, None)), probe)
                calls += [(scope, arguments) for arguments in _reached_calls(scope, body, root.name)[0]]
        given = self._by_name(parameters, run, None if calls else False)
        for index, parameter in enumerate(parameters if calls else ()):
            declared, *default = split(parameter, "=") or [parameter]
            if "bool" in declared:
                values = [scope.attempt([*passed[index:], *default, ()][0]) for scope, passed in calls]
                if all(isinstance(value, bool) and value == values[0] for value in values):
                    given[split_declarator(declared)[1]] = values[0]
                else:
                    given[split_declarator(declared)[1]] = UnresolvedError(f"the value of {declared[-1]} is not known")
        return given

    def _by_name(self, parameters: Sequence[Items], run: Run, other_switch: bool | None) -> dict[str, object]:
        """A parameter that is named like a switch has its value."""
        given: dict[str, object] = {}
        for declared in (part for parameter in parameters for part in split(parameter, "=")[:1]):
            name = split_declarator(declared)[1]
            if "bool" in declared and name in run.switches:
                run.switches_read.add(name)
                given[name] = run.switches[name]
            elif "bool" in declared and other_switch is not None:
                given[name] = other_switch
            else:
                given[name] = UnresolvedError(f"{name} is a parameter")
        return given


def _place_of(word: str) -> tuple[str, int]:
    return (word.token.source.path, word.token.start) if isinstance(word, Word) else ("", 0)


def _key(registered: Registered) -> tuple[object, ...]:
    assert isinstance(registered.value, Builder)
    return registered.value.identity, frozenset(registered.value.types.items())


def _reached_calls(scope: Scope, body: Items, name: str) -> tuple[list[list[Items]], bool]:
    """The arguments of each call of `name` that a block may reach, and whether the block is sure to return.

    This looks only at conditions, so that the locks and caches around a registry do not matter.
    """
    calls: list[list[Items]] = []
    while body:
        scope.symbols.spend(len(body))
        statement, body = first_statement(body)
        match statement:
            case ("if", *_, Group("(", condition), Group("{", chosen), "else", Group("{", other)):
                test = scope.attempt(condition)
                blocks = [chosen if test else other] if isinstance(test, int) else [chosen, other]
            case (Group("{", block),):
                blocks = [block]
            case ("const", "bool" | "auto", str(variable), "=", *value) if name not in words_in(statement):
                scope.local[variable] = scope.attempt(tuple(value))
                continue
            case _:
                calls += (split(arguments) for arguments in arguments_of(name, statement))
                if statement[:1] == ("return",):
                    return calls, True
                if name not in words_in(statement):
                    scope.forget(statement, UnresolvedError("the caller may change it"))
                continue
        results = [_reached_calls(scope, block, name) for block in blocks]
        calls += [call for found, _ in results for call in found]
        if all(returns for _, returns in results):
            return calls, True
    return calls, False
