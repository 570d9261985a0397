"""Predicts where ONNX Runtime puts each node of a model, with no runtime and no GPU."""
