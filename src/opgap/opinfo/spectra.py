"""The Fourier transforms, and the windows and filters that go with them."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import AXES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import Dispute, OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.spot_checks import by_excerpt, scattered
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import RELATIVE_ERROR
from opgap.opinfo.core.values import Array, array, floats, int64s, ones, type_number
from opgap.opinfo.core.workloads import Shape, SpotCheck, Tensor, Workload
from opgap.opinfo.sliding import BATCHES
from opgap.registry import dtypes

_DFT_FORMS = [(2, 0, 0), (1, 0, 1), (2, 1, 1), (1, 0, 0), (2, 1, 0), (1, 1, 0)]
"""Each has the parts of an input's numbers, `inverse` and `onesided`."""
_COEFFICIENTS = {
    "HannWindow": (0.5, 0.5, 0),
    "HammingWindow": (25 / 46, 21 / 46, 0),
    "BlackmanWindow": (0.42, 0.5, 0.08),
}


def _complex(x: Array) -> Array:
    parts = x.astype(np.float64)
    return parts[..., 0] + 1j * parts[..., 1] if x.shape[-1] == 2 else parts[..., 0]


def _in_parts(numbers: Array) -> Array:
    return np.stack([numbers.real, numbers.imag], -1) if np.iscomplexobj(numbers) else numbers[..., None]


def _dft_sweep(draw: Draw) -> Sample:
    """Successive draws have each form on the last axis of samples, and then on another."""
    parts, inverse, onesided = _DFT_FORMS[draw.number % len(_DFT_FORMS)]
    after = [] if draw.number < len(_DFT_FORMS) else draw.choice([3], [9], [2, 5])
    before, samples = draw.choice([1], [3], [2, 2]), draw.choice(2, 7, 16, 30, 97)
    x = draw.array(0, (*before, samples, *after, parts), -2, 2, special=False)
    length = draw.choice(None, None, draw.cast(1, draw.integer(1, 2 * samples + 3)))
    axis = len(before) - draw.choice(0, x.ndim)
    axes = [int64s(axis)] if len(draw.schema.inputs) > 2 else []
    return draw.node(x, length, *axes, axis=axis, inverse=inverse, onesided=onesided)


def _transform_length(draw: HardDraw, size: str) -> int:
    """A kernel has one algorithm for a power of two, and another for any other length."""
    return draw.choice(*{"power of two": (4, 16, 64), "even": (6, 12, 30), "odd": (3, 7, 21), "least": (1, 2)}[size])


_SIZES = ("power of two", "even", "odd", Apart("least"))


@hard_sweep(form=_DFT_FORMS, size=_SIZES, signal=(None, "same", "shorter", "longer", "far longer"), axis=(*AXES, None))
def _hard_dft_sweep(draw: HardDraw, form: tuple[int, ...], size: str, signal: str | None, axis: str | None) -> Sample:
    """The signal is padded or cut to a length that the node states."""
    (parts, inverse, onesided), length = form, _transform_length(draw, size)
    needed = length // 2 + 1 if inverse and onesided else length
    samples = {"shorter": (needed + 1) // 2, "longer": needed + 1, "far longer": 5 * needed}.get(signal or "", needed)
    before, after = {"first": ((), (3,)), "middle": ((2,), (2, 3)), "last": ((2, 3), ())}.get(axis or "", ((2,), ()))
    x = draw.uniform(0, (*before, samples, *after, parts))
    named = draw.spelled(len(before), x.ndim) if axis else None
    as_input = int64s(named) if axis and "axis" not in draw.schema.attributes else None
    stated = draw.cast(1, length) if signal else None
    return draw.node(x, stated, as_input, axis=named, inverse=inverse or None, onesided=onesided or None)


def _dft(sample: Sample) -> list[Array]:
    x, length = sample.operands[:2]
    axis = sample.operands[2] if len(sample.operands) > 2 else None
    axis = int(sample.settings.get("axis", -2) if axis is None else axis) % x.ndim
    transforms: list[list[Any]] = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]]
    transform = transforms[sample.settings["inverse"]][sample.settings["onesided"]]
    return [_in_parts(transform(_complex(x), None if length is None else int(length), axis))]


def _dft_workload(type: str, shape: Shape, name: str, axis: int = -2) -> Workload:
    """`name` is that of the transform in `torch.fft`."""
    x, axis = Tensor(type, shape, -1, 1), axis % len(shape)

    def formula(torch: Any, parts: Any) -> Any:
        numbers = torch.view_as_complex(parts) if shape[-1] == 2 else parts[..., 0]
        result = getattr(torch.fft, name)(numbers, dim=axis).contiguous()
        return torch.view_as_real(result) if result.is_complex() else result

    attributes = {"inverse": int(name.startswith("i")), "onesided": int("r" in name)}
    return Workload(
        "DFT",
        f"{x} {name}, axis {axis}",
        [x],
        attributes,
        constants={1: None, 2: int64s(axis)},
        torch=lambda torch: partial(formula, torch),
    )


def _stft_sweep(draw: Draw) -> Sample:
    parts, length = 2 if draw.number % 3 == 2 else 1, draw.choice(1, 8, 15, 50)
    shape = 0 if draw.number == 5 else draw.choice(1, 3), length + draw.integer(0, 60), parts
    window = None if draw.number % 2 else draw.array(0, (length,), -1, 1, special=False)
    stated = draw.cast(1, length) if window is None else draw.maybe(draw.cast(1, length))
    x, step = draw.array(0, shape, -2, 2, special=False), draw.cast(1, draw.choice(1, 3, 4, 20))
    return draw.node(x, step, window, stated, onesided=0 if draw.number % 3 else draw.maybe(1))


@hard_sweep(
    size=_SIZES,
    given=("window", "length", "both", Apart("neither")),
    frames=(1, 2, 5),
    step=("one", "half", "beyond"),
    form=((1, None), (1, 0), (2, 0)),
    batch=BATCHES,
)
def _hard_stft_sweep(
    draw: HardDraw, size: str, given: str, frames: int, step: str, form: tuple[int, int | None], batch: int
) -> Sample:
    """A form has the parts of the signal's numbers, and `onesided`. Some samples may be left after the last frame."""
    (parts, onesided), length = form, _transform_length(draw, size)
    hop = {"one": 1, "half": (length + 1) // 2, "beyond": length + 3}[step]
    samples = length if given == "neither" else length + (frames - 1) * hop + draw.integer(0, hop - 1)
    window = draw.uniform(0, (length,), -1, 1) if given in ("window", "both") else None
    stated = draw.cast(1, length) if given in ("length", "both") else None
    return draw.node(draw.uniform(0, (batch, samples, parts)), draw.cast(1, hop), window, stated, onesided=onesided)


def _stft(sample: Sample) -> list[Array]:
    x, step, window, length = sample.operands
    weights = np.ones(x.shape[1] if length is None else int(length)) if window is None else window.astype(np.float64)
    frames = np.lib.stride_tricks.sliding_window_view(_complex(x), len(weights), 1)[:, :: int(step)] * weights
    return [_in_parts(np.fft.rfft(frames) if sample.settings["onesided"] else np.fft.fft(frames))]


def _stft_workload(batch: int, samples: int, length: int, step: int) -> Workload:
    x = Tensor("float32", (batch, samples, 1), -1, 1)

    def formula(torch: Any, signal: Any, window: Any) -> Any:
        spectra = torch.stft(signal[..., 0], length, step, window=window, center=False, return_complex=True)
        return torch.view_as_real(spectra.transpose(1, 2))

    return Workload(
        "STFT",
        f"{x} frames of {length}, step {step}",
        [x, Tensor("float32", (length,), 0, 1)],
        constants={1: int64s(step)},
        torch=lambda torch: partial(formula, torch),
    )


def _as_output(sample: Sample, fractions: Array) -> list[Array]:
    """A cast to an integer type rounds towards zero."""
    return [np.trunc(fractions.astype(np.float32)) if _is_integer(sample) else fractions]


def _is_integer(sample: Sample) -> bool:
    return dtypes.BY_NUMBER[sample.settings["output_datatype"]].is_integer


def _output_type(draw: Draw) -> int:
    return type_number(draw.types[draw.schema.outputs[0].type])


def _window_sweep(draw: Draw) -> Sample:
    size = draw.cast(0, draw.choice(2, 9, 400) if draw.number else 301)
    alpha, beta = draw.choice((None, None), (0.75, 0.25))
    return draw.node(size, periodic=draw.number % 2, output_datatype=_output_type(draw), alpha=alpha, beta=beta)


def _cosine_sum(angles: Array, a0: float, a1: float, a2: float) -> Array:
    return np.asarray(a0 - a1 * np.cos(angles) + a2 * np.cos(2 * angles))


def _window(sample: Sample) -> list[Array]:
    size, (a0, a1, a2) = int(sample.operands[0]), _COEFFICIENTS[sample.op]
    if size == 1 and not sample.settings["periodic"]:
        raise UndefinedError
    angles = np.linspace(0, math.tau, size, endpoint=not sample.settings["periodic"])
    a0, a1 = sample.settings.get("alpha", a0), sample.settings.get("beta", a1)
    return _as_output(sample, _cosine_sum(angles, a0, a1, a2))


def _window_workload(op: str) -> Workload:
    size, (a0, a1, a2) = 2**22, _COEFFICIENTS[op]

    def formula(torch: Any) -> Any:
        function = torch.blackman_window if a2 else partial(torch.hamming_window, alpha=a0, beta=a1)
        return partial(function, size, periodic=True, device="cuda")

    def check(workload: Workload) -> SpotCheck:
        positions = scattered(workload.output)
        expected = _cosine_sum(math.tau / size * positions, a0, a1, a2)
        return SpotCheck(positions, expected, RELATIVE_ERROR["float32"])

    return Workload(op, f"float32 [{size}]", [], constants={0: int64s(size)}, torch=formula, spot_check=check)


def _mel_workload() -> Workload:
    bands, length = 512, 8192
    return Workload(
        "MelWeightMatrix",
        f"float32 [{length // 2 + 1},{bands}]",
        [],
        constants=dict(enumerate([*map(int64s, (bands, length, 44100)), floats(0), floats(22050)])),
        spot_check=lambda workload: by_excerpt(workload, [], np.arange(workload.output.size)),
    )


def _mel_sweep(draw: Draw) -> Sample:
    bands, length, rate = (draw.cast(0, n) for n in (draw.choice(1, 8, 40), draw.choice(16, 201, 400), 16000))
    edges = draw.cast(3, draw.choice(0, 20, 300)), draw.cast(3, draw.choice(3000, 7600))
    return draw.node(bands, length, rate, *edges, output_datatype=_output_type(draw))


def _mel(sample: Sample) -> list[Array]:
    """The specification leaves the corners to `onnx.reference`, which this follows in float64."""
    bands, length, rate, *edges = (float(one) for one in sample.operands)
    lowest, highest = 2595 * np.log10(1 + np.array(edges) / 700)
    mels = np.linspace(lowest, highest, int(bands) + 2, endpoint=False)
    corners = (length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    bins, low, peak, high = np.arange(length // 2 + 1)[:, None], corners[:-2], corners[1:-1], corners[2:]
    slopes = np.minimum((bins - low) / (peak - low), (high - bins) / (high - peak))
    return _as_output(sample, np.where(bins == peak, 1, np.where((low < bins) & (bins < high), slopes, 0)))


_PEAK_MAY_ROUND_DOWN = Dispute("a peak of 1 may be computed as just below 1, and then be cast to 0", _is_integer)

_SIGNAL, _STEP = floats([1, -2, 3, 0, 5, 4, -1, 2]).reshape(1, 8, 1), array("int64", 2)

OPINFOS = [
    OpInfo(
        "DFT",
        reference=_dft,
        sweep=_dft_sweep,
        draws=2 * len(_DFT_FORMS),
        hard_sweep=_hard_dft_sweep,
        edge_cases=[
            edge_case("DFT", 20, "no_signals", [ones(0, 4, 1)], ones(0, 4, 2)),
            edge_case("DFT", 20, "one_sample", [floats([[[3], [5]]]), int64s(1)], floats([[[3, 0]]])),
        ],
        workloads=[
            _dft_workload("float32", (32768, 1024, 1), "rfft"),
            _dft_workload("float32", (16384, 1024, 2), "ifft"),
            _dft_workload("float32", (512, 256, 129, 2), "fft", axis=1),
        ],
    ),
    OpInfo(
        "STFT",
        reference=_stft,
        sweep=_stft_sweep,
        hard_sweep=_hard_stft_sweep,
        workloads=[_stft_workload(32, 480000, 400, 160), _stft_workload(4, 441000, 2048, 512)],
        cpp_samples=[
            cpp_sample("Y = STFT (signal, step, window)", _SIGNAL, _STEP, [0.5, 1, 1, 0.25]),
            cpp_sample(
                "Y = STFT <onesided = 0> (signal, step, , length)", _SIGNAL, _STEP, array("int64", 3), name="twosided"
            ),
        ],
    ),
    *(
        OpInfo(
            op,
            reference=_window,
            disputes=[_PEAK_MAY_ROUND_DOWN],
            sweep=_window_sweep,
            draws=2,
            retype_node_cases=False,
            edge_cases=[edge_case(op, 17, "empty", [int64s(0)], ones(0))],
            workloads=[_window_workload(op)],
        )
        for op in _COEFFICIENTS
    ),
    OpInfo(
        "MelWeightMatrix",
        reference=_mel,
        sweep=_mel_sweep,
        draws=2,
        retype_node_cases=False,
        workloads=[_mel_workload()],
    ),
]
