"""A new kernel gets an example for each version, each type of the newest, and the operator's corner cases."""

from collections.abc import Iterator

from opgap.opinfo.core import oracle
from opgap.opinfo.core.lookup import opinfo_of
from opgap.rewrite.changes.new_kernel import NewKernel, elements
from opgap.rewrite.optests.choice import Choice, Writable, choose_kernel


def choose(change: NewKernel, writable: Writable) -> Iterator[Choice]:
    """A skeleton gets no test. The outputs are the ones that conformance expects of the device code."""
    if not change.backing:
        return
    if not (samples_for := opinfo_of(change.op).new_kernel_samples):
        yield from choose_kernel(change, writable)
        return
    for schema in (new.schema for new in change.ranges):
        names = elements(schema.constraints[schema.inputs[0].type])
        corners = dict(samples_for(schema, names[0]))
        chosen = {"": corners.pop("")}
        if schema is change.ranges[-1].schema:
            chosen = {name: samples_for(schema, name)[""] for name in names} | corners
        for label, sample in chosen.items():
            answer = oracle.answer(sample) if sample else None
            yield schema, label, answer.sample if answer and writable(answer.sample) else None
