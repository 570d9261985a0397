"""Kernels for operators that the CUDA provider lacks: whole ones around opgap's device code, and skeletons."""
