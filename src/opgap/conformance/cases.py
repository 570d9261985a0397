"""Makes an operator's cases: its node cases and edge cases at each version and listed type, then its sweeps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import onnx

from opgap.conformance import draws
from opgap.opinfo.core import oracle, retyping, versions
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.node_cases import node_cases
from opgap.opinfo.core.oracle import NODE_CASE, SPECIFICATION, Answer
from opgap.opinfo.core.samples import Sample, is_valid
from opgap.opinfo.core.tolerance import RELATIVE_ERROR, Tolerance, difference
from opgap.opinfo.core.values import Value, arrays_in
from opgap.registry.matching import serving
from opgap.registry.model import ONNX, Registration
from opgap.registry.schemas import Schema, schema_at

NameTest = Callable[[str], bool]


@dataclass(frozen=True, eq=False)
class Case:
    """A valid node of one schema version, with its right answer."""

    name: str
    sample: Sample
    """This is the sample as the case's version spells it."""
    answer: Answer
    """This holds the sample as it was written, perhaps for another version."""

    @property
    def op(self) -> str:
        return self.sample.op

    @property
    def opset(self) -> int:
        return self.sample.schema.version

    @property
    def types(self) -> dict[str, str]:
        """The keys are the schema's type constraints."""
        types = self.sample.for_matching(self.sample.schema).types
        return {name: types[name] for name in self.sample.schema.constraints if name in types}

    @property
    def expected(self) -> list[Value]:
        return self.sample.expected

    @cached_property
    def model(self) -> onnx.ModelProto:
        return self._model_at(self.opset)

    def _model_at(self, opset: int) -> onnx.ModelProto:
        return self.sample.model(opset, output_lengths=not opinfo_of(self.op).is_misinferred(self.sample))

    def model_from(self, oldest_opset: int) -> onnx.ModelProto:
        """Returns the model at that opset, if its own is older and the node still has the same version there."""
        schema = self.sample.schema
        if self.opset >= oldest_opset or schema_at(schema.domain, schema.op, oldest_opset) != schema:
            return self.model
        return self._model_at(oldest_opset) if schema.domain == ONNX else self.model

    def mismatch(self, outputs: Sequence[Value], tolerance: Tolerance | None = None) -> str | None:
        return oracle.mismatch(self.sample, outputs, tolerance or self.answer.tolerance)

    def is_within(self, outputs: Sequence[Value], tolerance: Tolerance) -> bool:
        """No tolerance applies to the outputs of a random operator."""
        return not opinfo_of(self.op).check_random and not difference(outputs, self.expected, tolerance)

    def _is_right_but_for_nan(self, outputs: Sequence[Value]) -> bool:
        found, expected = list(arrays_in(list(outputs))), list(arrays_in(self.expected))
        if [(y.shape, y.dtype) for y in found] != [(y.shape, y.dtype) for y in expected]:
            return False
        return not self.mismatch([np.where(right != right, right, y) for y, right in zip(found, expected, strict=True)])

    def dispute(self, outputs: Sequence[Value] | None) -> str | None:
        """Says why outputs that do not match may be right too. None stands for an error in their place."""
        if version := versions.unreviewed_version(self.answer.sample, self.sample.schema):
            return f"the case is for another version, and version {version} may have changed its meaning"
        for dispute in opinfo_of(self.op).disputes:
            if outputs is None:
                is_covered = dispute.allows_errors
            else:
                is_covered = not dispute.only_where_nan or self._is_right_but_for_nan(outputs)
            if is_covered and dispute.applies(self.sample):
                return dispute.why
        if outputs is None:
            return None
        if self.is_within(outputs, replace(self.answer.tolerance, min_relative_error=RELATIVE_ERROR["float32"])):
            return "a double has only the precision of a float, and the specification names none"
        if self.answer.is_rounded and self.is_within(outputs, Tolerance(integer_error=1)):
            return "the specification does not say how an integer result is rounded"
        return None


def case_at(name: str, answer: Answer | None, schema: Schema) -> Case | None:
    """Returns None if there is no answer, or if it does not hold at this version."""
    if answer is None or not versions.keeps_meaning(answer.sample, schema):
        return None
    sample = versions.convert(answer.sample, schema)
    case = sample and Case(name, sample, answer)
    return case if case and is_valid(case.model) else None


def cases_of(
    history: Sequence[Schema],
    kernels: Sequence[Registration],
    wanted: NameTest = lambda name: True,
    seed: int = 0,
    search: int = 0,
) -> Iterator[Case]:
    """Yields the cases for these versions and for the types that the kernels list. Only wanted ones are computed.

    `search` is the number of further rounds of hard sweeps.
    """
    if not history:
        return
    info = opinfo_of(history[0].op)
    for sample in (*node_cases(info.op), *info.edge_cases):
        if answer := oracle.answer(sample):
            yield from _variants(answer, history, kernels, wanted)
    rounds = 1 + search if search or info.is_hard_by_default else 0
    for schema in history:
        for name, compute in draws.answers(info, schema, serving(kernels, schema), seed, rounds):
            if wanted(name) and (case := case_at(name, compute(), schema)):
                yield case


def _variants(
    answer: Answer, history: Sequence[Schema], kernels: Sequence[Registration], wanted: NameTest
) -> Iterator[Case]:
    """Yields one sample at every version and listed type. Its own types are always tried, so that a gap shows."""
    sample, info = answer.sample, opinfo_of(answer.sample.op)
    recomputed = cache(lambda: oracle.recomputed(answer) if answer.oracle == NODE_CASE else None)

    @cache
    def retyped(*types: tuple[str, str]) -> Answer | None:
        is_trusted = answer.oracle != NODE_CASE or info.reference or recomputed()
        return oracle.answer(retyping.retyped(sample, dict(types))) if is_trusted else None

    def most_precise() -> Answer:
        # Some node cases write their outputs to only a few digits.
        full = None if info.check_random else recomputed()
        return full if full and difference(full.sample.expected, sample.expected, answer.tolerance) else answer

    # A subgraph would need its types changed too.
    can_retype = info.retype_node_cases and answer.oracle != SPECIFICATION and not sample.has_subgraph
    for schema in history:
        name = sample.name if schema == sample.schema else f"{sample.name}-v{schema.version}"
        if wanted(name) and (case := case_at(name, most_precise(), schema)):
            yield case
        if not can_retype or not (spelled := versions.convert(sample, schema)):
            continue
        seen = [retyping.binding_of(spelled, schema)]
        for binding in retyping.sample_bindings(spelled, schema, serving(kernels, schema)):
            name = f"{sample.name}-v{schema.version}-{draws.label(binding)}"
            if binding not in seen and wanted(name):
                seen.append(binding)
                case = case_at(name, retyped(*retyping.argument_types(spelled, schema, binding).items()), schema)
                # An output may not have taken the type that was asked for.
                if case and retyping.binding_of(case.sample, schema) == binding:
                    yield case
