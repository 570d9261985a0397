"""A workload is a row of the benchmark: one node, on tensors that are too large for the host to build."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from opgap.opinfo.core.samples import Sample, make_sample
from opgap.opinfo.core.values import Array, limits
from opgap.registry import dtypes

Shape = tuple[int, ...]
Positions = NDArray[np.int64]
"""A position is the index of an element in a flattened tensor."""
Formula = Callable[..., Any]
"""A formula computes a workload's outputs from its `inputs`, with a peer's library."""
TorchFormula = Callable[[Any], Formula | None]
"""This is given the `torch` module, and returns None if that lacks the operator."""

SETS = STANDARD, VARIED, NETWORKS, OPERATORS = "standard", "varied", "networks", "operators"
"""The varied set keeps the kernels from being tuned to the standard shapes alone. Real networks have the third's."""
SQUARE, ODD_SQUARE = (8192, 8192), (8191, 8193)
AMPLITUDE = 100
PERIOD = 2 * 131071
"""Random data repeats after twice a prime, which fills whole bytes of packed elements and matches no stride."""


@dataclass(frozen=True)
class Tensor:
    """A contiguous tensor whose values are uniform between `low` and `high`."""

    type: str
    """This is NumPy's name for the element type."""
    shape: Shape
    low: float = -8
    high: float = 8
    whole: bool = False
    """A floating type holds only whole numbers if this is set."""
    seed: int = 0
    generate: Callable[[Any], Any] | None = None
    """This replaces the random values. It is given a NumPy or CuPy array of positions."""

    def __str__(self) -> str:
        return f"{self.type} {shape_text(self.shape)}"

    @property
    def element(self) -> dtypes.ElementType:
        return dtypes.BY_NUMPY_NAME[self.type]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def limits(self) -> tuple[int, int]:
        return int(limits(self.dtype).min), int(limits(self.dtype).max)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.element.byte_count(self.size)

    def at(self, positions: Positions) -> Array:
        return (
            np.asarray(self.generate(positions), self.dtype)
            if self.generate
            else repeated_values(self)[positions % PERIOD]
        )


@lru_cache(maxsize=8)
def repeated_values(tensor: Tensor) -> Array:
    """Returns the random values that repeat through a tensor."""
    random, length = np.random.default_rng(tensor.seed), min(PERIOD, tensor.size + tensor.size % 2)
    if tensor.element.is_float and not tensor.whole:
        return random.uniform(tensor.low, tensor.high, length).astype(tensor.dtype)
    return random.integers(int(tensor.low), int(tensor.high), length, endpoint=True).astype(tensor.dtype)


def full_range(type: str, shape: Shape) -> Tensor:
    """Integers span their whole type, and floats lie within `AMPLITUDE` of zero."""
    blank = Tensor(type, shape)
    return Tensor(type, shape, *((-AMPLITUDE, AMPLITUDE) if blank.element.is_float else blank.limits))


@dataclass(frozen=True)
class SpotCheck:
    """The right values at some positions of a workload's first output."""

    positions: Positions
    expected: Array
    allowed: Any = 0
    """This is the largest error, as one number or as one for each position."""
    allowed_for_peers: Any = None
    """By default a peer may be 16 times as far off, since it may sum in a narrower type."""

    @np.errstate(invalid="ignore")
    def mismatch(self, actual: Array, shape: Shape, *, peer: bool) -> str | None:
        """Says what is wrong with the elements that an output of this shape has at the positions."""
        got, want, allowed = actual.astype(np.float64), self.expected.astype(np.float64), self.allowed
        if peer:
            allowed = 16 * allowed if self.allowed_for_peers is None else self.allowed_for_peers
        wrong = np.flatnonzero(~((abs(got - want) <= allowed) | (got == want) | (np.isnan(got) & np.isnan(want))))
        if not len(wrong):
            return None
        first = wrong[0]
        where = [int(index) for index in np.unravel_index(self.positions[first], shape)]
        return f"{len(wrong)} of {len(got)} samples differ; at {where} got {got[first]:g}, expected {want[first]:g}"


@dataclass(frozen=True)
class Workload:
    op: str
    detail: str
    inputs: Sequence[Tensor]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    constants: Mapping[int, Array | None] = field(default_factory=dict)
    """These are the node's other inputs, by position. They stay on the host, and None omits one."""
    output_count: int = 1
    """Every output is timed, but only the first is checked."""
    output_shapes: Sequence[Shape] = ()
    """These are given where the data decides them."""
    opset: int = 22
    set: str = OPERATORS
    torch: TorchFormula | None = None
    expression: Callable[[Any, Callable[[Any, str], Any]], Formula] | None = None
    """This makes a formula of array operations, given a library and its cast. PyTorch uses it if `torch` is None."""
    ort_fault: str | None = None
    """This says why ONNX Runtime must not be given the node."""
    spot_check: Callable[["Workload"], SpotCheck] | None = None
    """By default the oracle is asked about the first and last slices of the first axis."""
    traffic: Callable[["Workload"], int] = lambda self: sum(tensor.nbytes for tensor in (*self.inputs, *self.outputs))
    """This counts the bytes that any kernel must read and write, which set the memory floor."""

    @property
    def name(self) -> str:
        return f"{self.op} {self.detail}"

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The constants are initializers, so ONNX can infer the type and the shape of each output."""
        sample = self.sample(np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape) for tensor in self.inputs)
        constants = frozenset(sample.node.input[at] for at, value in self.constants.items() if value is not None)
        model = replace(sample, constants=constants).model(self.opset)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)

    @cached_property
    def outputs(self) -> list[Tensor]:
        types = (output.type.tensor_type for output in self.model.graph.output)
        inferred = [
            Tensor(dtypes.BY_NUMBER[one.elem_type].numpy_name, tuple(d.dim_value for d in one.shape.dim))
            for one in types
        ]
        stated = [replace(one, shape=shape) for one, shape in zip(inferred, self.output_shapes, strict=False)]
        return stated or inferred

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def operands(self, data: Iterable[Any], convert: Callable[[Array], Any] = np.asarray) -> list[Any]:
        """Returns the node's inputs in order: `data` in place of `inputs`, and the constants after `convert`."""
        merged = list(data)
        for position, value in sorted(self.constants.items()):
            merged.insert(position, None if value is None else convert(value))
        return merged

    def sample(self, data: Iterable[Array]) -> Sample:
        return make_sample(self.op, self.name, self.opset, self.operands(data), self.output_count, **self.attributes)


def in_set(name: str, *workloads: Workload) -> list[Workload]:
    return [replace(workload, set=name) for workload in workloads]


def in_network(network: str, workload: Workload) -> Workload:
    return replace(workload, detail=f"{workload.detail} in {network}", set=NETWORKS)


def shape_text(shape: Shape) -> str:
    return f"[{','.join(map(str, shape))}]"


def functional(name: str, *arguments: Any, **options: Any) -> TorchFormula:
    """The formula calls a function of `torch.nn.functional` with the inputs, and then these arguments."""
    return lambda torch: lambda *inputs: getattr(torch.nn.functional, name)(*inputs, *arguments, **options)
