"""MaxUnpool: the host half of cuda/unpool.cu."""

import math

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import device, windows
from opgap.kernels.call import Call, Operator, Plan
from opgap.kernels.copying import contiguous_copy
from opgap.kernels.device import WIDEST_ACCESS, DeviceArray
from opgap.kernels.fields import listed
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div
from opgap.kernels.windows import Window

_THREADS = 256
_TILE_BYTES = 2**13
_MOST_TILE_BYTES = 2**15
_GROUP = 8
_FLAG = np.dtype(np.uint8)


def max_unpool(call: Call) -> Plan:
    x, indices = call.operands
    if indices.shape != x.shape:
        raise OpgapError(f"the indices have shape {list(indices.shape)}, but the values have {list(x.shape)}")
    given = windows.windows_of(call, "kernel_shape", call.attributes["kernel_shape"], len(windows.spatial_shape(x)))
    output = Output(_output_shape(call, given), x.dtype)
    count, size, width = math.prod(x.shape), element_count(output.shape), x.dtype.itemsize
    if not size:
        return no_launch(*output)
    tile, output_tile = _tile(x.shape, output, given) if count else (0, 0)
    tiles, span = (ceil_div(count, tile), tile * _GROUP) if tile else (0, _THREADS)
    bits, fields = (
        index_bits(max(count, size) + span + _MOST_TILE_BYTES),
        structure([count, size, tile, output_tile, tiles, span]),
    )
    family = (
        Kernel("unpool.cu", "unpool_tiles", (f"u{width * 8}",)),
        Kernel("unpool.cu", "unpool_rest", (f"u{width * 8}", _GROUP)),
    )
    by_tiles = Launch(
        family[0], bits, tiles, _THREADS, fields, *output, output_tile * width + 2 * WIDEST_ACCESS, family
    )
    the_rest = Launch(family[1], bits, ceil_div(count, span), _THREADS, fields, *output, 0, family)
    is_dense, new_flags = all(each.is_contiguous for each in call.operands), device.allocator((tiles,), _FLAG)

    def fill(y: DeviceArray, *arrays: DeviceArray) -> None:
        inputs, strays = arrays if is_dense else tuple(map(contiguous_copy, arrays)), new_flags()
        if tiles:
            by_tiles(*inputs, strays, out=y)
        else:
            y.data.memset_async(0, size * width)
        if count:
            the_rest(*inputs, strays, out=y)

    return Filling((output,), fill)


def _tile(shape: tuple[int, ...], output: Output, given: list[Window]) -> tuple[int, int]:
    """The lengths of a run of the input and of the run of the output that it was pooled from, or zeros if none fits.

    Planes are such runs, and so are the slices along an axis whose windows do not overlap.
    """
    if shape[:2] != output.shape[:2]:
        return 0, 0
    units = [(math.prod(shape[2:]), math.prod(output.shape[2:]))]
    for axis, window in enumerate(given, 2):
        if window.before or window.length > window.stride or shape[axis] * window.stride != output.shape[axis]:
            break
        units.append((math.prod(shape[axis + 1 :]), window.stride * math.prod(output.shape[axis + 1 :])))
        if window.stride > 1:  # The next axis's slices would lie in several runs.
            break
    for unit in units:
        if (size := max(unit) * output.dtype.itemsize) <= _MOST_TILE_BYTES:
            together = max(_TILE_BYTES // size, 1)
            return unit[0] * together, unit[1] * together
    return 0, 0


def _output_shape(call: Call, given: list[Window]) -> tuple[int, ...]:
    x = call.operands[0]
    if "output_shape" in call.values:
        shape = tuple(listed(call, "output_shape"))
    else:
        spans = ((n - 1) * w.stride + w.span - w.before - w.after for n, w in zip(x.shape[2:], given, strict=True))
        shape = (*x.shape[:2], *spans)
    if len(shape) != len(x.shape) or min(shape) < 0:
        raise OpgapError(f"an input of shape {list(x.shape)} cannot have an output of shape {list(shape)}")
    return shape


OPERATORS = {"MaxUnpool": Operator(max_unpool, frozenset({"output_shape"}), versions=(9, 11, 22))}
