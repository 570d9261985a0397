"""Reads the registries of an ONNX Runtime checkout that is never built."""
