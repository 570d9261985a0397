"""One provider beside the CPU's, as a model meets them: their schemas, and who has a kernel for a node."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from opgap.audit.effects import FLOAT, FLOAT16
from opgap.audit.faults.known import Harm, KnownFaults
from opgap.audit.models import providers
from opgap.audit.models.graph import UNTYPED, Types
from opgap.audit.models.results import Cause, CauseKind
from opgap.audit.report.common import operator_name, short_types
from opgap.registry import runtime_schemas, sources
from opgap.registry.ceiling import Ceiling, newest_loaded
from opgap.registry.matching import Node, bind, cpu_memory_like, serves, serving
from opgap.registry.model import ANY_CONSTRAINT, CPU, NHWC, ONNX, CpuMemory, Registration, Registry
from opgap.registry.options import settings_of
from opgap.registry.schemas import Schema

_MEMORY_PROVIDER = "cuda"
"""This provider's memory types, in the shipped release, stand in for those that a source lacks."""
KEEP_LAYOUT = "preferredLayout", "NCHW"
"""With this option, WebGPU no longer asks for channels last."""
OLDEST_LAYOUT_OPSET = 7
"""The runtime changes the layout of no older model, and so gives none of its nodes to a provider that asks for that."""


@cache
def _shipped_memory_source() -> Registry:
    return sources.read(None, [_MEMORY_PROVIDER])


@dataclass(frozen=True)
class KernelMatch:
    """Who has a kernel for a node. None is "cannot tell"."""

    gpu: bool | None
    cpu: bool | None
    cpu_as_float: bool | None
    """Whether the CPU has one once the runtime has cast the node's float16 arguments to float."""
    memory: CpuMemory | None
    cause: Cause | None
    """Why the GPU has none, or why that cannot be told."""


@dataclass(frozen=True)
class Runtime:
    registry: Registry
    provider: str
    ceiling: Ceiling
    writable: Mapping[str, Collection[int]] = field(default_factory=dict, compare=False)
    """The operators for which `register` writes a whole kernel, with their versions."""
    optimizes: bool = False
    """Whether `predict` follows a default session, which optimizes the graph, and not the file's own graph."""
    _matches: dict[tuple[Schema, Types, Types], KernelMatch] = field(default_factory=dict, compare=False)

    @cached_property
    def behaviour(self) -> providers.Behaviour:
        return providers.behaviour(self.provider)

    @cached_property
    def changes_layout(self) -> bool:
        """Whether the runtime turns the provider's nodes to channels last."""
        return self.behaviour.channels_last and KEEP_LAYOUT not in settings_of(self.registry.options, self.provider)

    @property
    def overlooks_omitted_inputs(self) -> bool:
        """A plugin keeps a node on the CPU though it omits an input. Only a default session's prediction says so."""
        return self.optimizes and self.provider in self.registry.plugins

    @property
    def oldest_opset(self) -> int:
        """The provider gets no node of a model whose opset is older."""
        return OLDEST_LAYOUT_OPSET if self.changes_layout else 1

    @cached_property
    def opsets(self) -> dict[str, int]:
        """The newest opset of each domain. A model that does not import a domain gets this one."""
        newest = dict(runtime_schemas.newest_opsets())
        for kernel in self.registry.kernels:
            newest[kernel.domain] = max(newest.get(kernel.domain, 0), kernel.since)
        loaded = newest_loaded(self.registry.release, self.ceiling.wanted[ONNX])
        return {**newest, **self.ceiling.wanted, ONNX: loaded, NHWC: loaded}

    @cached_property
    def _memory_source(self) -> Registry | None:
        own = [kernel for kernel in self.registry.kernels if kernel.provider == self.provider]
        lacking = self.behaviour.shape_arithmetic_on_cpu and not any(kernel.cpu_memory for kernel in own)
        return _shipped_memory_source() if lacking else None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.registry.notes)
        if self.ceiling.notes:
            notes.append("The installed onnx is older than the source, so more nodes may be unknown: upgrade onnx.")
        if self._memory_source:
            notes.append(
                "The source does not say which arguments its kernels keep in CPU memory. For shape arithmetic and "
                f"copies, those of {_MEMORY_PROVIDER} in {self._memory_source.source} are assumed."
            )
        if not self.behaviour.known:
            notes.append(f"{self.provider} may refuse a node that it has a kernel for; opgap does not know its rules.")
        if CPU not in self.registry.providers:
            notes.append("The source has no cpu provider, so what becomes of a node that leaves the GPU is unknown.")
        return tuple(notes)

    def schema(self, domain: str, op: str, opset: int) -> Schema | None:
        history = reversed(runtime_schemas.history(domain, op))
        return next((one for one in history if one.version <= opset and self.ceiling.released(one)), None)

    def kernels(self, domain: str, op: str) -> tuple[Registration, ...]:
        """The operator's kernels in the provider and in the CPU's."""
        return *self.registry.of(self.provider, domain, op), *self.registry.of(CPU, domain, op)

    def harms(self, kernel: Schema, node: Schema, inputs: Types, outputs: Types) -> list[Harm]:
        """The known faults that a node of these types could meet on the provider's kernel for another version."""
        types = bind(node, inputs, outputs).types
        harms = KnownFaults(self.registry, self.provider).harms(kernel, node)
        alike, with_more = [], []
        for harm in harms:
            if any(types.get(name, one) not in (one, UNTYPED) for name, one in harm.types.items()):
                continue
            if harm.types.keys() <= types.keys():
                alike.append(harm)
            else:  # The case has an optional argument that the node lacks, and that argument may be the cause.
                with_more.append(replace(harm, fault=replace(harm.fault, always=False)))
        return alike + with_more

    def match(self, schema: Schema, inputs: Types, outputs: Types) -> KernelMatch:
        key = schema, inputs, outputs
        if key not in self._matches:
            node = bind(schema, inputs, outputs)
            gpu, kernel = self._search(self.provider, schema, node)
            as_float = bind(schema, *([FLOAT if one == FLOAT16 else one for one in side] for side in key[1:]))
            self._matches[key] = KernelMatch(
                gpu=gpu,
                cpu=self._search(CPU, schema, node)[0],
                cpu_as_float=FLOAT16 in inputs and self._search(CPU, schema, as_float)[0],
                memory=self._memory(kernel) if kernel else None,
                cause=None if gpu else self._cause(self.provider, schema, node, gpu),
            )
        return self._matches[key]

    def _search(self, provider: str, schema: Schema, node: Node) -> tuple[bool | None, Registration | None]:
        typed = Node(node.domain, node.op, node.version, {n: one for n, one in node.types.items() if one != UNTYPED})
        kernels = self.registry.of(provider, schema.domain, schema.op)
        answer = None if self.registry.may_hide(provider, schema.domain, schema.op, schema.version) else False
        for kernel in kernels:
            if (verdict := serves(kernel, typed)) is not False:
                # A name that the schema lacks shows that the source's schema is not the one that opgap has.
                names = kernel.types.keys() - {ANY_CONSTRAINT}
                if verdict and all(node.types.get(n) != UNTYPED and schema.allowed(n) is not None for n in names):
                    return True, kernel
                answer = None
        return answer, None

    def _memory(self, kernel: Registration) -> CpuMemory | None:
        if not self.behaviour.shape_arithmetic_on_cpu:
            return CpuMemory()
        if self._memory_source:
            return cpu_memory_like(kernel, self._memory_source.of(_MEMORY_PROVIDER, kernel.domain, kernel.op))
        return kernel.cpu_memory

    def lack_of_cpu(self, schema: Schema, inputs: Types, outputs: Types) -> str:
        """Says what the CPU lacks for a node that it has no kernel for."""
        return self._cause(CPU, schema, bind(schema, inputs, outputs), False).text

    def _cause(self, provider: str, schema: Schema, node: Node, found: bool | None) -> Cause:
        kernels = self.registry.of(provider, schema.domain, schema.op)
        name = f"{operator_name(schema.domain, schema.op)}-{schema.version}"
        identity = schema.domain, schema.op, schema.version
        if found is None and UNTYPED in node.types.values():
            return Cause(CauseKind.UNKNOWN, f"the type of an output of {name} could not be inferred", *identity)
        if found is None:
            return Cause(CauseKind.UNKNOWN, f"{provider}'s kernels for {name} could not all be read", *identity)
        if not kernels:
            return Cause(CauseKind.OPERATOR, f"{provider} has no kernel for {name.rpartition('-')[0]}", *identity)
        if not (current := serving(kernels, schema)):
            ranges = ", ".join(dict.fromkeys(one.versions for one in sorted(kernels, key=lambda one: one.since)))
            return Cause(CauseKind.VERSION, f"{provider} has no kernel for {name}, only for {ranges}", *identity)
        types = _unserved(current, node)
        listed = " with ".join(f"{name} = {short_types([one])}" for name, one in types)
        return Cause(CauseKind.TYPE, f"{provider} has no kernel for {name} on {listed}", *identity, types)


def _unserved(kernels: Sequence[Registration], node: Node) -> tuple[tuple[str, str], ...]:
    """The types that no kernel admits; if each has a kernel, the whole combination."""
    named = [(name, one) for name, one in node.types.items() if any(name in kernel.types for kernel in kernels)]
    named = [(name, one) for name, one in named if one != UNTYPED]
    alone = [(name, one) for name, one in named if all(one not in k.types.get(name, {one}) for k in kernels)]
    return tuple(alone or named)
