"""The table of element types agrees with the installed onnx."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from opgap.errors import OpgapError
from opgap.registry import dtypes

DEFINED = {name.lower(): number for name, number in onnx.TensorProto.DataType.items() if number}


@pytest.mark.parametrize("name", sorted(DEFINED.keys() & dtypes.BY_NAME.keys()))
def test_a_type_is_as_onnx_defines_it(name):
    element = dtypes.BY_NAME[name]
    assert element.number == DEFINED[name]
    assert element.dtype == onnx.helper.tensor_dtype_to_np_dtype(element.number)
    assert dtypes.of(element.dtype) is element
    if name != "string":
        stored = onnx.numpy_helper.from_array(np.ones(11, element.dtype)).raw_data
        assert element.byte_count(11) == len(stored)


def test_every_type_up_to_the_newest_known_is_listed():
    assert set(dtypes.BY_NUMBER) == set(range(1, len(dtypes.ALL) + 1))


@pytest.mark.parametrize("dtype", ["datetime64[s]", np.dtype("float32").newbyteorder()])
def test_a_type_that_onnx_lacks_is_refused(dtype):
    with pytest.raises(OpgapError, match="ONNX has no element type"):
        dtypes.of(np.dtype(dtype))


def test_the_table_loads_without_numpy():
    code = "import sys, opgap.registry.dtypes; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
