"""This target runs ONNX Runtime's CPU provider."""

from opgap.conformance.isolation.child import CPU, Message
from opgap.conformance.targets.ort import OrtTarget
from opgap.errors import OpgapError


class CpuTarget(OrtTarget):
    name, provider, ort_name, order = "ort-cpu", "cpu", CPU, 3

    def setup(self) -> Message:
        if self.options:
            raise OpgapError("the ort-cpu target has no options")
        return super().setup()


TARGET = CpuTarget
