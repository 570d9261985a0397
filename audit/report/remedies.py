"""The remedies in the report of `opgap model`."""

from collections.abc import Sequence
from dataclasses import asdict

from opgap.audit.models.results import Remedy
from opgap.page import Cell, Text


def documents(remedies: Sequence[Remedy]) -> list[dict[str, object]]:
    return list(map(asdict, remedies))


def items(remedies: Sequence[Remedy]) -> list[list[Cell]]:
    return [[Text("Remedy:", "green"), remedy.text] for remedy in remedies]
