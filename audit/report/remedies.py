"""The remedies in the report of `opgap model`."""

import re
from collections.abc import Sequence
from dataclasses import asdict

from opgap.audit.models.results import Remedy
from opgap.page import Cell, Text, code_of_command


def documents(remedies: Sequence[Remedy]) -> list[dict[str, object]]:
    return [asdict(remedy) | {"commands": list(remedy.commands)} for remedy in remedies]


def items(remedies: Sequence[Remedy]) -> list[list[Cell]]:
    return [[Text("Remedy:", "green"), *_cells(remedy)] for remedy in remedies]


def _cells(remedy: Remedy) -> list[Cell]:
    spans = list(map(code_of_command, remedy.commands))
    parts = re.split(f"({'|'.join(map(re.escape, spans))})", remedy.text) if spans else [remedy.text]
    return [Text(part, is_own_line=True) if part in spans else part.strip() for part in parts if part.strip()]
