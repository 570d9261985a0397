"""Test a provider's claims by running them."""

from opgap.conformance.results import Report, Result, Status, load
from opgap.conformance.runner import conform

__all__ = ["Report", "Result", "Status", "conform", "load"]
