"""The cases of one operator: node cases and edges at each version and listed type, then seeded sweeps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import onnx

from opgap.audit import changes, labels
from opgap.conformance import known, oracle, typings
from opgap.conformance.carrying import carry, counts_from_the_back_too_early, diff, steps
from opgap.conformance.compare import PRECISION, Tolerance, described, difference
from opgap.conformance.onnx_cases import node_cases
from opgap.conformance.oracle import Answer
from opgap.conformance.samples import Sample
from opgap.conformance.suites import suite_of
from opgap.conformance.suites.suite import Draw, UndefinedError
from opgap.conformance.values import Value
from opgap.registry.matching import serving
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema


@dataclass(frozen=True, eq=False)
class Case:
    """A valid node of one schema version, with its right answer."""

    name: str
    sample: Sample
    """As this version spells it."""
    answer: Answer
    """Its sample is as it was written, perhaps for another version."""

    @property
    def op(self) -> str:
        return self.sample.node.op_type

    @property
    def opset(self) -> int:
        return self.sample.schema.version

    @property
    def types(self) -> dict[str, str]:
        """By the schema's type constraints."""
        types = self.sample.matched(self.sample.schema).types
        return {name: types[name] for name in self.sample.schema.constraints if name in types}

    @property
    def expected(self) -> list[Value]:
        return self.sample.answer

    @cached_property
    def model(self) -> onnx.ModelProto:
        return self.sample.model(self.opset)

    def wrong(self, outputs: Sequence[Value]) -> str | None:
        """What is wrong with a target's outputs."""
        check = suite_of(self.op).check
        if check and list(map(described, outputs)) == list(map(described, self.expected)):
            return check(self.sample, outputs)
        return difference(outputs, self.expected, self.answer.tolerance)

    def is_off_in_last_digit(self, outputs: Sequence[Value]) -> bool:
        return not suite_of(self.op).check and not difference(outputs, self.expected, self.answer.tolerance.doubled())

    def dispute(self, outputs: Sequence[Value] | None) -> str | None:
        """Why wrong outputs, or an error in their place, may be right too."""
        for old, new in steps(self.answer.sample, self.sample.schema):
            is_reworded = any(change.kind in changes.PROSE for change in diff(old, new))
            if new.version > known.READ_UP_TO and is_reworded and not labels.wording(old, new):
                return f"the case is for another version, and version {new.version} may have changed its meaning"
        for entry in known.DISPUTES:
            is_about = self.op in entry.ops.split() and (outputs is not None or entry.allows_errors)
            if is_about and entry.applies(self.sample):
                return entry.why
        if outputs is None or suite_of(self.op).check:
            return None
        if not difference(outputs, self.expected, replace(self.answer.tolerance, coarsest=PRECISION["float32"])):
            return "a double has only the precision of a float, and the specification names none"
        if self.answer.is_rounded and not difference(outputs, self.expected, Tolerance(slack=1)):
            return "the specification does not say how an integer result is rounded"
        return None


def case_at(name: str, answer: Answer | None, schema: Schema) -> Case | None:
    """None if there is no answer, or it does not hold at this version."""
    carried = answer and _keeps_meaning(answer.sample, schema) and carry(answer.sample, schema)
    if not answer or not carried:
        return None
    case = Case(name, carried, answer)
    try:
        onnx.checker.check_model(case.model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return case


def _keeps_meaning(sample: Sample, schema: Schema) -> bool:
    crossed = {new.version for _, new in steps(sample, schema)}
    changed = (one for one in known.MEANINGS if one.version in crossed and schema.op in one.ops.split())
    return not any(one.applies(sample) for one in changed) and not counts_from_the_back_too_early(sample, schema)


def cases_of(
    history: Sequence[Schema],
    kernels: Sequence[Registration],
    wanted: Callable[[str], bool] = lambda name: True,
    seed: int = 0,
) -> Iterator[Case]:
    """For these versions of an operator, and the types that its kernels list. Only `wanted` names are worked out."""
    suite = suite_of(history[0].op)
    for origin in (*node_cases(history[0].op), *suite.edges):
        if own := oracle.answer(origin):
            yield from _carried(own, history, kernels, wanted)
    for schema in history if suite.sweep else ():
        found = typings.typings_across(schema, serving(kernels, schema))
        for typing in {_label(typing): typing for typing in found}.values():
            for number in range(suite.draws):
                name = f"sweep_{schema.op.lower()}_{number}-v{schema.version}-{_label(typing)}"
                if wanted(name) and (case := _drawn(Draw(name, schema, typing, number, seed))):
                    yield case


def _drawn(draw: Draw) -> Case | None:
    sweep = suite_of(draw.schema.op).sweep
    assert sweep
    try:
        return case_at(draw.name, oracle.answer(sweep(draw)), draw.schema)
    except UndefinedError:
        return None


def _carried(
    own: Answer, history: Sequence[Schema], kernels: Sequence[Registration], wanted: Callable[[str], bool]
) -> Iterator[Case]:
    """In its own types at every version, whether a kernel lists them or not: that is how a gap shows."""
    origin, suite = own.sample, suite_of(own.sample.node.op_type)
    again = cache(lambda: oracle.recomputed(own) if own.oracle == "node case" else None)

    @cache
    def retyped(*types: tuple[str, str]) -> Answer | None:
        is_trusted = own.oracle != "node case" or suite.reference or again()
        return oracle.answer(typings.retyped(origin, dict(types))) if is_trusted else None

    def to_every_digit() -> Answer:
        full = again()
        is_rounded = full and not suite.check and difference(full.sample.answer, origin.answer, own.tolerance)
        return full if full and is_rounded else own

    # A subgraph would need its types changed too.
    retypes = suite.retypes and own.oracle != "specification" and not origin.has_subgraph
    for schema in history:
        name = origin.name if schema == origin.schema else f"{origin.name}-v{schema.version}"
        if wanted(name) and (case := case_at(name, to_every_digit(), schema)):
            yield case
        if not retypes or not (carried := carry(origin, schema)):
            continue
        served, seen = serving(kernels, schema), [typings.own_typing(carried, schema)]
        for typing in typings.typings_near(carried, schema, served):
            name = f"{origin.name}-v{schema.version}-{_label(typing)}"
            if typing not in seen and wanted(name):
                seen.append(typing)
                case = case_at(name, retyped(*typings.argument_types(carried, schema, typing).items()), schema)
                # An output's type may not have followed.
                if case and typings.own_typing(case.sample, schema) == typing:
                    yield case


def _label(typing: typings.Typing) -> str:
    return "-".join(typing.values())
