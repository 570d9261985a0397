"""Plans Mod, Pow and PRelu."""

from opgap.errors import OpgapError
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.ops.elementwise.broadcasting import binary_operands, placed
from opgap.kernels.planning import Node, PlanBuilder

_FILE = "elementwise/arithmetic.cu"
_FLOORS_FLOATS_SINCE = 28
_SLOPE_BROADCASTS_SINCE = 7


def plan_mod(node: Node, plan: PlanBuilder) -> None:
    (a, b), fmod = binary_operands(node), node.attributes["fmod"]
    if fmod not in (0, 1):
        raise OpgapError(f"fmod must be 0 or 1, not {fmod}")
    if a.element.is_float and not fmod and node.version < _FLOORS_FLOATS_SINCE:
        raise OpgapError(f"fmod must be 1 for {a.element.name} before version {_FLOORS_FLOATS_SINCE}")
    floors = not fmod and a.element.kind != "uint"
    y = plan.output(loop.common_shape(a, b), a.dtype)
    loop.launch(plan, _FILE, f"ModOp<{a.element.cuda}, {floors:d}>", y, a, b)


def plan_pow(node: Node, plan: PlanBuilder) -> None:
    base, exponent = binary_operands(node)
    y = plan.output(loop.common_shape(base, exponent), base.dtype)
    loop.launch(plan, _FILE, f"PowOp<{base.element.cuda}, {exponent.element.cuda}>", y, base, exponent)


def plan_prelu(node: Node, plan: PlanBuilder) -> None:
    x, slope = node.inputs[0], node.inputs[1]
    # The oldest versions have one slope for all channels, or a list with one for each.
    if node.version < _SLOPE_BROADCASTS_SINCE and slope.size == 1:
        slope = slope._replace(shape=(), byte_strides=())
    elif node.version < _SLOPE_BROADCASTS_SINCE and slope.shape == x.shape[1:2]:
        slope = placed(slope, x.shape, 1)
    if loop.common_shape(x, slope) != x.shape:
        raise OpgapError(f"a slope of shape {list(slope.shape)} does not broadcast to {list(x.shape)}")
    loop.launch(plan, _FILE, f"PReluOp<{x.element.cuda}>", plan.output(x.shape, x.dtype), x, slope)


OPERATORS = [
    Operator("Mod", plan_mod, [versions(10, 27), versions(28)]),
    Operator("PRelu", plan_prelu, [versions(1, 15), versions(16)]),
    Operator("Pow", plan_pow, [versions(1, 14), versions(15)]),
]
