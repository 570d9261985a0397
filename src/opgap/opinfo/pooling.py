"""These operators reduce windows of an image, and MaxUnpool undoes one of them."""

import math
from typing import Any

import numpy as np

from opgap.opinfo.core.node_cases import ONNX_RELEASE
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.spot_checks import by_excerpt, scattered
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, array, floats, int64s, ones
from opgap.opinfo.core.workloads import Shape, SpotCheck, Tensor, Workload, functional, in_network
from opgap.opinfo.pool_windows import (
    CEIL_DROPS_A_WINDOW_SINCE,
    WINDOW_OF_PADDING,
    average_pool,
    drops_a_window_early,
    hard_pool_sweep,
    lp_pool,
    max_pool,
)
from opgap.opinfo.sliding import coordinates

_POOL_DRAWS = 8


def _pool_sweep(draw: Draw) -> Sample:
    """Most draws are images. One draw has a wide window, one an empty batch, and one of MaxPool's has NaN."""
    rank, is_max = (2, 2, 1, 3, 2, 2, 2, 4)[draw.number], draw.schema.op == "MaxPool"
    kernel = [draw.integer(*((6, 9) if draw.number == 4 else (1, 5 if rank < 3 else 3))) for _ in range(rank)]
    strides = [draw.choice(1, 2, 2, 3, length) for length in kernel]
    auto_pad = draw.choice("SAME_UPPER", "SAME_LOWER", "VALID") if draw.number == 1 else None
    dilations = [draw.choice(1, 1, 2, 3) if "dilations" in draw.schema.attributes else 1 for _ in kernel]
    spans = [(length - 1) * dilation + 1 for length, dilation in zip(kernel, dilations, strict=True)]
    shape = [0 if draw.number == 6 else draw.integer(1, 2), draw.integer(1, 3)]
    shape += [span + draw.integer(0, (90, 14, 4, 2)[rank - 1]) for span in spans]
    x = draw.array(0, shape, special=is_max and draw.number == 5)
    if is_max and draw.number in (0, 3):  # With few distinct values, maxima tie.
        x = draw.cast(0, draw.rng.randint(-3, 2, shape))
    rounds_up = draw.version >= CEIL_DROPS_A_WINDOW_SINCE and not auto_pad
    return draw.node(
        x,
        outputs=draw.integer(1, len(draw.schema.outputs)),
        kernel_shape=kernel,
        strides=[min(pair) for pair in zip(strides, spans, strict=True)] if auto_pad else strides,
        dilations=dilations if max(dilations) > 1 else None,
        pads=None if auto_pad else [draw.integer(0, length // 2) for length in kernel * 2],
        auto_pad=auto_pad,
        ceil_mode=draw.maybe(1) if rounds_up else None,
        storage_order=draw.maybe(1) if rank < 4 else None,
        p=draw.choice(None, 1, 3, 1.5 if draw.version == 1 else 6),
    )


def _max_pool_sweep(draw: Draw) -> Sample:
    """One draw has a large window that slides by one, over planes that may be wide and may hold NaN."""
    if draw.number < _POOL_DRAWS:
        return _pool_sweep(draw)
    if draw.number > _POOL_DRAWS:
        return _rounding_up_sweep(draw)
    x = draw.array(0, (1, 3, draw.integer(5, 20), draw.choice(20, 150)), special=draw.choice(True, False, False))
    return draw.node(x, kernel_shape=[5, 7], pads=[draw.integer(0, most) for most in (4, 6, 4, 6)])


def _rounding_up_sweep(draw: Draw) -> Sample:
    """The strides are mostly longer than the windows, so `ceil_mode` often reaches past the input."""
    if "ceil_mode" not in draw.schema.attributes:
        raise UndefinedError
    kernel = [draw.integer(1, 3) for _ in range(draw.number - _POOL_DRAWS)]
    x = draw.array(0, [1, 2, *(length + draw.integer(1, 6) for length in kernel)], special=False)
    strides, pads = [length + draw.integer(0, 3) for length in kernel], [draw.integer(0, n // 2) for n in kernel * 2]
    return draw.node(x, outputs=draw.integer(1, 2), kernel_shape=kernel, strides=strides, pads=pads, ceil_mode=1)


def _pool_workload(
    op: str, type: str, shape: Shape, length: int, stride: int, pad: int = 0, *, indices: bool = False
) -> Workload:
    """The window is the same on every axis."""
    x, rank = Tensor(type, shape), len(shape) - 2
    maxima = functional(f"max_pool{rank}d", length, stride, pad, return_indices=indices)
    return Workload(
        op,
        f"{x} window {length} stride {stride}{' with indices' if indices else ''}",
        [x],
        {"kernel_shape": [length] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank},
        output_count=2 if indices else 1,
        torch=maxima if op == "MaxPool" else functional(f"lp_pool{rank}d", 2, length, stride),
        spot_check=_check_maxima if op == "MaxPool" else None,
    )


def _check_maxima(workload: Workload) -> SpotCheck:
    """Even one plane may be too large for the reference, so only some windows are looked at."""
    (x,), positions = workload.inputs, scattered(workload.output)
    image, channel, *outputs = np.unravel_index(positions, workload.output.shape)
    sources, settings = (image * x.shape[1] + channel)[:, None], {"auto_pad": "NOTSET", **workload.attributes}
    for axis, (length, at) in enumerate(zip(x.shape[2:], outputs, strict=True)):
        taps = coordinates(settings, axis, length)[at].clip(0, length - 1)
        sources = (sources[:, :, None] * length + taps[:, None]).reshape(len(positions), -1)
    return SpotCheck(positions, x.at(sources).max(1))


def _unpooled_shape(shape: tuple[int, ...], kernel: list[int], strides: Any, pads: Any) -> tuple[int, ...]:
    cut = np.reshape(pads or [0] * 2 * len(kernel), (2, -1)).sum(0)
    return (*shape[:2], *map(int, (np.array(shape[2:]) - 1) * (strides or 1) + kernel - cut))


def _unpool_sweep(draw: Draw) -> Sample:
    rank = (2, 1, 3, 2)[draw.number]
    kernel = [draw.integer(2, 3) for _ in range(rank)]
    strides, pads = draw.maybe(kernel), draw.maybe([0] * rank + [1] * rank)
    lengths = [draw.integer(1, (300, 20, 5)[rank - 1]) for _ in kernel]
    x = draw.array(0, (0 if draw.number == 3 else draw.integer(1, 2), draw.integer(1, 3), *lengths))
    shape = _unpooled_shape(x.shape, kernel, strides, pads)
    given = draw.maybe((*shape[:2], *(length + draw.integer(0, 2) for length in shape[2:])))
    indices = int64s(draw.rng.permutation(math.prod(given or shape))[: x.size]).reshape(x.shape)
    return draw.node(x, indices, int64s(given) if given else None, kernel_shape=kernel, strides=strides, pads=pads)


def _max_unpool(sample: Sample) -> list[Array]:
    (x, indices, given), settings = sample.operands, sample.settings
    inferred = _unpooled_shape(x.shape, settings["kernel_shape"], settings["strides"], settings["pads"])
    y = np.zeros(inferred if given is None else given, x.dtype)
    y.reshape(-1)[indices] = x
    return [y]


def _unpool_workload(type: str, shape: Shape) -> Workload:
    """The node undoes a pool of 2 by 2."""
    x, width = Tensor(type, shape), shape[3]

    def corner(positions: Any) -> Any:
        """A hash chooses which of its window's four corners each element goes to."""
        return positions * 2654435761 >> 13 & 3

    def index(positions: Any, corners: Any) -> Any:
        return (positions // width * 2 + corners // 2) * 2 * width + positions % width * 2 + corners % 2

    def check(workload: Workload) -> SpotCheck:
        # Each chosen element is unpooled as an image of one pixel.
        sources = scattered(x).reshape(-1, 1, 1, 1)
        indices = 4 * np.arange(sources.size).reshape(sources.shape) + corner(sources)
        return by_excerpt(workload, [x.at(sources), indices], index(sources, np.arange(4)).ravel())

    return Workload(
        "MaxUnpool",
        str(x),
        [x, Tensor("int64", shape, generate=lambda positions: index(positions, corner(positions)))],
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        # PyTorch's indices count within a plane, so it is given the tensor as one.
        torch=lambda torch: lambda *xs: torch.nn.functional.max_unpool2d(*(x.view(1, 1, -1, width) for x in xs), 2),
        spot_check=check,
    )


def _row(*values: float) -> Array:
    return floats([[values]])


_SQUARE = floats([[[[1, 5, 2], [7, 3, 4], [0, 6, 9]]]])
_WIDE = floats([[[[1, 5, 2, 8], [7, 3, 4, 1], [0, 6, 9, 2]]]])
_NO_IMAGES, _TINY = ones(0, 2, 3, 3), 1e-45


def _window_sample(op: str, x: Array, name: str = "plain", attributes: str = "", *reviews: int) -> Sample:
    """This is a C++ sample with a window of 2 by 2, and with further attributes in ONNX's text format."""
    listed = ", ".join(filter(None, ["kernel_shape = [2, 2]", attributes]))
    outputs = "Y, Indices" if "storage_order" in attributes else "Y"  # That attribute affects only the indices.
    return cpp_sample(f"{outputs} = {op} <{listed}> (X)", x, name=name, reviews=reviews)


def _max_pool_edge(name: str, x: Array, *outputs: Array, **attributes: Any) -> Sample:
    return edge_case("MaxPool", 12, name, [x], *outputs, kernel_shape=[2], **attributes)


OPINFOS = [
    OpInfo(
        "AveragePool",
        reference=average_pool,
        disputes=[
            WINDOW_OF_PADDING,
            Dispute(
                "onnx 1.24 changed this case to count what lies beyond the padding, unlike ONNX Runtime",
                lambda s: s.name.endswith("count_include_pad_is_1_ceil_mode_is_True") and ONNX_RELEASE >= (1, 24),
            ),
        ],
        is_misinferred=drops_a_window_early,
        hard_sweep=hard_pool_sweep.with_options(count_include_pad=(None, 1)),
        edge_cases=[edge_case("AveragePool", 11, "empty_batch", [_NO_IMAGES], ones(0, 2, 2, 2), kernel_shape=[2, 2])],
        cpp_samples=[
            _window_sample("AveragePool", _SQUARE),
            _window_sample("AveragePool", _WIDE, "dilations", "dilations = [2, 2]", 19),
            _window_sample(
                "AveragePool", _SQUARE, "ceil_mode", "strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1", 22
            ),
        ],
        cpp_uses_node_cases=False,
    ),
    OpInfo(
        "LpPool",
        reference=lp_pool,
        hard_sweep=hard_pool_sweep.with_options(p=(None, 1, 3)),
        disputes=[WINDOW_OF_PADDING],
        is_misinferred=drops_a_window_early,
        sweep=_pool_sweep,
        draws=_POOL_DRAWS,
        edge_cases=[edge_case("LpPool", 18, "negative_values", [_row(-3, -4, -5)], _row(6), kernel_shape=[3], p=3)],
        workloads=[
            _pool_workload("LpPool", "float32", (64, 64, 112, 112), 2, 2),
            _pool_workload("LpPool", "float16", (64, 128, 111, 111), 3, 2),
        ],
        cpp_samples=[
            _window_sample("LpPool", _SQUARE),
            _window_sample("LpPool", _SQUARE, "p", "p = 3", 22),
            _window_sample("LpPool", _SQUARE, "auto_pad", 'strides = [2, 2], auto_pad = "SAME_UPPER"', 22),
            _window_sample("LpPool", _WIDE, "dilations", "dilations = [2, 2], pads = [1, 0, 0, 1]", 18),
            _window_sample("LpPool", _SQUARE, "ceil_mode", "strides = [2, 2], ceil_mode = 1", 18),
        ],
        cpp_uses_node_cases=False,
    ),
    OpInfo(
        "MaxPool",
        reference=max_pool,
        hard_sweep=hard_pool_sweep.with_options(
            values=("limits", "negative", "ties", Apart("nan")), outputs=(1, 2), storage_order=(None, 1)
        ),
        is_misinferred=drops_a_window_early,
        accuracy=Accuracy.EXACT,
        disputes=[
            Dispute(
                "the specification does not say whether NaN is a maximum",
                lambda s: np.isnan(s.operands[0].astype(np.float64)).any(),
            )
        ],
        sweep=_max_pool_sweep,
        draws=_POOL_DRAWS + 4,
        edge_cases=[
            _max_pool_edge("minus_infinity", _row(-np.inf, -np.inf), _row(-np.inf), int64s([[[0]]])),
            _max_pool_edge(
                "index_of_zeros",
                array("uint8", [[[0, 0, 0, 1]]]),
                array("uint8", [[[0, 1]]]),
                int64s([[[0, 3]]]),
                strides=[2],
            ),
            _max_pool_edge("subnormal", _row(0, _TINY), _row(_TINY), int64s([[[1]]])),
            _max_pool_edge("same_dilated", _row(1, 2, 3), _row(2, 3, 2), dilations=[2], auto_pad="SAME_UPPER"),
        ],
        workloads=[
            _pool_workload("MaxPool", "float32", (64, 64, 112, 112), 3, 2, pad=1),
            _pool_workload("MaxPool", "float16", (64, 128, 112, 112), 2, 2, indices=True),
            _pool_workload("MaxPool", "float16", (16, 32, 64, 64, 64), 2, 2),
            in_network("ResNet-50", _pool_workload("MaxPool", "float16", (32, 64, 112, 112), 3, 2, pad=1)),
            in_network("GoogLeNet", _pool_workload("MaxPool", "float32", (32, 480, 14, 14), 3, 1, pad=1)),
            in_network("CenterNet", _pool_workload("MaxPool", "float32", (8, 80, 128, 128), 3, 1, pad=1)),
            in_network("YOLOv8", _pool_workload("MaxPool", "float32", (16, 256, 20, 20), 5, 1, pad=2)),
            in_network("YOLOX", _pool_workload("MaxPool", "float16", (32, 512, 20, 20), 9, 1, pad=4)),
            in_network("YOLOv4", _pool_workload("MaxPool", "float32", (8, 512, 19, 19), 13, 1, pad=6)),
            in_network("SuperPoint", _pool_workload("MaxPool", "float32", (1, 1, 1080, 1920), 9, 1, pad=4)),
        ],
        cpp_samples=[
            _window_sample("MaxPool", _SQUARE),
            # From version 22 on, a window that would start in the padding is dropped.
            cpp_sample(
                "Y = MaxPool <kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1> (X)",
                _WIDE[:, :, :2],
                name="ceil_mode",
                reviews=[22],
            ),
            _window_sample("MaxPool", _WIDE, "dilations", "dilations = [2, 2]", 10, 11),
            _window_sample("MaxPool", _SQUARE, "auto_pad", 'strides = [2, 2], auto_pad = "SAME_UPPER"', 11, 12),
            _window_sample("MaxPool", _WIDE[:, :, :2], "storage_order", "strides = [2, 2], storage_order = 1", 8, 12),
        ],
        cpp_uses_node_cases=False,
    ),
    OpInfo(
        "MaxUnpool",
        reference=_max_unpool,
        accuracy=Accuracy.COPY,
        disputes=[
            Dispute(
                "onnx 1.24 changed this case to count indices in `output_shape`, as ONNX Runtime does",
                lambda s: s.name == "test_maxunpool_export_with_output_shape" and ONNX_RELEASE < (1, 24),
            )
        ],
        sweep=_unpool_sweep,
        draws=4,
        workloads=[_unpool_workload("float32", (64, 64, 56, 56))],
    ),
]
