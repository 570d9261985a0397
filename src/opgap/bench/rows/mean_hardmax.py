"""Mean and Hardmax. PyTorch has neither as one operator, so its rows are the usual compositions."""

from functools import reduce
from typing import Any

from opgap.bench.nodes import SQUARE, Workload, spelled
from opgap.bench.tensors import Shape, Tensor


def mean(type: str, *shapes: Shape) -> Workload:
    inputs = tuple(Tensor(type, shape, 1, 8, seed=seed) for seed, shape in enumerate(shapes))
    detail = f"{len(shapes)} of {spelled(shapes[0])}" if len(set(shapes)) == 1 else " and ".join(map(spelled, shapes))

    def composed(torch: Any) -> Any:
        return lambda *xs: reduce(torch.add, xs) / len(xs)

    return Workload("Mean", f"{type} {detail}", inputs, Tensor(type, shapes[0]), torch=composed)


def hardmax(type: str, shape: Shape, axis: int) -> Workload:
    def composed(torch: Any) -> Any:
        return lambda x: torch.zeros_like(x).scatter_(axis, x.argmax(axis, keepdim=True), 1)

    x, detail = Tensor(type, shape, -8, 8), f"{type} {spelled(shape)} axis {axis}"
    return Workload("Hardmax", detail, (x,), Tensor(type, shape), {"axis": axis}, torch=composed)


WORKLOADS = (
    mean("float32", SQUARE, SQUARE, SQUARE),
    mean("float16", SQUARE, SQUARE),
    mean("float32", SQUARE, (SQUARE[0], 1), SQUARE[1:]),
    hardmax("float32", SQUARE, 1),
    hardmax("float16", (512, 128256), 1),
    hardmax("float32", (16, 21, 512, 512), 1),
)
