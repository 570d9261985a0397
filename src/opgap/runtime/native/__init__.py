"""Runs opgap's kernels as custom operators of ONNX Runtime. Python makes a plan, and C replays it."""
