"""Time opgap's kernels beside the memory floor and their peers."""

from opgap.bench.measure import bench
from opgap.bench.results import Report, Row, Status, Timing
from opgap.bench.saved import load

__all__ = ["Report", "Row", "Status", "Timing", "bench", "load"]
