"""The CuPy provider."""
