"""Conformance feeds contiguous arrays. Here its sweeps get any strides, and an `out` that is strided too."""

import re
from functools import partial

import numpy as np
import pytest
from kernel_arrays import scattered
from kernel_samples import SWEPT_OPS, conformance_cases

from opgap.kernels import run
from opgap.kernels.catalog import operators
from opgap.kernels.output import contiguous_copy
from opgap.registry.model import ONNX
from opgap.registry.schemas import history

IN_FLOAT = re.compile(r"^sweep_.*-v\d+-float(-|$)")
TAKE_NO_OUT = "NonZero", "Unique"


@pytest.mark.usefixtures("either_index")
@pytest.mark.parametrize("op", [op for op in SWEPT_OPS if not operators()[op].returns_view])
def test_any_layout_gives_the_same_answer(op):
    rng, operator = np.random.default_rng(0), operators()[op]
    cases = list(conformance_cases(op, IN_FLOAT.search, newest_only=True))
    assert cases or not history(ONNX, op)
    for case in cases:
        on_host = {name for name, one in case.sample.parameters(case.sample.schema) if one.name in operator.host_inputs}
        given = {name: x if name in on_host else scattered(rng, x) for name, x in case.sample.inputs.items()}
        out = tuple(scattered(rng, np.zeros_like(y)) for y in case.expected)
        inputs = map(given.get, case.sample.node.input)
        call = partial(run, op, *inputs, opset=case.opset, outputs=len(out), **case.sample.attributes)
        if op in TAKE_NO_OUT:
            out = call() if len(out) > 1 else (call(),)
        else:
            call(out=out)
        # CuPy's own copy faults on an array that is not aligned to its elements.
        assert case.mismatch([contiguous_copy(y).get() for y in out]) is None, case.name
