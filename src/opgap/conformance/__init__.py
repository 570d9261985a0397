"""Test a provider's claims by running them."""

from opgap.conformance.runner import Report, Result, Status, conform

__all__ = ["Report", "Result", "Status", "conform"]
