"""This target runs ONNX Runtime's CUDA provider."""

import re
from types import MappingProxyType

from opgap.conformance.isolation.child import CUDA
from opgap.conformance.targets.ort_device import DeviceTarget


class CudaTarget(DeviceTarget):
    name, provider, ort_name, order = "ort-cuda", "cuda", CUDA, 2
    # TF32 has only 10 bits, and the default search for a convolution times every algorithm.
    provider_options = MappingProxyType({"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"})
    device_error = re.compile(r"\bCU(DA|DNN|BLAS|FFT|RAND)\b")


TARGET = CudaTarget
