"""GatherND, ScatterND and ScatterElements reach the elements that their indices select."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, FEW_SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.spot_checks import by_excerpt
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, int64s, is_float, is_integer, limits
from opgap.opinfo.core.workloads import Shape, SpotCheck, Tensor, Workload, shape_text

_UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_REDUCTIONS_SINCE = {"add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}


def signed_indices(draw: Draw, positions: Array, lengths: Any) -> Array:
    """Some of the positions count from the end, where the version allows that."""
    if draw.version < NEGATIVE_AXES_SINCE:
        return draw.cast(1, positions)
    return draw.cast(1, positions - lengths * draw.rng.randint(0, 2, positions.shape))


def _gather_sweep(draw: Draw) -> Sample:
    shape = draw.shape(1, 4, empty=False)
    batch = draw.integer(0, len(shape) - 1) if "batch_dims" in draw.schema.attributes else 0
    lengths = np.array(shape[batch : draw.integer(batch + 1, len(shape))])
    outer = [draw.integer(1, 4) for _ in range(draw.integer(0, 2))]
    positions = draw.rng.randint(0, lengths, (*shape[:batch], *outer, len(lengths)))
    return draw.node(draw.array(0, shape), signed_indices(draw, positions, lengths), batch_dims=batch or None)


def _gather(sample: Sample) -> list[Array]:
    x, indices = sample.operands
    batches = np.indices(indices.shape[:-1], sparse=True)[: sample.settings.get("batch_dims", 0)]
    return [np.asarray(x[(*batches, *np.moveaxis(indices, -1, 0))], x.dtype)]


def _drawn_reduction(draw: Draw) -> str | None:
    """Successive draws go through the reductions that the version has."""
    known = [name for name, since in _REDUCTIONS_SINCE.items() if since <= draw.version]
    return [*known, None][draw.number % (len(known) + 1)]


def _scatter_node(draw: Draw, shape: Shape, indices: Array, selected: Sequence[int], **attributes: Any) -> Sample:
    """Sums and products have small whole terms, so that their order does not matter."""
    reduction = attributes.pop("reduction", _drawn_reduction(draw))
    if reduction in ("add", "mul"):
        x = draw.cast(0, draw.rng.randint(-3, 4, shape))
        updates = draw.cast(2, draw.rng.choice([-1, 1, 1, 1, 2], selected))
    else:
        x, updates = draw.array(0, shape, special=not reduction), draw.array(2, selected, special=not reduction)
    return draw.node(x, indices, updates, reduction=reduction, **attributes)


def _scatter_nd_sweep(draw: Draw) -> Sample:
    if draw.number == 0 and _drawn_reduction(draw):
        # The data is too large for one block of threads, and most of the updates meet in its first row.
        return _scatter_node(draw, (400, 40), draw.cast(1, draw.rng.geometric(0.7, (24, 1)) - 1), (24, 40))
    if draw.number == 1 and _drawn_reduction(draw):
        return _scatter_node(draw, (16000,), draw.cast(1, draw.rng.randint(-9, 9, (24, 1))), (24,))
    shape = draw.shape(1, 3, empty=False)
    lengths = shape[: draw.integer(1, len(shape))]
    places, count = math.prod(lengths), draw.integer(1, 12)
    flat = draw.rng.randint(0, places, count) if _drawn_reduction(draw) else draw.rng.permutation(places)[:count]
    positions = np.stack(np.unravel_index(flat, lengths), -1)
    return _scatter_node(
        draw, shape, signed_indices(draw, positions, np.array(lengths)), [len(flat), *shape[len(lengths) :]]
    )


def _scatter_elements_sweep(draw: Draw) -> Sample:
    shape = draw.shape(1, 3, empty=False)
    axis, selected = draw.axis(len(shape)), [draw.integer(1, length) for length in shape]
    if _drawn_reduction(draw):
        selected[axis] = draw.integer(1, 7)
        positions = draw.rng.randint(0, shape[axis], selected)
    else:
        positions = draw.rng.uniform(size=shape).argsort(axis)[tuple(map(slice, selected))]
    return _scatter_node(draw, shape, signed_indices(draw, positions, shape[axis]), selected, axis=axis or None)


_HARD_REDUCTIONS = (None, "add", "mul", "max", "min", "mean")


def _known(draw: HardDraw, reduction: str | None) -> str | None:
    return reduction if reduction and _REDUCTIONS_SINCE[reduction] <= draw.version else None


@hard_sweep(shape=FEW_SHAPES, axis=(*AXES, None), reduction=_HARD_REDUCTIONS, part=("whole", "smaller", Apart("none")))
def _hard_elements_sweep(draw: HardDraw, shape: str, axis: str | None, reduction: str | None, part: str) -> Sample:
    (lengths, along), reduction = draw.along(shape, axis or "first"), _known(draw, reduction)
    selected = [draw.integer(min(length, 1), length) if part == "smaller" else length for length in lengths]
    selected[along] *= part != "none"
    positions = draw.rng.uniform(size=lengths).argsort(along)[tuple(map(slice, selected))] // (3 if reduction else 1)
    indices, named = (
        signed_indices(draw, positions, lengths[along]),
        draw.spelled(along, len(lengths)) if axis else None,
    )
    return _scatter_node(draw, lengths, indices, selected, axis=named, reduction=reduction)


def _tuples(draw: HardDraw, lengths: Shape, outer: Shape, *, repeat: bool) -> Array:
    """Returns indices into these lengths. There are fewer than `outer` asks for if they may not repeat."""
    count, places = math.prod(outer), math.prod(lengths)
    flat = draw.rng.randint(0, places, count) if repeat else draw.rng.permutation(places)[:count]
    positions = np.stack(np.unravel_index(flat, lengths), -1)
    return signed_indices(draw, positions.reshape(*outer, len(lengths)) if len(flat) == count else positions, lengths)


_TUPLES: dict[str, Any] = {
    "shape": ("short", "over", "deep", Apart("least"), Apart("empty slices")),
    "depth": ("one", "some", "all"),
    "outer": ((), (5,), (2, 3), Apart((0,))),
}


def _indexed_shape(draw: HardDraw, shape: str, depth: str, batch: int = 0) -> tuple[Shape, Shape]:
    """Returns the shape of the data, and the part of it that a tuple of indices selects from."""
    lengths = draw.lengths("short" if shape == "empty slices" else shape, batch + 1)
    rank = len(lengths) - batch
    indexed = lengths[batch : batch + {"one": 1, "some": draw.integer(1, rank), "all": rank}[depth]]
    return (*lengths, 0) if shape == "empty slices" else lengths, indexed


@hard_sweep(**_TUPLES, reduction=_HARD_REDUCTIONS)
def _hard_nd_sweep(draw: HardDraw, shape: str, depth: str, outer: Shape, reduction: str | None) -> Sample:
    (lengths, indexed), reduction = _indexed_shape(draw, shape, depth), _known(draw, reduction)
    indices = _tuples(draw, indexed, outer, repeat=bool(reduction))
    selected = *indices.shape[:-1], *lengths[indices.shape[-1] :]
    return _scatter_node(draw, lengths, indices, selected, reduction=reduction)


@hard_sweep(**_TUPLES, batch_dims=(None, 1, 2))
def _hard_gather_sweep(draw: HardDraw, shape: str, depth: str, outer: Shape, batch_dims: int | None) -> Sample:
    batch = batch_dims if batch_dims and draw.has("batch_dims") else 0
    lengths, indexed = _indexed_shape(draw, shape, depth, batch)
    indices = _tuples(draw, indexed, (*lengths[:batch], *outer), repeat=True)
    return draw.node(draw.array(0, lengths), indices, batch_dims=batch_dims)


def _reduction(sample: Sample) -> str:
    return str(sample.settings.get("reduction", "none"))


def _scatter(sample: Sample) -> list[Array]:
    """A narrow float is rounded once, after all its updates."""
    x, indices, updates = sample.operands
    if sample.op == "ScatterND":
        selected = list(np.moveaxis(indices, -1, 0))
    else:
        selected = list(np.indices(indices.shape))
        selected[sample.settings["axis"]] = indices
    if _reduction(sample) == "none":
        y = x.copy()
        y[tuple(selected)] = updates
        return [y]
    if x.dtype.kind == "c" and not _is_exact_in_complex(sample):
        raise UndefinedError
    if _reduction(sample) == "mean":
        return [_mean(x, tuple(selected), updates)]

    def reduced(kind: Any) -> Array:
        y = x.astype(kind)
        _UFUNCS[_reduction(sample)].at(y, tuple(selected), updates.astype(kind))
        return np.asarray(y)

    if is_integer(x.dtype):
        real = reduced(np.float64)
        if ((real < limits(x.dtype).min) | (real > limits(x.dtype).max)).any():
            raise UndefinedError
    return [reduced(np.float64 if is_float(x.dtype) else x.dtype)]


def _mean(x: Array, selected: tuple[Array, ...], updates: Array) -> Array:
    """Python's integers cannot overflow."""
    if not (is_float(x.dtype) or is_integer(x.dtype)):
        raise UndefinedError
    kind = np.float64 if is_float(x.dtype) else object
    sums, terms = x.astype(kind), np.ones(x.shape, kind)
    np.add.at(sums, selected, updates.astype(kind))
    np.add.at(terms, selected, 1)
    return np.asarray(sums / terms if is_float(x.dtype) else (sums // terms).astype(x.dtype))


def _is_exact_in_complex(sample: Sample) -> bool:
    """Complex numbers have no order, and they are compared exactly, so the order of their updates must not matter."""
    return _reduction(sample) in ("add", "mul") and all((x == x.round()).all() for x in sample.input_arrays)


def _scatter_accuracy(sample: Sample) -> Accuracy:
    if _reduction(sample) == "none":
        return Accuracy.COPY
    return Accuracy.SUM if is_float(sample.operands[0].dtype) else Accuracy.EXACT


def _gather_workload(type: str, shape: Shape, count: int) -> Workload:
    data = Tensor(type, shape)
    return Workload(
        "GatherND",
        f"{data}, {count} rows of each batch",
        [data, Tensor("int64", (shape[0], count, 1), 0, shape[1] - 1)],
        {"batch_dims": 1},
        torch=lambda torch: lambda x, indices: x.gather(1, indices.expand(-1, -1, shape[2])),
        traffic=lambda workload: 2 * workload.output.nbytes,
    )


def _index_add_workload(type: str, shape: Shape, count: int) -> Workload:
    data, indices = Tensor(type, shape, whole=True), Tensor("int64", (count, 1), 0, shape[0] - 1)
    updates = Tensor(type, (count, shape[1]), whole=True, seed=1)

    def check(workload: Workload) -> SpotCheck:
        """The excerpt has the first rows of the data, and the updates of those."""
        rows, columns, given = 64, np.arange(shape[1]), indices.at(np.arange(count))
        (chosen,) = np.nonzero(given < rows)
        positions = np.arange(rows * shape[1])
        own_updates = updates.at(chosen[:, None] * shape[1] + columns)
        return by_excerpt(workload, [data.at(positions).reshape(rows, -1), given[chosen, None], own_updates], positions)

    return Workload(
        "ScatterND",
        f"add {data}, {count} rows",
        [data, indices, updates],
        {"reduction": "add"},
        torch=lambda torch: lambda x, indices, updates: x.index_add(0, indices[:, 0], updates),
        spot_check=check,
    )


def _scatter_add_workload(type: str, shape: Shape, count: int) -> Workload:
    data, selected = Tensor(type, shape), (shape[0], count)
    return Workload(
        "ScatterElements",
        f"add {data} and {shape_text(selected)}",
        [data, Tensor("int64", selected, 0, shape[1] - 1), Tensor(type, selected, seed=1)],
        {"reduction": "add", "axis": 1},
        torch=lambda torch: lambda x, indices, updates: x.scatter_add(1, indices, updates),
    )


_UNDEFINED_REDUCTION = Dispute(
    "the specification defines no reduction of strings or bools",
    lambda s: s.operands[0].dtype.kind in "Ob" and _reduction(s) != "none",
    allows_errors=True,
)
_SCATTER_ND = cpp_sample(
    "output = ScatterND (data, indices, updates)", [[1, 2], [3, 4], [5, 6]], int64s([[2], [0]]), [[-1, -2], [-3, -4]]
)
_scatter_info = partial(
    OpInfo, reference=_scatter, accuracy=_scatter_accuracy, disputes=[_UNDEFINED_REDUCTION], draws=6
)

OPINFOS = [
    _scatter_info("Scatter", hard_sweep=_hard_elements_sweep.with_options(reduction=(None,)).for_copies()),
    OpInfo(
        "GatherND",
        reference=_gather,
        accuracy=Accuracy.COPY,
        sweep=_gather_sweep,
        draws=3,
        hard_sweep=_hard_gather_sweep.for_copies(),
        workloads=[_gather_workload("int16", (128, 1024, 768), 512)],
    ),
    _scatter_info(
        "ScatterElements",
        sweep=_scatter_elements_sweep,
        hard_sweep=_hard_elements_sweep,
        workloads=[_scatter_add_workload("int32", (8192, 4096), 1024)],
    ),
    _scatter_info(
        "ScatterND",
        sweep=_scatter_nd_sweep,
        hard_sweep=_hard_nd_sweep,
        cpp_samples=[_SCATTER_ND],
        workloads=[
            _index_add_workload("bfloat16", (32768, 1024), 16384),
            _index_add_workload("int64", (65536, 128), 262144),
        ],
    ),
]
