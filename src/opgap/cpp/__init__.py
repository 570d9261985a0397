"""This C++ preprocessor keeps the place where each token was written. It knows nothing of ONNX Runtime."""
