"""Plans ScatterND and ScatterElements."""

from functools import partial

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels.layout import ceil_div, extent
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.elementwise.cast import convert
from opgap.kernels.ops.movement.copying import contiguous, copy
from opgap.kernels.ops.movement.indexing import THREADS, Indexing, along_axis, by_tuples
from opgap.kernels.ops.movement.strided import word_of
from opgap.kernels.plan import Memset
from opgap.kernels.planning import PACK_BYTES, Node, PlanBuilder, Tensor, compile_together, index_bits, normal_axes
from opgap.kernels.structs import struct
from opgap.registry import dtypes

_FILE = "movement/scatter.cu"
_ROWS_FILE = "movement/scatter_rows.cu"
_REDUCTIONS = {"add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
"""Each has the version that brought it. They have the order of the enum `Reduction`, which lacks the last."""
_MEAN_BYTES = 24
_LOCK_BYTES = 4 * 4096
_SHARED_BYTES = 48 * 1024
_SLAB_SIZE = 4096
_SLAB_UPDATES = 8192
_ENOUGH_SLABS = 128
_LONG_ROW_BYTES = 32
_FEW_UPDATES = 32
"""With this many elements for each update, only the updated ones are converted to totals."""
_MANY_UPDATES = 2**16
_LEAST_LISTED, _MOST_LISTED = 8, 128
_LOOPING_BLOCKS = 1024


def plan_scatter_nd(node: Node, plan: PlanBuilder) -> None:
    _scatter(node, plan, *by_tuples(node.inputs[0].shape, contiguous(plan, node.inputs[1])))


def plan_scatter_elements(node: Node, plan: PlanBuilder) -> None:
    shape, indices = node.inputs[0].shape, contiguous(plan, node.inputs[1])
    (axis,) = normal_axes([node.attributes["axis"]], len(shape))
    _scatter(node, plan, along_axis(shape, indices, axis), indices.shape)


def _scatter(node: Node, plan: PlanBuilder, indexing: Indexing, selected_shape: tuple[int, ...]) -> None:
    x, updates, reduction = node.inputs[0], contiguous(plan, node.inputs[2]), _reduction(node)
    if updates.shape != selected_shape:
        raise OpgapError(f"updates must have shape {list(selected_shape)}, not {list(updates.shape)}")
    y = plan.output(x.shape, x.dtype)
    if not y.size or not updates.size:
        copy(plan, y, x)
    elif reduction == "none":
        size = indexing.widest_word(updates)
        (kernel,) = compile_together(_FILE, ("ScatterKernel", word_of(size)))
        indexing.grouped(size // x.dtype.itemsize).launch(plan, kernel, y=copy(plan, y, x), updates=updates)
    elif reduction == "mean":
        _average(plan, copy(plan, y, x), contiguous(plan, x), updates, indexing)
    elif x.element.kind == "complex":
        locks = plan.scratch(_LOCK_BYTES)
        plan.steps.append(Memset(locks, 0, _LOCK_BYTES))
        (kernel,) = compile_together(_FILE, ("ScatterComplexKernel", "float" if x.element.bits == 64 else "double"))
        params = struct(reduction=_number(reduction))
        indexing.launch(plan, kernel, y=copy(plan, y, x), locks=locks, updates=updates, params=params)
    elif parts_per_slab := _parts_per_slab(indexing, y):
        _reduce_slabs(plan, y, contiguous(plan, x), updates, indexing, reduction, parts_per_slab)
    elif _suits_rows(indexing, y):
        _reduce_rows(plan, y, contiguous(plan, x), updates, indexing, reduction)
    else:
        _reduce_elements(plan, y, x, updates, indexing, reduction)


def _reduction(node: Node) -> str:
    known = [name for name, since in _REDUCTIONS.items() if since <= node.version]
    name, element = node.choice("reduction", ["none", *known]) or "none", node.inputs[0].element
    if name in {"complex": ("max", "min", "mean"), "bool": ("mean",)}.get(element.kind, ()):
        raise OpgapError(f"{element.name} has no {name}")
    return {"add": "max", "mul": "min"}.get(name, name) if element.kind == "bool" else name


def _number(reduction: str) -> np.uint32:
    return np.uint32(list(_REDUCTIONS).index(reduction))


def _average(plan: PlanBuilder, y: Tensor, x: Tensor, updates: Tensor, indexing: Indexing) -> None:
    """`y` already holds the data."""
    templates = ("ScatterCountKernel",), ("ScatterSharesKernel", y.element.cuda), ("ScatterMeanKernel", y.element.cuda)
    count, add_shares, finish = compile_together("movement/scatter_mean.cu", *templates)
    means = plan.scratch(_MEAN_BYTES * y.size)
    plan.steps.append(Memset(means, 0, _MEAN_BYTES * y.size))
    indexing.launch(plan, count, means=means)
    indexing.launch(plan, add_shares, means=means, updates=updates)
    indexing.launch(plan, finish, y=y, x=x, means=means)


def _reduced_as(y: Tensor) -> dtypes.ElementType:
    return dtypes.BY_NAME["uint8"] if y.element.kind == "bool" else y.element


def _totals(plan: PlanBuilder, y: Tensor) -> Tensor:
    """Return the tensor that the atomic operations change, which is `y` itself unless its type is narrow."""
    if y.element.bits >= 32:
        return y
    return plan.temporary(y.shape, np.dtype(np.float32 if y.element.is_float else np.int32))


def _reduce_elements(
    plan: PlanBuilder, y: Tensor, x: Tensor, updates: Tensor, indexing: Indexing, reduction: str
) -> None:
    own, totals = _reduced_as(y).cuda, _totals(plan, y)
    (kernel,) = compile_together(_FILE, ("ScatterReduceKernel", own))
    params = struct(reduction=_number(reduction))
    reduce = partial(indexing.launch, plan, kernel, totals=totals, updates=updates, params=params)
    if totals is y:
        copy(plan, y, x)
        reduce()
    elif _FEW_UPDATES * updates.size > y.size:
        convert(plan, totals, x)
        reduce()
        convert(plan, y, totals)
    else:
        wide = totals.element.cuda
        widen, narrow = compile_together(
            _FILE, ("ScatterConvertKernel", wide, own), ("ScatterConvertKernel", own, wide)
        )
        indexing.launch(plan, widen, y=totals, x=copy(plan, y, x))
        reduce()
        indexing.launch(plan, narrow, y=y, x=totals)


def _total_bytes(y: Tensor) -> int:
    return max(y.dtype.itemsize, 4)


def _parts_per_slab(indexing: Indexing, y: Tensor) -> int:
    """Return 0 if a part is too large for shared memory, or if a few blocks would have to do very much."""
    size, updates = y.size // indexing.parts, indexing.count // indexing.parts
    if size * _total_bytes(y) > _SHARED_BYTES or (updates > _SLAB_UPDATES and indexing.parts < _ENOUGH_SLABS):
        return 0
    return min(max(_SLAB_SIZE // max(size, updates), 1), indexing.parts)


def _reduce_slabs(
    plan: PlanBuilder, y: Tensor, x: Tensor, updates: Tensor, indexing: Indexing, reduction: str, parts_per_slab: int
) -> None:
    slab, updates_per_slab = (size // indexing.parts * parts_per_slab for size in (y.size, updates.size))
    # A thread's totals fill one pack, so that a warp's accesses to shared memory have no conflicts.
    own, per_pack = _reduced_as(y).cuda, PACK_BYTES // _total_bytes(y)
    by_packs, by_elements = compile_together(_FILE, *(("ScatterSlabsKernel", own, each) for each in (per_pack, 1)))
    kernel = by_elements if x.misalignment or slab % per_pack or y.size % per_pack else by_packs
    params = struct(reduction=_number(reduction), count=y.size, slab=slab, updates_per_slab=updates_per_slab)
    blocks, shared_bytes = ceil_div(y.size, slab), slab * _total_bytes(y)
    indexing.launch(plan, kernel, blocks, shared_bytes, y=y, x=x, updates=updates, params=params)


def _suits_rows(indexing: Indexing, y: Tensor) -> bool:
    """The lists number the rows in 32 bits. For a few updates of a wide type, they are not worth their launches."""
    length = indexing.slice_size
    is_worth_it = y.element.bits < 32 or indexing.count >= _MANY_UPDATES
    return is_worth_it and length * y.dtype.itemsize >= _LONG_ROW_BYTES and max(y.size, indexing.count) < length * 2**31


def _reduce_rows(plan: PlanBuilder, y: Tensor, x: Tensor, updates: Tensor, indexing: Indexing, reduction: str) -> None:
    length, own, totals = indexing.slice_size, _reduced_as(y).cuda, _totals(plan, y)
    rows, update_rows = y.size // length, updates.size // length
    listed = min(max(4 * update_rows // rows, _LEAST_LISTED), _MOST_LISTED)
    bits = index_bits(max(y.size, updates.size) + _LOOPING_BLOCKS * THREADS)
    params = struct(reduction=_number(reduction), listed=np.uint32(listed), rows=rows, length=extent(length, bits))
    counts, lists = plan.scratch(4 * (rows + 2)), plan.scratch(4 * rows * listed)
    spilled, crowded = plan.scratch(8 * update_rows), plan.scratch(4 * min(rows, update_rows))

    (make_lists,) = compile_together(_ROWS_FILE, ("ScatterListKernel",))
    plan.steps.append(Memset(counts, 0, 4 * (rows + 2)))
    by_rows = indexing.grouped(length)
    by_rows.launch(plan, make_lists, counts=counts, lists=lists, spilled=spilled, crowded=crowded, params=params)

    by_packs, by_elements, spill, narrow = compile_together(
        _ROWS_FILE,
        ("ScatterRowsKernel", own, y.per_pack),
        ("ScatterRowsKernel", own, 1),
        ("ScatterSpilledKernel", own),
        ("ScatterCrowdedKernel", own),
    )
    kernel, per_thread = (by_packs, y.per_pack) if indexing.widest_word(x, updates) == PACK_BYTES else (by_elements, 1)
    grid = bits, ceil_div(y.size, per_thread * THREADS), THREADS
    plan.launch(kernel, *grid, y=y, totals=totals, x=x, updates=updates, counts=counts, lists=lists, params=params)
    if update_rows > listed:
        grid = bits, min(ceil_div(updates.size, THREADS), _LOOPING_BLOCKS), THREADS
        plan.launch(spill, *grid, totals=totals, updates=updates, counts=counts, spilled=spilled, params=params)
        if totals is not y:
            plan.launch(narrow, *grid, y=y, totals=totals, counts=counts, crowded=crowded, params=params)


OPERATORS = [
    Operator("ScatterElements", plan_scatter_elements, [versions(11, 28), versions(29)]),
    Operator("ScatterND", plan_scatter_nd, [versions(11, 28), versions(29)]),
]
