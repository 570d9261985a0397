"""Asks ONNX Runtime where it puts the nodes of a model."""

from contextlib import closing

from opgap.conformance.isolation.process import brief_error
from opgap.conformance.targets.ort import LOAD_SECONDS
from opgap.conformance.targets.ort_cuda import CudaTarget
from opgap.errors import OpgapError


def observe(model: bytes) -> list[tuple[str, str, str, str]]:
    """Returns each node's name, operator, domain and provider, in subgraphs too. Nothing is optimized or run."""
    with closing(CudaTarget(CudaTarget.name).start()) as process:
        reply = process.exchange({"model": model}, LOAD_SECONDS)
    if "error" in reply:
        raise OpgapError(f"{process.runtime} does not load the model: {brief_error(reply['error'])}")
    if reply["nodes"] is None:
        raise OpgapError(f"{process.runtime} cannot tell where it puts nodes; use a newer one")
    return list(reply["nodes"])
