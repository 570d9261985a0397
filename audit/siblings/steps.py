"""Plans how each kernel of an operator gains one type, and which sibling it follows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from opgap.audit.siblings.code import ProviderCode
from opgap.audit.siblings.doubts import CALLS_LIBRARY
from opgap.audit.siblings.findings import (
    INDEX_TYPES,
    Copy,
    Obstacle,
    Pair,
    Part,
    sibling_positions,
    types_in,
    unreadable,
)
from opgap.audit.siblings.trace import Trace
from opgap.cpp.entities import Form
from opgap.cpp.expanded import Excerpt
from opgap.cpp.preprocessor import Preprocessor
from opgap.cpp.source import spell
from opgap.errors import OpgapError
from opgap.registry import dtypes
from opgap.registry.checkout.conventions import PLUGIN_FOLDER, element_type
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.dtypes import ElementType
from opgap.registry.matching import serves_version
from opgap.registry.model import NHWC, ONNX, Registration, element_name, served_versions
from opgap.registry.schemas import Schema, history

COPYING = frozenset(
    {"CenterCropPad", "Compress", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND"}
    | {"Identity", "Pad", "Reshape", "ReverseSequence", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile"}
    | {"Transpose", "Trilu", "Unsqueeze", "Where"}
)
"""These operators move elements, and never look at their values."""
_COMPARING = {"Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "NonZero", "Relu"}
"""These only compare elements, which is exact in every type."""
_ALIKE = {("float16", "bfloat16"), ("bfloat16", "float16"), ("float", "double")}


@lru_cache(maxsize=2)
def code_of(preprocessor: Preprocessor, provider: str) -> ProviderCode:
    return ProviderCode(preprocessor, provider)


@dataclass(frozen=True, eq=False)
class Step:
    """One range of an operator gains a type for the constraints in `names`. `definition` is the sibling's kernel."""

    provider: Provider
    definition: Mention
    pair: Pair
    names: tuple[str, ...]
    peers: tuple[Mention, ...]
    """These are the range's kernels if there is one for each type. Otherwise the kernel's list is widened."""
    unlisted: Mention | None = None
    """This defines the new type's kernel already."""

    @property
    def kernel(self) -> Registration:
        return self.provider.registration(self.definition)

    @property
    def result(self) -> Registration:
        if self.unlisted:
            return self.provider.registration(self.unlisted)
        kernel, new = self.kernel, frozenset([self.pair.new.tensor])
        gained = {name: new if self.peers else kernel.types[name] | new for name in self.names}
        return replace(kernel, types={**kernel.types, **gained})

    @property
    def copies(self) -> list[Copy]:
        return [*self._registration, *self._trace.copies]

    @property
    def code_copies(self) -> list[Copy]:
        """These are the copies that are no part of the registration."""
        return list(self._trace.copies)

    def in_source(self, provider: Provider) -> "Step":
        """Return this step for the same kernel in a patched checkout."""

        def found(definition: Mention) -> Mention:
            return provider.named(definition.class_name, Role.DEFINITION)[0]

        added = provider.named(self.class_name, Role.DEFINITION) if self.peers else []
        peers = tuple(map(found, self.peers))
        return Step(provider, found(self.definition), self.pair, self.names, peers, added[0] if added else None)

    @property
    def needs_new_list(self) -> bool:
        """This is true if the constraint names a shared list or one type, and so has no list to add to."""
        return not self.peers and not self._registration

    @property
    def is_compiled(self) -> bool:
        """This is true if the provider has all the code for the new type, and only its registration lacks it."""
        return not self._trace.copies and (self._is_class_compiled or not self.peers)

    @cached_property
    def _is_class_compiled(self) -> bool:
        """This is true if some range of the operator, listed or not, has the sibling's class for the new type."""

        def words(definition: Mention) -> list[str]:
            arguments = definition.call.arguments[len(definition.form.arguments) :]
            return ["" if one.text in definition.tags else one.text for argument in arguments for one in argument]

        others = (one for one in self.provider.active(Role.DEFINITION) if one.op == self.definition.op)
        alike = (one for one in others if _tag(one) == self.pair.new.name and words(one) == words(self.definition))
        return bool(self.unlisted or (self.peers and next(alike, None)))

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        """The most telling one comes first."""
        try:
            first = next(self._obstacles_to_following(), None)
            return [first] if first else list(self._obstacles_in_code())
        except OpgapError as error:
            return [unreadable(error)]

    @property
    def first_obstacle(self) -> Obstacle | None:
        """This is quicker to find than `obstacles`. The other kinds of those may exist even if it is None."""
        try:
            first = next(self._obstacles_to_following(), None)
            return first or next(iter(self._started.follow(until_obstacle=True).obstacles), None)
        except OpgapError as error:
            return unreadable(error)

    def _obstacles_to_following(self) -> Iterator[Obstacle]:
        (sibling, new), span = self.pair, self.definition.span
        path = self.definition.site.source.path
        if not self._written(self.definition):
            yield Obstacle(span, "the kernel's definition could not be followed through its macros")
        if len(self.provider.named(self.definition.class_name, Role.DEFINITION)) > 1:
            yield Obstacle(span, "another build defines this kernel in another way")
        if self.peers and (other := self._in_other_build):
            yield Obstacle(other.span, f"only some builds have this {other.role} for {new.name}")
        if not self.peers and sibling.name in types_in(self._class).values() and len(self.definition.tags) != 1:
            yield Obstacle(span, f"its one kernel is made for {sibling.name}, and would have to be split by type")
        for header in self._code.absent_headers(path):
            yield Obstacle(span, f"the checkout lacks {header}, which may have a part of the kernel")
        if not self.unlisted and not self._code.has_class(path, self._class.words):
            yield Obstacle(span, "the kernel's class was not found")

    def _obstacles_in_code(self) -> Iterator[Obstacle]:
        (sibling, new), span = self.pair, self.definition.span
        if not self.is_compiled and not _may_follow(self.definition.op, sibling, new):
            yield Obstacle(span, f"the kernel computes in no type that is like {new.name}")
        yield from sorted(self._trace.obstacles, key=lambda one: not one.text.startswith(CALLS_LIBRARY))
        if self.peers and not self.unlisted and not self._registration:
            yield Obstacle(span, f"it is not clear which {sibling.cpp} in the definition is the element type")
        if not self.peers and not self._trace.dispatches:
            yield Obstacle(span, "no place was found where the kernel chooses its code by the element type")
        if not self.peers and self._trace.copies and (other := self._other_list):
            yield Obstacle(span, f"it is not clear which of the kernel's branches are for `{other}`")

    @property
    def blockers(self) -> list[Obstacle]:
        """A doubt about code that the maintainers compile for the type already is left to the review."""
        return [one for one in self.obstacles if not (one.is_doubt and self._is_class_compiled and self.is_compiled)]

    @property
    def class_name(self) -> str:
        """This names the new type's kernel, if there is one for each type."""
        stem = self.definition.class_name.removesuffix(self.definition.tags[0])
        return self.unlisted.class_name if self.unlisted else stem + str(self.pair.new.cpp)

    @property
    def _in_other_build(self) -> Mention | None:
        """Return a mention of the new kernel that not every build with the sibling has."""
        entries = (one for one in self.provider.named(self.class_name, Role.ENTRY) if not one.site.enabled)
        definitions = self.provider.named(self.class_name, Role.DEFINITION)
        guarded = (one for one in definitions if not set(one.site.guard) <= set(self.definition.site.guard))
        return next(entries, None) or next(guarded, None)

    @property
    def _other_list(self) -> str | None:
        """Return a constraint that has the sibling too, and that may not have the new type, as Pow's base may not."""
        (sibling, new), kernel = self.pair, self.kernel
        schemas = [one for one in history(ONNX, kernel.op) if serves_version(kernel, one.version)]
        for name, types in kernel.types.items() if schemas else ():
            is_data = sibling.tensor in types and not set(map(element_name, types)) <= INDEX_TYPES
            allowed = types.union(*(one.allowed(name) or () for one in schemas))
            if is_data and new.tensor not in allowed:
                return name
        return None

    @cached_property
    def _code(self) -> ProviderCode:
        return code_of(self.provider.symbols.preprocessor, self.provider.name)

    def _written(self, definition: Mention) -> Excerpt | None:
        """Return a definition's macro call, with the wrappers around it expanded."""
        count = len(definition.form.arguments) - 1
        wanted = [spell(argument) for argument in definition.call.arguments[:count]]
        for entity in self._code.entities(definition.site.source.path):
            if entity.form is Form.MACRO and entity.name == definition.form.name:
                arguments = entity.file.arguments(entity.whole.start + 1)[:count]
                if ["".join(one.words) for one in arguments] == wanted:
                    return entity.whole
        return None

    @cached_property
    def _call(self) -> Excerpt:
        call = self._written(self.definition)
        assert call
        return call

    @property
    def _class(self) -> Excerpt:
        arguments = self._call.file.arguments(self._call.start + 1)
        return self._call._replace(start=arguments[len(self.definition.form.arguments) - 1].stop)

    def _new_trace(self) -> Trace:
        kernels = map(self.provider.registration, self.peers or [self.definition])
        served = {element_name(one) for kernel in kernels for one in kernel.types[self.names[0]]}
        scope = self._code.scope(self.definition.site.source.path)
        return Trace(scope, self.definition.op, self.pair, served, self._is_other_copier)

    @property
    def _trace(self) -> Trace:
        return self._started.follow()

    @cached_property
    def _started(self) -> Trace:
        trace, words = self._new_trace(), tuple(self._class.words)
        key = trace.scope, trace.op, trace.pair, frozenset(trace.served), words, bool(self.peers)
        if key not in self._code.traces:
            self._code.traces[key] = trace.start(self._class, is_typed=bool(self.peers))
        return self._code.traces[key]

    def _is_other_copier(self, name: str) -> bool:
        """SpaceToDepth, for one, hands its tensor to the class of Transpose."""
        if name == self.definition.op or not {name, self.definition.op} <= COPYING:
            return False
        return any(self.pair.new.tensor in one.types.get("T", ()) for one in self.provider.kernels if one.op == name)

    @cached_property
    def _registration(self) -> list[Copy]:
        if self.unlisted:
            return []
        if self.peers:
            positions = sibling_positions(self._call, filter(None, map(self._written, self.peers)), self.pair.sibling)
            return [Copy(Part.DEFINITION, self._call, positions, self.pair.new)] if positions else []
        file, copies = self._call.file, []
        for index in self._call.positions:
            if file.words[index] == "TypeConstraint" and file.word(index + 2).strip('"') in self.names:
                trace = self._new_trace().start(Excerpt(file, index + 4, file.closer(index + 1)), is_typed=False)
                copies += [one for one in trace.follow().copies if one.part is Part.ELEMENT]
        return copies


def steps_for(provider: Provider, versions: Sequence[Schema], new: ElementType) -> Iterator[Step]:
    """Yield a step for each kernel, or set of kernels with one range, whose schemas allow the type that it lacks."""
    domain, op = versions[-1].domain, versions[-1].op
    ranges: dict[tuple[str, int, int | None], list[Mention]] = defaultdict(list)
    for one in provider.active(Role.DEFINITION):
        is_own = one.op == op and (one.domain == domain or (one.domain, domain) == (NHWC, ONNX))
        if is_own and PLUGIN_FOLDER not in one.site.source.path:
            ranges[one.domain, one.since, one.until].append(one)
    for (_, since, until), definitions in sorted(ranges.items(), key=lambda item: item[0][1]):
        schemas = [schema for schema in versions if schema.version in served_versions(since, until)]
        listed = [one for one in definitions if any(entry.site.enabled for entry in provider.entries(one))]
        kernels = {one: provider.registration(one) for one in listed}
        lacking = [
            name
            for name in dict.fromkeys(name for kernel in kernels.values() for name in kernel.types)
            if any(new.tensor in (schema.allowed(name) or ()) for schema in schemas)
            and not any(new.tensor in kernel.types.get(name, ()) for kernel in kernels.values())
        ]
        by_tag = [name for name in lacking if all(_is_tag(one, kernel, name) for one, kernel in kernels.items())]
        if by_tag:
            by_type = {_tag(one): one for one in listed}
            sibling = _sibling(list(by_type), new)
            unlisted = next((one for one in definitions if one not in listed and _tag(one) == new.name), None)
            yield Step(provider, by_type[sibling.name], Pair(sibling, new), tuple(by_tag), tuple(listed), unlisted)
        for one, kernel in kernels.items():
            for name in lacking:
                names = [element_name(tensor) for tensor in kernel.types.get(name, ())]
                is_list = len(names) > 1 or not one.tags
                if name not in by_tag and is_list and set(names) & dtypes.BY_NAME.keys():
                    yield Step(provider, one, Pair(_sibling(names, new), new), (name,), ())


def _tag(definition: Mention) -> str:
    """Return the element type in a class name, or nothing if the name has none or several."""
    return (element_type(definition.tags[0]) if len(definition.tags) == 1 else None) or ""


def _is_tag(definition: Mention, kernel: Registration, name: str) -> bool:
    return kernel.types.get(name) == frozenset([f"tensor({_tag(definition)})"]) and _tag(definition) in dtypes.BY_NAME


def _sibling(names: Sequence[str], new: ElementType) -> ElementType:
    """The sibling is of the same kind if possible, and then of the nearest width."""

    def distance(old: ElementType) -> tuple[object, ...]:
        is_odd = old not in dtypes.STANDARD or old.kind == "bool"
        return is_odd, old.is_float != new.is_float, old.kind != new.kind, abs(old.bits - new.bits), old.number

    return min((dtypes.BY_NAME[name] for name in names if name in dtypes.BY_NAME), key=distance)


def _may_follow(op: str, sibling: ElementType, new: ElementType) -> bool:
    if op in COPYING or (op in _COMPARING and (new.is_integer or new.bits >= 32)):
        return sibling in dtypes.STANDARD
    return (sibling.is_integer and new.is_integer) or (sibling.name, new.name) in _ALIKE
