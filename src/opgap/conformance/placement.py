"""Asks ONNX Runtime where it puts the nodes of a model."""

from contextlib import closing

from opgap.conformance.isolation.process import LostError, brief_error
from opgap.conformance.targets.ort import LOAD_SECONDS
from opgap.conformance.targets.ort_cuda import CudaTarget
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError


def observe(model: bytes) -> list[tuple[str, str, str, str]] | str:
    """Returns each node's name, operator, domain and provider, or why the model does not load. Nothing is run."""
    try:
        with closing(CudaTarget(CudaTarget.name).start()) as process:
            reply = process.exchange({"model": model}, LOAD_SECONDS)
    except UnavailableError as error:
        raise OpgapError(f"cannot verify without onnxruntime-gpu and a GPU: {error}") from error
    except LostError as error:
        return str(error)
    if "error" in reply:
        return f"{process.runtime} does not load the model: {brief_error(reply['error'])}"
    if reply["nodes"] is None:
        raise OpgapError(f"{process.runtime} cannot tell where it puts nodes; use a newer one")
    return list(reply["nodes"])
