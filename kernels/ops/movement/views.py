"""Squeeze, Unsqueeze and BitCast return views, so their plans have no steps."""

from opgap.errors import OpgapError
from opgap.kernels.operators import Backing, Operator, versions
from opgap.kernels.plan import Output
from opgap.kernels.planning import Node, PlanBuilder, normal_axes
from opgap.registry import dtypes

_NEGATIVE_AXES_SINCE = 11


def plan_bit_cast(node: Node, plan: PlanBuilder) -> None:
    x, dtype = node.inputs[0], node.dtype("to")
    if x.element.bits != dtypes.of(dtype).bits:
        raise OpgapError(f"{x.dtype} has {x.element.bits} bits, so it cannot be read as {dtype}")
    plan.outputs.append(Output(x.shape, dtype, x.is_packed, view_of=x.slot))


def plan_squeeze(node: Node, plan: PlanBuilder) -> None:
    x, given = node.inputs[0], _given_axes(node)
    if given is None:
        given = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = normal_axes(given, len(x.shape), allow_negative=node.version >= _NEGATIVE_AXES_SINCE)
    if any(x.shape[axis] != 1 for axis in axes):
        raise OpgapError(f"axes {given} of shape {list(x.shape)} are not all of length 1")
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    plan.outputs.append(Output(shape, x.dtype, x.is_packed, view_of=x.slot))


def plan_unsqueeze(node: Node, plan: PlanBuilder) -> None:
    x, given = node.inputs[0], _given_axes(node) or []
    shape = list(x.shape)
    axes = normal_axes(given, len(shape) + len(given), allow_negative=node.version >= _NEGATIVE_AXES_SINCE)
    for axis in sorted(axes):
        shape.insert(axis, 1)
    plan.outputs.append(Output(tuple(shape), x.dtype, x.is_packed, view_of=x.slot))


def _given_axes(node: Node) -> list[int] | None:
    """Read the input, or the attribute that older versions have. An empty list is not an omitted one."""
    if "axes" not in node.host_inputs:
        attribute = node.attributes.get("axes")
        return None if attribute is None else list(attribute)
    axes = node.host_inputs["axes"]
    # Exporters write one axis as a scalar, and ONNX's own function bodies do too.
    if axes.ndim > 1:
        raise OpgapError(f"axes must be a list, not of shape {list(axes.shape)}")
    return [int(axis) for axis in axes.flat]


OPERATORS = [
    Operator("BitCast", plan_bit_cast, [versions(26)], returns_view=True, backing=Backing("bit_cast")),
    Operator("Squeeze", plan_squeeze, [versions(1, 24), versions(25)], host_inputs={"axes"}, returns_view=True),
    Operator("Unsqueeze", plan_unsqueeze, [versions(1, 24), versions(25)], host_inputs={"axes"}, returns_view=True),
]
