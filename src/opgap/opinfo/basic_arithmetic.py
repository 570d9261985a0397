"""These are the four operations of arithmetic, Abs, Neg and Sum."""

import operator
from typing import Any

import numpy as np

from opgap.opinfo import pointwise_sweeps
from opgap.opinfo.core.broadcasting import binary_operands
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, is_integer
from opgap.opinfo.exact import as_integers, exact_for_integers
from opgap.opinfo.pointwise_sweeps import Formula


def _truncated(a: Any, b: Any) -> Any:
    """An integer quotient is rounded toward zero."""
    return abs(a) // abs(b) * np.asarray(np.where((a < 0) == (b < 0), 1, -1), object)


def _record(op: str, real: Formula, whole: Formula | None = None, **fields: Any) -> OpInfo:
    """`whole` is the formula for integers, where that is another."""

    def reference(sample: Sample) -> list[Array]:
        operands = binary_operands(sample) if len(sample.operands) > 1 else sample.operands
        if is_integer(kind := operands[0].dtype):
            return [as_integers((whole or real)(*(x.astype(object) for x in operands)), kind)]
        return [np.asarray(real(*(x.astype(np.float64) for x in operands)))]

    sweep = pointwise_sweeps.binary(whole or real, divides=bool(whole))
    fields = {"accuracy": exact_for_integers(Accuracy.ELEMENTWISE), "hard_sweep": sweep, **fields}
    return OpInfo(op, reference=reference, **fields)


OPINFOS = [
    _record("Add", operator.add),
    _record("Sub", operator.sub),
    _record("Mul", operator.mul),
    _record("Div", operator.truediv, _truncated),
    _record("Abs", abs, accuracy=Accuracy.EXACT, hard_sweep=pointwise_sweeps.signed(abs)),
    _record("Neg", operator.neg, accuracy=Accuracy.EXACT, hard_sweep=pointwise_sweeps.signed(operator.neg)),
    OpInfo(
        "Sum",
        reference=lambda sample: [np.asarray(sum(x.astype(np.float64) for x in sample.operands))],
        hard_sweep=pointwise_sweeps.variadic("ordinary", "infinite", "nan"),
    ),
]
