"""A new kernel serves an operator that a provider lacks. It wraps opgap's CUDA code, or is a skeleton."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opgap.audit.backing import PROVIDER as BACKED_PROVIDER
from opgap.audit.gaps import Gap
from opgap.audit.run import Audit
from opgap.audit.schema_changes import type_names
from opgap.edits import Edit
from opgap.kernels import catalog, functions
from opgap.kernels.operators import Backing
from opgap.registry import dtypes
from opgap.registry.checkout.conventions import DOMAINS, PROVIDERS_FOLDER
from opgap.registry.checkout.mentions import Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.model import CPU, ONNX, Registration
from opgap.registry.schemas import Schema
from opgap.rewrite import tables, wrapper
from opgap.rewrite.calls import UneditableError, render_range
from opgap.rewrite.changes.base import Change, Range, Selection, unserved_ranges
from opgap.templates import Templates
from opgap.tree import Tree

SKELETONS = {"cuda": "skeleton", "webgpu": "webgpu_skeleton"}
"""These providers can get a skeleton, from these folders of templates."""

_USUAL_FOLDERS = ("math", "tensor")
_DOMAIN_CONSTANTS = {domain: constant for constant, domain in DOMAINS.items()}
_TEMPLATE_BY_SUFFIX = {".h": "h", ".cc": "cc", "_impl.h": "impl.h", "_impl.cu": "impl.cu"}
_ITEM_SPELLINGS = {Role.DECLARATION: "class {}", Role.ENTRY: "BuildKernelCreateInfo<{}>"}


@dataclass(frozen=True)
class NewKernel(Change):
    backing: Backing | None
    """This is None for a skeleton, whose ranges are written out and switched off, so that it adds no registration."""
    stem: str
    """Its files have this path, followed by a suffix such as `.cc` or `_impl.cu`."""

    task = "add this kernel"

    @property
    def is_typed(self) -> bool:
        """This is true if the kernel has device code, for which each type gets its own registration."""
        return bool(self.backing and self.backing.files)

    def constraint_in(self, new: Range) -> str:
        """Return the type constraint by which the kernel's types are listed."""
        if self.is_typed:
            return wrapper.typed_constraint(catalog.operators()[self.op], new.schema)
        return new.schema.inputs[0].type

    @property
    def types(self) -> frozenset[str]:
        """The kernel takes these types, as far as a version allows them."""
        return self.backing.function.types if self.backing and self.backing.function else functions.TYPES

    def summary(self) -> str:
        if not self.backing:
            return f"{self.op}: a skeleton in {self.stem}.cc, which is not registered"
        text = f"{self.op}: a new kernel for {', '.join(map(str, self.ranges))}"
        types = frozenset().union(*self.left_out().values())
        return f"{text}; left out: {type_names(types)}" if types else text

    def edits(
        self, provider: Provider, tree: Tree, templates: Templates, together: Sequence[Change]
    ) -> Iterator[Edit | tables.NewItem]:
        self._require_free_names(provider, tree)
        yield from self._files(provider, tree, templates)
        for role in _ITEM_SPELLINGS if self.added else ():
            yield from self._items(role, provider, templates)

    def _require_free_names(self, provider: Provider, tree: Tree) -> None:
        for one in provider.mentions:
            if (one.domain, one.op) == (self.gap.domain, self.op):
                raise UneditableError(one.span, f"it has a {one.role} already, though no kernel runs in this build")
        for suffix in _TEMPLATE_BY_SUFFIX:
            if (tree.root / (path := self.stem + suffix)).exists():
                raise UneditableError(None, f"{path} exists already")
        classes = f"{self.op}(?:Program|Attributes|Call)?"
        taken = re.compile(rf"^(?:class|struct) {classes}\b|^(?:void|Status) {self.op}Impl\(", re.MULTILINE)
        for path in tree.walk(f"{PROVIDERS_FOLDER}/{provider.name}"):
            if path.endswith(".h") and self.op in (text := tree.read(path) or "") and (found := taken.search(text)):
                raise UneditableError(None, f"{path} has `{found[0].rstrip('(')}` already")

    def _files(self, provider: Provider, tree: Tree, templates: Templates) -> list[Edit]:
        """docs/new-kernels.md lists the values that the templates get."""
        base_class = tree.read(f"{PROVIDERS_FOLDER}/{provider.name}/cuda_kernel.h") or ""
        # From the plugin build on, the kernel has the stream, and that build's context has none.
        kernel_has_stream = re.search(r"\bGetComputeStream\(OpKernelContext", base_class)
        allowed = (new.schema.allowed(self.constraint_in(new)) or () for new in self.ranges if new.schema.inputs)
        every_type = self.types & frozenset().union(*allowed)
        values: dict[str, object] = {
            "op": self.op,
            "provider": provider.name,
            "macro": posixpath.basename(self.stem).upper(),
            "include": self.stem.partition("/")[2],
            "domain": _DOMAIN_CONSTANTS[self.gap.domain],
            "schema": self.ranges[-1].schema,
            "ranges": self.ranges,
            "types": _cpp_types(every_type),
            "cuda_types": [dtypes.BY_NAME[name].cuda for name in elements(every_type)],
            "cpp_types": lambda types: _cpp_types(types & self.types),
            "source": "",
            "function": self.backing and self.backing.function,
            "stream": "GetComputeStream(context)" if kernel_has_stream else "context->GetComputeStream()",
        }
        if self.is_typed:
            values |= wrapper.wrapper_values(catalog.operators()[self.op], self.ranges, templates, values)
        form = self.backing.form if self.backing else SKELETONS[provider.name]
        texts = {
            self.stem + suffix: templates.render(f"kernel/{form}/{name}.j2", **values).strip("\n") + "\n"
            for suffix, name in _TEMPLATE_BY_SUFFIX.items()
            if self.is_typed or form == "skeleton" or "impl" not in name
        }
        if self.is_typed and str(values["source"]) not in texts[f"{self.stem}_impl.cu"]:
            message = f"the template kernel/{form}/impl.cu.j2 does not write the device code as it is"
            raise UneditableError(None, message)
        return [Edit(path, 0, 0, text) for path, text in texts.items()]

    def _items(self, role: Role, provider: Provider, templates: Templates) -> Iterator[tables.NewItem]:
        """The items go into the provider's longest list, under the `#if`s that most of its items have."""
        lists = tables.lists_of(one for one in provider.mentions if one.role is role and not one.in_contrib)
        if not lists:
            raise UneditableError(None, f"the provider has no {role} to follow")
        members = max(lists, key=lambda items: sum(item.mention.domain == ONNX for item in items))
        ((guard, _),) = Counter(item.mention.site.guard for item in members).most_common(1)
        usual = [item for item in members if item.mention.site.guard == guard]
        before = f"kCudaExecutionProvider, {_DOMAIN_CONSTANTS[self.gap.domain]}, "
        for new in self.ranges:
            limit = tables.next_section_start(members, new.since)
            sibling = next((item for item in reversed(usual) if item.start < limit), usual[0])
            infix = ("" if new.until is None else "VERSIONED_") + ("TYPED_" if self.is_typed else "")
            values = {"macro": f"ONNX_OPERATOR_{infix}KERNEL_CLASS_NAME", "before": before, "op": self.op}
            for kernel in self.kernels_in(new):
                tags = _cpp_types(kernel.types[self.constraint_in(new)]) if self.is_typed else []
                after = "".join(f", {word}" for word in (*tags, self.op))
                call = render_range(templates, "cpp", new.since, new.until, after=after, **values)
                yield tables.NewItem(sibling, new.since, _ITEM_SPELLINGS[role].format(call.strip()))


def elements(types: frozenset[str]) -> list[str]:
    """Return the names of those types that a new kernel can take, in the order in which it lists them."""
    return [one.name for one in dtypes.STANDARD if one.tensor in types]


def _cpp_types(types: frozenset[str]) -> list[str | None]:
    return [dtypes.BY_NAME[name].cpp for name in elements(types)]


def select(selection: Selection, audit: Audit, gap: Gap, accept_review: bool, scaffold: bool) -> None:
    """Add a new kernel for a missing operator, or decline it."""
    op, history = gap.op, audit.ceiling.history(gap.domain, gap.op)
    writable = catalog.writable_versions().get(op, ()) if gap.provider == BACKED_PROVIDER else ()
    backed = [schema for schema in history if schema.version in writable]
    if gap.deprecated:
        selection.decline(op, None, f"{gap.versions[-1]} deprecates it, so no valid model has it.")
    elif backed and accept_review:
        backing = catalog.operators()[op].backing
        selection.changes.append(_new_kernel(audit, gap, backed, backing))
        if backing and backing.function and not backing.function.is_shipped:
            remark = f"{op}'s device code is not opgap's, so only a conformance run shows that it is right."
            selection.remarks.append(remark)
        if others := [str(schema.version) for schema in history if schema not in backed]:
            selection.remarks.append(f"{op}'s device code does not serve version {', '.join(others)}.")
    elif scaffold:
        like_newest = [one for one in history if _signature(one) == _signature(history[-1])]
        selection.changes.append(_new_kernel(audit, gap, like_newest, None))
        if backed:
            selection.remarks.append(f"{op} has a backing kernel, which --accept-review writes in full.")
    else:
        selection.decline(op, None, *_reasons(gap, bool(backed)))


def _signature(schema: Schema) -> object:
    parameters = [(one.name, one.option) for one in (*schema.inputs, *schema.outputs)]
    return parameters, [(one.name, one.type, one.default) for one in schema.attributes.values()], schema.deprecated


def _reasons(gap: Gap, is_backed: bool) -> tuple[str, ...]:
    lacks = f"{gap.provider} has no kernel for it"
    if is_backed:
        return f"{lacks}. opgap can write one, and a new kernel always needs review.", "--accept-review writes it."
    skeleton = "--scaffold writes a skeleton to fill in."
    if gap.provider != BACKED_PROVIDER:
        return f"{lacks}, so there is nothing to extend.", skeleton
    if gap.op in catalog.writable_versions():
        return f"{lacks}, and opgap's device code serves none of its versions up to this opset.", skeleton
    if gap.op in catalog.operators():
        return f"{lacks}. opgap has a CuPy kernel, but no template that makes a patch of it.", skeleton
    return f"{lacks}, so there is nothing to extend, and opgap has no backing kernel.", skeleton


def _new_kernel(audit: Audit, gap: Gap, versions: Sequence[Schema], backing: Backing | None) -> NewKernel:
    ranges = tuple(new for new in unserved_ranges(audit.ceiling.history(gap.domain, gap.op)) if new.schema in versions)
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", gap.op).lower()
    change = NewKernel(gap, ranges, (), (), backing, posixpath.join(_folder(audit, gap), snake_case))
    if not backing:
        return change
    return replace(change, added=tuple(kernel for new in ranges for kernel in _registrations(change, new)))


def _registrations(change: NewKernel, new: Range) -> list[Registration]:
    types = {name: listed & change.types for name, listed in new.schema.constraints.items()}
    kernel = Registration(change.gap.provider, change.gap.domain, change.op, new.since, new.until, types)
    if not change.is_typed:
        return [kernel]
    name = change.constraint_in(new)
    return [replace(kernel, types=types | {name: dtypes.tensors(element)}) for element in elements(types[name])]


def _folder(audit: Audit, gap: Gap) -> str:
    """Return the folder that is named like the CPU kernel's. A minimal build skips it, and so needs no guard."""
    root = f"{PROVIDERS_FOLDER}/{gap.provider}"
    on_cpu = [kernel.span.file.split("/")[-2] for kernel in audit.registry.of(CPU, gap.domain, gap.op) if kernel.span]
    present = audit.registry.tree.folders(root) if audit.registry.tree else ()
    return next((f"{root}/{name}" for name in (*on_cpu, *_USUAL_FOLDERS) if name in present), root)
