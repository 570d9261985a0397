"""On PYTHONPATH, this makes the host harness the CuPy of a child process. KERNEL_SOURCES names other CUDA sources."""

import os
import sys
from pathlib import Path

from opgap.kernels import sources
from opgap.kernels.executors import libraries

sys.path.append(str(Path(__file__).parents[2]))
sys.modules[__name__] = __import__("host_cupy")
libraries.load = sys.modules[__name__].load_library
sources.ROOT = Path(os.environ.get("KERNEL_SOURCES", sources.ROOT))
sources._SHARED = sources.ROOT / "include"
