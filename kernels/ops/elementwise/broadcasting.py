"""Checks a node's operands against the broadcasting rule of its version, which was not always NumPy's."""

from opgap.errors import OpgapError
from opgap.kernels.ops.elementwise import loop
from opgap.kernels.planning import Node, Tensor

_VARIADIC_SINCE = 8


def binary_operands(node: Node) -> tuple[Tensor, Tensor]:
    """Return the two inputs, in shapes that broadcast as in NumPy.

    In version 1, B is one element, or matches a run of A's axes that starts at `axis` or else ends with the last.
    """
    a, b = node.inputs[0], node.inputs[1]
    if "broadcast" not in node.attributes:
        return a, b
    if not node.attributes["broadcast"] and a.shape != b.shape:
        raise OpgapError(f"shapes {list(a.shape)} and {list(b.shape)} differ, and broadcast is not set")
    if a.shape == b.shape or (len(a.shape) >= len(b.shape) and b.size == 1):
        return a, b
    return a, placed(b, a.shape, node.attributes["axis"])


def placed(x: Tensor, shape: tuple[int, ...], axis: int | None) -> Tensor:
    """Line up the axes of `x` with those of `shape` from `axis` on, or else with its last ones."""
    spare = len(shape) - len(x.shape)
    start = spare if axis is None else axis
    if not 0 <= start <= spare or shape[start : start + len(x.shape)] != x.shape:
        where = "at its end" if axis is None else f"at axis {axis}"
        raise OpgapError(f"shape {list(x.shape)} does not match {list(shape)} {where}")
    return x._replace(shape=x.shape + (1,) * (spare - start), byte_strides=x.byte_strides + (0,) * (spare - start))


def variadic_shape(node: Node) -> tuple[int, ...]:
    """Return the shape of the output of Max, Mean or Min."""
    given = node.inputs.values()
    shape = loop.common_shape(*given)
    if node.version < _VARIADIC_SINCE and (other := next((x for x in given if x.shape != shape), None)):
        raise OpgapError(f"inputs broadcast only from version 8 on, and {list(other.shape)} is not {list(shape)}")
    return shape
