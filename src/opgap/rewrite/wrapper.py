"""Works out what the templates of kernel/wrapper/ need to put a class around device code and its C++ planner."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from opgap.kernels import sources
from opgap.kernels.operators import Operator
from opgap.registry.model import ONNX
from opgap.registry.schemas import Attribute, Schema, history
from opgap.rewrite.changes.base import Range
from opgap.rewrite.pruning import pruned
from opgap.templates import Templates
from opgap.tree import ENCODING

_CPP_TYPES = {"int": "int64_t", "float": "float", "string": "std::string", "ints": "std::vector<int64_t>"}
_VERSION = "version"


class Member(NamedTuple):
    """The class reads this attribute for the planner."""

    name: str
    type: str
    forms: Sequence[tuple[int | None, Attribute]]
    """Each form serves up to a version, as the type or the default may change. The schema's version has no forms."""

    @property
    def is_optional(self) -> bool:
        """A list that a node leaves out is empty, but a number with no default is absent."""
        return any(one.type != "ints" and one.default is None and not one.required for _, one in self.forms)


class HostInput(NamedTuple):
    name: str
    position: int
    is_real: bool


def typed_constraint(operator: Operator, schema: Schema) -> str:
    """Return the constraint whose type is the class's template argument: that of the first tensor on the device."""
    return next(one.type for one in (*schema.inputs, *schema.outputs) if one.name not in operator.host_inputs)


def _host_inputs(operator: Operator, schema: Schema) -> list[HostInput]:
    listed = ((position, one) for position, one in enumerate(schema.inputs) if one.name in operator.host_inputs)
    return [HostInput(one.name, at, "tensor(float)" in (schema.allowed(one.name) or ())) for at, one in listed]


def wrapper_values(
    operator: Operator, ranges: Sequence[Range], templates: Templates, values: Mapping[str, object]
) -> dict[str, object]:
    """`values` are those that every template of a new kernel gets."""
    backing, schema = operator.backing, ranges[-1].schema
    assert backing
    parts = (templates.render(f"kernel/{name}.j2", **values) for name in ("planning/common", f"{backing.form}/planner"))
    planner = pruned("\n\n".join(parts), "Run")
    function = backing.function.source.strip("\n") if backing.function else ""
    source = "\n\n".join(filter(None, [function, pruned(sources.inlined(*backing.files), f"{function}\n{planner}")]))
    return {
        "planner": planner,
        # A file's text has one character for each byte.
        "source": source.encode().decode(ENCODING),
        "attributes": [
            _member(operator, name, ranges) for name in sorted({*re.findall(r"\battributes\.(\w+)", planner)})
        ],
        "host_inputs": _host_inputs(operator, schema),
        "counts_runs": "call.earlier_runs" in planner,
        "uses_cufft": "call.transform(" in planner,
        "typed": typed_constraint(operator, schema),
    }


def _member(operator: Operator, name: str, ranges: Sequence[Range]) -> Member:
    """A node of a version that lacks the attribute gets its default, as does any that leaves it out."""
    if name == _VERSION:
        return Member(name, "int", ())
    having = [(new.until, new.schema.attributes[name]) for new in ranges if name in new.schema.attributes]
    if not having:  # Only a version above the ceiling has it.
        having = [(None, next(one for one in history(ONNX, operator.op) if name in one.attributes).attributes[name])]
    forms = [list(alike)[-1] for _, alike in groupby(having, lambda form: (form[1].type, form[1].default))]
    types = {attribute.type for _, attribute in forms}
    return Member(name, "double" if len(types) > 1 else _CPP_TYPES[types.pop()], forms)
