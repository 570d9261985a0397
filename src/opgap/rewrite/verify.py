"""Holds the registry that is read back from a patched text against the plan."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from opgap.audit.lint import lint
from opgap.registry.ceiling import Ceiling
from opgap.registry.checkout.mentions import Mention, Role
from opgap.registry.checkout.provider import Provider
from opgap.registry.checkout.reader import Checkout
from opgap.registry.matching import admitted
from opgap.registry.model import Registration
from opgap.rewrite.definitions import listed, ranges_of
from opgap.rewrite.plan import Plan
from opgap.rewrite.proof import Fault, expansion_faults


def registry_faults(
    before: Iterable[Registration], after: Iterable[Registration], plans: Sequence[Plan]
) -> Iterator[Fault]:
    """Every kernel is as it was, but for the planned caps, ranges and new kernels."""
    by_op = {plan.op: plan for plan in plans}
    planned = [kernel for plan in plans for kernel in plan.added]
    for kernel in before:
        plan = by_op.get(kernel.op)
        if plan and plan.extends(kernel.domain, kernel.op, kernel.since, kernel.until):
            planned += [plan.capped(kernel), *filter(None, (plan.carried(kernel, new) for new in plan.ranges))]
        else:
            planned.append(kernel)

    def identity(kernel: Registration) -> tuple[str, str, str, object]:
        # A shared list of types may hold more than a new schema allows; what counts there is the nodes served.
        ranges = by_op[kernel.op].ranges if kernel.op in by_op else ()
        schema = next((new.schema for new in ranges if new.since == kernel.since), None)
        types = admitted(kernel, schema) if schema else kernel.types
        return kernel.op, kernel.versions, kernel.domain, (frozenset(types.items()), frozenset(kernel.types))

    expected, found = Counter(map(identity, planned)), Counter(map(identity, after))
    for problem, kernels in (("lacks the planned", expected - found), ("has an unplanned", found - expected)):
        for op, versions, domain, _ in kernels:
            yield op, f"the patched source {problem} kernel {op} {versions} in {domain}"


def checkout_faults(
    before: Checkout, after: Checkout, name: str, plans: Sequence[Plan], ceiling: Ceiling
) -> Iterator[Fault]:
    old, new = before.provider(name), after.provider(name)
    yield from registry_faults(old.kernels, new.kernels, plans)
    yield from expansion_faults(before, after, name, plans)
    yield from _other_builds(old, new, plans)
    added = {one.fingerprint: one for one in lint(after, ceiling, [name]).errors_since(lint(before, ceiling, [name]))}
    for _, finding in sorted(added.items()):
        yield finding.op, f"the patch would add a lint error: {finding.message}"


def _other_builds(old: Provider, new: Provider, plans: Sequence[Plan]) -> Iterator[Fault]:
    """Each new definition, declaration and entry is under the same conditions as the old, compiled here or not."""

    def place(mention: Mention) -> tuple[object, ...]:
        return mention.role, mention.domain, mention.op, mention.tags, frozenset(mention.site.guard)

    present = {(*place(mention), mention.since, mention.until) for mention in new.mentions}
    for plan in plans:
        for mention in listed(plan, old, *Role):
            ranges = [(one.since, one.until) for one in ranges_of(plan, old, mention)]
            for since, until in [(mention.since, mention.until or plan.cap), *ranges]:
                if (*place(mention), since, until) not in present:
                    yield plan.op, f"the {mention.role} at {mention.span} would get no counterpart for version {since}"
