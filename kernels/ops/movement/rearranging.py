"""Transpose, Tile, DepthToSpace and SpaceToDepth each read their input through a strided view."""

from opgap.errors import OpgapError
from opgap.kernels.layout import StridedAxis
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.movement.strided import move
from opgap.kernels.planning import Node, PlanBuilder, normal_axes


def plan_transpose(node: Node, plan: PlanBuilder) -> None:
    x, given = node.inputs[0], node.attributes["perm"]
    order = range(len(x.shape))[::-1] if given is None else given
    if sorted(order) != list(range(len(x.shape))):
        raise OpgapError(f"perm {list(order)} must name each axis of shape {list(x.shape)} once")
    y = plan.output(tuple(x.shape[axis] for axis in order), x.dtype)
    move(plan, y, x, (StridedAxis(x.shape[axis], x.strides[axis]) for axis in order))


def plan_tile(node: Node, plan: PlanBuilder) -> None:
    x, repeats = node.inputs[0], _repeats(node)
    if len(repeats) != len(x.shape) or min(repeats, default=0) < 0:
        raise OpgapError(f"repeats {repeats} must have a count of 0 or more for each axis of shape {list(x.shape)}")
    y = plan.output(tuple(count * size for count, size in zip(repeats, x.shape, strict=True)), x.dtype)
    walk: list[StridedAxis] = []
    for count, size, stride in zip(repeats, x.shape, x.strides, strict=True):
        walk += StridedAxis(count, 0), StridedAxis(size, stride)
    move(plan, y, x, walk)


def _repeats(node: Node) -> list[int]:
    """Version 1 repeats one axis, and gives the count and the axis as floats."""
    if "repeats" in node.host_inputs:
        return node.integers("repeats")
    rank = len(node.inputs[0].shape)
    (repeated,) = normal_axes([node.integer("axis")], rank)
    return [node.integer("tiles") if axis == repeated else 1 for axis in range(rank)]


def plan_depth_to_space(node: Node, plan: PlanBuilder) -> None:
    x, (block, is_depth_first) = node.inputs[0], _blocks(node)
    batch, depth, height, width = map(StridedAxis, x.shape, x.strides)
    channels, rest = divmod(depth.size, block**2)
    if rest:
        raise OpgapError(f"the channels of shape {list(x.shape)} must be a multiple of {block**2}")
    y = plan.output((batch.size, channels, height.size * block, width.size * block), x.dtype)
    step, channel_step = (channels, 1) if is_depth_first else (1, block**2)
    channel = StridedAxis(channels, channel_step * depth.stride)
    down, across = StridedAxis(block, block * step * depth.stride), StridedAxis(block, step * depth.stride)
    move(plan, y, x, [batch, channel, height, down, width, across])


def plan_space_to_depth(node: Node, plan: PlanBuilder) -> None:
    x, (block, is_depth_first) = node.inputs[0], _blocks(node)
    batch, channel, *image = map(StridedAxis, x.shape, x.strides)
    if any(axis.size % block for axis in image):
        raise OpgapError(f"the height and the width of shape {list(x.shape)} must be multiples of {block}")
    within = [StridedAxis(block, axis.stride) for axis in image]
    height, width = (StridedAxis(axis.size // block, axis.stride * block) for axis in image)
    y = plan.output((batch.size, channel.size * block**2, height.size, width.size), x.dtype)
    depth = [*within, channel] if is_depth_first else [channel, *within]
    move(plan, y, x, [batch, *depth, height, width])


def _blocks(node: Node) -> tuple[int, bool]:
    """Return the size of a block, and whether the mode is DCR, as it is in the versions without one."""
    shape, block = node.inputs[0].shape, node.attributes["blocksize"]
    if len(shape) != 4:
        raise OpgapError(f"the input must have 4 axes, not shape {list(shape)}")
    if block < 1:
        raise OpgapError(f"blocksize must be positive, not {block}")
    return block, node.choice("mode", ["DCR", "CRD"]) != "CRD"


OPERATORS = [
    Operator("DepthToSpace", plan_depth_to_space, [versions(1, 27), versions(28)]),
    Operator("SpaceToDepth", plan_space_to_depth, [versions(1, 27), versions(28)]),
    Operator("Tile", plan_tile, [versions(1, 12), versions(13)], host_inputs={"repeats", "tiles", "axis"}),
    Operator("Transpose", plan_transpose, [versions(1, 24), versions(25)]),
]
