import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from kernel_arrays import assert_same_bits, strided

from opgap.errors import OpgapError
from opgap.kernels import PackedArray, device, run
from opgap.kernels.packed import PACKED_BITS

pytestmark = pytest.mark.usefixtures("xp")


@pytest.mark.parametrize("dtype", PACKED_BITS, ids=str)
def test_the_bytes_are_onnx_raw_data(dtype):
    if PACKED_BITS[dtype] == 6 and not hasattr(onnx.TensorProto, "FLOAT6E2M3"):
        pytest.skip("the installed onnx has no float6")
    rng = np.random.default_rng(21)
    for shape in (), (0, 2), (1,), (3, 5), (2, 7), (64,):
        host = np.asarray(rng.integers(0, 2 ** PACKED_BITS[dtype], shape, np.uint8)).view(dtype).T
        array = PackedArray.from_numpy(host)
        assert array.data.get().tobytes() == onnx.numpy_helper.from_array(host).raw_data
        assert_same_bits(array, host)


def test_squeeze_and_unsqueeze_are_views():
    x = PackedArray(device.upload(np.array([0x21, 0xF3], np.uint8)), [1, 3], ml_dtypes.uint4)
    y = run("Unsqueeze", run("Squeeze", x, opset=21), [1], opset=21)
    assert y.data.data.ptr == x.data.data.ptr
    assert_same_bits(y, np.array([[1], [2], [3]], ml_dtypes.uint4))


def test_unfit_parts_are_refused():
    octets = device.upload(np.zeros(4, np.uint8))
    for parts, message in [
        ((octets, (9,), ml_dtypes.int4), "int4 [9] packs into 5 contiguous uint8, not uint8 [4]"),
        ((device.upload(np.zeros(4, np.int8)), (8,), ml_dtypes.int4), "not int8 [4]"),
        ((strided((2,), np.uint8, octets, 0, (2,)), (4,), ml_dtypes.int4), "with strides [2]"),
        ((octets, (4,), np.uint8), "uint8 is not a type that ONNX packs"),
        ((octets, (-2, -4), ml_dtypes.int4), "has a negative length"),
        ((octets, 8, ml_dtypes.int4), "needs a shape and an element type"),
        ((np.zeros(4, np.uint8), (8,), ml_dtypes.int4), "expected an array on the GPU"),
    ]:
        with pytest.raises(OpgapError, match=re.escape(message)):
            PackedArray(*parts)
