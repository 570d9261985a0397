"""The remedies for quantized operators, whose types are a quantizer's choice and cannot be cast away."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import combinations

import onnx

from opgap.adapt import inlining
from opgap.adapt.sites import Site
from opgap.audit.models.graph import nodes_in, subgraphs_of
from opgap.audit.models.results import CauseKind, Group, Remedy
from opgap.registry.model import CPU, element_name
from opgap.registry.schemas import parameter
from opgap.remedies.case import Case
from opgap.remedies.trial import Effect, Offer, Trial

_FLOAT_OPERATORS = {
    "MatMul": "MatMulInteger MatMulInteger16 MatMulIntegerToFloat DynamicQuantizeMatMul QLinearMatMul MatMulNBits",
    "Conv": "ConvInteger QLinearConv",
    "Gemm": "QGemm",
    "LSTM": "DynamicQuantizeLSTM",
    "": "QuantizeLinear DequantizeLinear DynamicQuantizeLinear QAttention QEmbedLayerNormalization QLinearWhere",
}
"""The quantized operators that stand for each float one. Any other `QLinearX` stands for X."""
_FLOAT_OPERATOR = {op: plain for plain, ops in _FLOAT_OPERATORS.items() for op in ops.split()}
_ARITY = {"Add": 2, "Conv": 2, "Gemm": 3, "LSTM": 3, "MatMul": 2, "Mul": 2}
_OTHER_SIGN = {"tensor(int8)": "tensor(uint8)", "tensor(uint8)": "tensor(int8)"}
_NUMBERS = {"tensor(int8)": onnx.TensorProto.INT8, "tensor(uint8)": onnx.TensorProto.UINT8}
_SETTINGS = {"weights": "weight_type", "activations": "activation_type"}
"""These are the arguments of ONNX Runtime's own quantizer."""
_CONTRIB = "com.microsoft"

_Role = tuple[str, str]
"""Whether some tensors are `weights` or `activations`, and their type."""


def is_quantized(op: str | None) -> bool:
    return op is not None and (op in _FLOAT_OPERATOR or op.startswith("QLinear"))


def _groups(case: Case) -> list[Group]:
    kinds = CauseKind.TYPE, CauseKind.OPERATOR
    return [group for group in case.gaps if group.cause.kind in kinds and is_quantized(group.cause.op)]


def change_sign(case: Case) -> Iterator[Offer]:
    """Kernels often take only one of int8 and uint8, for the weights or for the activations."""
    for group in _groups(case):
        roles = list(_roles(case.trial, group))
        choices = [chosen for size in (1, 2) for chosen in combinations(roles, size)]
        # The nodes alone show quickly that a choice is of no use.
        useful = (one for one in choices if any(_with_other_sign(case.trial.narrowed(group), group, one)))
        offers = [offer for chosen in useful for offer in _with_other_sign(case.trial, group, chosen)]
        if best := max(offers, key=lambda offer: offer.effect, default=None):
            yield best


def _roles(trial: Trial, group: Group) -> dict[_Role, set[str]]:
    """The names of the 8-bit tensors of a cause's nodes, by their role."""
    roles: dict[_Role, set[str]] = defaultdict(set)
    chosen = set(trial.sites_of(group))
    for node, site in zip(trial.specimen.nodes, trial.specimen.sites, strict=True):
        for names, tensor in _tied(node.proto, site) if site in chosen else ():
            values = dict(zip(node.inputs, site.node.inputs, strict=True))
            are_stored = all((value := values.get(name)) and value.size is not None for name in names)
            roles["weights" if are_stored else "activations", tensor].update(names)
    return roles


def _tied(proto: onnx.NodeProto, site: Site) -> list[tuple[list[str], str]]:
    """The sets of a node's 8-bit arguments that its schema gives one type, each with that type."""
    tied: dict[tuple[str, str], list[str]] = defaultdict(list)
    if schema := site.node.schema:
        sides = zip((schema.inputs, schema.outputs), (proto.input, proto.output), site.node.types, strict=True)
        for formal, names, types in sides:
            for position, (name, tensor) in enumerate(zip(names, types, strict=True)):
                if tensor in _OTHER_SIGN and formal:
                    tied[parameter(formal, position).type, tensor].append(name)
    return [(names, tensor) for (_, tensor), names in tied.items()]


def _with_other_sign(trial: Trial, group: Group, chosen: Collection[_Role]) -> Iterator[Offer]:
    """A tensor takes with it every other one that some node's schema gives the same type."""
    roles = {role: names for role, names in _roles(trial, group).items() if role in chosen}
    model, nodes = trial.specimen.editable()
    neighbours = defaultdict(list)
    for names, _ in (one for proto, site in nodes for one in _tied(proto, site)):
        for name in names:
            neighbours[name].append(names)
    new_types: dict[str, int] = {}
    for (_, tensor), start in roles.items():
        waiting = list(start)
        while waiting:
            if (name := waiting.pop()) not in new_types:
                new_types[name] = _NUMBERS[_OTHER_SIGN[tensor]]
                waiting += [one for names in neighbours[name] for one in names]
    _retype(model, new_types)
    changes = [(role, element_name(_OTHER_SIGN[tensor])) for role, tensor in roles]
    wanted = " and ".join(f"{new} {role}" for role, new in changes)
    settings = ", ".join(
        f"{_SETTINGS[role]}=QuantType.{'QUInt8' if new == 'uint8' else 'QInt8'}" for role, new in changes
    )
    text = f"Quantize the model again with {wanted}, which is `{settings}` in ONNX Runtime's quantizer."
    outcome = trial.attempt(model)
    if not (faults := outcome.faults()).rule_out:
        yield from outcome.offers([group], Remedy("quantize", text + faults.warning, wanted))


def _retype(model: onnx.ModelProto, new_types: dict[str, int]) -> None:
    """Only placement is predicted, so the stored values may stay as they are."""
    nodes = nodes_in(model.graph.node)
    for graph in (model.graph, *(inner for node in nodes for inner in subgraphs_of(node.attribute))):
        for tensor in graph.initializer:
            tensor.data_type = new_types.get(tensor.name, tensor.data_type)
        for declared in (*graph.input, *graph.output, *graph.value_info):
            if declared.name in new_types:
                declared.type.tensor_type.elem_type = new_types[declared.name]
    for node in nodes:
        if node.op_type == "Constant" and node.output and node.output[0] in new_types and node.attribute:
            node.attribute[0].t.data_type = new_types[node.output[0]]


def avoid_integers(case: Case) -> Iterator[Offer]:
    """A model that is quantized for the CPU is slower on a GPU than the one that it was made from."""
    if not (groups := _groups(case)):
        return
    provider = case.trial.runtime.provider
    if provider != CPU and any(_FLOAT_OPERATOR.get(str(group.cause.op)) == "MatMul" for group in groups):
        text = f"Quantize only the weights of its MatMuls, to MatMulNBits, which {provider} runs."
        yield from _offers(case, groups, _weights_only, Remedy("quantize", text, "MatMulNBits"))
    text = f"On {provider}, use the float model that this one was quantized from."
    yield from _offers(case, groups, _plain, Remedy("quantize", text, "tensor(float)"))


def _offers(
    case: Case, groups: list[Group], make: Callable[[onnx.GraphProto, str, str], None], remedy: Remedy
) -> Iterator[Offer]:
    """Takes the quantized nodes out, and adds one node of each float operator that they stand for."""
    specimen = case.trial.specimen
    quantized = {site.node.op for site in specimen.sites if is_quantized(site.node.op)}
    model = specimen.only(node for node in specimen.nodes if node.proto.op_type not in quantized)
    prefixes = inlining.unused_prefixes(model)
    ops = {_FLOAT_OPERATOR.get(op, op.removeprefix("QLinear")) for op in quantized}
    for op in sorted(filter(None, ops)):
        make(model.graph, op, next(prefixes))
    if all(one.domain != _CONTRIB for one in model.opset_import):
        model.opset_import.add(domain=_CONTRIB, version=1)
    offers = case.trial.attempt(model).offers(groups, remedy)
    return (offer for offer in offers if offer.effect >= Effect.LOADS)


def _plain(graph: onnx.GraphProto, op: str, prefix: str) -> None:
    _add(graph, op, prefix, [onnx.TensorProto.FLOAT] * _ARITY.get(op, 1))


def _weights_only(graph: onnx.GraphProto, op: str, prefix: str) -> None:
    if op == "MatMul":
        _add(graph, "MatMulNBits", prefix, [onnx.TensorProto.FLOAT, onnx.TensorProto.UINT8, onnx.TensorProto.FLOAT])
        graph.node[-1].domain = _CONTRIB
    else:
        _plain(graph, op, prefix)


def _add(graph: onnx.GraphProto, op: str, prefix: str, elements: list[int]) -> None:
    inputs = [onnx.helper.make_tensor_value_info(f"{prefix}{n}", one, None) for n, one in enumerate(elements)]
    graph.input.extend(inputs)
    graph.output.append(onnx.helper.make_tensor_value_info(prefix, onnx.TensorProto.FLOAT, None))
    graph.node.append(onnx.helper.make_node(op, [one.name for one in inputs], [prefix]))
