"""Finds a provider's options in its source, and the C++ variables that hold those which are on or off."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from opgap.cpp.preprocessor import Unit
from opgap.registry.checkout.symbols import UnresolvedError
from opgap.registry.model import Option, Setting

_KEY = re.compile(r'\b(\w+)\s*(?:\[\]\s*)?[={]\s*"ep\.(\w+)executionprovider\.(\w+)"')
_OFF_AND_ON = ("0", "1")


@dataclass(frozen=True)
class Switches:
    options: tuple[Option, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    """This pairs the name of each switch's variable, such as `enable_int64`, with its key."""
    computed: frozenset[str] = frozenset()
    """The provider works these members out in a way that is not understood."""

    def key_of(self, variable: str) -> str | None:
        """A member has an underscore at its end."""
        return dict(self.variables).get(variable.removesuffix("_"))

    def values(self, settings: Iterable[Setting]) -> dict[str, object]:
        """The value of each variable and member. A switch that has no setting is unknown."""
        given = dict(settings)
        values: dict[str, object] = {}
        for name, key in self.variables:
            unknown = UnresolvedError(f"the value of the option {key} is not known here")
            values[name] = given[key] == "1" if key in given else unknown
            values[f"{name}_"] = unknown if name in self.computed else values[name]
        return values


def read_switches(provider: str, files: Sequence[Unit]) -> Switches:
    """Upstream spells a key as `kEnableInt64 = "ep.webgpuexecutionprovider.enableInt64"`, and a value likewise."""
    options: dict[str, Option] = {}
    variables: dict[str, str] = {}
    for file in (file for file in files if "executionprovider." in file.source.text):
        for constant, owner, key in _KEY.findall(file.code):
            if owner != provider.replace("_", ""):
                continue
            values = tuple(sorted(set(re.findall(rf'\b{constant}_\w+\s*=\s*"([^"]*)"', file.code))))
            name = _variable(constant, key, files)
            defaults = _search(rf"\bbool\s+{name}\s*[{{=]\s*(true|false)\s*\}}?\s*;", name, files)
            if values == _OFF_AND_ON or (not values and _search(rf"\bbool\s+({name})_?\b", name, files)):
                variables[name] = key
                options[key] = Option(provider, key, _OFF_AND_ON, "1" if defaults == {"true"} else "0")
            else:
                options[key] = Option(provider, key, values)
    return _with_implications(options, variables, files)


def undeclared(provider: str, names: Iterable[str]) -> Switches:
    """A provider that spells no keys has a switch for each variable such as `enable_int64`, named as upstream would."""
    variables = {name: re.sub(r"_(.)", lambda letter: letter[1].upper(), name) for name in sorted(names)}
    options = (Option(provider, key, _OFF_AND_ON, "0") for key in variables.values())
    return Switches(tuple(options), tuple(variables.items()))


def _variable(constant: str, key: str, files: Sequence[Unit]) -> str:
    """The field that the provider's factory sets, or else the key in snake case."""
    assigned = _search(
        rf"==\s*(?:\w+::)*{constant}_ON\s*\)\s*\{{?\s*(?:\w+(?:\.|->))*(\w+)\s*=\s*true", constant, files
    )
    return (
        assigned.pop().removesuffix("_") if len(assigned) == 1 else re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", key).lower()
    )


def _search(pattern: str, word: str, files: Sequence[Unit]) -> set[str]:
    return {found for file in files if word in file.source.text for found in re.findall(pattern, file.code)}


def _with_implications(options: dict[str, Option], variables: Mapping[str, str], files: Sequence[Unit]) -> Switches:
    """A constructor with `enable_int64_{config.enable_graph_capture || config.enable_int64}` lets one imply another."""
    computed = set()
    for name, key in variables.items():
        for initializer in _search(rf"[:,]\s*{name}_\s*[{{(]([^;{{}}]{{1,400}}?)[}})]\s*[,{{]", f"{name}_", files):
            terms = [re.sub(r"^\w+(?:\.|->)", "", term.strip()).removesuffix("_") for term in initializer.split("||")]
            if name not in terms or not variables.keys() >= set(terms):
                computed.add(name)
                continue
            for other in (variables[term] for term in terms if term != name):
                options[other] = replace(options[other], implies=tuple(sorted({*options[other].implies, key})))
    return Switches(tuple(options.values()), tuple(variables.items()), frozenset(computed))
