"""Test a provider's claims by running them."""

from opgap.conformance.comparison import compare
from opgap.conformance.results import Cause, Change, Kind, Report, Result, Status, load
from opgap.conformance.runner import conform

__all__ = ["Cause", "Change", "Kind", "Report", "Result", "Status", "compare", "conform", "load"]
