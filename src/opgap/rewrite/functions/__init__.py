"""Edits the C++ of kernels that functions register, and the type lists of any kernel."""
