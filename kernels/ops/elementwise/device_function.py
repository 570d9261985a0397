"""Turns a device function, such as those of functions/, into an operator."""

from functools import partial
from struct import error as PackError
from struct import pack

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.functions import DeviceFunction
from opgap.kernels.operators import Backing, Operator, Versions
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.planning import Node, PlanBuilder
from opgap.kernels.structs import struct

_FILE = "elementwise/device_function.cu"


def operator_of(function: DeviceFunction) -> Operator:
    newest = function.versions[-1]
    ranges = [
        Versions(one.version, None if one is newest else one.version, dict.fromkeys(one.constraints, function.types))
        for one in function.versions
    ]
    return Operator(function.op, partial(_plan, function), ranges, backing=Backing("function", (_FILE,), function))


def _plan(function: DeviceFunction, node: Node, plan: PlanBuilder) -> None:
    inputs = list(node.inputs.values())
    try:
        packed = {name: (pack(f"={kind[0]}", node.attributes[name]), kind[0]) for name, kind in function.members}
    except PackError as error:
        raise OpgapError(f"an attribute does not fit the kernel's 32 bits: {error}") from error
    members = struct(function=struct(**{name: np.frombuffer(*value)[0] for name, value in packed.items()}))
    y = plan.output(loop.common_shape(*inputs), inputs[0].dtype)
    op = f"FunctionOp<{function.struct}, {y.element.cuda}, {function.has_coarse:d}>"
    loop.launch(plan, _FILE, op, y, *inputs, members=members, prelude=function.source)
