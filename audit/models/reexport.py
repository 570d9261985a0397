"""The newest opset at which a model would stay on the GPU, were it exported again."""

import re
from collections.abc import Iterable, Sequence

import onnx

from opgap.audit.faults.known import Harm
from opgap.audit.models import functions, inference
from opgap.audit.models.graph import UNTYPED, Op, Types, descend, text
from opgap.audit.models.loading import Loader
from opgap.audit.models.partition import partition
from opgap.audit.models.results import Placement, Why
from opgap.audit.models.runtime import Runtime
from opgap.registry.model import ONNX
from opgap.registry.schemas import Parameter, Schema, parameters

_OLDEST = 7
"""The runtime does not vouch for older opsets."""
_FINE = (Placement.GPU, Placement.CPU_PREFERRED, Placement.EXPANDED)


def gpu_opset(ops: Iterable[Op], loader: Loader, troubled: Iterable[Op]) -> int | None:
    """`ops` are the nodes of the model's file, and `troubled` those that hold a node which leaves the GPU."""
    troubled = set(troubled)
    forms: dict[object, Op] = {}
    for op in sorted(ops, key=lambda op: op not in troubled):
        if op.placement is Placement.UNKNOWN or (op.cause and op.cause.kind is Why.ATTRIBUTE):
            return None
        if op.domain != ONNX or op.schema is None:
            if op in troubled and not (op.schema is None and op.body):
                return None
        elif op.cause and op.cause.kind is Why.INVALID:
            return None
        elif op.op != "Constant":
            if loader.runtime.behaviour.objection(op, fails=False) or loader.runtime.behaviour.objection(
                op, fails=True
            ):
                return None
            forms.setdefault((op.op, op.types, *_settings(op)), op)
    for opset in range(loader.runtime.ceiling.opsets[ONNX], _OLDEST - 1, -1):
        if opset != loader.opsets[ONNX] and all(_stays(op, opset, loader.runtime) for op in forms.values()):
            return opset
    return None


def harms_at(op: Op, opset: int, runtime: Runtime) -> list[Harm]:
    """The known faults that a node would meet only because exporting at `opset` moves it onto a kernel."""
    schema = runtime.schema(op.domain, op.op, opset) if op.domain == ONNX else None
    if not op.schema or not schema or op.placement is Placement.GPU:
        return []
    return runtime.harms(schema, op.schema, *op.types)


def _stays(op: Op, opset: int, runtime: Runtime) -> bool:
    schema = runtime.schema(ONNX, op.op, opset)
    if schema is None or schema.deprecated or not (types := arguments_at(op, schema)):
        return False
    offer = runtime.offer(schema, *types)
    if offer.gpu and any(harm.fault.always for harm in harms_at(op, opset, runtime)):
        return False
    if offer.gpu is not False or offer.cpu is not False or not schema.has_function:
        return bool(offer.gpu)
    node = inference.example(schema, {n: one for n, one in op.attributes.items() if n in schema.attributes}, *types)
    inputs = [
        onnx.helper.make_value_info(n, inference.type_proto(one))
        for n, one in zip(node.input, types[0], strict=True)
        if n
    ]
    graph = onnx.helper.make_graph([node], "", inputs, [])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return all(inner.placement in _FINE for inner in descend(partition(Loader(model, runtime)).listed))


def _settings(op: Op) -> list[tuple[str, str]]:
    """The attributes that differ from their defaults, each with its value if that is a word."""
    assert op.schema
    if not op.attributes:
        return []
    defaults = functions.defaults(op.schema)
    changed = {name: one for name, one in op.attributes.items() if not _same(one, defaults.get(name))}
    return [(name, text(one.s)) for name, one in changed.items()]


def _same(given: onnx.AttributeProto, default: onnx.AttributeProto | None) -> bool:
    fields = "i", "f", "s", "ints", "floats", "strings"
    return default is not None and all(getattr(given, name) == getattr(default, name) for name in fields)


def arguments_at(op: Op, target: Schema) -> tuple[Types, Types] | None:
    """The node's types in another version of its operator; None if that version cannot say what the node says."""
    current = op.schema
    assert current
    if target == current:
        return op.types
    names = {*target.attributes, *(one.name for one in target.inputs)}
    for name, word in _settings(op):
        if name not in names or (word and _mentions(current, name, word) and not _mentions(target, name, word)):
            return None
    inputs = _moved(op.types[0], current.inputs, target.inputs, target)
    outputs = _moved(op.types[1], current.outputs, target.outputs, target)
    if inputs is None or outputs is None:
        return None
    # An attribute that became an input, such as Unsqueeze's axes, takes whatever type the schema gives it.
    inputs += [None] * (len(target.inputs) - len(inputs))
    for index, parameter in enumerate(target.inputs):
        if inputs[index] is None and (parameter.name in op.attributes or parameter.option == "single"):
            inputs[index] = "tensor(int64)" if "tensor(int64)" in _free_choice(target, parameter) else UNTYPED
    types = inference.unify(target, tuple(inputs), tuple(outputs))
    return None if UNTYPED in types[0] or inference.violation(target, *types) else types


def _free_choice(schema: Schema, parameter: Parameter) -> frozenset[str]:
    """The types of a parameter that is not tied to the data."""
    return frozenset() if parameter.type == schema.inputs[0].type else schema.allowed(parameter.type) or frozenset()


def _mentions(schema: Schema, name: str, word: str) -> bool:
    """An attribute's values are given only in prose."""
    attribute = schema.attributes.get(name)
    return attribute is not None and word in re.findall(r"\w+", f"{attribute.doc} {schema.doc}")


def _moved(types: Types, old: Sequence[Parameter], new: Sequence[Parameter], target: Schema) -> list[str | None] | None:
    """Arguments go by name, or by position where the name changed. One may have become an attribute."""
    positions = {one.name: index for index, one in enumerate(new)}
    moved: dict[int, str] = {}
    for index, (parameter, name) in enumerate(zip(parameters(old, len(types)), types, strict=False)):
        if name is None or (parameter.name not in positions and parameter.name in target.attributes):
            continue
        position = index if parameter.option == "variadic" else positions.get(parameter.name, index)
        if position in moved:
            return None
        moved[position] = name
    return [moved.get(index) for index in range(max(moved, default=-1) + 1)]
