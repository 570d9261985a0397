"""Chooses the kernel for a node, by ONNX Runtime's matching rule, and has its planner make a plan."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

from opgap.errors import OpgapError, choose
from opgap.kernels import arguments
from opgap.kernels.arguments import HostValue
from opgap.kernels.catalog import operators
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.operators import Operator
from opgap.kernels.ops.movement.copying import realigned
from opgap.kernels.plan import Output, Plan
from opgap.kernels.planning import Node, PlanBuilder, Tensor
from opgap.kernels.registrations import registrations
from opgap.registry import dtypes, matching, schemas
from opgap.registry.model import ONNX
from opgap.registry.schemas import Schema


@lru_cache(maxsize=None, typed=True)
def resolve(op: str, opset: int) -> tuple[Schema, Operator]:
    """Return the schema that a node has at this opset, and the provider's operator for it."""
    op = choose("operator", op, (name for domain, name in schemas.operators() if domain == ONNX))
    newest = schemas.newest_opsets()[ONNX]
    if not isinstance(opset, Integral) or not 1 <= opset <= newest:
        raise OpgapError(f"opset {opset!r} is not one of those that the installed onnx defines, 1 to {newest}")
    schema = schemas.schema_at(ONNX, op, opset)
    if schema is None:
        raise OpgapError(f"{op} does not exist at opset {opset}; it begins at {schemas.history(ONNX, op)[0].version}")
    if op not in operators():
        raise UnsupportedError(f"{op} is unsupported; the cupy provider has {', '.join(operators())}")
    return schema, operators()[op]


def require_kernel(schema: Schema, inputs: Sequence[Any], outputs: Sequence[Output] = ()) -> None:
    """Raise unless the schema allows the types of these inputs and outputs, and a registration serves them."""
    types = [None if each is None else dtypes.of(each.dtype).tensor for each in inputs]
    output_types = [dtypes.of(each.dtype).tensor for each in outputs]
    arguments.check_types(schema, types, output_types)
    node = matching.bind(schema, types, output_types)
    if not any(matching.serves(registration, node) for registration in registrations()):
        raise UnsupportedError(f"{types[0]} is unsupported; the cupy provider registers no kernel for it")


def make_plan(
    op: str,
    opset: int,
    inputs: Sequence[Tensor | HostValue | None],
    attributes: Mapping[str, object],
    output_count: int | None = None,
) -> Plan:
    """Check a node and plan it. None is an omitted input. This needs neither CuPy nor a GPU."""
    schema, operator = resolve(op, opset)
    given = dict(arguments.given_attributes(schema, attributes))
    named = list(zip(arguments.parameters(schema, len(inputs)), inputs, strict=False))
    require_kernel(schema, inputs)
    plan = PlanBuilder()
    tensors = {position: each for position, each in enumerate(inputs) if isinstance(each, Tensor)}
    node = Node(
        schema.version,
        tensors if operator.returns_view else {position: realigned(plan, each) for position, each in tensors.items()},
        {parameter.name: each.array() for parameter, each in named if isinstance(each, HostValue)},
        arguments.all_attributes(schema, given),
        arguments.output_count(schema, output_count),
    )
    operator.planner(node, plan)
    # An attribute may have chosen an output's type.
    require_kernel(schema, inputs, plan.outputs)
    return plan.build()
