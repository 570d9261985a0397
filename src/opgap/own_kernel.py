"""Takes a maintainer's own device function from a starter file to a patch. docs/own-kernel.md is the guide."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opgap import api, bench, conformance
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError, catalog, device, functions, run, use_folder
from opgap.kernels.functions import DeviceFunction
from opgap.registry import dtypes
from opgap.registry.schemas import Schema
from opgap.rewrite.patch import Patch
from opgap.templates import Templates

__all__ = ["Trial", "prove", "start"]

_PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Trial:
    """Each step is taken only if the one before went well."""

    op: str
    conformance: conformance.Report
    benchmark: bench.Report | None = None
    patch: Patch | None = None

    @property
    def failed(self) -> bool:
        return not self.benchmark or self.benchmark.failed or bool(self.patch and self.patch.declined)


def start(file: _PathLike) -> None:
    """Write a starter for the operator that `file` is named after. It returns its input, so it does not pass yet."""
    path = _device_file(file)
    schema = functions.history_of(path)[-1]
    if why := functions.obstacle(schema):
        raise OpgapError(f"{schema.op} cannot be a device function, as {why}; `opgap register --scaffold` can start it")
    kinds = {
        "an integer type" if one.is_integer else one.computed_as.name for one in _elements(schema, functions.TYPES)
    }
    text = Templates(None).render(
        "starter.cuh.j2",
        op=schema.op,
        version=schema.version,
        attributes=functions.attributes_of(schema),
        types=" or ".join(sorted(kinds, reverse=True)),
        arguments=["x"] if len(schema.inputs) == 1 else ["a", "b"],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as starter:
        starter.write(f"{text}\n".encode())


def prove(
    file: _PathLike,
    checkout: _PathLike | None = None,
    *,
    save: _PathLike | None = None,
    progress: Callable[[str, float], object] = lambda message, share: None,
) -> Trial:
    """Compile a device function, run its conformance cases, time it, and make its patch for a checkout.

    The file's folder stays in use, as after `opgap.kernels.use_folder`. Failures are shrunk and written under `save`.
    The checkout is only read. Raises `OpgapError` for a file that does not compile, and without CuPy or a GPU.
    """
    path = _device_file(file)
    op = functions.read(path).op
    use_folder(path.parent)
    # A checkout that cannot take the patch shows before the GPU's time is spent.
    patch = None if checkout is None else api.register(checkout, [op], accept_review=True, repair=False)
    progress("compiling", 0)
    _compile(catalog.device_functions()[op], path)
    report = conformance.conform([op], target="cupy", save=save, progress=progress)
    if report.untested or any(case.status is not conformance.Status.PASS for case in report.cases):
        return Trial(op, report)
    progress("timing", 1)
    try:
        timed = bench.bench([op], peers=["torch"])
    except OpgapError:  # There is no PyTorch for this GPU.
        timed = bench.bench([op], peers=["none"])
    return Trial(op, report, timed, None if timed.failed else patch)


def _device_file(file: _PathLike) -> Path:
    if Path(file).suffix.lower() != functions.SUFFIX:
        raise OpgapError(f"{file} must be named after its operator and end in {functions.SUFFIX}, as Mish.cuh does")
    return Path(file)


def _elements(schema: Schema, types: frozenset[str]) -> list[dtypes.ElementType]:
    allowed = schema.constraints[schema.inputs[0].type] & types
    return [one for _, one in sorted(dtypes.BY_NAME.items()) if one.tensor in allowed]


def _compile(function: DeviceFunction, path: Path) -> None:
    """Compile in this process, so that the compiler's message is given once, and with the file's name."""
    schema = function.versions[-1]
    attributes = {name: 1 for name, one in schema.attributes.items() if one.required}
    for element in _elements(schema, function.types):
        inputs = [device.upload(np.ones(1, element.dtype))] * function.arity
        try:
            run(function.op, *inputs, opset=schema.version, out=None, outputs=None, **attributes)
        except UnavailableError:
            raise
        except OpgapError as error:
            raise OpgapError(f"for {element.name}, {_tidy_log(str(error), function, path)}") from error


def _tidy_log(log: str, function: DeviceFunction, path: Path) -> str:
    """Drop the trail through opgap's templates from a compiler's log, and name the user's file in it.

    The function's text comes first in what is compiled, so its lines keep their numbers.
    """
    log = re.sub(r"\n *(?:detected during|instantiation of).*|\s*\d+ errors? detected.*", "", log)
    last = function.source.count("\n") + 1
    return re.sub(r"\S+\.cu\((\d+)\)", lambda at: f"{path}({at[1]})" if int(at[1]) <= last else "opgap", log)
