"""These operators sum products of one type: MatMul, Gemm and Einsum."""

from typing import Any

import numpy as np

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.values import Array, int64s
from opgap.opinfo.core.workloads import Shape, Tensor, Workload, shape_text

_EQUATIONS = (
    ("ij,kj", "ji,jk->ki"),
    ("ii->i", "iji->j", "ij->"),
    ("...ij,...jk->...ik", "b...i,...i->b..."),
    ("ij,jk->ik", "ij,j"),
    (",i", "i,i", "Ba"),
    ("ij,jk,kl->il", "bi,oij,bj->bo", "i, j, k -> kij"),
)
_BEYOND_DOUBLE = 2**53 + 1


def matrix_shapes(draw: Draw) -> tuple[Shape, Shape]:
    """Successive draws give shapes that are large and odd, broadcast, aligned, empty, of a vector, and batched."""
    rows, depth, columns = (draw.integer(1, 9) for _ in range(3))
    batch = draw.integer(2, 3), draw.integer(1, 3)
    match draw.number:
        case 0:
            return (draw.integer(33, 70), 4 * depth + 1), (4 * depth + 1, draw.integer(33, 70))
        case 1:
            return (*draw.broadcastable(batch), rows, depth), (*draw.broadcastable(batch), depth, columns)
        case 2:
            return (2, 3 * rows, 16 * depth), (16 * depth, 16 * draw.integer(1, 3))
        case 3:
            return draw.choice(((0, depth), (depth, columns)), ((rows, 0), (0, columns)), ((rows, depth), (depth, 0)))
        case 4:
            return draw.choice(((depth,), (depth,)), ((depth,), (2, depth, columns)), ((2, rows, depth), (depth,)))
    return (*batch, rows, depth), (*batch, depth, columns)


def _small(draw: Draw, input: int, shape: Shape) -> Array:
    """The specification does not say what an overflow gives."""
    return draw.array(input, shape, -2, 2, special=False)


def _mat_mul_sweep(draw: Draw) -> Sample:
    a, b = matrix_shapes(draw)
    return draw.node(_small(draw, 0, a), _small(draw, 1, b))


def _gemm_sweep(draw: Draw) -> Sample:
    a_shape, b_shape = ((*shape, 1)[:2] if len(shape) < 2 else shape[-2:] for shape in matrix_shapes(draw))
    batch = draw.choice((), (2,)) if draw.version >= 29 else ()
    a, b = _small(draw, 0, (*batch, *a_shape)), _small(draw, 1, (a_shape[1], b_shape[1]))
    shape = *batch, a_shape[0], b_shape[1]
    c = _small(draw, 2, draw.broadcastable(shape) if draw.version >= 7 else shape)
    trans_a, trans_b = draw.integer(0, 1), draw.integer(0, 1)
    factors: dict[str, Any] = {"alpha": draw.choice(None, 2.0, 0.5), "beta": draw.choice(None, 0.0, 3.0, 0.25)}
    a, b = (np.ascontiguousarray(x.swapaxes(-1, -2)) if flag else x for x, flag in ((a, trans_a), (b, trans_b)))
    return draw.node(a, b, draw.maybe(c) if draw.version >= 11 else c, transA=trans_a, transB=trans_b, **factors)


def _einsum_sweep(draw: Draw) -> Sample:
    equation = draw.choice(*_EQUATIONS[draw.number])
    sizes = {label: draw.integer(1, 12 if draw.number == 0 else 4) for label in "ijklboaB"} | {".": 2}
    if draw.number == 3:
        sizes[draw.choice("i", "j")] = 0
    terms = equation.replace(" ", "").replace("...", ".").partition("->")[0].split(",")
    inputs = [_small(draw, 0, tuple(sizes[label] for label in term)) for term in terms]
    return draw.node(*inputs, equation=equation)


def _workload(op: str, type: str, a: Shape, b: Shape, **attributes: object) -> Workload:
    """PyTorch multiplies no such matrices on a GPU, so there is no peer."""
    inputs = [Tensor(type, a), Tensor(type, b, seed=1)]
    return Workload(op, f"{type} {shape_text(a)} by {shape_text(b)}", inputs, attributes)


_LARGE, _ONE = int64s([[_BEYOND_DOUBLE]]), int64s([[1]])

OPINFOS = [
    OpInfo(
        "Einsum",
        sweep=_einsum_sweep,
        edge_cases=[edge_case("Einsum", 12, "beyond_double", [_LARGE, _ONE], _LARGE, equation="ij,jk")],
        workloads=[_workload("Einsum", "int32", (16384, 2048), (16384, 2048), equation="bi,bi->b")],
    ),
    OpInfo(
        "Gemm",
        sweep=_gemm_sweep,
        edge_cases=[edge_case("Gemm", 13, "beyond_double", [_LARGE, _ONE, _LARGE], 3 * _LARGE, beta=2.0)],
        workloads=[_workload("Gemm", "int64", (2048, 512), (1024, 512), transB=1)],
    ),
    OpInfo(
        "MatMul",
        sweep=_mat_mul_sweep,
        edge_cases=[edge_case("MatMul", 13, "beyond_double", [_LARGE, _ONE], _LARGE)],
        workloads=[
            _workload("MatMul", "int32", (2048, 1024), (1024, 1024)),
            _workload("MatMul", "int64", (4096, 8192), (8192,)),
        ],
    ),
]
