"""The pools, MaxUnpool, Col2Im, Pad, EyeLike and AffineGrid."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opgap.bench.nodes import SQUARE, Workload, spelled
from opgap.bench.reference import Sample, scattered
from opgap.bench.tensors import Shape, Tensor, values

_TORCH_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _functional(name: str, *arguments: Any, **options: Any) -> Callable[[Any], Callable[..., Any]]:
    return lambda torch: lambda *inputs: getattr(torch.nn.functional, name)(*inputs, *arguments, **options)


def _pool(op: str, type: str, shape: Shape, window: tuple[int, int, int], *, indices: bool = False) -> Workload:
    """The window's length, stride and pad are the same on every axis."""
    (length, stride, pad), rank = window, len(shape) - 2
    pooled = (*shape[:2], *((n + 2 * pad - length) // stride + 1 for n in shape[2:]))
    is_max = op == "MaxPool"
    return Workload(
        op,
        f"{type} {spelled(shape)} window {length} stride {stride}{' with indices' * indices}",
        (Tensor(type, shape, -8, 8),),
        Tensor(type, pooled),
        {"kernel_shape": [length] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank},
        more=(Tensor("int64", pooled),) * indices,
        torch=_functional(f"max_pool{rank}d", *window, return_indices=indices)
        if is_max
        else _functional(f"lp_pool{rank}d", 2, length, stride),
    )


def _unpool(type: str, shape: Shape) -> Workload:
    """Undoes a pool of 2 by 2."""
    width, output = shape[3], Tensor(type, (*shape[:2], 2 * shape[2], 2 * shape[3]))

    def places(positions: Any) -> Any:
        corner = positions * 2654435761 >> 13 & 3
        return (positions // width * 2 + corner // 2) * 2 * width + positions % width * 2 + corner % 2

    def answer(workload: Workload) -> Sample:
        positions = scattered(output.size)
        sources = positions // (4 * width) * width + positions % (2 * width) // 2
        found = values(workload.inputs[0], sources).astype(np.float64)
        return Sample(positions, np.where(places(sources) == positions, found, 0), 0)

    def peer(torch: Any) -> Callable[..., Any]:
        # Its indices count within a plane, so it is given the tensor as one.
        return lambda *inputs: torch.nn.functional.max_unpool2d(*(x.view(1, 1, -1, width) for x in inputs), 2)

    inputs = Tensor(type, shape, -8, 8), Tensor("int64", shape, formula=places)
    attributes = {"kernel_shape": [2, 2], "strides": [2, 2]}
    return Workload("MaxUnpool", f"{type} {spelled(shape)}", inputs, output, attributes, torch=peer, answer=answer)


def _fold(type: str, shape: Shape, length: int, stride: int, pad: int) -> Workload:
    blocks = math.prod((n + 2 * pad - length) // stride + 1 for n in shape[2:])
    return Workload(
        "Col2Im",
        f"{type} to {spelled(shape)} block {length} stride {stride}",
        (Tensor(type, (shape[0], shape[1] * length**2, blocks), -8, 8),),
        Tensor(type, shape),
        {"strides": [stride] * 2, "pads": [pad] * 4},
        constants={1: np.array(shape[2:], np.int64), 2: np.array([length] * 2, np.int64)},
        torch=_functional("fold", shape[2:], length, padding=pad, stride=stride),
    )


def _pad(mode: str, type: str, shape: Shape, by: int) -> Workload:
    return Workload(
        "Pad",
        f"{mode} {type} {spelled(shape)} by {by}",
        (Tensor(type, shape, -8, 8),),
        Tensor(type, (*shape[:2], *(n + 2 * by for n in shape[2:]))),
        {"mode": mode},
        constants={1: np.array([0, 0, by, by] * 2, np.int64)},
        torch=_functional("pad", [by] * 4, _TORCH_MODES[mode]),
    )


def _eye(type: str) -> Workload:
    tensor, step = Tensor(type, SQUARE), SQUARE[1] + 1

    def answer(_workload: Workload) -> Sample:
        positions = np.union1d(scattered(tensor.size), np.arange(0, tensor.size, step))
        return Sample(positions, (positions % step == 0).astype(np.float64), 0)

    return Workload(
        "EyeLike",
        f"{type} {spelled(SQUARE)}",
        (tensor,),
        tensor,
        torch=lambda torch: lambda x: torch.eye(*x.shape, dtype=x.dtype, device=x.device),
        answer=answer,
        moved=tensor.nbytes,
    )


def _grid(type: str, size: Shape) -> Workload:
    rank = len(size) - 2
    output = Tensor(type, (size[0], *size[2:], rank))

    def answer(workload: Workload) -> Sample:
        positions = scattered(output.size)
        batch, *pixel, component = np.unravel_index(positions, output.shape)
        point = [*reversed([(2 * at + 1) / n - 1 for at, n in zip(pixel, size[2:], strict=True)]), np.ones(len(batch))]
        rows = (batch * rank + component) * (rank + 1) + np.arange(rank + 1)[:, None]
        expected = (values(workload.inputs[0], rows).astype(np.float64) * point).sum(0)
        return Sample(positions, expected, 8 * np.finfo(output.dtype).eps)

    return Workload(
        "AffineGrid",
        f"{type} {spelled(size)}",
        (Tensor(type, (size[0], rank, rank + 1), -1, 1),),
        output,
        constants={1: np.array(size, np.int64)},
        torch=_functional("affine_grid", list(size), align_corners=False),
        answer=answer,
    )


WORKLOADS = (
    _pool("MaxPool", "float32", (64, 64, 112, 112), (3, 2, 1)),
    _pool("MaxPool", "float16", (64, 128, 112, 112), (2, 2, 0), indices=True),
    _pool("MaxPool", "float16", (16, 32, 64, 64, 64), (2, 2, 0)),
    _pool("LpPool", "float32", (64, 64, 112, 112), (2, 2, 0)),
    _pool("LpPool", "float16", (64, 128, 111, 111), (3, 2, 0)),
    _unpool("float32", (64, 64, 56, 56)),
    _fold("float32", (32, 64, 56, 56), 3, 1, 1),
    _fold("float16", (32, 64, 112, 112), 4, 2, 1),
    _pad("constant", "float32", (64, 64, 112, 112), 1),
    _pad("reflect", "float16", (16, 64, 256, 256), 3),
    _pad("wrap", "float32", (16, 32, 181, 360), 2),
    _eye("float32"),
    _grid("float32", (128, 3, 512, 512)),
    _grid("float16", (16, 1, 128, 128, 128)),
)
