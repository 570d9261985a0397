"""The reductions share these samples and workloads. A line is the elements behind one result."""

from collections.abc import Sequence

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, HardDraw
from opgap.opinfo.core.record import Dispute
from opgap.opinfo.core.spot_checks import by_excerpt
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE, SHAPE_KINDS, Draw
from opgap.opinfo.core.workloads import Positions, Shape, SpotCheck, Workload

# A GPU kernel is likely to split these lines, or to need a pass for each run of their axes.
_LARGE = ((2, 33_001), [1]), ((2, 2101, 16), [1]), ((4201, 3), [0]), ((9, 3, 7, 7), [2, 0, 3]), ((3, 5, 2, 40), [1, 3])

NAN_IS_UNORDERED = Dispute(
    "the specification does not say whether NaN is an extreme",
    lambda sample: np.isnan(sample.operands[0].astype(np.float64)).any(),
)


def draw_lines(draw: Draw, min_rank: int = 0) -> tuple[Shape, list[int]]:
    """Returns a shape, and at least one of its axes if it has any. The last draw is a large one."""
    if draw.number == SHAPE_KINDS - 1:
        return draw.choice(*_LARGE)
    shape = draw.shape(min_rank)
    axes = draw.rng.permutation(len(shape))[: draw.integer(1, len(shape) or 1)].tolist()
    may_be_negative = draw.version >= NEGATIVE_AXES_SINCE
    return shape, [axis - len(shape) if may_be_negative and draw.choice(True, False) else axis for axis in axes]


AXIS_PATTERNS = (*AXES, "front", "back", "ends", "all", "some")


def hard_lines(draw: HardDraw, shape: str, pattern: str, min_rank: int = 0) -> tuple[Shape, list[int]]:
    """A kernel merges neighbouring axes, and has a path for each pattern of those that it keeps and reduces."""
    if pattern in AXES:
        lengths, axis = draw.along(shape, pattern)
        return lengths, [draw.spelled(axis, len(lengths))]
    lengths = draw.lengths(shape, min_rank if pattern in ("all", "some") else 3)
    every = list(range(len(lengths)))
    patterns = {"front": every[:2], "back": every[-2:], "ends": every[:1] + every[-1:], "all": every}
    axes = draw.shuffled(patterns.get(pattern, draw.some_axes(len(lengths))))
    return lengths, [draw.spelled(axis, len(lengths)) for axis in axes]


def by_lines(workload: Workload, axes: Sequence[int]) -> SpotCheck:
    """The oracle gets the two ends of each axis that is not reduced. The output must keep every axis."""

    def ends(shape: Shape) -> Positions:
        picks = [np.arange(size) if axis in axes else np.unique([0, size - 1]) for axis, size in enumerate(shape)]
        return np.asarray(np.ravel_multi_index(np.ix_(*picks), shape))

    (x,) = workload.inputs
    return by_excerpt(workload, [x.at(ends(x.shape))], ends(workload.output.shape).ravel())
