"""Reads one provider: finds the mentions in its files, and joins the definitions to the table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from opgap.cpp.macros import LimitError, flatten
from opgap.cpp.preprocessor import Preprocessor, Site, Unit
from opgap.cpp.source import SourceError
from opgap.cpp.syntax import Word, nest, words_in
from opgap.registry.checkout import conventions, unread
from opgap.registry.checkout.callers import Defined, Place, switched_off
from opgap.registry.checkout.evaluator import Scope
from opgap.registry.checkout.expressions import Registered
from opgap.registry.checkout.functions import Functions, run_functions
from opgap.registry.checkout.mentions import Mention, Role, mentions_in
from opgap.registry.checkout.symbols import Symbols, UnresolvedError
from opgap.registry.checkout.values import Builder, Identity, Number
from opgap.registry.model import (
    ANY_CONSTRAINT,
    INT_MAX,
    MAX_KERNELS_PER_OPERATOR,
    Option,
    Registration,
    Setting,
    Unresolved,
    served_versions,
)
from opgap.registry.options import needs_of
from opgap.spans import Span
from opgap.tree import Tree

_MANY = 50
_LIKELY_TABLE = re.compile(rf"(?:^{conventions.PROVIDERS_FOLDER}/[^/]+/|provider|kernel|regist)[^/]*\.(?:cc|cpp)$")
_COMPARED_NAME = re.compile(r"\b[A-Za-z_]\w*(?=\s*[<>]|\s*[=!]=)")


class Contents(NamedTuple):
    """This is a provider's share of a registry. Its kernels are those of every setting of its options."""

    kernels: list[Registration]
    unresolved: list[Unresolved]
    options: tuple[Option, ...] = ()


@dataclass
class Provider:
    """What the source says of one provider, in this build and in the branches that this build skips."""

    name: str
    symbols: Symbols
    mentions: list[Mention] = field(default_factory=list)
    kernels: list[Registration] = field(default_factory=list)
    """The kernels that this build defines and lists, in one setting of the options. That is the default at first."""
    variants: list[Registration] = field(default_factory=list)
    """These are the kernels of every setting, each with the options that it needs."""
    functions: Functions = field(default_factory=Functions)
    calls: list[tuple[Registration, Registered]] = field(default_factory=list)
    """This pairs each variant that a function builds with the call of `Register` that adds it."""
    files: Sequence[Unit] = ()
    """These are the provider's own source files and headers."""
    unresolved: list[Unresolved] = field(default_factory=list)
    absent: list[unread.Absent] = field(default_factory=list)
    _builders: dict[tuple[object, ...], object] = field(default_factory=dict)

    @cached_property
    def _by_class(self) -> dict[tuple[str, Role], list[Mention]]:
        grouped = defaultdict(list)
        for mention in self.mentions:
            grouped[mention.class_name, mention.role].append(mention)
        return dict(grouped)

    @property
    def settings(self) -> list[frozenset[Setting]]:
        """The combinations of options that decide about kernels, with the default one first."""
        return list(self.functions.outcomes)

    def in_setting(self, settings: frozenset[Setting]) -> "Provider":
        kernels = [kernel for kernel in self.variants if kernel.needs <= settings]
        return self if kernels == self.kernels else replace(self, kernels=kernels)

    def named(self, class_name: str, role: Role) -> list[Mention]:
        return self._by_class.get((class_name, role), [])

    def enabled(self, class_name: str, role: Role) -> bool:
        return any(mention.site.enabled for mention in self.named(class_name, role))

    def entries(self, definition: Mention) -> list[Mention]:
        """The table entries that lead to a definition. Contrib code has a namespace of its own, so a name that is
        defined both there and in the core names two classes.
        """
        entries = self.named(definition.class_name, Role.ENTRY)
        definitions = self.named(definition.class_name, Role.DEFINITION)
        if len(definitions) == 1 or len({one.in_contrib for one in definitions}) == 1:
            return entries
        return [entry for entry in entries if entry.in_contrib == definition.in_contrib]

    def active(self, role: Role) -> list[Mention]:
        """The mentions that this build compiles."""
        return [mention for mention in self.mentions if mention.role is role and mention.site.enabled]

    @cached_property
    def undefined(self) -> list[Mention]:
        """Table entries for which this build has no definition."""
        return [entry for entry in self.active(Role.ENTRY) if not self.enabled(entry.class_name, Role.DEFINITION)]

    @property
    def is_generated(self) -> bool:
        """Most definitions are absent, as when a build translates them from another provider's sources."""
        return len(self.undefined) > max(len(self.variants), _MANY)

    @cached_property
    def tables(self) -> list[Unit]:
        """The files that list or declare kernels."""
        items = (one for one in self.mentions if one.role is not Role.DEFINITION and one.site.enabled)
        return list(dict.fromkeys(one.unit for one in items))

    @cached_property
    def contents(self) -> Contents:
        """Half of a kernel may be a whole one whose other half was not read."""
        found = [*self.unresolved]
        found += [Unresolved(self.name, part.message, part.span) for part in self.absent if part.may_hold_onnx]
        for entry in [] if self.is_generated else self.undefined:
            message = f"{entry.label} is in the table, and no definition of it was found"
            found.append(_unresolved_kernel(self.name, message, entry))
        unlisted = [one for one in self.active(Role.DEFINITION) if not self.named(one.class_name, Role.ENTRY)]
        for op in dict.fromkeys(one.op for one in unlisted):
            for span in filter(None, (unread.unread_use(table, op) for table in self.tables)):
                found.append(Unresolved(self.name, f"{op} is named here by a macro that was not found", span, (op,)))
        return Contents(self.variants, found, self.functions.switches.options)

    def builder(self, definition: Mention) -> object:
        words = flatten(definition.argument("builder"))
        key = (definition.unit, *words)
        if key not in self._builders:
            self._builders[key] = Scope(self.symbols, definition.unit).attempt(nest(words))
        return self._builders[key]

    def registration(self, definition: Mention) -> Registration:
        """The kernel that a definition makes, listed or not."""
        identity = definition.domain, definition.op, definition.since, definition.until
        return _registration(self.name, identity, self.builder(definition), definition.span)


def preprocessor_for(tree: Tree, flags: Mapping[str, str | None]) -> Preprocessor:
    defined = {name: value for name, value in {**conventions.DEFAULT_FLAGS, **flags}.items() if value is not None}
    return Preprocessor(tree, conventions.INCLUDE_DIRS, defined, conventions.is_kept, conventions.KEPT_HINT)


def provider_folders(tree: Tree) -> dict[str, str]:
    """The folders under core/providers that hold a kernel table, by provider name."""
    found = {}
    for name in tree.folders(conventions.PROVIDERS_FOLDER):
        paths = tree.walk(f"{conventions.PROVIDERS_FOLDER}/{name}")
        likely = [path for path in paths if _LIKELY_TABLE.search(path)]
        if any("BuildKernelCreateInfo<" in (tree.read(path) or "") for path in likely):
            found[name.lower()] = name
    return found


def read_provider(preprocessor: Preprocessor, folder: str) -> Provider:
    """Raises SourceError for a file that would not compile, such as one with an unbalanced `#if`."""
    tree = preprocessor.tree
    paths = [
        *tree.walk(f"{conventions.PROVIDERS_FOLDER}/{folder}"),
        *tree.walk(f"{conventions.CONTRIB_FOLDER}/{folder}"),
    ]
    # The training table lists a few kernels from the other folders, so it is read even in a build without training.
    training = tree.walk(f"{conventions.TRAINING_FOLDER}/{folder}")
    paths += [path for path in training if "ENABLE_TRAINING_OPS" in preprocessor.flags or path.endswith("_kernels.cc")]
    units = [preprocessor.unit(path, conventions.folder_guard(path)) for path in paths if _is_code(tree, path)]
    provider = Provider(folder.lower(), Symbols(preprocessor, units))
    for unit, site in _sites(units):
        found = list(mentions_in(site, unit, provider.symbols))
        provider.mentions += [mention for mention in found if isinstance(mention, Mention)]
        if site.enabled:
            errors = [error for error in found if isinstance(error, SourceError)]
            provider.unresolved += [Unresolved(provider.name, error.message, error.span) for error in errors]
        if found and site.guard:
            _check_guard(provider, site, found)
    _check_size(provider)
    provider.files = _own_files(units, folder)
    provider.functions = run_functions(provider.name, provider.files, provider.symbols)
    provider.symbols.start_again()
    unread_calls: dict[Defined | Place, dict[Place, object]] = defaultdict(dict)
    for outcome in provider.functions.outcomes.values():
        for call, value in outcome.unread.items():
            unread_calls[call.function or call].setdefault(call, value)
    doubted = {entry for calls in unread_calls.values() for entry in _note_unread_calls(provider, calls)}
    _join(provider, switched_off(units), doubted)
    _add_built(provider)
    provider.kernels = [kernel for kernel in provider.variants if kernel.needs <= provider.settings[0]]
    provider.absent = list(unread.absent_parts(provider.tables, units, folder))
    provider.unresolved = list(dict.fromkeys(provider.unresolved))
    return provider


def _own_files(units: Sequence[Unit], folder: str) -> list[Unit]:
    own = tuple(f"{top}/{folder}/" for top in (conventions.PROVIDERS_FOLDER, conventions.CONTRIB_FOLDER))
    headers = {path: header for unit in units for path, header in unit.includes.items() if path.startswith(own)}
    return [*units, *(header for path, header in headers.items() if path.endswith((".h", ".hpp")))]


def _is_code(tree: Tree, path: str) -> bool:
    """Whether a file is C++ code. The CUDA provider also embeds 200 MB of GPU binaries as arrays in `.cc` files."""
    if not path.endswith((".cc", ".cpp")):
        return False
    head = "" if path in tree.overlay else tree.head(path, 2**17)
    return len(head) < 2**17 or head.count("0x") < len(head) // 8


def _sites(units: Sequence[Unit]) -> Iterator[tuple[Unit, Site]]:
    seen = set()
    for unit in units:
        for file in (unit, *unit.includes.values()):
            if file.sites and file not in seen:
                seen.add(file)
                yield from ((file, site) for site in file.sites)


def _unresolved_kernel(provider: str, message: str, kernel: Mention | Registration) -> Unresolved:
    versions = served_versions(kernel.since, kernel.until)
    return Unresolved(provider, message, kernel.span, (kernel.op,), kernel.domain, versions)


def _unknown_in_guard(site: Site) -> list[str]:
    """An undefined name is 0 to the preprocessor, but one that is compared comes from a header that is not here."""
    return sorted(set(_COMPARED_NAME.findall(" ".join(site.guard))) - site.macros.keys()) if site.guard else []


def _check_guard(provider: Provider, site: Site, found: Sequence[Mention | SourceError]) -> None:
    for name in _unknown_in_guard(site):
        message = f"a registration depends on the value of {name}, taken as 0; set it with -D {name}=VALUE"
        span = site.source.span(site.start, site.end)
        ops = [mention.op for mention in found if isinstance(mention, Mention)]
        named = tuple(dict.fromkeys(ops)) if len(ops) == len(found) else ()
        provider.unresolved.append(Unresolved(provider.name, message, span, named))


def _check_size(provider: Provider) -> None:
    counts: Counter[tuple[str, str, Role]] = Counter()
    for mention in provider.mentions:
        counts[key := (mention.domain, mention.op, mention.role)] += 1
        if counts[key] > MAX_KERNELS_PER_OPERATOR:
            raise LimitError(
                mention.span, f"{mention.op} has more than the limit of {MAX_KERNELS_PER_OPERATOR} kernels"
            )


def _join(provider: Provider, uncalled: set[str], doubted: set[Mention]) -> None:
    def runs(entry: Mention) -> bool:
        """Whether this build reaches the entry. USE_CUDA_MINIMAL compiles the contrib table and never calls it."""
        function = uncalled and entry.site.source is entry.unit.source and entry.unit.function_at(entry.site.start)
        return entry.site.enabled and not (function and function.name in uncalled)

    definitions = provider.active(Role.DEFINITION)
    replaced = {one.class_name: one for one in definitions if conventions.PLUGIN_FOLDER in one.site.source.path}
    for definition in definitions:
        entries = list(filter(runs, provider.entries(definition)))
        if entries and replaced.get(definition.class_name, definition) is definition:
            kernel = provider.registration(definition)
            if _unknown_in_guard(definition.site) or all(
                one in doubted or _unknown_in_guard(one.site) for one in entries
            ):
                # This build may lack the kernel, so no node may count on it. The cause is reported already.
                provider.variants.append(replace(kernel, unresolved=kernel.unresolved | {ANY_CONSTRAINT}))
            else:
                for needs in _needs(provider, entries):
                    _add(provider, replace(kernel, needs=needs) if needs else kernel, provider.builder(definition))
    if provider.is_generated:
        message = f"{len(provider.undefined)} table entries have no definition; the build may generate their sources"
        ops = tuple(dict.fromkeys(entry.op for entry in provider.undefined))
        provider.unresolved.append(Unresolved(provider.name, message, provider.undefined[0].span, ops))


def _needs(provider: Provider, entries: Sequence[Mention]) -> list[frozenset[Setting]]:
    """A table that no evaluation reached counts as it stands. An entry that is registered on its own does not."""
    outcomes = provider.functions.outcomes
    if not provider.functions.have_run:
        return [frozenset()]
    present = [settings for settings, found in outcomes.items() if any(one.words in found.classes for one in entries)]
    return needs_of(present, outcomes) if present or all(entry.is_called for entry in entries) else [frozenset()]


def _add_built(provider: Provider) -> None:
    """Add the kernels that functions build. One that is the same in every setting needs no option."""
    outcomes = provider.functions.outcomes
    found: dict[tuple[object, ...], tuple[Registration, Registered, list[frozenset[Setting]]]] = {}
    for settings, outcome in outcomes.items():
        repeats: Counter[tuple[object, ...]] = Counter()
        for call in outcome.built:
            assert isinstance(call.value, Builder) and call.value.identity
            kernel = _registration(provider.name, call.value.identity, call.value, _span(call))
            repeats[key := (kernel, frozenset(kernel.types.items()), kernel.cpu_memory, kernel.span)] += 1
            found.setdefault((*key, repeats[key]), (kernel, call, []))[2].append(settings)
    for kernel, call, present in found.values():
        for needs in needs_of(present, outcomes):
            _add(provider, variant := replace(kernel, needs=needs), call.value)
            provider.calls.append((variant, call))


def _span(call: Registered) -> Span:
    """A helper's `Register` serves many kernels, so the place of the version is better where a caller writes it."""
    assert isinstance(call.value, Builder) and isinstance(word := call.word, Word)
    since = call.value.settings.get("SinceVersion", [None])[0]
    if isinstance(since, Number) and any(
        since.word is one for outer in call.statements[:-1] for one in words_in(outer.items)
    ):
        word = since.word
    return word.token.source.span(word.token.start, word.token.end)


def _note_unread_calls(provider: Provider, calls: Mapping[Place, object]) -> list[Mention]:
    """The calls are those of one function. Returns the table entries in it that it may not reach."""
    unit, offset = next(iter(calls))
    function = unit.function_at(offset)
    entries = [entry for entry in provider.active(Role.ENTRY) if entry.site.source is unit.source]
    own = [entry for entry in entries if function and unit.function_at(entry.site.start) == function]
    ops = unread.operators_of(function, unit, provider.files, [entry.op for entry in own])
    for call, value in calls.items():
        reason = value if isinstance(value, UnresolvedError) else "cannot tell which kernel this registers"
        reason = "its name or version is not a constant" if isinstance(value, Builder) else reason
        span = unit.source.span(call.offset, call.offset + len("Register"))
        provider.unresolved.append(Unresolved(provider.name, f"a kernel is registered here, but {reason}", span, ops))
    outcomes = provider.functions.outcomes.values()
    return [entry for entry in own if not all(entry.words in outcome.classes for outcome in outcomes)]


def _add(provider: Provider, kernel: Registration, builder: object) -> None:
    provider.variants.append(kernel)
    for name in sorted(kernel.unresolved):
        reason = builder.types[name] if isinstance(builder, Builder) else builder
        message = f"the types of {kernel.op} {kernel.versions} are unresolved: {reason}"
        provider.unresolved.append(replace(_unresolved_kernel(provider.name, message, kernel), only_types=True))


def _registration(provider: str, identity: Identity, builder: object, span: Span) -> Registration:
    found = builder.types if isinstance(builder, Builder) else {ANY_CONSTRAINT: UnresolvedError()}
    types = {name: frozenset(value if isinstance(value, frozenset) else ()) for name, value in found.items()}
    unresolved = frozenset(name for name, value in found.items() if not isinstance(value, frozenset))
    domain, op, since, until = identity
    memory = builder.cpu_memory if isinstance(builder, Builder) else None
    until = None if until == INT_MAX else until
    return Registration(provider, domain, op, since, until, types, unresolved, span, memory)
