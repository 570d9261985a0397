"""Small models for the tests of `opgap.runtime`, and what they are compared with."""

import numpy as np
import onnx
import onnx.parser
from onnx.reference import ReferenceEvaluator

from opgap import runtime


def parse(text, opset=22):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')


def floats(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-0.9, 0.9, shape).astype(np.float32)


def assert_right(session, model, feeds):
    for got, wanted in zip(session.run(None, feeds), ReferenceEvaluator(model).run(None, feeds), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=2e-3 if got.dtype == np.float16 else 1e-5, atol=1e-6)


def closed_with_graph(model, folder, **choices):
    """Returns a session, and the nodes that it runs once the runtime has optimized the graph."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session = runtime.session(model, options, **choices)
    nodes = onnx.load(options.optimized_model_filepath).graph.node
    return session, [node for node in nodes if not node.op_type.startswith("Memcpy")]


ATAN = parse("g (float[N] x) => (float[N] y) { y = Atan(x) }")
"""No rewrite serves Atan, so it needs a kernel."""
