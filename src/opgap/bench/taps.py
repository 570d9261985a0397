"""The source elements and weights of a resized axis, for the attributes that the workloads use."""

import math

import numpy as np
from numpy.typing import NDArray

from opgap.bench.nodes import Workload


def taps(workload: Workload, axis: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Indices into the input and their weights, one row for each output index."""
    attributes, scale = workload.attributes, workload.scales[axis]
    length, outputs = workload.inputs[0].shape[axis], np.arange(workload.output.shape[axis])[:, None]
    if attributes["mode"] == "nearest" or scale == 1:
        return np.floor(outputs / scale).astype(np.int64), np.ones(outputs.shape)
    centre = (outputs + 0.5) / scale - 0.5
    squeeze = min(scale, 1) if attributes.get("antialias") else 1
    reach = math.ceil((1 if attributes["mode"] == "linear" else 2) / squeeze)
    indices = np.floor(centre).astype(np.int64) + np.arange(1 - reach, 1 + reach)
    t = abs(indices - centre) * squeeze
    if attributes["mode"] == "linear":
        weights = np.maximum(1 - t, 0)
    else:
        a = attributes.get("cubic_coeff_a", -0.75)
        weights = np.select([t < 1, t < 2], [((a + 2) * t - a - 3) * t * t + 1, a * (((t - 5) * t + 8) * t - 4)])
    if attributes.get("exclude_outside"):
        weights *= (indices >= 0) & (indices < length)
    return indices.clip(0, length - 1), weights / weights.sum(1, keepdims=True)
