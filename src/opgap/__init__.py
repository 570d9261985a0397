"""opgap finds and closes the kernel registration gaps of ONNX Runtime's execution providers."""

import os

# A copy that is found through PYTHONPATH has no metadata to read this from.
__version__ = "0.1.0"

# Otherwise onnxruntime writes a device id under the home folder, and uploads events. Child processes inherit this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
