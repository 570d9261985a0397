"""Asks ONNX Runtime where it puts the nodes of a model."""

from contextlib import closing

from opgap.conformance import targets
from opgap.conformance.isolation.process import LostError, brief_error
from opgap.conformance.targets.ort import LOAD_SECONDS
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.registry.options import Options

_NEEDS = {"ort-cuda": "onnxruntime-gpu and a GPU", "ort-webgpu": "the WebGPU plugin and a device"}


def observe(
    model: bytes, target: str = "ort-cuda", options: Options | None = None, optimize: bool = False
) -> list[tuple[str, str, str, str]] | str:
    """Returns each node's name, operator, domain and provider, or why the model does not load. Nothing is run."""
    target_class = targets.find(target)
    if not target_class:
        raise OpgapError(f"cannot verify, since there is no target {target!r}")
    try:
        with closing(target_class(target, options=options).load().start()) as process:
            reply = process.exchange({"model": model, "optimize": optimize}, LOAD_SECONDS)
    except UnavailableError as error:
        raise OpgapError(f"cannot verify without {_NEEDS.get(target, 'a device')}: {error}") from error
    except LostError as error:
        return str(error)
    if "error" in reply:
        return f"{process.runtime} does not load the model: {brief_error(reply['error'])}"
    if reply["nodes"] is None:
        raise OpgapError(f"{process.runtime} cannot tell where it puts nodes; use a newer one")
    return list(reply["nodes"])
