"""Plans Einsum of integers, as a series of contractions of one or two operands."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from opgap.errors import OpgapError
from opgap.kernels.operators import Operator, versions
from opgap.kernels.ops.products.contraction import contract
from opgap.kernels.ops.products.joint_axes import JointAxis, Strides
from opgap.kernels.planning import Node, PlanBuilder, Tensor

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_SEARCHED_OPERANDS = 16
"""The next pair is chosen among this many operands, which keeps planning quick however many there are."""


class _Operand(NamedTuple):
    tensor: Tensor
    strides: Mapping[str, int]
    """The keys are the labels along which the tensor varies. The strides of a repeated label are added up."""


def plan_einsum(node: Node, plan: PlanBuilder) -> None:
    tensors, equation = list(node.inputs.values()), node.attributes["equation"]
    if equation is None:
        raise OpgapError("attribute equation is required")
    terms, result = _labels(equation, [len(x.shape) for x in tensors])
    sizes = _sizes(terms, tensors)
    y = plan.output(tuple(sizes[label] for label in result), tensors[0].dtype)
    operands = list(map(_labelled, tensors, terms))

    def needed(chosen: Collection[int]) -> list[str]:
        """Return the labels of these operands that the others or the result have too."""
        own = dict.fromkeys(label for n in chosen for label in operands[n].strides)
        others = {label for n, operand in enumerate(operands) if n not in chosen for label in operand.strides}
        return [label for label in own if label in others or label in result]

    def reduced(chosen: Collection[int]) -> _Operand:
        labels = needed(chosen)
        target = plan.temporary(tuple(sizes[label] for label in labels), y.dtype)
        return _contract(plan, _labelled(target, labels), [operands[n] for n in chosen], sizes)

    # A label that only one operand has is summed first, and the smallest intermediate result always comes next.
    for n, operand in enumerate(operands if len(operands) > 1 else []):
        if len(needed([n])) < len(operand.strides):
            operands[n] = reduced([n])
    while len(operands) > 2:
        pairs = combinations(range(min(len(operands), _SEARCHED_OPERANDS)), 2)
        first, second = min(pairs, key=lambda pair: math.prod(sizes[label] for label in needed(pair)))
        operands[first] = reduced([first, second])
        del operands[second]
    _contract(plan, _labelled(y, result), operands, sizes)


def _labels(equation: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    """Return a label for each axis of each input, and of the result. The axes of an ellipsis are numbered from -1."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    matches = [_TERM.fullmatch(term) for term in (*left.split(","), right)]
    *inputs, output = [match.groups("") for match in matches if match] or [("", "", "")]
    if not all(matches) or len(inputs) != len(ranks):
        raise OpgapError(f"{equation!r} is not an equation for {len(ranks)} inputs")
    terms, widest = [], 0
    for (before, ellipsis, after), rank in zip(inputs, ranks, strict=True):
        count = rank - len(before) - len(after)
        if count < 0 or (count and not ellipsis):
            raise OpgapError(f"the term {before + ellipsis + after!r} does not fit an input of rank {rank}")
        terms.append([*before, *map(str, range(-count, 0)), *after])
        widest = max(widest, count)
    letters = Counter(filter(str.isalpha, left))
    before, ellipsis, after = output if arrow else ("", "...", "".join(sorted(k for k in letters if letters[k] == 1)))
    result = [*before, *map(str, range(-widest, 0) if ellipsis else ()), *after]
    if len(set(result)) < len(result) or not set(before + after) <= letters.keys():
        raise OpgapError(f"the result of {equation!r} repeats a letter, or has one that no input has")
    return terms, result


def _sizes(terms: Sequence[Sequence[str]], tensors: Sequence[Tensor]) -> dict[str, int]:
    """An axis of length 1 broadcasts to those of other inputs."""
    sizes: dict[str, int] = {}
    for term, x in zip(terms, tensors, strict=True):
        own = dict(zip(term, x.shape, strict=True))
        for label, size in zip(term, x.shape, strict=True):
            if size != own[label] or len({1, size, sizes.get(label, 1)}) > 2:
                shapes = " and ".join(str(list(each.shape)) for each in tensors)
                raise OpgapError(f"the shapes {shapes} disagree on {label if label.isalpha() else '...'!r}")
            sizes[label] = sizes.get(label, 1) if size == 1 else size
    return sizes


def _labelled(x: Tensor, labels: Sequence[str]) -> _Operand:
    strides: dict[str, int] = {}
    for label, size, stride in zip(labels, x.shape, x.strides, strict=True):
        if size != 1:
            strides[label] = strides.get(label, 0) + stride
    return _Operand(x, strides)


def _contract(plan: PlanBuilder, y: _Operand, operands: Sequence[_Operand], sizes: Mapping[str, int]) -> _Operand:
    """Fill and return `y`, by summing over each label of the one or two operands that it lacks."""
    a, b = operands[0], operands[1] if len(operands) > 1 else None

    def axis(label: str) -> JointAxis:
        return JointAxis(sizes[label], Strides(*(one.strides.get(label, 0) if one else 0 for one in (a, b, y))))

    summed = dict.fromkeys(label for one in operands for label in one.strides if label not in y.strides)
    contract(plan, y.tensor, a.tensor, b.tensor if b else None, list(map(axis, y.strides)), list(map(axis, summed)))
    return y


OPERATORS = [
    Operator(
        "Einsum",
        plan_einsum,
        [
            versions(12, 27, T="int8 int16 int32 int64 uint8 uint16 uint32 uint64"),
            versions(28, T="int8 int16 int32 int64 uint8 uint16 uint32 uint64"),
        ],
    )
]
