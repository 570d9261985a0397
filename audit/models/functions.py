"""Function bodies: ONNX's for its operators, and the limits on a model's own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

import onnx

from opgap.audit.models.graph import Attributes, Types, domain_name, nodes_in, text
from opgap.audit.models.inference import example, onnx_schema, type_proto
from opgap.audit.node_facts import Shape
from opgap.errors import OpgapError
from opgap.registry import schemas
from opgap.registry.model import ONNX
from opgap.registry.schemas import Schema

MAX_DEPTH = 100
"""Function calls and subgraphs together may nest this deep."""
MAX_ADDED_NODES = 100_000
ADDED_PER_NODE = 10
"""Expansion may add MAX_ADDED_NODES, and this many for each node of the file."""
_ARGUMENTS_PER_NODE = 8
_CHARACTERS_PER_NODE = 512
_STAND_IN_SHAPES = (None, (1, 1, 1), (1, 1, 1, 1), (1, 1), (1,))
"""A few bodies cannot be built without a shape, which they copy into an attribute."""

_parse_function: Callable[[bytes], onnx.FunctionProto] = onnx.FunctionProto.FromString

FunctionKey = tuple[str, str, str]
"""The domain, the name and the overload."""


def call_key(node: onnx.NodeProto) -> FunctionKey:
    return domain_name(node.domain), text(node.op_type), text(node.overload)


def weight(arguments: int, names: Iterable[str]) -> int:
    """What a node counts for against the limit. One with many arguments or long names costs as much as several."""
    return 1 + arguments // _ARGUMENTS_PER_NODE + sum(map(len, names)) // _CHARACTERS_PER_NODE


def allowance(model: onnx.ModelProto) -> int:
    return MAX_ADDED_NODES + ADDED_PER_NODE * (len(model.graph.node) + sum(len(one.node) for one in model.functions))


def too_many(model: onnx.ModelProto) -> OpgapError:
    return OpgapError(f"its functions expand to more than the limit of {allowance(model):,} nodes")


def too_deep() -> OpgapError:
    return OpgapError(f"its functions and subgraphs nest deeper than the limit of {MAX_DEPTH}")


def local_functions(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    """The model's own functions. Refuses those that would never finish expanding, before any work is spent."""
    found = {(domain_name(one.domain), text(one.name), text(one.overload)): one for one in model.functions}
    if not found:
        return found
    bodies = {key: list(map(call_key, nodes_in(function.node))) for key, function in found.items()}
    sizes: dict[FunctionKey, int] = {}
    limit = allowance(model)
    try:
        for key in TopologicalSorter({key: found.keys() & body for key, body in bodies.items()}).static_order():
            sizes[key] = min(sum(1 + sizes.get(callee, 0) for callee in bodies[key]), limit + 1)
    except CycleError as error:
        name = error.args[1][0][1]
        raise OpgapError(
            f"its function {name!r} is recursive, which ONNX forbids; calls may nest to a limit of {MAX_DEPTH}"
        ) from error
    if sum(sizes.get(call_key(node), 0) for node in nodes_in(model.graph.node)) > limit:
        raise too_many(model)
    return found


def is_defined(schema: Schema) -> bool:
    """Whether the installed onnx has this very schema, so that its body, or the lack of one, is known."""
    definition = onnx_schema(schema.domain, schema.op, schema.version)
    return definition is not None and definition.since_version == schema.version


def defaults(schema: Schema) -> dict[str, onnx.AttributeProto]:
    definition = onnx_schema(schema.domain, schema.op, schema.version)
    attributes = definition.attributes if definition else {}
    return {name: one.default_value for name, one in attributes.items() if one.default_value.name}


def operator_body(
    schema: Schema,
    attributes: Attributes,
    inputs: Types,
    outputs: Types,
    opsets: Mapping[str, int],
    shapes: Sequence[Shape | None] | None = None,
    even_if_outdated: bool = False,
) -> onnx.FunctionProto | None:
    """The body that the runtime would put in place of this node, if there is one.

    Without the inputs' `shapes`, a body may be built for made-up ones. It then has the right nodes, and must not run.
    """
    definition: Any = onnx_schema(schema.domain, schema.op, schema.version)  # onnx's stubs lack these methods.
    opset = opsets[ONNX] if schema.domain == ONNX else schema.version
    built = definition.has_context_dependent_function
    versions = definition.context_dependent_function_opset_versions if built else definition.function_opset_versions
    if (since := max((one for one in versions if one <= opset), default=None)) is None:
        return None
    if built:
        node = example(schema, {**defaults(schema), **attributes}, inputs, outputs).SerializeToString()
        for tried in [[shape] * len(inputs) for shape in _STAND_IN_SHAPES] if shapes is None else [shapes]:
            types = [type_proto(name, shape).SerializeToString() for name, shape in zip(inputs, tried, strict=True)]
            with suppress(ValueError, RuntimeError, IndexError, onnx.defs.SchemaError):
                if data := definition.get_context_dependent_function_with_opset_version(since, node, types):
                    return _parse_function(data)
        return None
    body = _parse_function(definition.get_function_with_opset_version(since))
    # A fixed body is void once an operator in it has a newer version than it was written for.
    used = {node.op_type for node in body.node if domain_name(node.domain) == ONNX}
    outdated = any(schemas.schema_at(ONNX, op, since) != schemas.schema_at(ONNX, op, opset) for op in used)
    return None if outdated and not even_if_outdated else body
