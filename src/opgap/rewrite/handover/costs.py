"""Reads from a report of `opgap run` what a patch's gaps cost one model."""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from opgap import stored
from opgap.errors import OpgapError
from opgap.tree import read_file


@dataclass(frozen=True)
class _Operator:
    op: str
    on_cpu: bool
    nodes: int
    milliseconds: float


@dataclass(frozen=True)
class _Session:
    milliseconds: float | None = None
    operators: Sequence[_Operator] = ()
    error: str | None = None


@dataclass(frozen=True)
class ModelRun:
    """These are the fields of the report that a description needs."""

    path: str
    runtime: str
    gpu: str
    stock: _Session
    closed: _Session

    @property
    def model(self) -> str:
        """A pull request names no folder of its author's. A Windows path splits at either kind of slash."""
        return PureWindowsPath(self.path).name

    def on_cpu(self, ops: Collection[str]) -> list[_Operator]:
        return [one for one in self.stock.operators if one.on_cpu and one.op in ops]

    def concerns(self, ops: Collection[str]) -> bool:
        """The operators run on the CPU, or they are in a model that the stock runtime cannot run."""
        is_there = any(one.op in ops for one in self.closed.operators)
        return bool(self.on_cpu(ops)) or (is_there and self.stock.milliseconds is None)


def is_model_run(file: str | os.PathLike[str]) -> bool:
    try:
        document = json.loads(read_file(Path(file)))
    except (ValueError, RecursionError):
        return False  # The reader of the other kind of evidence says what is wrong.
    return isinstance(document, dict) and "stock" in document


def read_model_run(file: str | os.PathLike[str], ops: Sequence[str]) -> ModelRun:
    run = stored.RUN.read(str(file), read_file(Path(file)), ModelRun)
    if not run.concerns(ops):
        raise OpgapError(f"in {file}, no node of {', '.join(ops)} falls back to the CPU")
    return run
