"""The relabelling of float8, with NumPy as both producer and consumer."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from opgap.kernels import dlpack


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize(("name", "dtype", "seen"), [("int8", ml_dtypes.float8_e5m2, "uint8"), ("bool", None, "bool")])
def test_only_the_type_code_changes(monkeypatch, versioned, name, dtype, seen):
    monkeypatch.setitem(dlpack._FLOAT8_CODES, 0, "float8e5m2")  # NumPy exports no float8, so int8 plays it.
    x = np.ones((3, 4), name)[:, ::2]
    producer = SimpleNamespace(
        __dlpack__=lambda **options: x.__dlpack__(**options if versioned else {}), __dlpack_device__=x.__dlpack_device__
    )
    relabelled = dlpack.Float8AsBytes(producer)
    y = np.from_dlpack(relabelled)
    assert (relabelled.dtype, y.dtype, y.strides, y.ctypes.data) == (dtype, seen, x.strides, x.ctypes.data)
