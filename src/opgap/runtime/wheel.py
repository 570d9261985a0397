"""Knows the imported onnxruntime: its kernels, and whether opgap's operators work in it."""

from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from opgap.audit.models.runtime import Runtime
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError, device
from opgap.registry import ceiling, dtypes, shipped, sources
from opgap.registry.model import CPU, Registry, major_and_minor
from opgap.registry.sources import SourceName
from opgap.runtime import cuda
from opgap.runtime.native.operators import Operators
from opgap.runtime.native.signatures import Signature

NAME = f"onnxruntime {onnxruntime.__version__}"

_CLAIMED, _DETACHED = Signature("Squeeze", 13), Signature("Unsqueeze", 13, (("float", "int64"), ("float",)))
_TRIAL = f"""
<ir_version: 7, opset_import: ["": 13, "{_DETACHED.domain}": 1]>
trial (float[2, 1, 3] x, int64[1] axes) => (float[] squeezed, float[] unsqueezed) {{
    one = Constant <value = int64[1] {{1}}> ()
    anchor = Constant <value = float16 {{0}}> ()
    squeezed = Squeeze(x, one)
    unsqueezed = {_DETACHED.domain}.Unsqueeze(squeezed, axes, anchor)
}}"""

_RENUMBERED = Signature("Unsqueeze", 13, (("int2", "int64"), ("int2",)))
"""This version has no int2, so no model needs the domain that a failed trial spoils."""
_NUMBERING_TRIAL = f"""
<ir_version: 7, opset_import: ["": 13, "{_RENUMBERED.domain}": 1]>
trial (int2[2] x, int64[1] axes, float16 anchor) => (int2[1, 2] y) {{
    y = {_RENUMBERED.domain}.Unsqueeze(x, axes, anchor)
}}"""


def require_provider() -> None:
    if major_and_minor(onnxruntime.__version__) < cuda.OLDEST_RELEASE:
        oldest = ".".join(map(str, cuda.OLDEST_RELEASE))
        raise UnavailableError(f"a session needs onnxruntime {oldest} or later, not {NAME}")
    if cuda.PROVIDER not in onnxruntime.get_available_providers():
        raise UnavailableError(f"{NAME} was built without {cuda.PROVIDER}; install onnxruntime-gpu in its place")
    cuda.preload(onnxruntime)


def require_started(session: Any) -> None:
    """The Python API goes on with the CPU alone if CUDA does not start, or if a run on it fails."""
    session.disable_fallback()
    if cuda.PROVIDER not in session.get_providers():
        raise UnavailableError(f"{NAME} cannot start {cuda.PROVIDER}; its log says why")


def runtime(source: SourceName) -> Runtime:
    registry = _own_registry() if source is None else sources.read(source, ["cuda", CPU])
    return Runtime(registry, "cuda", ceiling.choose(registry.opsets, None))


@cache
def _own_registry() -> Registry:
    """A shipped snapshot is quicker to read, and says which inputs the kernels keep in CPU memory."""
    is_shipped = shipped.release_for(onnxruntime.__version__)
    try:
        return sources.read(onnxruntime.__version__ if is_shipped else "installed", ["cuda", CPU])
    except OpgapError as error:
        raise UnavailableError(f"{error}; name the release's OperatorKernels.md or checkout as the source") from error


@cache
def operators() -> Operators:
    device.cupy()  # A missing CuPy is named now, and not by the first run.
    return Operators(onnxruntime)


@cache
def prove_operators(gpu: str) -> None:
    """The runtime does not document that a claim leaves ONNX's schema in place, so each process tries it once."""
    try:
        problem = _trial(gpu)
    except OpgapError:
        raise
    except Exception as error:
        problem = " ".join(str(error).split())
    if problem:
        raise UnavailableError(f"opgap's kernels do not work in {NAME}: {problem}")


@cache
def learn_numbering(gpu: str) -> None:
    """Releases differ in whether they read a declared type by ONNX's number or by their C API's, so one is tried."""
    try:
        _session(onnx.parser.parse_model(_NUMBERING_TRIAL), [_RENUMBERED], gpu)
    except onnxruntime.capi.onnxruntime_pybind11_state.InvalidGraph:
        operators().numbering = dtypes.BY_C_API_NUMBER


def _session(model: onnx.ModelProto, signatures: list[Signature], gpu: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers: Any = [(cuda.PROVIDER, {"device_id": gpu})]
    with operators().serving(options, signatures):
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers, enable_fallback=0)


def _trial(gpu: str) -> str | None:
    model = onnx.parser.parse_model(_TRIAL)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    created = operators().created
    session = _session(model, [_CLAIMED, _DETACHED], gpu)
    require_started(session)
    if operators().created != created + 2:
        return "it did not give them their nodes"
    if session.get_outputs()[0].shape != [2, 3]:
        return "they take the place of ONNX's schemas"
    x = np.arange(6, dtype=np.float32).reshape(2, 1, 3)
    squeezed, unsqueezed = session.run(None, {"x": x, "axes": np.array([2], np.int64)})
    is_right = np.array_equal(squeezed, x.reshape(2, 3)) and np.array_equal(unsqueezed, x.reshape(2, 3, 1))
    return None if is_right else "they give a wrong result"
