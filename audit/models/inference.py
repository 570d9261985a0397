"""The types of a node's outputs. Only the optimizer follows shapes too."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import onnx

from opgap.audit.models.graph import UNTYPED, Attributes, Types
from opgap.registry.model import ONNX, type_name
from opgap.registry.schemas import Parameter, Schema, parameters

_ELEMENTS = {number: name.lower() for name, number in onnx.TensorProto.DataType.items() if number}
_NUMBERS = {name: number for number, name in _ELEMENTS.items()}


def tensor_type(element: int) -> str:
    return f"tensor({_ELEMENTS[element]})" if element in _ELEMENTS else UNTYPED


def type_string(proto: onnx.TypeProto) -> str:
    """The type as the schemas spell it, such as `tensor(float)`."""
    match proto.WhichOneof("value"):
        case "tensor_type":
            return tensor_type(proto.tensor_type.elem_type)
        case "sparse_tensor_type":
            name = f"sparse_{tensor_type(proto.sparse_tensor_type.elem_type)}"
        case "sequence_type":
            name = f"seq({type_string(proto.sequence_type.elem_type)})"
        case "optional_type":
            name = f"optional({type_string(proto.optional_type.elem_type)})"
        case "map_type":
            key = _ELEMENTS.get(proto.map_type.key_type, UNTYPED)
            name = type_name(f"map({key},{type_string(proto.map_type.value_type)})")
        case _:
            name = UNTYPED
    return UNTYPED if UNTYPED in name else name


def type_proto(name: str | None, shape: Sequence[int | str | None] | None = None) -> onnx.TypeProto:
    """The reverse of `type_string`."""
    kind, _, inner = (name or "").removesuffix(")").partition("(")
    match kind:
        case "tensor":
            return onnx.helper.make_tensor_type_proto(_NUMBERS.get(inner, 0), shape)
        case "sparse_tensor":
            return onnx.helper.make_sparse_tensor_type_proto(_NUMBERS.get(inner, 0), None)
        case "seq":
            return onnx.helper.make_sequence_type_proto(type_proto(inner))
        case "optional":
            return onnx.helper.make_optional_type_proto(type_proto(inner))
        case "map":
            key, _, value = inner.partition(",")
            value = value.strip() if "(" in value else f"tensor({value.strip()})"
            return onnx.helper.make_map_type_proto(_NUMBERS.get(key, 0), type_proto(value))
    return onnx.TypeProto()


def arguments(schema: Schema, inputs: Types, outputs: Types) -> Iterator[tuple[Parameter, str]]:
    """Each argument that is present, with its parameter."""
    for formal, types in ((schema.inputs, inputs), (schema.outputs, outputs)):
        pairs = zip(parameters(formal, len(types)), types, strict=False)
        yield from ((parameter, name) for parameter, name in pairs if name is not None)


def unify(schema: Schema, inputs: Types, outputs: Types) -> tuple[Types, Types]:
    """Fills in each type that the schema ties to a known one, or for which it allows only one."""
    bound = {name: next(iter(types)) for name, types in schema.constraints.items() if len(types) == 1}
    for parameter, name in arguments(schema, inputs, outputs):
        if parameter.type not in schema.constraints:
            bound[parameter.type] = parameter.type
        elif name != UNTYPED and parameter.homogeneous:
            bound.setdefault(parameter.type, name)

    def filled(formal: Sequence[Parameter], types: Types) -> Types:
        tied = [bound.get(one.type, UNTYPED) if one.homogeneous else UNTYPED for one in parameters(formal, len(types))]
        return *(new if old == UNTYPED else old for old, new in zip(types, tied, strict=False)), *types[len(tied) :]

    return filled(schema.inputs, inputs), filled(schema.outputs, outputs)


def retyped(schema: Schema, inputs: Types, outputs: Types, old: str, new: str) -> tuple[Types, Types]:
    """The types with `new` in place of `old`. A parameter that does not allow it, such as an index, keeps its own."""

    def side(formal: Sequence[Parameter], types: Types) -> Types:
        allowed = [new in (schema.allowed(one.type) or ()) for one in parameters(formal, len(types))]
        return tuple(new if one == old and fits else one for one, fits in zip(types, allowed, strict=True))

    return side(schema.inputs, inputs), side(schema.outputs, outputs)


def violation(schema: Schema, inputs: Types, outputs: Types) -> str | None:
    """Why the runtime would reject a node with these arguments."""
    for side, formal, types in (("input", schema.inputs, inputs), ("output", schema.outputs, outputs)):
        if len(parameters(formal, len(types))) < len(types):
            return f"it has {len(types)} {side}s, and the schema allows {len(formal)}"
        for index, parameter in enumerate(formal):
            if parameter.option == "single" and (index >= len(types) or types[index] is None):
                return f"its {side} {parameter.name} is missing"
    bound: dict[str, str] = {}
    for parameter, name in arguments(schema, inputs, outputs):
        if name == UNTYPED:
            continue
        if name not in schema.constraints.get(parameter.type, {parameter.type}):
            return f"the schema does not allow {name} for {parameter.name}"
        if parameter.homogeneous and bound.setdefault(parameter.type, name) != name:
            return f"its type {parameter.type} is both {bound[parameter.type]} and {name}"
    return None


@cache
def onnx_schema(domain: str, op: str, version: int) -> onnx.defs.OpSchema | None:
    """The installed onnx's newest schema at or below `version`."""
    with suppress(onnx.defs.SchemaError):
        return onnx.defs.get_schema(op, version, "" if domain == ONNX else domain)
    return None


def example(schema: Schema, attributes: Attributes, inputs: Types, outputs: Types) -> onnx.NodeProto:
    """A node of this form, whose arguments are named by their positions."""
    node = onnx.NodeProto(op_type=schema.op, domain="" if schema.domain == ONNX else schema.domain)
    node.input.extend(f"in{index}" if name else "" for index, name in enumerate(inputs))
    node.output.extend(f"out{index}" if name else "" for index, name in enumerate(outputs))
    for name, attribute in attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
    return node


def ask_onnx(schema: Schema, attributes: Attributes, inputs: Types, outputs: Types) -> Types:
    """Fills in the outputs whose type only the operator's own inference knows, such as Cast's."""
    if not (definition := onnx_schema(schema.domain, schema.op, schema.version)):
        return outputs
    node = example(schema, attributes, inputs, outputs)
    # Where an attribute gives the output's type, any allowed input will do.
    guesses = [inputs] if UNTYPED not in inputs else list(_stand_ins(schema, inputs))
    answers = []
    for guess in guesses:
        known = {name: type_proto(one) for name, one in zip(node.input, guess, strict=True) if name}
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
            found = onnx.shape_inference.infer_node_outputs(definition, node, known)
            answers.append([type_string(found[name]) if name in found else UNTYPED for name in node.output])
    if len(answers) < len(guesses):
        return outputs
    agreed = [one[0] if len(set(one)) == 1 else UNTYPED for one in zip(*answers, strict=True)]
    return tuple(new if old == UNTYPED else old for old, new in zip(outputs, agreed, strict=True))


def _stand_ins(schema: Schema, inputs: Types) -> Iterator[Types]:
    """The inputs with each unknown type replaced, in two ways that differ wherever the schema leaves a choice."""
    formal = parameters(schema.inputs, len(inputs))
    choices = [sorted(schema.allowed(one.type) or [UNTYPED]) for one in formal]
    for end in (0, -1):
        yield tuple(types[end] if name == UNTYPED else name for name, types in zip(inputs, choices, strict=True))


@dataclass(frozen=True)
class Flow:
    """How types pass into and out of the subgraphs of a control-flow operator."""

    into: Callable[[Types], Sequence[str | None]]
    out_of: Callable[[Types], Sequence[str | None]] = lambda types: types


def _element(name: str | None) -> str | None:
    return name and re.sub(r"^seq\((.*)\)$", r"\1", name)


def _sequence(name: str | None) -> str | None:
    return name if name in (None, UNTYPED) else f"seq({name})"


_FLOWS = {
    ("If", 1): Flow(lambda types: ()),
    ("Loop", 1): Flow(lambda types: ("tensor(int64)", "tensor(bool)", *types[2:]), lambda types: types[1:]),
    ("Scan", 8): Flow(lambda types: types[1:]),
    ("Scan", 9): Flow(lambda types: types),
    ("SequenceMap", 17): Flow(lambda types: list(map(_element, types)), lambda types: list(map(_sequence, types))),
}
"""The keys are an operator and the first version that has this flow."""


def flow(schema: Schema | None) -> Flow:
    """For an operator that is not listed, only the types that its subgraphs declare are known."""
    found = Flow(lambda types: (), lambda types: ())
    for (op, since), one in _FLOWS.items():
        if schema and (schema.domain, schema.op) == (ONNX, op) and since <= schema.version:
            found = one
    return found
