"""Kernel registrations: the model, the matching rule, the ONNX schemas, and one reader per source."""
