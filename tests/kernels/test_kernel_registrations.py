import subprocess
import sys

import pytest
from kernel_samples import INTEGERS_ONLY

from opgap.kernels.catalog import operators
from opgap.kernels.registrations import registrations
from opgap.registry.matching import serves_version
from opgap.registry.model import ONNX
from opgap.registry.schemas import history


@pytest.mark.parametrize("op", [op for op in operators() if op not in INTEGERS_ONLY])
def test_each_schema_version_has_one_range_with_all_its_types_but_strings(op):
    ranges = [kernel for kernel in registrations() if kernel.op == op]
    assert [kernel.until for kernel in ranges] == [*(kernel.since - 1 for kernel in ranges[1:]), None]
    # A version that a later onnx adds is a gap for the audit to report, not a fault of the table.
    for schema in (schema for schema in history(ONNX, op) if schema.version <= ranges[-1].since):
        (kernel,) = (kernel for kernel in ranges if serves_version(kernel, schema.version))
        assert kernel.types == {name: types - {"tensor(string)"} for name, types in schema.constraints.items()}


def test_each_registered_operator_has_a_planner():
    assert {(kernel.provider, kernel.op) for kernel in registrations()} == {("cupy", op) for op in operators()}


def test_importing_the_provider_leaves_cupy_alone():
    script = "import sys, opgap.kernels; opgap.kernels.backend.prepare; print('cupy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True).strip() == "False"
