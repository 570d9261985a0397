"""`opgap run` runs a model as stock and with its gaps closed, compares the outputs, and times both."""

from opgap.run.results import Comparison
from opgap.run.runner import run

__all__ = ["Comparison", "run"]
