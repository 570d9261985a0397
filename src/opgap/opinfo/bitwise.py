"""These operators work on the bits of integers."""

import math

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample
from opgap.opinfo.core.sweeps import Draw
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import dtype


def _sweep(draw: Draw) -> Sample:
    """Every bit is random, so that the high ones of a wide type count too."""
    shape, kind = draw.shape(), dtype(draw.element())
    shapes = [shape, *(draw.broadcastable(shape) for _ in draw.schema.inputs[1:])]
    octets = [(own, draw.rng.randint(0, 256, math.prod(own) * kind.itemsize).astype("uint8")) for own in shapes]
    return draw.node(*(bits.view(kind).reshape(own) for own, bits in draw.choice(octets, octets[::-1])))


OPINFOS = [OpInfo(f"Bitwise{name}", accuracy=Accuracy.EXACT, sweep=_sweep) for name in ("And", "Not", "Or", "Xor")]
