"""The node cases that the installed onnx defines for one operator."""

import importlib
import pkgutil
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

_PACKAGE = "onnx.backend.test.case.node"


@cache
def _modules() -> dict[str, str]:
    """By the operator's name in lower case. ONNX writes `if_`, `reduce_log_sum` and `rangeop`."""
    root = importlib.import_module(_PACKAGE)
    names = (module.name for module in pkgutil.walk_packages(root.__path__, f"{_PACKAGE}."))
    return {name.rpartition(".")[2].replace("_", "").replace("rangeop", "range"): name for name in names}


def single_node_cases(op: str) -> list[Any]:
    """onnx's own TestCase objects."""
    # Importing a module generates its cases into one private list. The public `collect_testcases` imports every
    # operator's module, which takes many seconds, and keeps only one operator for the rest of the process.
    if op.lower() in _modules():
        # A few modules need a package that onnx does not depend on.
        with warnings.catch_warnings(action="ignore"), suppress(ImportError):
            importlib.import_module(_modules()[op.lower()])
    cases = importlib.import_module(_PACKAGE)._NodeTestCases
    return [case for case in cases if [node.op_type for node in case.model.graph.node] == [op]]


def arrays(values: Sequence[Any]) -> list[NDArray[Any]]:
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]
