"""Closes gaps inside a stock ONNX Runtime. Importing this package needs neither onnxruntime nor a GPU."""

import os
from collections.abc import Collection, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import onnx

from opgap.kernels import UnavailableError
from opgap.registry.sources import SourceName
from opgap.runtime.report import Report

if TYPE_CHECKING:
    from opgap.runtime.sessions import Session

__all__ = ["Report", "session"]


def session(
    model: str | os.PathLike[str] | bytes | onnx.ModelProto,
    sess_options: Any = None,
    providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
    *,
    replace: Collection[str] = (),
    source: SourceName = None,
) -> "Session":
    """Return an `onnxruntime.InferenceSession` in which opgap closes the CUDA provider's gaps. `.gaps` says which.

    `sess_options` and `providers` are as in ONNX Runtime; the default is CUDA, then the CPU. The nodes of the operators
    in `replace` run on opgap's kernels even where the provider has its own. `source` lists the wheel's kernels, if
    they are not those of the release with its number and the wheel cannot tell.

    Raises `UnavailableError` if the wheel, the GPU, CuPy or a C compiler is missing or unfit, and `OpgapError` if the
    model cannot be read. A model that still does not load raises ONNX Runtime's own error.
    """
    if not find_spec("onnxruntime"):
        raise UnavailableError("a session needs ONNX Runtime; install onnxruntime-gpu")
    from opgap.runtime.sessions import Session

    return Session(model, sess_options, providers, replace=replace, source=source)
