"""Helpers that adapt a model written in ONNX's text syntax, and run both forms."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from opgap import api
from opgap.adapt import adapt
from opgap.audit.models.runtime import Runtime
from opgap.registry import ceiling

shipped = cache(api.registry)


def runtime(registry=None):
    registry = registry or shipped()
    return Runtime(registry, "cuda", ceiling.choose(registry.opsets, None))


def cuda_up_to(version, release="1.32.0"):
    """The shipped release, with no CUDA kernel for any schema version after this one."""
    kernels = tuple(one for one in shipped().kernels if one.provider == "cpu" or one.since <= version)
    capped = (replace(k, until=min(k.until, version)) if k.provider == "cuda" and k.until else k for k in kernels)
    return replace(shipped(), kernels=tuple(capped), release=release)


def parse(graph, opset, *functions, ir=10):
    imports = f'opset_import: ["": {opset}, "local": 1]'
    bodies = "".join(f'<domain: "local", {imports}> {text}\n' for text in functions)
    return onnx.parser.parse_model(f"<ir_version: {ir}, {imports}> g {graph}\n{bodies}")


def adapted(model, registry=None):
    """The result of adapting a copy. Its model has passed the full checker."""
    result = adapt(onnx.ModelProto.FromString(model.SerializeToString()), runtime(registry))
    onnx.checker.check_model(result.model, full_check=True)
    return result


def kinds(result):
    return [change.kind for change in result.changes]


def gaps(result):
    return [node.op for node in result.after.every_node() if node.falls_back]


def opset(result):
    return result.model.opset_import[0].version


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"]).run(None, feeds)


def assert_same_results(old, new, **feeds):
    for before, after in zip(run(old, feeds), run(new, feeds), strict=True):
        np.testing.assert_allclose(after, before, rtol=1e-5, atol=1e-6, strict=True)
