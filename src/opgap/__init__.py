"""Find and close the kernel registration gaps of ONNX Runtime's execution providers."""
