"""On PYTHONPATH, the real CPU wheel posing as a CUDA build that has a fault for each of a few operators."""

import importlib
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import onnx

sys.path.remove(str(Path(__file__).parent))
del sys.modules["onnxruntime"]
real = importlib.import_module("onnxruntime")

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
Session = real.InferenceSession
poisoned, ran = [], []


class FaultySession(Session):
    def __init__(self, model, options, providers, **_):
        self.nodes, self.provider = onnx.load_from_string(model).graph.node, providers[0][0]
        self.op, self.has_weights = self.nodes[0].op_type, bool(onnx.load_from_string(model).graph.initializer)
        if self.op == "Tan" and options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1":
            raise RuntimeError("but fallback to CPU EP has been explicitly disabled by the user.")
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "0")
        super().__init__(model, options, providers=[CPU])

    def get_providers(self):
        return [self.provider]

    def get_provider_graph_assignment_info(self):
        listed = [] if self.op == "Tan" else self.nodes
        return [SimpleNamespace(ep_name=CPU if self.op == "Atan" else self.provider, get_nodes=lambda: listed)]

    def run(self, *arguments):
        if poisoned:
            raise RuntimeError("CUDA failure 700: an illegal memory access was encountered")
        return super().run(*arguments)

    def run_with_ort_values(self, *arguments):
        print("a library that prints")
        if self.op == "Acos":
            os.abort()
        if self.op == "Acosh":
            time.sleep(60)
        if self.op == "Asin" or poisoned:
            poisoned.append(True)
            self.run()
        outputs = super().run_with_ort_values(*arguments)
        is_wrong = self.op == "Cos" or (self.op == "Gemm" and self.has_weights)
        for output in outputs if is_wrong and self.provider == CUDA else ():
            output.update_inplace(output.numpy() * 1.01)
        for output in outputs if self.op == "Sinh" and "Cosh" in ran else ():  # Cosh leaves stray memory behind.
            output.update_inplace(output.numpy() + 1)
        ran.append(self.op)
        return outputs


real.InferenceSession = FaultySession
real.get_available_providers = lambda: [CUDA, CPU]
real.preload_dlls = lambda: None
