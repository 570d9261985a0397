"""These normalizations have no kernel of opgap's. Their statistics are computed in two passes, which do not cancel."""

from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.values import Array, type_number
from opgap.opinfo.sliding import BATCHES

STATISTICS: dict[str, Any] = {"shape": SHAPES, "values": ("ordinary", "offset", "large", "small")}
EPSILONS = (None, 0.25)
_VECTORS_SINCE = 9
_TRAINING_MODE_SINCE = 14


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Returns the mean and the variance. Those of no element are undefined."""
    if not all(x.shape[axis] for axis in axes):
        raise UndefinedError
    return x.mean(axes, keepdims=True), x.var(axes, keepdims=True)


def _per_channel(values: Array, rank: int) -> Array:
    return values.reshape(values.shape + (1,) * (rank - 1 - values.ndim))


def image_shape(draw: HardDraw, shape: str, channels: int, min_rank: int = 3) -> tuple[int, ...]:
    """Only the batch of an empty image is empty."""
    plane = draw.lengths("short" if shape == "empty" else shape, min_rank - 2, 2 if shape != "deep" else 4)
    return 0 if shape == "empty" else draw.integer(1, 3), channels, *plane


@hard_sweep(
    **STATISTICS,
    axis=(*AXES, None),
    scale=("whole", "broadcast", "scalar", "outer"),
    has_bias=(False, True),
    statistics=((), (True,), (False, True), (True, True)),
    epsilon=EPSILONS,
)
def _layer_sweep(
    draw: HardDraw,
    shape: str,
    values: str,
    axis: str | None,
    scale: str,
    has_bias: bool,
    statistics: tuple[bool, ...],
    epsilon: float | None,
) -> Sample:
    lengths, first = draw.along("short" if shape == "empty" else shape, axis or "last")
    if shape == "empty":
        lengths, first = (0, *lengths), first + 1
    is_layer, line = draw.has("B"), lengths[first:]
    shapes = {"whole": line, "broadcast": draw.broadcastable(line), "scalar": draw.choice((), (1,))}
    factors = shapes.get(scale, draw.broadcastable(lengths) if is_layer else line)
    inputs = draw.values(0, lengths, values), draw.uniform(1, factors)
    attributes: dict[str, Any] = {"axis": draw.spelled(first, len(lengths)) if axis else None, "epsilon": epsilon}
    if not is_layer:
        return draw.node(*inputs, **attributes)
    if (stash := draw.types["U"]) != "float":  # The statistics then show how coarse the arithmetic may be.
        statistics, attributes["stash_type"] = (True, True), type_number(stash)
    return draw.node_with((True, *statistics), *inputs, draw.uniform(2, factors) if has_bias else None, **attributes)


def _layer_norm(sample: Sample) -> list[Array]:
    x, scale, bias = sample.operands_in_double()
    mean, variance = _moments(x, tuple(range(x.ndim))[sample.settings["axis"] :])
    inverse = 1 / np.sqrt(variance + sample.settings["epsilon"])
    return sample.present([(x - mean) * inverse * scale + (0 if bias is None else bias), mean, inverse])


def _rms_norm(sample: Sample) -> list[Array]:
    x, scale = sample.operands_in_double()
    mean_square = _moments(x**2, tuple(range(x.ndim))[sample.settings["axis"] :])[0]
    return [x / np.sqrt(mean_square + sample.settings["epsilon"]) * scale]


@hard_sweep(**STATISTICS, num_groups=(1, 2, 3), members=(1, 2, 5), epsilon=EPSILONS)
def _group_sweep(draw: HardDraw, shape: str, values: str, members: int, **attributes: Any) -> Sample:
    channels = members * attributes["num_groups"]
    x = draw.values(0, image_shape(draw, shape, channels), values)
    return draw.node(x, draw.uniform(1, [channels]), draw.uniform(2, [channels]), **attributes)


def _group_norm(sample: Sample) -> list[Array]:
    (x, scale, bias), groups = sample.operands_in_double(), sample.settings["num_groups"]
    lines = x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups)
    mean, variance = _moments(lines, (2,))
    y = ((lines - mean) / np.sqrt(variance + sample.settings["epsilon"])).reshape(x.shape)
    return [y * _per_channel(scale, x.ndim) + _per_channel(bias, x.ndim)]


@hard_sweep(
    **STATISTICS,
    channels=(1, 3, 17),
    rank=(None, Apart(2), Apart(1)),
    other_mode=(False, True),
    epsilon=EPSILONS,
    momentum=(None, 0.25),
)
def _batch_sweep(
    draw: HardDraw, shape: str, values: str, channels: int, rank: int | None, other_mode: bool, **attributes: Any
) -> Sample:
    """The other mode is training, or in an old version statistics for each element of an image."""
    lengths = image_shape(draw, shape, channels)[: 2 if rank else None]
    if rank == 1 and draw.version >= _VECTORS_SINCE:  # A vector is a batch with one channel.
        lengths, channels = draw.lengths(shape, 1, 1), 1
    x = draw.values(0, lengths, values)
    is_training = other_mode and draw.version >= _TRAINING_MODE_SINCE and x.size > 0
    by_element = other_mode and draw.version == 7  # No other version says what shape the statistics then have.
    each, size = x.shape[1:] if by_element else (channels,), 1e-5 if values == "small" else 2
    centre = float(x.astype(np.float64).mean()) if x.size and values == "offset" else 0
    mean, variance = draw.uniform(3, each, centre - 1, centre + 1), draw.uniform(4, each, size / 8, size)
    attributes |= {"training_mode": 1 if is_training else None, "spatial": 0 if by_element else None, "is_test": 1}
    inputs = x, draw.uniform(1, each), draw.uniform(2, each), mean, variance
    return draw.node(*inputs, outputs=3 if is_training else 1, **attributes)


def _batch_norm(sample: Sample) -> list[Array]:
    (x, *given), settings = sample.operands_in_double(), sample.settings
    scale, bias, mean, variance = (_per_channel(one, x.ndim) for one in given)
    running = []
    if settings.get("training_mode"):
        mean, variance = _moments(x, (0, *range(2, x.ndim)))
        pairs = zip(given[2:], (mean, variance), strict=True)
        running = [old * settings["momentum"] + new.ravel() * (1 - settings["momentum"]) for old, new in pairs]
    return [(x - mean) / np.sqrt(variance + settings["epsilon"]) * scale + bias, *running]


@hard_sweep(
    size=(1, 3, 5, Apart(2), Apart(4)),
    channels=(1, 2, 7, 17),
    rank=(4, Apart(3), Apart(5)),
    batch=BATCHES,
    values=("ordinary", "large", "spike"),
    alpha=(None, 0.5),
    beta=(None, 0.5, 1.25),
    bias=(None, 2.0),
)
def _lrn_sweep(draw: HardDraw, channels: int, rank: int, batch: int, values: str, **attributes: Any) -> Sample:
    """After a spike, a running sum that subtracts it again has lost the small terms."""
    x = draw.values(0, (batch, channels, *draw.lengths("short", rank - 2, rank - 2)), values)
    if values == "spike":
        x[:, 0] = 200 if x.itemsize < 4 else 20000
    return draw.node(x, **attributes)


def _lrn(sample: Sample) -> list[Array]:
    (x,), settings, size = sample.operands_in_double(), sample.settings, sample.settings["size"]
    regions = (x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] for c in range(x.shape[1]))
    sums = np.stack([(region**2).sum(1) for region in regions], 1)
    return [x / (settings["bias"] + settings["alpha"] / size * sums) ** settings["beta"]]


_BATCH_NORM_INPUTS = [[[[1, 5]], [[7, 3]]]], [1, 1.5], [0, 1], [2, 4], [1, 4]

OPINFOS = [
    OpInfo("LayerNormalization", reference=_layer_norm, hard_sweep=_layer_sweep, has_weights=True),
    OpInfo("RMSNormalization", reference=_rms_norm, hard_sweep=_layer_sweep),
    OpInfo("GroupNormalization", reference=_group_norm, hard_sweep=_group_sweep),
    OpInfo("LRN", reference=_lrn, hard_sweep=_lrn_sweep),
    OpInfo(
        "BatchNormalization",
        reference=_batch_norm,
        disputes=[
            Dispute(
                "the specification names no precision, and the usual folded scale and shift cancel for a lone element",
                lambda s: s.settings.get("training_mode") and s.operands[0].size == s.operands[1].size,
            )
        ],
        hard_sweep=_batch_sweep,
        cpp_samples=[cpp_sample("Y = BatchNormalization (X, scale, B, mean, var)", *_BATCH_NORM_INPUTS)],
    ),
]
