"""Arrays for the kernel tests: random bits, in awkward layouts, on whichever device is in use."""

import math

import numpy as np
import onnx

from opgap.kernels import device
from opgap.kernels.registrations import registrations


def dtype_of(tensor_type):
    name = tensor_type.removeprefix("tensor(").removesuffix(")")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper())))


def data_types(registration):
    """The types of the first input, which is the first constraint of a line in the table."""
    return [dtype_of(name) for name in sorted(next(iter(registration.types.values())))]


def newest_types(op):
    (newest,) = (kernel for kernel in registrations() if kernel.op == op and kernel.until is None)
    return data_types(newest)


def random_bits(rng, shape, dtype):
    """Any bit pattern, NaN payloads and subnormals included."""
    dtype = np.dtype(dtype)
    octets = rng.integers(0, 2 if dtype == np.bool_ else 256, math.prod(shape) * dtype.itemsize, np.uint8)
    return octets.view(dtype).reshape(shape)


def random_shape(rng, max_rank=4):
    """Lengths around the sizes of a chunk, with a longer last axis."""
    outer = rng.choice([1, 2, 3, 4, 7], rng.integers(0, max_rank)).tolist()
    return (*outer, int(rng.choice([1, 2, 3, 8, 15, 16, 17, 33, 64, 131])))


def strided(shape, dtype, storage, offset, strides):
    """A view of a device array's memory; `offset` and `strides` are in bytes."""
    return device.cupy().ndarray(shape, dtype, storage.data + offset, strides)


def scattered(rng, host):
    """`host` on the device: contiguous, or shifted off its alignment, or also permuted, stepped and reversed."""
    kind, itemsize = rng.integers(4), host.dtype.itemsize
    if kind == 0 or host.size == 0:
        return device.upload(host)
    order = rng.permutation(host.ndim) if kind == 3 else np.arange(host.ndim)
    steps = rng.choice([1, 2, -1], host.ndim) if kind >= 2 else np.ones(host.ndim, int)
    strides, extent = [0] * host.ndim, itemsize
    for axis in order[::-1]:
        strides[axis] = int(extent * steps[axis])
        extent *= host.shape[axis] * abs(int(steps[axis]))
    shift = int(rng.choice([itemsize, 3 * itemsize, 1]))
    offset = shift + sum((1 - size) * stride for size, stride in zip(host.shape, strides, strict=True) if stride < 0)
    storage = random_bits(rng, (shift + extent,), np.uint8)
    np.ndarray(host.shape, host.dtype, storage, offset, strides)[...] = host
    return strided(host.shape, host.dtype, device.upload(storage), offset, tuple(strides))


def assert_same_bits(result, expected, context=""):
    actual = result if isinstance(result, np.ndarray) else result.get()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    assert actual.tobytes() == expected.tobytes(), f"{context}\n{actual}\nexpected\n{expected}"
