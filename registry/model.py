"""One model of a kernel registration, whatever it was read from."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from opgap.errors import OpgapError, choose
from opgap.spans import Span
from opgap.tree import Tree

ONNX = "ai.onnx"
ONNX_ML = "ai.onnx.ml"
NHWC = "com.ms.internal.nhwc"
"""This domain has the channels-last counterparts of ai.onnx operators, with the same schema versions."""

CPU = "cpu"
"""The provider that takes the nodes which another one leaves."""

INT_MAX = 2**31 - 1
"""The end of an open range inside ONNX Runtime."""
MAX_KERNELS_PER_OPERATOR = 2500
"""An operator's kernels are compared in pairs. Cast, which has the most, has under 200."""
ANY_CONSTRAINT = "*"
"""This is among a kernel's unresolved constraints when not even their names could be read."""
_USUAL_PROVIDERS = ("cpu", "cuda", "webgpu", "js", "cann", "dml")
"""These names are not taken for misspellings, even where a source lacks them."""


@dataclass(frozen=True)
class CpuMemory:
    """The positions of the inputs and outputs that a device's kernel keeps in CPU memory, such as Reshape's shape."""

    inputs: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()


Setting = tuple[str, str]
"""A provider option's key and value, such as `("enableInt64", "1")`."""


@dataclass(frozen=True)
class Option:
    """A provider option that a source knows."""

    provider: str
    key: str
    values: tuple[str, ...] = ()
    """The values that it may have. This is empty if they are not known."""
    value: str | None = None
    """The value that it has in this registry: the default, if that is known, unless the user gave another."""
    implies: tuple[str, ...] = ()
    """The keys of the options that are 1 whenever this one is."""


@dataclass(frozen=True)
class Registration:
    """A claim that a provider runs an operator, at some schema versions, for some types."""

    provider: str
    domain: str
    op: str
    since: int
    until: int | None
    """The last version of a capped range. None for an open one, which serves `since` alone."""
    types: Mapping[str, frozenset[str]] = field(hash=False)
    """The types that each constraint admits, spelled as ONNX does: `tensor(float16)`."""
    unresolved: frozenset[str] = frozenset()
    """Constraints whose types could not be read. Their entry in `types` is empty."""
    span: Span | None = field(default=None, compare=False)
    cpu_memory: CpuMemory | None = field(default=None, compare=False)
    """This is None where the source does not say."""
    needs: frozenset[Setting] = frozenset()
    """A session has the kernel only if its provider's options have all these values."""

    @property
    def versions(self) -> str:
        return range_name(self.since, self.until)


def served_versions(since: int, until: int | None) -> range:
    """An open range serves its first version only, although the tables print it as `N+`."""
    return range(since, (since if until is None else until) + 1)


def range_name(since: int, until: int | None) -> str:
    """Spells a range as `11-21`, `22` or `23+`."""
    if until is None:
        return f"{since}+"
    return str(since) if since == until else f"{since}-{until}"


@dataclass(frozen=True)
class Unresolved:
    """Something that a reader saw and could not make out. It may be a kernel of anything that it does not rule out."""

    provider: str
    message: str
    span: Span | None = None
    ops: tuple[str, ...] = ()
    """The operators that it may concern. It is empty if it may concern any."""
    domain: str | None = None
    versions: range | None = None
    """The schema versions that it may concern, if they are known."""
    only_types: bool = False
    """The kernel is in the registry, and only its types could not be read."""

    @property
    def op(self) -> str | None:
        return self.ops[0] if len(self.ops) == 1 else None

    def __str__(self) -> str:
        return f"{self.span}: {self.message}" if self.span else self.message


@dataclass(frozen=True)
class Registry:
    """The kernels of some providers, as one source gives them."""

    source: str
    providers: tuple[str, ...]
    kernels: tuple[Registration, ...]
    opsets: Mapping[str, int]
    """The ceiling of each ONNX domain: the newest opset that the source was built for."""
    unresolved: tuple[Unresolved, ...] = ()
    notes: tuple[str, ...] = ()
    """What a reader of any report on this source should know."""
    tree: Tree | None = field(default=None, compare=False)
    """The checkout that the kernels' spans point into."""
    release: str | None = None
    """A wheel's version, such as `1.32.0`. A checkout that is on its way to that release has `1.32.0.dev`."""
    options: tuple[Option, ...] = ()
    inactive: tuple[Registration, ...] = ()
    """The kernels that only other values of the options give. They are not among `kernels`."""
    plugins: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The providers that were read from a plugin, each with the plugin's own version, such as `0.4.0`."""

    def notes_on(self, providers: Collection[str]) -> tuple[str, ...]:
        """The notes, without those that name only the source's other providers."""
        named = {note: set(self.providers).intersection(re.findall(r"\w+", note)) for note in self.notes}
        return tuple(note for note, names in named.items() if not names or names.intersection(providers))

    def may_hide(self, provider: str, domain: str, op: str, version: int) -> bool:
        """Whether the provider may have a kernel for this schema version that was not read."""
        return provider not in self.providers or any(
            (item.versions is None or version in item.versions) and not item.only_types
            for item in self.unresolved_for(provider, domain, op)
        )

    def unresolved_for(self, provider: str, domain: str, op: str) -> list[Unresolved]:
        return [item for item in self.unresolved_about(domain, op) if item.provider == provider]

    def unresolved_about(self, domain: str, op: str) -> list[Unresolved]:
        items = (*self._unresolved_by_operator.get(op, ()), *self._unresolved_by_operator.get(None, ()))
        return [item for item in items if item.domain in (None, domain)]

    @cached_property
    def _unresolved_by_operator(self) -> dict[str | None, list[Unresolved]]:
        grouped: dict[str | None, list[Unresolved]] = defaultdict(list)
        for item in self.unresolved:
            for op in item.ops or [None]:
                grouped[op].append(item)
        return dict(grouped)

    def of(self, provider: str, domain: str, op: str) -> tuple[Registration, ...]:
        return self._by_operator.get((provider, domain, op), ())

    @cached_property
    def _by_operator(self) -> dict[tuple[str, str, str], tuple[Registration, ...]]:
        grouped = defaultdict(list)
        for kernel in self.kernels:
            grouped[kernel.provider, kernel.domain, kernel.op].append(kernel)
        for (_, _, op), kernels in grouped.items():
            if len(kernels) > MAX_KERNELS_PER_OPERATOR:
                raise OpgapError(f"{self.source}: {op} has more than the limit of {MAX_KERNELS_PER_OPERATOR} kernels")
        return {key: tuple(kernels) for key, kernels in grouped.items()}


def provider_name(spelling: str) -> str:
    """Gives `cuda` for CUDA, CUDAExecutionProvider and any other letter case."""
    return spelling.lower().removesuffix("executionprovider")


class MissingProviderError(OpgapError):
    """The source has no provider of this name."""


def select_providers(known: Sequence[str], wanted: Sequence[str] | None, source: str) -> tuple[str, ...]:
    for name in wanted or ():
        if name in _USUAL_PROVIDERS and name not in known:
            raise MissingProviderError(f"{source} has no {name} provider; it has {', '.join(known) or 'none'}")
    try:
        return tuple(dict.fromkeys(known if wanted is None else (choose("provider", name, known) for name in wanted)))
    except OpgapError as error:
        raise MissingProviderError(f"{source}: {error}") from error


def wheel_release(runtime: str) -> str | None:
    """Gives `1.32.0` for `onnxruntime 1.32.0`."""
    found = re.fullmatch(r"onnxruntime (\d{1,9}\.\d{1,9}\.\d{1,9}(?:\.dev)?)\S*", runtime)
    return found[1] if found else None


def major_and_minor(release: str) -> tuple[int, int]:
    """Gives (1, 25) for `1.25.0`, for `1.25.0.dev` and for any other build of that version."""
    major, minor, *_ = release.split(".")
    return int(major), int(minor)


def element_name(spelling: str) -> str:
    """Gives `float16` for `tensor(float16)`."""
    return spelling.removeprefix("tensor(").removesuffix(")")


def type_name(spelling: str) -> str:
    """ONNX's spelling of a type: it writes `map(int64, float)` for ONNX Runtime's `map(int64,tensor(float))`."""
    return re.sub(r",tensor\((\w+)\)", r", \1", spelling)
