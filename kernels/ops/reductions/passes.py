"""Plans the launches of reduce.cuh. Each pass reduces one run of neighbouring axes, or cuts it down to a few parts.

templates/kernel/planning/passes.j2 does the same in C++.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from opgap.kernels.layout import ceil_div, contiguous_strides, extent
from opgap.kernels.ops.movement.copying import contiguous, copy
from opgap.kernels.plan import Launch, Module, Slot
from opgap.kernels.planning import PACK_BYTES, WARP, PlanBuilder, Tensor
from opgap.kernels.structs import Struct, struct

THREADS = 256
_MAX_BUNDLE = 8
_MIN_LOADS = 4
# A cut costs another launch, so a thread would rather make this many times its loads, up to a limit.
_UNCUT_FACTOR, _MAX_UNCUT_LOADS = 4, 64
_TILE_BYTES, _ENOUGH_TILES, _MAX_TILED_STEP_BYTES = 2**14, 512, 64
# One thread reduces a whole line of a tile, which in a small tensor leaves too few at work unless the line is short.
_MAX_TILED_LENGTH, _SHORT_LENGTH, _SMALL_SIZE = 128, 16, 2**20


class Tuning(NamedTuple):
    max_loads: int = 16
    """A thread makes more loads as the tensor grows, up to this many, while `enough_threads` remain."""
    enough_threads: int = 2**18
    line_bytes: int = 128
    """Neighbouring threads should read this many bytes side by side."""


# A thread with a bundle of columns has several states to merge, so more loads pay for that.
_USUAL, _BUNDLED = Tuning(), Tuning(64, 2**17)


class Reducer(NamedTuple):
    """This describes one of the reducers in the CUDA sources."""

    file: str
    name: str
    state_bytes: int
    settings: Struct = struct()
    other_kernels: tuple[str, ...] = ()
    """These use the reducer too, and are compiled with its passes."""


class Run(NamedTuple):
    """Neighbouring axes that are all reduced, or all kept, act as one."""

    size: int
    is_reduced: bool


class Pass(NamedTuple):
    """The fields up to `parts` are explained by `ReduceParams`."""

    kernel: str
    """This is `Rows`, `Columns` or `Tiles`."""
    lines: int
    length: int
    inner: int
    team: int
    width: int
    part_length: int
    bundle: int = 1
    """A thread of the kernel for columns has this many lines."""

    @property
    def parts(self) -> int:
        return ceil_div(self.length, self.part_length) or 1

    @property
    def groups(self) -> int:
        return ceil_div(self.lines, self.width * self.bundle)

    def launch(self, module: Module, kernel: str, x: Tensor | Slot, reducer: Reducer, **outputs: Slot | None) -> Launch:
        params = struct(
            lines=self.lines,
            length=self.length,
            part_length=self.part_length,
            inner=extent(self.inner, 32 if self.kernel == "Tiles" else 64),
            groups=extent(self.groups, 32),
            width=extent(self.width, 32),
            team=extent(self.team, 32),
        )
        threads = self.team * self.width
        shared_bytes = (threads // WARP if self.kernel == "Rows" else threads * self.bundle) * reducer.state_bytes
        if self.kernel == "Tiles":
            threads, shared_bytes = THREADS, PACK_BYTES + _TILE_BYTES
        arguments = {
            **outputs,
            "x": x.slot if isinstance(x, Tensor) else x,
            "params": params,
            "reducer": reducer.settings,
        }
        return Launch(module, kernel, self.groups * self.parts, threads, shared_bytes, tuple(arguments.items()))


def runs_of(axes: Iterable[tuple[int, bool]]) -> list[Run]:
    """Each axis is given by its length, and by whether it is reduced."""
    grouped = groupby((axis for axis in axes if axis[0] != 1), key=lambda axis: axis[1])
    return [Run(math.prod(size for size, _ in group), is_reduced) for is_reduced, group in grouped]


def next_pass(runs: Sequence[Run], x: Tensor | None = None, tuning: Tuning | None = None) -> tuple[Pass, list[Run]]:
    """Plan a pass over `x`, or else over states. Also return the runs of the states that it leaves."""
    runs = [*runs, Run(1, is_reduced=True)]
    # The longest run leaves the fewest states.
    chosen = max(range(len(runs)), key=lambda at: (runs[at].is_reduced, runs[at].size != 1, runs[at].size))
    outer, inner = (math.prod(run.size for run in side) for side in (runs[:chosen], runs[chosen + 1 :]))
    length = runs[chosen].size
    if x is None:
        found = _by_columns(outer, length, inner, 1, PACK_BYTES, _USUAL)
    elif _needs_tiles(length, inner, x):
        found = _by_tiles(outer, length, inner, x)
    elif inner == 1:
        found = _by_rows(outer, length, x, tuning or _USUAL)
    else:
        bundle = widest_bundle(x) if inner % widest_bundle(x) == x.misalignment == 0 else 1
        tuning = tuning or (_BUNDLED if bundle > 1 else _USUAL)
        found = _by_columns(outer, length, inner, bundle, bundle * x.dtype.itemsize, tuning)
    return found, runs_of([(found.parts, True), *runs[:chosen], *runs[chosen + 1 :]])


def widest_bundle(x: Tensor) -> int:
    return min(x.per_pack, _MAX_BUNDLE)


def _is_ragged(length: int, x: Tensor) -> bool:
    return bool(length % x.per_pack or x.misalignment)


def _needs_tiles(length: int, inner: int, x: Tensor) -> bool:
    is_narrow = inner * x.dtype.itemsize < _MAX_TILED_STEP_BYTES
    limit = _SHORT_LENGTH if x.size < _SMALL_SIZE else _MAX_TILED_LENGTH
    return 0 < length <= limit and is_narrow and _is_ragged(inner if inner > 1 else length, x)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _share(loads: int, lines: int, min_team: int, max_team: int, tuning: Tuning) -> tuple[int, int]:
    """Return the team for a line of this many loads, and the loads of each of its parts."""
    each = min(max(_power_of_two(loads * lines // tuning.enough_threads), _MIN_LOADS), tuning.max_loads)
    team = min(max(_power_of_two(ceil_div(loads, each)), min_team), max_team)
    uncut = team * min(each * _UNCUT_FACTOR, _MAX_UNCUT_LOADS)
    return team, uncut if loads <= uncut else team * each


def _by_rows(lines: int, length: int, x: Tensor, tuning: Tuning) -> Pass:
    loads = ceil_div(length, x.per_pack)
    min_team = min(tuning.line_bytes // PACK_BYTES, _power_of_two(loads // _MIN_LOADS + 1))
    min_team = max(min_team, x.per_pack if _is_ragged(length, x) else 1)
    team, part_loads = _share(loads, lines, min_team, THREADS, tuning)
    return Pass("Rows", lines, length, 1, team, THREADS // team, part_loads * x.per_pack)


def _by_columns(outer: int, length: int, inner: int, bundle: int, load_bytes: int, tuning: Tuning) -> Pass:
    bundles = inner // bundle
    min_width = _power_of_two(min(bundles, tuning.line_bytes // load_bytes, WARP))
    # Narrow loads are issued in greater numbers, so several count as one.
    together = min(PACK_BYTES // load_bytes, 4)
    team, part_loads = _share(ceil_div(length, together), outer * bundles, 1, THREADS // min_width, tuning)
    return Pass("Columns", outer * inner, length, inner, team, THREADS // team, part_loads * together, bundle)


def _by_tiles(outer: int, length: int, inner: int, x: Tensor) -> Pass:
    slices = min(_TILE_BYTES // (length * inner * x.dtype.itemsize), max(outer // _ENOUGH_TILES, WARP))
    return Pass("Tiles", outer * inner, length, inner, 1, slices * inner, length)


def _kernels_of(x: Tensor, reducer: Reducer) -> dict[tuple[str, int], str]:
    """Name the kernel for each kind of pass and each bundle. A thread's positions fit 32 bits in any tensor."""
    name, word = reducer.name, x.element.cuda_word
    return {
        ("Rows", 1): f"ReduceRowsKernel<{name}>",
        ("Tiles", 1): f"ReduceTilesKernel<{name}>",
        **{("Columns", n): f"ReduceColumnsKernel<{name}, {word}, {n}>" for n in (1, widest_bundle(x))},
        ("States", 1): f"ReduceColumnsKernel<{name}, {name}::State, 1>",
    }


def module_of(x: Tensor, reducer: Reducer) -> Module:
    return Module(reducer.file, (*_kernels_of(x, reducer).values(), *reducer.other_kernels))


def reduce_runs(plan: PlanBuilder, results: Slot, x: Tensor, runs: Sequence[Run], reducer: Reducer) -> None:
    """Add passes over a contiguous `x` until no run is left to reduce."""
    kernels, module = _kernels_of(x, reducer), module_of(x, reducer)
    source: Tensor | Slot | None = x
    while source is not None:
        found, runs = next_pass(runs, x if source is x else None)
        kernel = kernels[found.kernel if source is x else "States", found.bundle]
        is_last = not any(run.is_reduced for run in runs)
        states = None if is_last else plan.scratch(found.parts * found.lines * reducer.state_bytes)
        plan.steps.append(found.launch(module, kernel, source, reducer, y=results, states=states))
        source = states


def reduce(plan: PlanBuilder, y: Tensor, x: Tensor, axes: Collection[int], reducer: Reducer) -> None:
    """Fill `y`, which is contiguous and has an element for each position among the other axes of `x`."""
    if not y.size:
        return
    if not x.size:
        reduce_runs(plan, y.slot, x, runs_of([(y.size, False), (0, True)]), reducer)
        return
    # A transposed tensor is read in the order of its memory, and only the smaller result is rearranged.
    order = sorted(range(len(x.shape)), key=lambda axis: -x.strides[axis])
    if not _permuted(x, order).is_contiguous:
        x, order = contiguous(plan, x), sorted(order)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    target = _permuted(y._replace(shape=kept, byte_strides=contiguous_strides(kept, y.dtype.itemsize)), order)
    results = target if target.is_contiguous else plan.temporary(target.shape, y.dtype)
    reduce_runs(plan, results.slot, x, runs_of((x.shape[axis], axis in axes) for axis in order), reducer)
    if results is not target:
        copy(plan, target, results)


def _permuted(x: Tensor, order: Sequence[int]) -> Tensor:
    shape, strides = (tuple(values[axis] for axis in order) for values in (x.shape, x.byte_strides))
    return x._replace(shape=shape, byte_strides=strides)
