"""On PYTHONPATH beside ../path, this makes a child process close gaps in the CPU wheel."""

import sys
from pathlib import Path

if Path(sys.orig_argv[-1]).name == "child.py":
    sys.path.append(str(Path(__file__).parents[2]))
    __import__("host_runtime").install()
