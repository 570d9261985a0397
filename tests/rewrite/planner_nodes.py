"""Draws nodes for the planners. No data is needed, so sizes run from 0 to billions. Some of the nodes are invalid."""

import math

import numpy as np
from cpp_planners import Node

from opgap.kernels.arguments import HostValue
from opgap.kernels.layout import contiguous_strides
from opgap.kernels.plan import Slot
from opgap.kernels.planning import Tensor
from opgap.registry import dtypes, schemas
from opgap.registry.model import ONNX


class Draw:
    def __init__(self, random, schema, element):
        self.random, self.schema, self.element, self.pick = random, schema, element, random.choice

    def rarely(self, odd, usual):
        return odd if self.random.random() < 0.03 else usual

    def lengths(self, count, bits=None):
        """Their product has about this many bits. Powers of two are where a planner's choices change."""
        bits = self.pick((3, 8, 14, 20, 26, 33)) if bits is None else bits
        shares = [self.random.random() ** 2 for _ in range(count)]
        exact = [2 ** (bits * share / sum(shares)) for share in shares]
        return [self.rarely(0, self.pick((round(size), 2 ** round(math.log2(size))))) for size in exact]

    def tensor(self, shape, position=0, dtype=None):
        dtype = np.dtype(dtype or self.element.dtype)
        offset = self.pick((0, 0, 0, dtype.itemsize)) if all(shape) else 0
        return Tensor(Slot("input", position), dtype, tuple(shape), contiguous_strides(shape, dtype.itemsize), offset)

    def host_input(self, values, dtype="int64"):
        array = np.array(values, dtype)
        return HostValue(array.dtype, array.shape, array.tobytes())

    def some(self, **attributes):
        """Keeps those that the version has, but leaves out a few so that they get their defaults."""
        known = self.schema.attributes
        return {k: v for k, v in attributes.items() if k in known and (known[k].required or self.random.random() < 0.8)}


def _broadcasting(draw, count):
    shape = draw.pick((draw.lengths(draw.pick((0, 1, 2, 4))), [2] * 11))
    if draw.pick((True, False, False)):
        return [draw.tensor(shape, position) for position in range(count)]
    own = [[draw.rarely(7, draw.pick((1, size))) for size in shape[draw.pick((0, 0, 1)) :]] for _ in range(count)]
    if len(shape) > 4:
        own[0] = [2, 1] * 5
    return [draw.tensor(one, position) for position, one in enumerate(own)]


def _function(draw):
    return _broadcasting(draw, len(draw.schema.inputs)), draw.some(alpha=0.5, gamma=3.0, fmod=draw.rarely(2**40, 1))


def _mean(draw):
    return _broadcasting(draw, draw.pick((1, 2, 8, 9, 19))), {}


def _hardmax(draw):
    rank = draw.pick((2, 3))
    return [draw.tensor(draw.lengths(rank))], draw.some(axis=draw.rarely(3, draw.random.randrange(-rank, rank)))


def _window(draw, rank):
    def each(choices, count=rank):
        return [draw.rarely(-1, draw.pick(choices)) if k == 0 else draw.pick(choices) for k in range(count)]

    steps = draw.some(strides=each((1, 2, 2, 3, 32)), dilations=each((1, 1, 2)), pads=each((0, 0, 0, 1), 2 * rank))
    return each((1, 2, 2, 3, 5, 33)), steps


def _lp_pool(draw):
    rank = draw.pick((1, 2, 3))
    lengths, attributes = _window(draw, rank)
    if "pads" not in attributes:
        attributes["auto_pad"] = draw.rarely("other", draw.pick(("VALID", "SAME_UPPER", "SAME_LOWER")))
    p = draw.rarely(0, draw.pick((1, 2, 3) if draw.schema.version > 1 else (0.5, 2.0)))
    attributes |= draw.some(p=p, ceil_mode=draw.pick((0, 1)))
    shape = [size + draw.pick((0, 5)) * (k > 1) for k, size in enumerate(draw.lengths(2 + rank))]
    return [draw.tensor(shape)], attributes | {"kernel_shape": lengths}


def _col2im(draw):
    rank = draw.pick((1, 2, 3))
    (block, attributes), (batch, channels, *image) = (
        _window(draw, rank),
        draw.lengths(2 + rank, draw.pick((4, 12, 17, 22, 31))),
    )
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads, image = attributes.get("pads", [0] * 2 * rank), [size + draw.pick((0, 5)) for size in image]
    rooms = [image[k] + pads[k] + pads[rank + k] - (block[k] - 1) * dilations[k] - 1 for k in range(rank)]
    count = math.prod(room // stride + 1 for room, stride in zip(rooms, strides, strict=True))
    x = draw.tensor([batch, abs(channels * math.prod(block)), draw.rarely(5, abs(count))])
    return [x, draw.host_input(image), draw.host_input(block)], attributes


def _max_unpool(draw):
    rank = draw.pick((1, 2, 3))
    (lengths, attributes), shape = _window(draw, rank), draw.lengths(2 + rank, draw.pick((4, 14, 22, 29)))
    if draw.pick((True, False)):
        lengths, attributes = (strides := [draw.pick((1, 2)) for _ in range(rank)]), {"strides": strides}
    inputs = [draw.tensor(shape), draw.tensor(draw.rarely([3], shape), 1, "int64")]
    given = draw.pick((None, None, draw.host_input([size * draw.pick((1, 1, 2)) for size in shape])))
    return [*inputs, given], attributes | {"kernel_shape": lengths}


def _affine_grid(draw):
    rank = draw.rarely(1, draw.pick((2, 3)))
    batch, *lengths = draw.lengths(1 + rank)
    theta = draw.tensor([batch, rank, draw.rarely(rank, rank + 1)])
    return [theta, draw.host_input([batch, 3, *lengths])], draw.some(align_corners=draw.pick((0, 1)))


def _cum_prod(draw):
    axis = draw.host_input(draw.rarely(3, draw.random.randrange(-3, 3)), draw.pick(("int32", "int64")))
    attributes = draw.some(exclusive=draw.rarely(2, draw.pick((0, 1))), reverse=draw.pick((0, 1)))
    return [draw.tensor(draw.lengths(3)), axis], attributes


def _global_lp_pool(draw):
    p = draw.rarely(0, draw.pick((1, 2, 3) if draw.schema.version > 1 else (0.5, 2.5)))
    return [draw.tensor(draw.lengths(draw.rarely(1, draw.pick((2, 3, 4, 4)))))], draw.some(p=p)


def _normalization(draw):
    x, axes = draw.tensor(draw.lengths(4)), draw.random.sample(range(-2, 2), draw.pick((1, 2, 3)))
    return [x], draw.some(p=draw.rarely(3, draw.pick((1, 2))), axis=draw.rarely(4, axes[0]), axes=axes, epsilon=0.5)


def _cosine_window(draw):
    size = draw.host_input(draw.rarely(-1, *draw.lengths(1)) - draw.pick((0, 0, 7)))
    return [size], draw.some(periodic=draw.pick((0, 1)), alpha=0.25, beta=0.75) | {
        "output_datatype": draw.element.number
    }


def _det(draw):
    size = draw.pick(
        (draw.random.randrange(10), draw.random.randrange(100), draw.rarely(40000, draw.rarely(4100, 600)))
    )
    return [draw.tensor([*draw.lengths(draw.pick((0, 1)), draw.pick((2, 14))), draw.rarely(3, size), size])], {}


def _dft(draw):
    x, axis = draw.tensor([*draw.lengths(3), draw.rarely(3, draw.pick((1, 2)))]), draw.rarely(-1, draw.pick((0, 1, -2)))
    inputs = [x, draw.pick((None, draw.host_input(*draw.lengths(1, 8), "int32")))]
    if draw.schema.version >= 20:
        inputs.append(draw.pick((None, draw.host_input(axis))))
    return inputs, draw.some(axis=axis, inverse=draw.pick((0, 1)), onesided=draw.pick((0, 1)))


def _stft(draw):
    x = draw.tensor([*draw.lengths(2), *draw.rarely([3], draw.pick(([], [1], [2])))])
    step, length = draw.lengths(2, draw.pick((2, 8)))
    window = draw.pick((None, draw.tensor([draw.rarely(3, length)], 2)))
    return [x, draw.host_input([step]), window, draw.pick((None, draw.host_input(length)))], draw.some(onesided=0)


def _mel_weight_matrix(draw):
    sizes = [draw.host_input(size) for size in (*draw.lengths(2), draw.rarely(0, 16000))]
    dtype = draw.pick(("float16", "float32", "float64"))
    edges = [draw.host_input(hertz, dtype) for hertz in (draw.pick((0, 20.5)), draw.rarely(-1, 8000))]
    return [*sizes, *edges], {"output_datatype": draw.element.number}


def _max_roi_pool(draw):
    inputs = [draw.tensor(draw.lengths(4)), draw.tensor([*draw.lengths(1, 9), draw.rarely(4, 5)], 1)]
    return inputs, draw.some(pooled_shape=draw.lengths(2, 6), spatial_scale=0.0625)


def _multinomial(draw):
    return [draw.tensor(draw.lengths(2))], draw.some(sample_size=draw.lengths(1, 6)[0], seed=1.5, dtype=7)


def _one_tensor(draw):
    return [draw.tensor(draw.lengths(draw.pick((0, 2))))], {}


DRAWS = {
    "Selu": (_function, "float float16"),
    "Asinh": (_function, "float16"),
    "Mod": (_function, "int8 double"),
    "Mean": (_mean, "float16 double"),
    "Hardmax": (_hardmax, "float16 double"),
    "LpPool": (_lp_pool, "float16 double"),
    "Col2Im": (_col2im, "float int8"),
    "MaxUnpool": (_max_unpool, "float16 double"),
    "AffineGrid": (_affine_grid, "float16 double"),
    "CumProd": (_cum_prod, "float16 int64"),
    "GlobalLpPool": (_global_lp_pool, "float16 double"),
    "LpNormalization": (_normalization, "float"),
    "MeanVarianceNormalization": (_normalization, "float16 double"),
    "HannWindow": (_cosine_window, "float16"),
    "HammingWindow": (_cosine_window, "int8"),
    "BlackmanWindow": (_cosine_window, "double"),
    "Det": (_det, "float16 double"),
    "DFT": (_dft, "float16 double"),
    "STFT": (_stft, "float16 float"),
    "MelWeightMatrix": (_mel_weight_matrix, "float"),
    "MaxRoiPool": (_max_roi_pool, "float"),
    "Multinomial": (_multinomial, "float16 double"),
    "DynamicQuantizeLinear": (_one_tensor, "float"),
}
"""Each operator has a function that draws its inputs and attributes, and the types in which it is drawn."""


def nodes_of(op, versions, random, count):
    function, names = DRAWS[op]
    for _ in range(count):
        schema, element = schemas.schema_at(ONNX, op, random.choice(versions)), random.choice(names.split())
        yield Node(
            op, schema.version, dtypes.BY_NAME[element], *function(Draw(random, schema, dtypes.BY_NAME[element]))
        )
