"""The examples that test a new kernel: each version, each type of the newest, and the operator's corner cases."""

from collections.abc import Callable, Iterator

from opgap.opinfo.core import oracle
from opgap.opinfo.core.lookup import opinfo_of
from opgap.registry.schemas import Schema
from opgap.rewrite.new_kernels.plan import NewKernel, elements
from opgap.rewrite.optests.examples import Example


def choose(plan: NewKernel, writable: Callable[[Example], bool]) -> Iterator[tuple[Schema, str, Example | None]]:
    """A skeleton gets no test. The outputs are the ones that conformance expects of the device code."""
    if not plan.backing:
        return
    samples_for = opinfo_of(plan.op).new_kernel_samples or (lambda schema, element: {"": None})
    for schema in (new.schema for new in plan.ranges):
        names = elements(schema.constraints[schema.inputs[0].type])
        corners = dict(samples_for(schema, names[0]))
        chosen = {"": corners.pop("")}
        if schema is plan.ranges[-1].schema:
            chosen = {name: samples_for(schema, name)[""] for name in names} | corners
        for label, sample in chosen.items():
            answer = oracle.answer(sample) if sample else None
            example = Example(schema, answer.sample) if answer else None
            yield schema, label, example if example and writable(example) else None
