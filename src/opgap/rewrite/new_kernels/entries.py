"""Writes the forward declarations and table entries of a new kernel."""

from collections import Counter
from collections.abc import Iterator

from opgap.registry.checkout.mentions import Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.model import ONNX
from opgap.rewrite import tables
from opgap.rewrite.new_kernels.files import DOMAIN_CONSTANTS, cpp_types
from opgap.rewrite.new_kernels.plan import NewKernel
from opgap.rewrite.plan import ShapeError
from opgap.rewrite.tables import NewItem
from opgap.templates import Templates

_SPELLINGS = {Role.DECLARATION: "class {}", Role.ENTRY: "BuildKernelCreateInfo<{}>"}


def new_items(plan: NewKernel, provider: Provider, templates: Templates) -> Iterator[NewItem]:
    """The items go into the provider's longest lists, under the `#if`s that most of their items have."""
    for role, spelling in _SPELLINGS.items() if plan.added else ():
        core = [one for one in provider.mentions if one.role is role and not one.in_contrib]
        lists = tables.lists_of(core)
        if not lists:
            raise ShapeError(None, f"the provider has no {role} to follow")
        members = max(lists, key=lambda items: sum(item.mention.domain == ONNX for item in items))
        ((guard, _),) = Counter(item.mention.site.guard for item in members).most_common(1)
        usual = [item for item in members if item.mention.site.guard == guard]
        limits = {new.since: tables.later_section(members, new.since) for new in plan.ranges}
        for kernel in plan.added:
            like = next((item for item in reversed(usual) if item.start < limits[kernel.since]), usual[0])
            tags = cpp_types(*kernel.types.values()) if plan.is_typed else []
            is_capped = kernel.until is not None
            infix = ("VERSIONED_" if is_capped else "") + ("TYPED_" if plan.is_typed else "")
            call = templates.render(
                "cpp/versioned.j2" if is_capped else "cpp/unversioned.j2",
                macro=f"ONNX_OPERATOR_{infix}KERNEL_CLASS_NAME",
                before=f"kCudaExecutionProvider, {DOMAIN_CONSTANTS[kernel.domain]}, ",
                since=kernel.since,
                until=kernel.until,
                after="".join(f", {word}" for word in (*tags, plan.op)),
                op=plan.op,
            )
            yield NewItem(like, kernel.since, spelling.format(call.strip()))
