"""This target runs ONNX Runtime's CPU provider."""

from opgap.conformance.isolation.child import CPU
from opgap.conformance.targets.ort import OrtTarget


class CpuTarget(OrtTarget):
    name, provider, ort_name, order = "ort-cpu", "cpu", CPU, 3


TARGET = CpuTarget
