"""The newest opset at which a model would stay on the GPU, were it exported again."""

import re
from collections.abc import Iterable, Sequence

import onnx

from opgap.audit.faults.known import Harm
from opgap.audit.models import functions, inference
from opgap.audit.models.graph import UNTYPED, GraphNode, Types, descend, text
from opgap.audit.models.loading import Loader
from opgap.audit.models.partition import partition
from opgap.audit.models.results import CauseKind, Placement
from opgap.audit.models.runtime import Runtime
from opgap.registry.model import ONNX
from opgap.registry.schemas import Parameter, Schema, parameters

_OLDEST = 7
"""The runtime does not vouch for older opsets."""
_FINE = (Placement.GPU, Placement.CPU_PREFERRED, Placement.EXPANDED)


def gpu_opset(nodes: Iterable[GraphNode], loader: Loader, leaving: Iterable[GraphNode]) -> int | None:
    """The newest opset that keeps the file's `nodes` on the GPU. Those in `leaving` hold a node that leaves it now."""
    leaving = set(leaving)
    forms: dict[object, GraphNode] = {}
    for node in sorted(nodes, key=lambda node: node not in leaving):
        if node.placement is Placement.UNKNOWN or (node.cause and node.cause.kind is CauseKind.ATTRIBUTE):
            return None
        if node.domain != ONNX or node.schema is None:
            if node in leaving and not (node.schema is None and node.body):
                return None
        elif node.cause and node.cause.kind is CauseKind.INVALID:
            return None
        elif node.op != "Constant":
            if any(loader.runtime.behaviour.matching_rule(node, fails) for fails in (False, True)):
                return None
            forms.setdefault((node.op, node.types, *_settings(node)), node)
    for opset in range(loader.runtime.ceiling.opsets[ONNX], _OLDEST - 1, -1):
        if opset != loader.opsets[ONNX] and all(_stays(node, opset, loader.runtime) for node in forms.values()):
            return opset
    return None


def harms_at(node: GraphNode, opset: int, runtime: Runtime) -> list[Harm]:
    """The known faults that a node would meet only because exporting at `opset` moves it onto a kernel."""
    schema = runtime.schema(node.domain, node.op, opset) if node.domain == ONNX else None
    if not node.schema or not schema or node.placement is Placement.GPU:
        return []
    return runtime.harms(schema, node.schema, *node.types)


def _stays(node: GraphNode, opset: int, runtime: Runtime) -> bool:
    schema = runtime.schema(ONNX, node.op, opset)
    if schema is None or schema.deprecated or not (types := arguments_at(node, schema)):
        return False
    found = runtime.match(schema, *types)
    if found.gpu and any(harm.fault.always for harm in harms_at(node, opset, runtime)):
        return False
    if found.gpu is not False or found.cpu is not False or not schema.has_function:
        return bool(found.gpu)
    proto = inference.example(schema, {n: one for n, one in node.attributes.items() if n in schema.attributes}, *types)
    inputs = [
        onnx.helper.make_value_info(n, inference.type_proto(one))
        for n, one in zip(proto.input, types[0], strict=True)
        if n
    ]
    graph = onnx.helper.make_graph([proto], "", inputs, [])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return all(inner.placement in _FINE for inner in descend(partition(Loader(model, runtime)).listed))


def _settings(node: GraphNode) -> list[tuple[str, str]]:
    """The attributes that differ from their defaults, each with its value if that is a word."""
    assert node.schema
    if not node.attributes:
        return []
    defaults = functions.defaults(node.schema)
    changed = {name: one for name, one in node.attributes.items() if not _same(one, defaults.get(name))}
    return [(name, text(one.s)) for name, one in changed.items()]


def _same(given: onnx.AttributeProto, default: onnx.AttributeProto | None) -> bool:
    fields = "i", "f", "s", "ints", "floats", "strings"
    return default is not None and all(getattr(given, name) == getattr(default, name) for name in fields)


def arguments_at(node: GraphNode, target: Schema) -> tuple[Types, Types] | None:
    """The node's types in another version of its operator; None if that version cannot say what the node says."""
    current = node.schema
    assert current
    if target == current:
        return node.types
    names = {*target.attributes, *(one.name for one in target.inputs)}
    for name, word in _settings(node):
        if name not in names or (word and _mentions(current, name, word) and not _mentions(target, name, word)):
            return None
    inputs = _moved(node.types[0], current.inputs, target.inputs, target)
    outputs = _moved(node.types[1], current.outputs, target.outputs, target)
    if inputs is None or outputs is None:
        return None
    # An attribute that became an input, such as Unsqueeze's axes, takes whatever type the schema gives it.
    inputs += [None] * (len(target.inputs) - len(inputs))
    for index, parameter in enumerate(target.inputs):
        if inputs[index] is None and (parameter.name in node.attributes or parameter.option == "single"):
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
