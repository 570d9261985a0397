"""A 16-bit type has few enough values to try them all, with the GPU's own fast logarithm and exponential."""

import ml_dtypes
import numpy as np
import pytest

from opgap.kernels import device, run
from opgap.kernels.catalog import device_functions
from opgap.opinfo.core import oracle
from opgap.opinfo.core.samples import make_sample


def rank(array):
    """Neighbouring values differ by one."""
    bits = array.view(np.uint16).astype(int)
    return np.where(bits >> 15, 2**15 - bits, bits)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("op", device_functions())
@np.errstate(invalid="ignore")
def test_every_16_bit_input_is_right_to_the_last_place(gpu, op, dtype):
    function = device_functions()[op]
    schema, x = function.versions[-1], np.arange(2**16, dtype=np.uint16).view(dtype)
    if not any("float16" in name for name in schema.constraints["T"]):
        pytest.skip(f"the installed onnx has no 16-bit {op}")
    for attributes in {}, {name: 0.3 for name, _ in function.members}:
        (expected,) = oracle.answer(make_sample(op, op, schema.version, [x], **attributes)).sample.expected
        y = run(op, device.upload(x), opset=schema.version, **attributes).get()
        got, want, given = (each.astype(np.float64) for each in (y, expected, x))
        # What is subnormal in a float may be flushed to zero.
        tiny = 4 * np.finfo(np.float32).smallest_normal
        is_flushed = (np.minimum(abs(given), abs(want)) < tiny) & (abs(got - want) < tiny)
        is_right = np.where(np.isnan(want), np.isnan(got), (abs(rank(y) - rank(expected)) <= 1) | is_flushed)
        assert is_right.all(), (attributes, x[~is_right], y[~is_right], expected[~is_right])
