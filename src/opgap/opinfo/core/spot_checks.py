"""Checks a large workload quickly, by asking the oracle about a small node that computes a part of its output."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from opgap.errors import OpgapError
from opgap.opinfo.core import oracle
from opgap.opinfo.core.values import Array
from opgap.opinfo.core.workloads import Positions, SpotCheck, Tensor, Workload

_SCATTERED, _AT_EACH_END = 2**14, 2**10


def spot_check(workload: Workload) -> SpotCheck:
    return (workload.spot_check or by_slices)(workload)


def scattered(tensor: Tensor) -> Positions:
    """Returns both ends of a tensor, and random positions between them."""
    start = np.arange(min(tensor.size, _AT_EACH_END))
    between = np.random.default_rng(0).integers(tensor.size, size=_SCATTERED)
    return np.unique(np.concatenate([start, between, tensor.size - 1 - start]))


def end_slices(tensor: Tensor, count: int) -> Positions:
    """Returns the positions of the first and the last of `count` equal slices."""
    first = np.arange(tensor.size // count)
    return np.concatenate([first, first + tensor.size - len(first)])


def by_excerpt(workload: Workload, inputs: Iterable[Array], positions: Positions) -> SpotCheck:
    """On these small inputs, the workload's node must give the elements that the large output has at `positions`."""
    answer = oracle.answer(workload.sample(inputs))
    if answer is None:
        raise OpgapError(f"no reference can check {workload.name}")
    expected = answer.sample.expected[0]
    return SpotCheck(positions, expected.ravel(), np.ravel(answer.tolerance.allowed(expected)))


def by_slices(workload: Workload, constants: Mapping[int, Array] | None = None) -> SpotCheck:
    """This suits a node that treats each slice of the first axis alone. `constants` replace any that count slices."""
    count = workload.output.shape[0]

    def excerpt(tensor: Tensor) -> Array:
        if len(tensor.shape) > 1 and tensor.shape[0] == count:
            return tensor.at(end_slices(tensor, count)).reshape(2, *tensor.shape[1:])
        return tensor.at(np.arange(tensor.size)).reshape(tensor.shape)

    small = replace(workload, constants=constants or workload.constants)
    return by_excerpt(small, map(excerpt, workload.inputs), end_slices(workload.output, count))


def by_elements(workload: Workload) -> SpotCheck:
    """This suits an elementwise node, whose inputs broadcast to its output."""
    positions = scattered(workload.output)
    indices = np.unravel_index(positions, workload.output.shape)

    def excerpt(tensor: Tensor) -> Array:
        shape = (1,) * (len(indices) - len(tensor.shape)) + tensor.shape
        return tensor.at(np.ravel_multi_index(indices, shape, mode="clip"))

    return by_excerpt(workload, map(excerpt, workload.inputs), positions)
