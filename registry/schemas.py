"""The installed onnx's operator schemas, as frozen values."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import onnx

from opgap.errors import choose
from opgap.registry.model import NHWC, ONNX, ONNX_ML


@dataclass(frozen=True)
class Parameter:
    """An input or an output."""

    name: str
    type: str
    """A constraint name such as `T`, or a fixed type such as `tensor(int64)`."""
    option: str
    """This is `single`, `optional` or `variadic`."""
    doc: str
    homogeneous: bool = True
    """This is False for a variadic parameter whose arguments may differ in type."""


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    required: bool
    default: object
    """A number, a string, a tuple of them, or None where the schema gives no default."""
    doc: str


@dataclass(frozen=True)
class Schema:
    """One version of one operator."""

    domain: str
    op: str
    version: int
    inputs: tuple[Parameter, ...] = field(compare=False)
    outputs: tuple[Parameter, ...] = field(compare=False)
    attributes: Mapping[str, Attribute] = field(compare=False)
    constraints: Mapping[str, frozenset[str]] = field(compare=False)
    doc: str = field(compare=False)
    deprecated: bool = field(compare=False)
    has_function: bool = field(compare=False)

    def allowed(self, name: str) -> frozenset[str] | None:
        """The types behind a name that a kernel may constrain; None if the runtime would throw on the name."""
        if name in self.constraints:
            return self.constraints[name]
        for parameter in (*self.inputs, *self.outputs):
            if name in (parameter.name, parameter.type):
                return self.constraints.get(parameter.type, frozenset({parameter.type}))
        return None


@cache
def _onnx_schemas() -> dict[tuple[str, str], list[onnx.defs.OpSchema]]:
    grouped = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if (domain := schema.domain or ONNX) in (ONNX, ONNX_ML):
            grouped[domain, schema.name].append(schema)
    return dict(sorted(grouped.items()))


def parameter(formal: Sequence[Parameter], position: int) -> Parameter:
    """The parameter of the argument at a position. The last parameter may be variadic."""
    return formal[min(position, len(formal) - 1)]


def parameters(formal: Sequence[Parameter], count: int) -> Sequence[Parameter]:
    """The parameter of each of `count` arguments; fewer if the schema has too few."""
    return [*formal, *[one for one in formal[-1:] if one.option == "variadic"] * (count - len(formal))][:count]


def operators() -> list[tuple[str, str]]:
    """The domain and name of every operator of ai.onnx and ai.onnx.ml."""
    return list(_onnx_schemas())


def find_operator(name: str) -> tuple[str, str]:
    """The domain and name of the operator that `name` spells, in any letter case."""
    domains = {op: domain for domain, op in operators()}
    op = choose("operator", name, domains)
    return domains[op], op


@cache
def history(domain: str, op: str) -> tuple[Schema, ...]:
    """Every version of an operator, oldest first. Empty for one that onnx does not define."""
    found = _onnx_schemas().get((ONNX if domain == NHWC else domain, op), [])
    return tuple(sorted(map(_freeze, found), key=lambda schema: schema.version))


def schema_at(domain: str, op: str, opset: int) -> Schema | None:
    """The schema that a node has in a model of this opset."""
    return next((schema for schema in reversed(history(domain, op)) if schema.version <= opset), None)


def newest_opsets() -> dict[str, int]:
    """The newest opset of each domain that the installed onnx knows."""
    return {ONNX: onnx.defs.onnx_opset_version(), ONNX_ML: onnx.defs.onnx_ml_opset_version()}


def _freeze(schema: onnx.defs.OpSchema) -> Schema:
    return Schema(
        domain=schema.domain or ONNX,
        op=schema.name,
        version=schema.since_version,
        inputs=tuple(map(_parameter, schema.inputs)),
        outputs=tuple(map(_parameter, schema.outputs)),
        attributes={name: _attribute(attribute) for name, attribute in sorted(schema.attributes.items())},
        constraints={c.type_param_str: frozenset(c.allowed_type_strs) for c in schema.type_constraints},
        doc=schema.doc or "",
        deprecated=schema.deprecated,
        has_function=schema.has_function or schema.has_context_dependent_function,  # type: ignore[attr-defined]
    )


def _parameter(parameter: onnx.defs.OpSchema.FormalParameter) -> Parameter:
    option = parameter.option.name.lower()  # type: ignore[attr-defined]
    return Parameter(parameter.name, parameter.type_str, option, parameter.description, parameter.is_homogeneous)


def _attribute(attribute: onnx.defs.OpSchema.Attribute) -> Attribute:
    default = onnx.helper.get_attribute_value(attribute.default_value) if attribute.default_value.name else None
    kind = attribute.type.name.lower()  # type: ignore[attr-defined]
    return Attribute(attribute.name, kind, attribute.required, _plain(default), attribute.description)


def _plain(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value
