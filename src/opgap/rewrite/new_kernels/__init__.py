"""Writes kernels for operators that the CUDA provider lacks: whole ones around opgap's device code, or skeletons."""
