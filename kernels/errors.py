"""A caller may want to tell these two refusals from an invalid node."""

from opgap.errors import OpgapError


class UnsupportedError(OpgapError):
    """The node is valid ONNX, but the provider has no kernel for it."""


class UnavailableError(OpgapError):
    """This machine cannot run kernels: it lacks CuPy, a GPU or CUDA's compiler."""
