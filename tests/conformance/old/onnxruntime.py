"""On PYTHONPATH, the real CPU wheel with the Python API of the release in POSE_AS. Its API fails on any Cos."""

import importlib
import os
import sys
from pathlib import Path

import onnx

sys.path.remove(str(Path(__file__).parent))
del sys.modules["onnxruntime"]
real = importlib.import_module("onnxruntime")
Session = real.InferenceSession


class OldSession(Session):
    def __init__(self, model, *arguments, **keywords):
        parsed = onnx.load_from_string(model)
        if parsed.opset_import[0].version > 15:
            raise RuntimeError("ONNX Runtime only *guarantees* support for models stamped with official released onnx")
        super().__init__(model, *arguments, **keywords)
        self.op = parsed.graph.node[0].op_type

    def run(self, *arguments):
        if self.op == "Cos":
            raise TypeError("run(): incompatible function arguments")
        return super().run(*arguments)


def from_shape_and_type(*_):
    raise RuntimeError("Not a valid numpy type")


real.__version__ = os.environ["POSE_AS"]
real.InferenceSession = OldSession
real.OrtValue.ortvalue_from_shape_and_type = from_shape_and_type
real.get_available_providers = lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
real.preload_dlls = lambda: None
