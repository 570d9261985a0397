"""Says whether one of opgap's kernels can run a model's node, as far as that shows before the model runs.

The runtime accepts some nodes that the specification does not, and those must stay with it. So the node is planned.
What is not known of it yet is made up, in several ways, and only an error that they share counts against the node.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx

from opgap.adapt.lowering import Respelling, trimmed
from opgap.adapt.sites import Site
from opgap.audit.models import inference
from opgap.audit.node_facts import Argument
from opgap.errors import OpgapError
from opgap.kernels.arguments import HostValue
from opgap.kernels.plan import Plan
from opgap.kernels.registrations import registrations
from opgap.kernels.selection import make_plan
from opgap.registry import dtypes, matching
from opgap.registry.model import element_name
from opgap.registry.schemas import Schema
from opgap.runtime.native.encoding import PlannerInput, device_input
from opgap.runtime.native.signatures import SERVED_TYPES, Signature


class _Guess(NamedTuple):
    rank: int
    length: int
    value: int


_GUESSES = _Guess(4, 8, 1), _Guess(3, 11, 2)
_ZEROS = _Guess(4, 8, 0)
"""Only zeros can pad an empty axis by wrapping. Elsewhere they may be invalid, so their own error tells nothing."""
_LONGEST_LIST = 128
"""No valid list of pads, scales or axes is longer, so a longer one need not be made up in full."""


def can_run(site: Site, schema: Schema, respelling: Respelling) -> bool:
    """The node is to have this schema, and this respelling."""
    if any(one.type not in SERVED_TYPES for one in site.facts.arguments):
        return False
    node = matching.bind(schema, *site.node.types)
    if not any(matching.serves(kernel, node) for kernel in registrations()):
        return False
    attributes = {name: value for name, value in site.facts.attributes.items() if name not in respelling.dropped}
    attributes |= respelling.strings
    on_host, errors = Signature(schema.op, schema.version).host_positions, {}
    for guess in (*_GUESSES, _ZEROS):
        inputs = [
            _input(position, one, position in on_host, guess) for position, one in enumerate(trimmed(site.inputs))
        ]
        try:
            plan = make_plan(schema.op, schema.version, inputs, attributes, len(trimmed(site.outputs)))
        except OpgapError as error:
            errors[guess] = str(error)
        else:
            if not _may_drop_a_window(site) and not _has_inferred_shapes(plan, site, inputs):
                return False
    return len(errors) <= len(_GUESSES) or len({errors[guess] for guess in _GUESSES}) > 1


def _may_drop_a_window(site: Site) -> bool:
    """Before version 22, onnx infers a window that starts in the padding. The runtime's kernels drop it, as ours do."""
    setting = site.facts.setting
    return site.node.op in ("LpPool", "MaxPool") and bool(setting("ceil_mode")) and setting("auto_pad") == "NOTSET"


def _input(position: int, argument: Argument | None, is_on_host: bool, guess: _Guess) -> PlannerInput:
    if argument is None:
        return None
    element = dtypes.BY_NAME[element_name(argument.type)]
    if not is_on_host:
        lengths = (None,) * guess.rank if argument.shape is None else argument.shape
        return device_input(position, element, tuple(guess.length if one is None else one for one in lengths))
    values = argument.values
    if values is None:
        lengths = (None,) if argument.shape is None else argument.shape
        shape = [guess.rank if one is None else min(one, _LONGEST_LIST) for one in lengths[:1]]
        values = np.full(shape, guess.value, element.dtype)
    return HostValue(values.dtype, values.shape, values.tobytes())


def _has_inferred_shapes(plan: Plan, site: Site, inputs: Sequence[PlannerInput]) -> bool:
    """The runtime lays out its memory by ONNX's shape inference, which in a few corners contradicts ONNX's text."""
    schema, (input_types, output_types) = site.facts.schema, site.node.types
    node = inference.example(schema, site.node.attributes, input_types, output_types)
    given = [
        (name, kind, one) for name, kind, one in zip(node.input, input_types, inputs, strict=False) if kind and one
    ]
    types = {name: inference.type_proto(kind, one.shape) for name, kind, one in given}
    values = {name: onnx.numpy_helper.from_array(one.array()) for name, _, one in given if isinstance(one, HostValue)}
    definition = inference.onnx_schema(schema.domain, schema.op, schema.version)
    assert definition
    try:
        inferred = onnx.shape_inference.infer_node_outputs(definition, node, types, values)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return True  # The runtime will refuse the model itself, unless a guess is to blame.
    for name, output in zip(node.output, plan.outputs, strict=False):
        dims = inferred[name].tensor_type.shape.dim if name in inferred else ()
        if any(
            dim.HasField("dim_value") and dim.dim_value != own for dim, own in zip(dims, output.shape, strict=False)
        ):
            return False
    return True
