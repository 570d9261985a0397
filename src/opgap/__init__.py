"""Find and close the kernel registration gaps of ONNX Runtime's execution providers."""

import os

# Otherwise onnxruntime writes a device id under the home folder, and uploads events. Child processes inherit this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
