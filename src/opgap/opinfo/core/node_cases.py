"""Reads the node cases that the installed onnx defines for one operator."""

import importlib
import pkgutil
import warnings
from contextlib import suppress
from functools import cache

import onnx

from opgap.opinfo.core.samples import Sample, from_model
from opgap.opinfo.core.values import arrays_in, as_value
from opgap.registry import dtypes, schemas
from opgap.registry.model import major_and_minor

ONNX_RELEASE = major_and_minor(onnx.__version__)

_PACKAGE = "onnx.backend.test.case.node"


@cache
def _modules() -> dict[str, str]:
    """The keys have no underscores, so that ONNX's `if_` and `reduce_log_sum` match their operators."""
    root = importlib.import_module(_PACKAGE)
    names = (module.name for module in pkgutil.walk_packages(root.__path__, f"{_PACKAGE}."))
    return {name.rpartition(".")[2].replace("_", ""): name for name in names}


def node_cases(op: str) -> list[Sample]:
    """Returns the cases that have a single node, by name."""
    # Importing a module generates its cases into one private list. The public `collect_testcases` imports every
    # operator's module, which takes many seconds, and keeps only one operator for the rest of the process.
    # A module with another name, such as `batchnorm`, may be for any operator that has none of its own.
    unmatched = _modules().keys() - {name.lower() for _, name in schemas.operators()}
    for name in [op.lower()] if op.lower() in _modules() else sorted(unmatched):
        # A few modules need a package that onnx does not depend on.
        with warnings.catch_warnings(action="ignore"), suppress(ImportError):
            importlib.import_module(_modules()[name])
    found = [
        from_model(case.name, case.model, *(list(map(as_value, values)) for values in case.data_sets[0]))
        for case in importlib.import_module(_PACKAGE)._NodeTestCases
        # The expansion of another operator may be one node of this one.
        if [node.op_type for node in case.model.graph.node] == [op] and "_expanded" not in case.name
    ]
    return sorted(filter(_has_known_types, found), key=lambda sample: sample.name)


def _has_known_types(sample: Sample) -> bool:
    """A newer onnx may bring an element type that opgap's table lacks."""
    return all(array.dtype.name in dtypes.BY_NUMPY_NAME for array in arrays_in(list(sample.values.values())))
