"""A C++ preprocessor whose tokens remember where they were written. It knows nothing of ONNX Runtime."""
