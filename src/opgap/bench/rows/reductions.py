"""InstanceNormalization, CumProd, DynamicQuantizeLinear and Dropout."""

from typing import Any

import numpy as np

from opgap.bench.nodes import SQUARE, Workload, as_sample, spelled
from opgap.bench.reference import Sample, scattered
from opgap.bench.tensors import PERIOD, Shape, Tensor, values
from opgap.conformance import oracle


def normalization(type: str, shape: Shape) -> Workload:
    x, factors = Tensor(type, shape, -3, 5), (Tensor(type, shape[1:2], 0.5, 2, seed=seed) for seed in (1, 2))
    return Workload(
        "InstanceNormalization",
        f"{type} {spelled(shape)}",
        (x, *factors),
        Tensor(type, shape),
        torch=lambda torch: lambda x, scale, bias: torch.nn.functional.instance_norm(x, weight=scale, bias=bias),
        answer=_end_planes,
    )


def _end_planes(workload: Workload) -> Sample:
    x, *factors = workload.inputs
    plane = np.arange(x.size // x.shape[0] // x.shape[1])
    positions = np.concatenate([plane, plane + x.size - len(plane)])
    ends = (values(each, np.array([0, each.size - 1])) for each in factors)
    answer = oracle.answer(as_sample(workload, [values(x, positions).reshape(1, 2, -1), *ends]))
    assert answer
    expected = answer.sample.answer[0].ravel()
    return Sample(positions, expected.astype(np.float64), answer.tolerance.allowed(expected))


def _level(positions: Any) -> Any:
    """A power of two from 1/8 to 8 with either sign, at random. Products of their quotients are exact."""
    bits = (positions * 2654435761 % 2**32) ** 2 >> 40
    return 2.0 ** (bits % 7 - 3) * (bits // 8 % 2 * 2 - 1)


def cumprod(type: str, shape: Shape, axis: int) -> Workload:
    """Each factor is its level over the one before it, so the products of even the longest row stay in range."""
    stride = int(np.prod(shape[axis + 1 :]))

    def answer(workload: Workload) -> Sample:
        positions = scattered(workload.output.size)
        before_first = positions - (positions // stride % shape[axis] + 1) * stride
        return Sample(positions, _level(positions) / _level(before_first), 0)

    return Workload(
        "CumProd",
        f"{type} {spelled(shape)} axis {axis}",
        (Tensor(type, shape, formula=lambda positions: _level(positions) / _level(positions - stride)),),
        Tensor(type, shape),
        constants={1: np.array(axis)},
        opset=26,
        torch=lambda torch: lambda x: torch.cumprod(x, axis),
        answer=answer,
    )


def dynamic_quantization(shape: Shape) -> Workload:
    """The scale depends on every element, so an input larger than the cache is read twice."""
    x, y = Tensor("float32", shape, -3, 5), Tensor("uint8", shape)
    return Workload(
        "DynamicQuantizeLinear",
        f"float32 {spelled(shape)}",
        (x,),
        y,
        more=(Tensor("float32", ()), Tensor("uint8", ())),
        torch=lambda torch: lambda x: _levels(torch, torch.quantize_per_tensor_dynamic(x, torch.quint8, False)),
        answer=_one_period,
        moved=2 * x.nbytes + y.nbytes,
    )


def _levels(torch: Any, quantized: Any) -> Any:
    """Unlike `int_repr`, this copies nothing."""
    return torch.empty(0, dtype=torch.uint8, device=quantized.device).set_(quantized.untyped_storage())


def _one_period(workload: Workload) -> Sample:
    """It holds every value of the tensor. A peer may be a step off, which the leniency for peers allows."""
    answer = oracle.answer(as_sample(workload, [values(workload.inputs[0], np.arange(PERIOD))]))
    assert answer
    positions = scattered(workload.output.size)
    return Sample(positions, answer.sample.answer[0][positions % PERIOD].astype(np.float64), 1 / 16)


def dropout(type: str, shape: Shape, ratio: float = 0) -> Workload:
    """In training, with the mask. Any element may be dropped, so each may be zero; conformance checks the share."""
    x = Tensor(type, shape, -8, 8)

    def answer(_workload: Workload) -> Sample:
        positions = scattered(x.size)
        kept = (values(x, positions).astype(np.float64) / (1 - ratio)).astype(x.dtype).astype(np.float64)
        return Sample(positions, kept / 2, abs(kept) * 0.501) if ratio else Sample(positions, kept, 0)

    return Workload(
        "Dropout",
        f"{type} {spelled(shape)} {'training, with mask' if ratio else 'inference, copied'}",
        (x,),
        Tensor(type, shape),
        constants={1: np.array(ratio, np.float32), 2: np.array(True)} if ratio else {},
        more=(Tensor("bool", shape),) if ratio else (),
        torch=lambda torch: (lambda x: torch.native_dropout(x, ratio, True)) if ratio else torch.clone,
        answer=answer,
    )


WORKLOADS = (
    normalization("float32", (32, 256, 64, 64)),
    normalization("float16", (1, 32, 128, 128, 128)),
    normalization("float16", (512, 2048, 7, 7)),
    cumprod("float32", SQUARE, 1),
    cumprod("float16", SQUARE, 0),
    cumprod("float32", (2**26,), 0),
    dynamic_quantization(SQUARE),
    dropout("float32", SQUARE),
    dropout("float32", SQUARE, 0.25),
    dropout("float16", SQUARE, 0.25),
)
