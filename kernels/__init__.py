"""The CuPy provider runs ONNX operators as CUDA kernels. Importing it needs neither CuPy nor a GPU.

The names in `__all__` and `registrations.registrations` are the public interface; other modules are internal.
"""

from opgap.kernels import backend
from opgap.kernels.dispatch import run, use_folder
from opgap.kernels.errors import UnavailableError, UnsupportedError
from opgap.kernels.packed import PackedArray

__all__ = ["PackedArray", "UnavailableError", "UnsupportedError", "backend", "run", "use_folder"]
