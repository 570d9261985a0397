"""Gaps, verdicts and lint rules, and the reports that show them."""
