import numpy as np
import pytest
from kernel_arrays import assert_same_bits, random_bits, scattered

from opgap.kernels import device, run

pytestmark = pytest.mark.usefixtures("xp")


@pytest.mark.parametrize(
    ("op", "opset", "shape", "axes", "expected"),
    [
        ("Squeeze", 1, (1, 2, 1), None, (2,)),
        ("Squeeze", 1, (1, 2, 1), [2], (1, 2)),
        ("Squeeze", 11, (1, 2, 1, 3), [-2, 0], (2, 3)),
        ("Squeeze", 13, (1, 2, 1), None, (2,)),
        ("Squeeze", 13, (1, 2, 1), [], (1, 2, 1)),
        ("Squeeze", 25, (1, 1), None, ()),
        ("Squeeze", 25, (1, 0, 1), [-1], (1, 0)),
        ("Squeeze", 25, (), None, ()),
        ("Unsqueeze", 1, (3, 4, 5), [0, 4], (1, 3, 4, 5, 1)),
        ("Unsqueeze", 11, (2, 3), [1, 0], (1, 1, 2, 3)),
        ("Unsqueeze", 13, (2, 3), [-1, 1, -5], (1, 1, 2, 3, 1)),
        ("Unsqueeze", 25, (), [0], (1,)),
        ("Unsqueeze", 25, (0, 2), [1], (0, 1, 2)),
        ("Unsqueeze", 25, (2,), [], (2,)),
    ],
)
def test_the_output_is_a_view_of_the_right_shape(op, opset, shape, axes, expected):
    rng = np.random.default_rng(4)
    for _ in range(8):
        x = random_bits(rng, shape, np.uint8)
        array = scattered(rng, x)
        result = run(op, array, opset=opset, axes=axes) if opset < 13 else run(op, array, axes, opset=opset)
        assert_same_bits(result, x.reshape(expected))
        assert x.size == 0 or result.data.ptr == array.data.ptr


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda axes: device.upload(np.array(axes))])
def test_axes_may_be_on_the_host_or_on_the_device(form):
    assert run("Unsqueeze", device.upload(np.ones(3)), form([0, 2]), opset=13).shape == (1, 3, 1)
