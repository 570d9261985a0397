"""These operators sum products of one type: MatMul, Gemm and Einsum."""

from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, edge_case
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.values import Array, int64s, is_integer, limits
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


_EXACT_IN_DOUBLE = 2**53
_SIDES = ("least", "short", "aligned", "over", Apart("empty"))
MATRICES: dict[str, Any] = {"rows": _SIDES, "depth": (*_SIDES, "under", "long"), "columns": _SIDES}
BATCH_FORMS = (None, "same", "first", "second", "crossed", "ones", "vector first", "vector second", "vectors")


def hard_matrix_shapes(
    draw: HardDraw, rows: str, depth: str, columns: str, form: str | None = None
) -> tuple[Shape, Shape]:
    m, k, n = (draw.length(kind) for kind in (rows, depth, columns))
    m, n = (min(side, 3 if depth == "long" else 17 if form else 65) for side in (m, n))
    vectors = {"vector first": ((k,), (2, k, n)), "vector second": ((2, m, k), (k,)), "vectors": ((k,), (k,))}
    batches = {"same": ((2, 3), (2, 3)), "first": ((3,), ()), "second": ((), (3,)), "crossed": ((2, 1), (3,))}
    first, second = (batches | {"ones": ((3,), (1, 1))}).get(form or "", ((), ()))
    return vectors.get(form or "", ((*first, m, k), (*second, k, n)))


def _hard_operands(draw: HardDraw, a_shape: Shape, b_shape: Shape) -> tuple[Array, Array]:
    """Terms of one sign make a long sum grow. One integer has more digits than a float of its width."""
    a, b = (draw.uniform(n, one, 0 if max(one, default=0) > 999 else -2, 2) for n, one in enumerate((a_shape, b_shape)))
    if is_integer(a.dtype) and a.size:
        a.flat[draw.integer(0, a.size - 1)] = limits(a.dtype).max // 16
    return a, b


@hard_sweep(**MATRICES, form=BATCH_FORMS)
def _hard_mat_mul_sweep(draw: HardDraw, **options: Any) -> Sample:
    return draw.node(*_hard_operands(draw, *hard_matrix_shapes(draw, **options)))


@hard_sweep(
    **MATRICES,
    bias=(None, "scalar", "one", "row", "matrix row", "column", "whole"),
    transA=(None, 1),
    transB=(None, 1),
    alpha=(None, 0.0, 2.0),
    beta=(None, 0.0, 3.0),
)
def _hard_gemm_sweep(
    draw: HardDraw, rows: str, depth: str, columns: str, bias: str | None, **attributes: Any
) -> Sample:
    a, b = _hard_operands(draw, *hard_matrix_shapes(draw, rows, depth, columns))
    if is_integer(a.dtype) and abs(a.astype(float) @ b.astype(float)).max(initial=0) > _EXACT_IN_DOUBLE / 4:
        raise UndefinedError  # onnx.reference multiplies by a float alpha, and so rounds such a sum.
    m, n = len(a), b.shape[1]
    shapes = {"scalar": (), "one": (1,), "row": (n,), "matrix row": (1, n), "column": (m, 1)}
    c = _small(draw, 2, shapes.get(bias or "", (m, n)) if draw.version >= 7 else (m, n))
    a, b = (x.T.copy() if attributes[name] else x for x, name in ((a, "transA"), (b, "transB")))
    return draw.node(a, b, c if bias or draw.version < 11 else None, **attributes)


@hard_sweep(
    count=(1, 2, 3),
    output=("implicit", "some", "all", "none"),
    ellipsis=(None, "front", "back", "broadcast"),
    has_diagonal=(False, True),
    least=(2, 1, Apart(0)),
    has_scalar=(False, Apart(True)),
)
def _hard_einsum_sweep(
    draw: HardDraw, count: int, output: str, ellipsis: str | None, has_diagonal: bool, least: int, has_scalar: bool
) -> Sample:
    """The equation is drawn too. An ellipsis stands for two axes."""
    sizes = dict(zip(draw.shuffled(range(4)), (least, 2, 3, draw.choice(2, 4, 9)), strict=True))
    terms = [draw.shuffled(range(4))[: draw.integer(1, 3)] for _ in range(count)]
    if has_diagonal:
        terms[0].insert(draw.integer(0, len(terms[0])), terms[0][0])
    if has_scalar:
        terms.insert(draw.integer(0, count), [])
    used = draw.shuffled(sorted({label for term in terms for label in term}))

    def spelled(labels: list[int]) -> str:
        letters = "".join("ijkl"[label] for label in labels)
        return f"{letters}..." if ellipsis == "back" else f"...{letters}" if ellipsis else letters

    def operand(term: list[int]) -> Array:
        own, batch = (
            [sizes[label] for label in term],
            [draw.choice(1, n) if ellipsis == "broadcast" else n for n in (2, 3)],
        )
        return _small(draw, 0, tuple(own + batch if ellipsis == "back" else batch + own if ellipsis else own))

    kept = {"some": used[: draw.integer(1, len(used))], "all": used}.get(output, [])
    equation = ",".join(map(spelled, terms)) + ("" if output == "implicit" else f"->{spelled(kept)}")
    return draw.node(*map(operand, terms), equation=equation)


def _workload(op: str, type: str, a: Shape, b: Shape, **attributes: object) -> Workload:
    """PyTorch multiplies no such matrices on a GPU, so there is no peer."""
    inputs = [Tensor(type, a), Tensor(type, b, seed=1)]
    return Workload(op, f"{type} {shape_text(a)} by {shape_text(b)}", inputs, attributes)


_LARGE, _ONE = int64s([[_BEYOND_DOUBLE]]), int64s([[1]])

OPINFOS = [
    OpInfo(
        "Einsum",
        sweep=_einsum_sweep,
        hard_sweep=_hard_einsum_sweep,
        edge_cases=[edge_case("Einsum", 12, "beyond_double", [_LARGE, _ONE], _LARGE, equation="ij,jk")],
        workloads=[_workload("Einsum", "int32", (16384, 2048), (16384, 2048), equation="bi,bi->b")],
    ),
    OpInfo(
        "Gemm",
        has_weights=True,
        sweep=_gemm_sweep,
        hard_sweep=_hard_gemm_sweep,
        edge_cases=[edge_case("Gemm", 13, "beyond_double", [_LARGE, _ONE, _LARGE], 3 * _LARGE, beta=2.0)],
        workloads=[_workload("Gemm", "int64", (2048, 512), (1024, 512), transB=1)],
    ),
    OpInfo(
        "MatMul",
        has_weights=True,
        sweep=_mat_mul_sweep,
        hard_sweep=_hard_mat_mul_sweep,
        edge_cases=[edge_case("MatMul", 13, "beyond_double", [_LARGE, _ONE], _LARGE)],
        workloads=[
            _workload("MatMul", "int32", (2048, 1024), (1024, 1024)),
            _workload("MatMul", "int64", (4096, 8192), (8192,)),
        ],
    ),
]
