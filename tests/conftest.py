import os
import shutil
import sys
import tempfile
from typing import NamedTuple

import pytest
from compiled import CHECKOUT
from hypothesis import settings

from opgap import cli
from opgap.children import python_environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Tests start Python in other folders, where a relative PYTHONPATH would no longer lead to opgap.
os.environ.update(python_environment())


def pytest_configure(config):
    """Workers and child processes inherit one folder for the kernels that the host harness compiles."""
    if "COMPILED_FOLDER" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        os.environ["COMPILED_FOLDER"] = folder.name
        config.add_cleanup(folder.cleanup)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def checkout(tmp_path):
    """A fresh copy of the fixture tree, in a path with a space."""
    return shutil.copytree(CHECKOUT, tmp_path / "onnx runtime")


@pytest.fixture
def opgap(monkeypatch, capsys):
    """Runs the command in this process: `opgap("audit", checkout)` gives its status, output and messages."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["opgap", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return Outcome(stopped.value.code, *capsys.readouterr())

    monkeypatch.setattr("gc.set_threshold", lambda *thresholds: None)
    return run
