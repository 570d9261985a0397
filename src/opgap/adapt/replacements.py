"""The small models that can take a node's place: the node between casts, its function body, or a formula."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import ascii_letters, ascii_lowercase

import onnx
import onnx.parser

from opgap.adapt import inlining
from opgap.adapt.sites import Site
from opgap.adapt.widening import NARROW_FLOATS, widenings
from opgap.audit.models import functions, inference
from opgap.audit.models.graph import UNTYPED, Types
from opgap.audit.models.results import Placement
from opgap.registry import dtypes
from opgap.registry.model import ONNX, element_name

_FAITHFUL_BODIES = (
    "AffineGrid CenterCropPad DepthToSpace Elu Gelu GreaterOrEqual HardSigmoid HardSwish LeakyRelu LessOrEqual PRelu "
    "ReduceL1 ReduceSumSquare Relu Selu Softsign SpaceToDepth ThresholdedRelu"
)
"""In float, the bodies of these operators are as good as a kernel. The list is model-labelled.

Others are not: those of Softplus and Celu overflow, and those of the normalizations lose digits.
"""
_WRONG_BODIES = ("Bernoulli",)
"""A model that does not load is better than one that runs these bodies."""


@dataclass(frozen=True, eq=False)
class Replacement:
    kind: str
    """This is `cast`, `body` or `formula`."""
    text: str
    """This says what is done to the node, as in `runs in float, between casts`."""
    model: onnx.ModelProto
    """Its inputs and outputs have the names of `argument_names`."""


def argument_names(inputs: int, outputs: int) -> tuple[list[str], list[str]]:
    return [f"in{index}" for index in range(inputs)], [f"out{index}" for index in range(outputs)]


def of(site: Site, opset: int, today: Placement) -> Iterator[Replacement]:
    """The replacements of a node that has this placement today. A node with a GPU kernel never becomes its body."""
    if site.node.subgraphs or any(one.type == UNTYPED for one in site.facts.arguments):
        return
    for inputs, outputs in widenings(site.facts):
        yield _between_casts(site, opset, inputs, outputs)
    if site.facts.data.type in (*NARROW_FLOATS, "tensor(float)") and (formula := _formulas().get(site.node.op)):
        nodes = [_cast("in0", "x", "tensor(double)"), *formula.node, _cast("y", "out0", site.facts.data.type)]
        yield Replacement("formula", "becomes a formula in double", _model(site, nodes, opset))
    if site.node.op == "Einsum":
        yield from _with_lower_case_labels(site, opset)
    # A body rounds after every step, so a narrow float is widened first.
    is_faithful = site.node.op in _FAITHFUL_BODIES.split() and not any(
        one.type in NARROW_FLOATS for one in site.facts.arguments
    )
    may_expand = today is Placement.EXPANDED or (is_faithful and today is not Placement.GPU)
    if may_expand and site.node.op not in _WRONG_BODIES and (body := function_body(site, opset)):
        yield body


@cache
def _formulas() -> dict[str, onnx.FunctionProto]:
    text = files("opgap.adapt").joinpath("formulas.onnxtxt").read_text("utf-8")
    return {function.name: function for function in onnx.parser.parse_model(text).functions}


def _with_lower_case_labels(site: Site, opset: int) -> Iterator[Replacement]:
    """The labels keep their order, which is that of the output's axes if the equation names none."""
    equation = site.facts.setting("equation")
    labels = "".join(sorted(set(equation) & set(ascii_letters)))
    if labels != labels.lower() and len(labels) <= len(ascii_lowercase):
        equation = equation.translate(str.maketrans(labels, ascii_lowercase[: len(labels)]))
        node = onnx.helper.make_node("Einsum", *argument_names(len(site.inputs), 1), equation=equation)
        yield Replacement("formula", "gets lower-case labels", _model(site, [node], opset))


def function_body(site: Site, opset: int) -> Replacement | None:
    node, schema = site.node, site.facts.schema
    if not schema.has_function or not functions.is_defined(schema):
        return None
    shapes = [one.shape if one else None for one in site.inputs]
    # The faithful bodies use only simple operators, whose newer versions add nothing but types.
    is_faithful = node.op in _FAITHFUL_BODIES.split()
    function = functions.operator_body(schema, node.attributes, *node.types, {ONNX: opset}, shapes, is_faithful)
    if function is None:
        return None
    call = inference.example(schema, {}, *node.types)
    nodes = inlining.inline(function, call, {**functions.defaults(schema), **node.attributes}, "body_")
    return Replacement("body", "becomes its function body", _model(site, nodes, opset))


def _between_casts(site: Site, opset: int, inputs: Types, outputs: Types) -> Replacement:
    (old_inputs, old_outputs), attributes = site.node.types, dict(site.node.attributes)
    if outputs[1:] != old_outputs[1:]:
        attributes.pop("stash_type", None)  # It names the type of LayerNormalization's statistics, by default float.
    node = inference.example(site.facts.schema, attributes, inputs, outputs)
    before, after, wide = [], [], ""
    for index, (old, new) in enumerate(zip(old_inputs, inputs, strict=True)):
        if new and old != new:
            before.append(_cast(node.input[index], f"wide_in{index}", new))
            node.input[index], wide = f"wide_in{index}", new
    for index, (old, new) in enumerate(zip(old_outputs, outputs, strict=True)):
        if old and old != new:
            after.append(_cast(f"wide_out{index}", node.output[index], old))
            node.output[index], wide = f"wide_out{index}", wide or str(new)
    text = f"runs in {element_name(wide)}, between casts"
    return Replacement("cast", text, _model(site, [*before, node, *after], opset))


def _cast(source: str, result: str, to: str) -> onnx.NodeProto:
    return onnx.helper.make_node("Cast", [source], [result], to=dtypes.BY_NAME[element_name(to)].number)


def _model(site: Site, nodes: Iterable[onnx.NodeProto], opset: int) -> onnx.ModelProto:
    """The model declares what is known of the node's arguments, so that it is known of the new nodes too."""
    graph = onnx.GraphProto(name="replacement", node=nodes)
    inputs, outputs = argument_names(len(site.inputs), len(site.outputs))
    for declared, names, arguments in ((graph.input, inputs, site.inputs), (graph.output, outputs, site.outputs)):
        for name, argument in zip(names, arguments, strict=True):
            if argument and argument.values is not None and declared is graph.input:
                graph.initializer.append(onnx.numpy_helper.from_array(argument.values, name))
            elif argument:
                declared.append(onnx.helper.make_value_info(name, inference.type_proto(argument.type, argument.shape)))
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
