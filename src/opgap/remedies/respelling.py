"""Writes a node as an exporter would at another version of its operator."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from opgap.adapt.sites import Site
from opgap.audit import meaning
from opgap.audit.models import functions, inference
from opgap.audit.models.graph import UNTYPED, GraphNode, Types, attribute_value, text
from opgap.registry import dtypes
from opgap.registry.model import element_name
from opgap.registry.schemas import Parameter, Schema, parameter


@dataclass
class Spelling:
    """An argument is the position that it has today, or None if it is omitted."""

    inputs: list[int | str | None]
    """A name stands for the attribute that has become this input."""
    outputs: list[int | str | None]
    types: tuple[Types, Types] = ((), ())
    new_attributes: list[onnx.AttributeProto] = field(default_factory=list)


def spelling_at(site: Site, target: Schema) -> Spelling | None:
    """Gives None if `target` cannot say what the node says."""
    node, current = site.node, site.facts.schema
    if target.deprecated or not functions.is_defined(target) or not _has_settings(node, current, target):
        return None
    # An exporter that writes a newer version keeps the meaning. An older one may have no way to.
    if meaning.changed_meaning(site.facts, range(target.version + 1, current.version + 1)):
        return None
    inputs = _moved(node.types[0], current.inputs, target.inputs, target)
    outputs = _moved(node.types[1], current.outputs, target.outputs, target)
    if inputs is None or outputs is None:
        return None
    spelling = Spelling(inputs, outputs)
    for position, argument in enumerate(site.inputs):
        if argument and position not in inputs:
            if argument.values is None:  # An attribute cannot be computed while the model runs.
                return None
            spelling.new_attributes.append(_as_attribute(parameter(current.inputs, position), argument.values, target))
    inputs += [None] * (len(target.inputs) - len(inputs))
    for position, one in enumerate(target.inputs):
        if inputs[position] is None and one.name in node.attributes and one.name not in target.attributes:
            inputs[position] = one.name
    while inputs and inputs[-1] is None:
        inputs.pop()
    given = {*node.attributes, *(one.name for one in spelling.new_attributes)}
    if any(one.required and name not in given for name, one in target.attributes.items()):
        return None
    spelling.types = _types(node, spelling, target)
    return None if UNTYPED in spelling.types[0] or inference.violation(target, *spelling.types) else spelling


def respell(
    proto: onnx.NodeProto, site: Site, spelling: Spelling, target: Schema, prefix: str
) -> list[onnx.TensorProto]:
    """Changes `proto`, and returns the constants that its new inputs need. Their names start with `prefix`."""
    constants = []
    for source, tensor in zip(spelling.inputs, spelling.types[0], strict=True):
        if isinstance(source, str) and tensor:
            values = np.array(attribute_value(site.node.attributes[source]), dtypes.BY_NAME[element_name(tensor)].dtype)
            constants.append(onnx.numpy_helper.from_array(values, prefix + source))
    for names, sources in ((proto.input, spelling.inputs), (proto.output, spelling.outputs)):
        names[:] = ["" if one is None else prefix + one if isinstance(one, str) else names[one] for one in sources]
    for index in reversed(range(len(proto.attribute))):
        if proto.attribute[index].name not in target.attributes:
            del proto.attribute[index]
    proto.attribute.extend(spelling.new_attributes)
    return constants


def _types(node: GraphNode, spelling: Spelling, target: Schema) -> tuple[Types, Types]:
    """An attribute that became an input, such as Unsqueeze's axes, takes whatever type the schema gives it."""

    def side(sources: Sequence[int | str | None], types: Types) -> Types:
        return tuple(None if one is None else UNTYPED if isinstance(one, str) else types[one] for one in sources)

    inputs, outputs = inference.unify(
        target, side(spelling.inputs, node.types[0]), side(spelling.outputs, node.types[1])
    )
    free = (
        _natural_type(node.attributes[source]) if isinstance(source, str) and one == UNTYPED else one
        for source, one in zip(spelling.inputs, inputs, strict=True)
    )
    return tuple(free), outputs


def _natural_type(attribute: onnx.AttributeProto) -> str:
    return "tensor(int64)" if attribute.type in (attribute.INT, attribute.INTS) else "tensor(float)"


def _as_attribute(old: Parameter, values: np.ndarray, target: Schema) -> onnx.AttributeProto:
    kind = target.attributes[old.name].type.upper()
    listed = values.astype(np.int64 if kind.startswith("INT") else np.float64).ravel().tolist()
    value = listed if kind.endswith("S") else next(iter(listed), 0)
    return onnx.helper.make_attribute(old.name, value, attr_type=getattr(onnx.AttributeProto, kind))


def _has_settings(node: GraphNode, current: Schema, target: Schema) -> bool:
    """Whether `target` has each attribute that differs from its default, and its value if that is a word."""
    names = {*target.attributes, *(one.name for one in target.inputs)}
    defaults = functions.defaults(current) if node.attributes else {}
    for name, given in node.attributes.items():
        if _same(given, defaults.get(name)):
            continue
        if name not in names or _is_new_word(name, given, current, target):
            return False
    return True


def older_code_runs(site: Site, older: Schema) -> bool:
    """Whether a kernel that was written for an older version can run the node: it uses nothing that came later."""
    settings, schema = site.node.attributes.items(), site.facts.schema
    return bool(spelling_at(site, older)) and not any(_is_new_word(*one, schema, older) for one in settings)


def _is_new_word(name: str, given: onnx.AttributeProto, current: Schema, target: Schema) -> bool:
    word = text(given.s)
    return bool(word) and _mentions(current, name, word) and not _mentions(target, name, word)


def _same(given: onnx.AttributeProto, default: onnx.AttributeProto | None) -> bool:
    fields = "i", "f", "s", "ints", "floats", "strings"
    return default is not None and all(getattr(given, name) == getattr(default, name) for name in fields)


def _mentions(schema: Schema, name: str, word: str) -> bool:
    """An attribute's values are given only in prose."""
    attribute = schema.attributes.get(name)
    return attribute is not None and word in re.findall(r"\w+", f"{attribute.doc} {schema.doc}")


def _moved(
    types: Types, old: Sequence[Parameter], new: Sequence[Parameter], target: Schema
) -> list[int | str | None] | None:
    """Arguments go by name, or by position where the name changed. One that has become an attribute is left out."""
    positions = {one.name: index for index, one in enumerate(new)}
    moved: dict[int, int] = {}
    for index, name in enumerate(types):
        if not old:
            return None
        formal = parameter(old, index)
        if name is None or (formal.name not in positions and formal.name in target.attributes):
            continue
        position = index if formal.option == "variadic" else positions.get(formal.name, index)
        if position in moved:
            return None
        moved[position] = index
    return [moved.get(index) for index in range(max(moved, default=-1) + 1)]
