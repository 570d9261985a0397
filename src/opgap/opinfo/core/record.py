"""An `OpInfo` is the record of one operator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from opgap.opinfo.core.hard_sweeps import HardSweep
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.sweeps import SHAPE_KINDS, Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Value
from opgap.opinfo.core.workloads import TorchFormula, Workload
from opgap.registry.schemas import Schema


class UndefinedError(Exception):
    """A reference or a sweep raises this for a node to which the specification gives no answer."""


@dataclass(frozen=True)
class Dispute:
    """A kind of node for which another answer than the expected one may be right too."""

    why: str
    applies: Callable[[Sample], object]
    allows_errors: bool = False
    """A provider may also refuse the node."""
    only_where_nan: bool = False
    """Only the elements that are expected to be NaN are in dispute. The others must be right."""


@dataclass(frozen=True)
class OpInfo:
    """Every field but `op` is optional. An operator with no record is still tested with ONNX's node cases."""

    op: str
    _: KW_ONLY

    # These fields give the right answer.
    reference: Callable[[Sample], Sequence[Value]] | None = None
    """This replaces `onnx.reference`. The oracle rounds its float64 results to the outputs' types."""
    accuracy: Accuracy | Callable[[Sample], Accuracy] = Accuracy.SUM
    """This sets the tolerance. It is a function where the tolerance depends on the node."""
    check_random: Callable[[Sample, Sequence[Any]], str | None] | None = None
    """This says what is wrong with a random operator's outputs. Its reference then gives only their shapes."""
    in_order: Callable[[Sample, Sequence[Any]], Sequence[Any]] = lambda sample, outputs: outputs
    """This sorts outputs whose order the specification leaves open, before they are compared."""
    disputes: Sequence[Dispute] = ()
    is_misinferred: Callable[[Sample], bool] = lambda sample: False
    """onnx infers other lengths for this node's outputs than the right ones, so a case's model declares none."""

    # Conformance makes its cases from these fields.
    sweep: Callable[[Draw], Sample] | None = None
    """This makes one random sample. It is called `draws` times for each version and each choice of types."""
    draws: int = SHAPE_KINDS
    hard_sweep: HardSweep | None = None
    """This tries each pair of its options, with values that break kernels. By default `sweep` runs with hard draws."""
    is_hard_by_default: bool = True
    """If this is false, only a search has the hard sweep."""
    has_weights: bool = False
    """Kernels often repack this operator's constant inputs, so every hard draw runs with constants too."""
    edge_cases: Sequence[Sample] = ()
    """An edge case that states its outputs runs only in its own types."""
    retype_node_cases: bool = True
    """This is false if the values of ONNX's node cases have no defined answer in other types."""

    # The benchmark reads these fields.
    workloads: Sequence[Workload] = ()
    host_workload: Workload | None = None
    """This one is so small that a call costs only its time on the host."""
    input_range: tuple[float, float] | None = None
    """A device function's workloads draw their data from here, if it is not defined everywhere."""
    torch: TorchFormula | None = None
    """A device function is timed against this, if PyTorch has no operator of the same name."""

    # The C++ tests of a patch start from these fields.
    cpp_samples: Sequence[Sample] = ()
    """These come before ONNX's node cases, which may be missing, large, or of a kind that a provider declines."""
    cpp_uses_node_cases: bool = True
    """This is false where ONNX takes seconds to generate them."""
    new_kernel_samples: Callable[[Schema, str], Mapping[str, Sample | None]] | None = None
    """This gives a new kernel's samples for a version and an element type, by label. The plain one's label is empty."""
