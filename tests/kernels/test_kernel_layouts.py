"""Conformance feeds contiguous arrays. Here its sweeps get any strides, and an `out` that is strided too."""

import re

import numpy as np
import pytest
from kernel_arrays import scattered

from opgap.conformance.cases import cases_of
from opgap.kernels import run
from opgap.kernels.catalog import operators
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.registrations import registrations
from opgap.registry.model import ONNX
from opgap.registry.schemas import history

IN_FLOAT = re.compile(r"^sweep_.*-v\d+-float(-|$)")


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize(
    "op", [op for op, operator in operators().items() if operator.versions and operator.reads_data]
)
def test_any_layout_gives_the_same_answer(op):
    rng, operator = np.random.default_rng(0), operators()[op]
    versions = [schema for schema in history(ONNX, op) if schema.version in operator.versions]
    kernels = [kernel for kernel in registrations() if kernel.op == op]
    cases = list(cases_of(versions[-1:], kernels, lambda name: bool(IN_FLOAT.search(name))))
    assert cases or not versions
    for case in cases:
        on_host = {name for name, one in case.sample.parameters(case.sample.schema) if one.name in operator.host_inputs}
        given = {name: x if name in on_host else scattered(rng, x) for name, x in case.sample.inputs.items()}
        out = tuple(scattered(rng, np.zeros_like(y)) for y in case.expected)
        inputs = map(given.get, case.sample.node.input)
        run(op, *inputs, opset=case.opset, outputs=len(out), out=out, **case.sample.attributes)
        # CuPy's own copy faults on an array that is not aligned to its elements.
        assert case.mismatch([contiguous_copy(y).get() for y in out]) is None, case.name
