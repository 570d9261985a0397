"""Writes the source files of a new kernel, from templates/kernel/."""

import posixpath
import re

from opgap.edits import Edit
from opgap.registry import dtypes
from opgap.registry.checkout.conventions import DOMAINS, PROVIDERS_FOLDER
from opgap.registry.checkout.provider import Provider
from opgap.rewrite.new_kernels.plan import NewKernel, elements
from opgap.rewrite.plan import ShapeError
from opgap.templates import Templates
from opgap.tree import ENCODING, Tree

DOMAIN_CONSTANTS = {domain: constant for constant, domain in DOMAINS.items()}
_FILES = {".h": "h", ".cc": "cc", "_impl.h": "impl.h", "_impl.cu": "impl.cu"}


def cpp_types(types: frozenset[str]) -> list[str | None]:
    return [dtypes.BY_NAME[name].cpp for name in elements(types)]


def file_edits(plan: NewKernel, provider: Provider, tree: Tree, templates: Templates) -> list[Edit]:
    """docs/new-kernels.md lists the values that the templates get."""
    _require_free_names(plan, provider, tree)
    backing, schema = plan.backing, plan.ranges[-1].schema
    # A file's text has one character for each byte.
    source = backing.source.strip("\n").encode().decode(ENCODING) if backing else ""
    base_class = tree.read(f"{PROVIDERS_FOLDER}/{provider.name}/cuda_kernel.h") or ""
    allowed = (new.schema.allowed(first.type) or () for new in plan.ranges for first in schema.inputs[:1])
    every_type = plan.types & frozenset().union(*allowed)
    values = {
        "op": plan.op,
        "macro": posixpath.basename(plan.stem).upper(),
        "include": plan.stem.partition("/")[2],
        "domain": DOMAIN_CONSTANTS[plan.gap.domain],
        "schema": schema,
        "ranges": plan.ranges,
        "types": cpp_types(every_type),
        "cuda_types": [dtypes.BY_NAME[name].cuda for name in elements(every_type)],
        "cpp_types": lambda types: cpp_types(types & plan.types),
        "source": source,
        "function": backing and backing.function,
        # From the plugin build on, the kernel has the stream, and that build's context has none.
        "stream": "GetComputeStream(context)"
        if re.search(r"\bGetComputeStream\(OpKernelContext", base_class)
        else "context->GetComputeStream()",
    }
    form = backing.form if backing else "skeleton"
    texts = {
        plan.stem + suffix: templates.render(f"kernel/{form}/{name}.j2", **values).strip("\n") + "\n"
        for suffix, name in _FILES.items()
        if source or not backing or "impl" not in name
    }
    if source and source not in texts[f"{plan.stem}_impl.cu"]:
        raise ShapeError(None, f"the template kernel/{form}/impl.cu.j2 does not write the device code as it is")
    return [Edit(path, 0, 0, text) for path, text in texts.items()]


def _require_free_names(plan: NewKernel, provider: Provider, tree: Tree) -> None:
    for mention in provider.mentions:
        if (mention.domain, mention.op) == (plan.gap.domain, plan.op):
            raise ShapeError(mention.span, f"it has a {mention.role} already, though no kernel runs in this build")
    for suffix in _FILES:
        if (tree.root / (path := plan.stem + suffix)).exists():
            raise ShapeError(None, f"{path} exists already")
    taken = re.compile(rf"^(?:class|struct) {plan.op}\b|^(?:void|Status) {plan.op}Impl\(", re.MULTILINE)
    for path in tree.walk(f"{PROVIDERS_FOLDER}/{provider.name}"):
        if path.endswith(".h") and plan.op in (text := tree.read(path) or "") and (found := taken.search(text)):
            raise ShapeError(None, f"{path} has `{found[0].rstrip('(')}` already")
