"""Says whether one of opgap's kernels can run a model's node, as far as that shows before the model runs."""

from opgap.adapt.lowering import Respelling, trimmed
from opgap.adapt.sites import Site
from opgap.audit.node_facts import Argument
from opgap.errors import OpgapError
from opgap.kernels import UnsupportedError
from opgap.kernels.arguments import HostValue
from opgap.kernels.registrations import registrations
from opgap.kernels.selection import make_plan
from opgap.registry import dtypes, matching
from opgap.registry.model import element_name
from opgap.registry.schemas import Schema
from opgap.runtime.native.encoding import PlannerInput, device_input
from opgap.runtime.native.signatures import SERVED_TYPES, Signature

_SOME_LENGTH = 8
"""This stands for a length that is not known yet."""


def can_run(site: Site, schema: Schema, respelling: Respelling) -> bool:
    """The node is to have this schema, and this respelling."""
    if any(one.type not in SERVED_TYPES for one in site.facts.arguments):
        return False
    node = matching.bind(schema, *site.node.types)
    if not any(matching.serves(kernel, node) for kernel in registrations()):
        return False
    on_host = Signature(schema.op, schema.version).host_positions
    given = list(enumerate(trimmed(site.inputs)))
    if any(one and (one.values if position in on_host else one.shape) is None for position, one in given):
        return True
    attributes = {name: value for name, value in site.facts.attributes.items() if name not in respelling.dropped}
    inputs = [_planner_input(position, one, position in on_host) if one else None for position, one in given]
    try:
        make_plan(schema.op, schema.version, inputs, attributes | dict(respelling.strings), len(trimmed(site.outputs)))
    except UnsupportedError:
        return False
    except OpgapError:
        # The runtime accepts some nodes that the specification does not. A made-up length proves nothing, though.
        return any(one and one.shape and None in one.shape for _, one in given)
    return True


def _planner_input(position: int, argument: Argument, is_on_host: bool) -> PlannerInput:
    if is_on_host and argument.values is not None:
        return HostValue(argument.values.dtype, argument.values.shape, argument.values.tobytes())
    shape = tuple(_SOME_LENGTH if length is None else length for length in argument.shape or ())
    return device_input(position, dtypes.BY_NAME[element_name(argument.type)], shape)
