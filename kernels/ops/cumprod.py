"""CumProd: the host half of cuda/cumprod_rows.cu and cuda/cumprod_columns.cu."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opgap.errors import OpgapError
from opgap.kernels import device
from opgap.kernels.call import Call, Operator, Plan, normal_axes
from opgap.kernels.device import WIDEST_ACCESS, DeviceArray
from opgap.kernels.elementwise import FLOAT_FORMATS
from opgap.kernels.launch import Filling, Kernel, Launch, Output, element_count, index_bits, no_launch, structure
from opgap.kernels.layout import ceil_div, extent_fields
from opgap.kernels.ops.dense import WARP, densifier

_ROW_THREADS = 8 * WARP
_FEW_CHUNKS, _MANY_CHUNKS = 4, 8
"""In a thread's stretch. A small tensor is done sooner in short ones."""
_SMALL_BYTES = 2**21

_COLUMN_THREADS = 128
# The bytes of one step of all walkers: what keeps the memory busy with narrow and with wide loads, and a cut's aim.
_ENOUGH_BYTES, _WIDE_BYTES, _SPLIT_BYTES = 40 * 2**10, 384 * 2**10, 512 * 2**10
_CACHE_LINE = 128
_LONGEST_UNCUT = 256
_SHORTEST_SEGMENT = 32
_MOST_SEGMENTS = 4096

_BYTE = np.dtype(np.uint8)

_Fill = Callable[[DeviceArray, DeviceArray], object]


class _Scan(NamedTuple):
    """Over a tensor of shape [outer, length, inner]."""

    output: Output
    outer: int
    length: int
    inner: int
    exclusive: bool
    reverse: bool

    @property
    def format(self) -> str:
        dtype = self.output.dtype
        return FLOAT_FORMATS.get(dtype.name, f"Wrapping<u{dtype.itemsize * 8}>")

    @property
    def per_chunk(self) -> int:
        return WIDEST_ACCESS // self.output.dtype.itemsize

    @property
    def product_bytes(self) -> int:
        """The size of a `Product`."""
        size = self.output.dtype.itemsize
        return 2 * max(size, 4) if self.output.dtype.name in FLOAT_FORMATS else size


def cumprod(call: Call) -> Plan:
    (x,), given = call.operands, call.values["axis"]
    # Exporters write the axis as a list of one too.
    if given.shape not in ((), (1,)):
        raise OpgapError(f"axis must be one number, not of shape {list(given.shape)}")
    if not x.shape:
        raise OpgapError("x must have an axis, but it is a scalar")
    (axis,) = normal_axes([given.item()], len(x.shape))
    flags = [call.attributes[name] for name in ("exclusive", "reverse")]
    if not {0, 1}.issuperset(flags):
        raise OpgapError(f"exclusive and reverse must be 0 or 1, not {flags[0]} and {flags[1]}")
    if element_count(x.shape) == 0:
        return no_launch(x.shape, x.dtype)
    output, dense = Output(x.shape, x.dtype), densifier(x)
    scan = _Scan(output, math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]), *flags)
    fill = _rows(scan) if scan.inner == 1 or scan.length == 1 else _columns(scan)
    return Filling((output,), lambda y, x: fill(y, dense(x)))


def _rows(scan: _Scan) -> _Fill:
    count, length = math.prod(scan.output.shape), scan.length
    chunks = _FEW_CHUNKS if count * scan.output.dtype.itemsize <= _SMALL_BYTES else _MANY_CHUNKS
    tile = _ROW_THREADS * chunks * scan.per_chunk
    padded, tiles = ceil_div(count, scan.per_chunk) * scan.per_chunk, ceil_div(count, tile)
    phase = (count - padded) % length if scan.reverse else 0
    pattern = sum(1 << column for column in range(0, scan.per_chunk, length))
    # Only a row that crosses from one tile into the next needs the relay.
    levels = 0 if tile % length == phase == 0 else ceil_div((tiles - 1).bit_length(), 5)
    bits = index_bits(count + length + tile)
    fields = [count, padded, phase, pattern, scan.exclusive, scan.reverse, *extent_fields(length, bits), levels]
    kernels = {
        each: Kernel("cumprod_rows.cu", "scan_rows", (scan.format, each)) for each in (_FEW_CHUNKS, _MANY_CHUNKS)
    }
    # The warps' products, then the tile with its gaps.
    shared_bytes = (16 + _ROW_THREADS * chunks * 9 // 8) * WIDEST_ACCESS
    launch = Launch(
        kernels[chunks], bits, tiles, _ROW_THREADS, structure(fields), *scan.output, shared_bytes, (*kernels.values(),)
    )
    if not levels:
        return lambda y, x: launch(x, y, out=y)
    relay_bytes = 2 * sum(tiles // WARP**level + 1 for level in range(levels)) * scan.product_bytes
    new_relay = device.allocator((relay_bytes,), _BYTE)

    def fill(y: DeviceArray, x: DeviceArray) -> None:
        relay = new_relay()
        relay.data.memset_async(0, relay_bytes)
        launch(x, relay, out=y)

    return fill


def _segment(scan: _Scan, step_bytes: int) -> int:
    """How far a thread walks. A cut costs two launches and a second read, but a long walk leaves memory idle."""
    if scan.length * (1 - step_bytes / _ENOUGH_BYTES) <= _LONGEST_UNCUT:
        return scan.length
    return max(ceil_div(scan.length, min(_SPLIT_BYTES // step_bytes, _MOST_SEGMENTS)), _SHORTEST_SEGMENT)


def _columns(scan: _Scan) -> _Fill:
    columns = scan.outer * scan.inner
    step_bytes = columns * scan.output.dtype.itemsize
    segment = _segment(scan, step_bytes)
    segments = ceil_div(scan.length, segment)
    row_bytes = scan.inner * scan.output.dtype.itemsize
    is_wide = row_bytes % WIDEST_ACCESS == 0 and row_bytes >= _CACHE_LINE and step_bytes * segments >= _WIDE_BYTES
    width = scan.per_chunk if is_wide else 1
    walkers = columns // width * segments
    bits = index_bits(columns * (scan.length + segment) + _COLUMN_THREADS)
    fields = [walkers, scan.length, scan.inner, segment, scan.exclusive, scan.reverse]
    parameters = structure([*fields, *extent_fields(scan.inner // width, bits), *extent_fields(segments, bits)])

    def kernel(function: str, *more: int) -> Kernel:
        return Kernel("cumprod_columns.cu", function, (scan.format, *more))

    walking = (kernel(name, each) for name in ("multiply_segments", "scan_columns") for each in (1, scan.per_chunk))
    family = (*walking, kernel("scan_segments"))

    def launch(kernel: Kernel, threads: int, output: Output) -> Launch:
        blocks = ceil_div(threads, _COLUMN_THREADS)
        return Launch(kernel, bits, blocks, _COLUMN_THREADS, parameters, *output, family=family)

    walk = launch(kernel("scan_columns", width), walkers, scan.output)
    if segments == 1:
        return lambda y, x: walk(x, x, out=y)
    products = Output((columns * segments * scan.product_bytes,), _BYTE)
    multiply = launch(kernel("multiply_segments", width), walkers, products)
    carry = launch(kernel("scan_segments"), columns * WARP, products)
    return lambda y, x: walk(x, carry(out=multiply(x)), out=y)


OPERATORS = {"CumProd": Operator(cumprod, frozenset({"axis"}), versions=(26,))}
