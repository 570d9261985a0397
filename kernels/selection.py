"""Which registration serves a node, by the rule that ONNX Runtime uses."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral

from opgap.errors import OpgapError, choose
from opgap.kernels.arguments import check_types
from opgap.kernels.call import Operator
from opgap.kernels.catalog import operators
from opgap.kernels.errors import UnsupportedError
from opgap.kernels.registrations import registrations
from opgap.registry import matching, schemas
from opgap.registry.model import ONNX
from opgap.registry.schemas import Schema


@lru_cache(maxsize=None, typed=True)
def resolve(op: str, opset: int) -> tuple[Schema, Operator]:
    """The schema that a node has at this opset, and the provider's planner for it."""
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


def require_kernel(schema: Schema, types: Sequence[str | None], outputs: Sequence[str] = ()) -> None:
    """Raise unless the schema allows inputs and outputs of these types, and a registration serves them."""
    check_types(schema, types, outputs)
    node = matching.bind(schema, types, outputs)
    if not any(matching.serves(registration, node) for registration in registrations()):
        raise UnsupportedError(f"{types[0]} is unsupported; the cupy provider registers no kernel for it")
