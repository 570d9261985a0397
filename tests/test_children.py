"""The processes that opgap starts: they have no telemetry, find the right packages, and end with it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from trees import CUDA_TABLE, PROVIDERS

from opgap import children

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals and pipes")

COMMANDS = {"conform": ["conform", "Abs", "--target", "ort-cpu"], "probe": ["registry", "installed"]}


def with_stand_in(folder, code):
    """An environment whose onnxruntime is `code`, and in which the user has left telemetry on."""
    (folder / "onnxruntime.py").write_text(code)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, "ORT_DISABLE_TELEMETRY": "0"}


@pytest.mark.parametrize(
    "arguments",
    [
        *(["-m", "opgap", *command] for command in COMMANDS.values()),
        ["-c", "from opgap.bench.runners import ort; ort.start(None)"],
        ["-c", "from opgap.conformance import placement; placement.observe(b'')"],
        ["-c", "from opgap.registry import release; next(release._wheel_schemas())"],
    ],
    ids=[*COMMANDS, "bench", "verify", "release"],
)
def test_onnxruntime_starts_with_telemetry_off(tmp_path, arguments):
    code = "import os; open('seen', 'a').write(os.environ['ORT_DISABLE_TELEMETRY']); raise ImportError"
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=with_stand_in(tmp_path, code), capture_output=True)
    assert set((tmp_path / "seen").read_text()) == {"1"}


def test_the_real_wheel_leaves_the_home_folder_alone(tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the onnxruntime wheel")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    command = [sys.executable, "-m", "opgap", *COMMANDS["conform"], "--case", "test_abs"]
    subprocess.run(command, env=environment | {"HOME": str(tmp_path)}, capture_output=True, check=True)
    assert list(tmp_path.iterdir()) == []


def test_a_child_finds_an_opgap_that_only_its_parent_s_sys_path_has(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / "opgap").symlink_to(Path(children.__file__).parent)
    code = """
import os, subprocess, sys
sys.path.insert(0, "home")
from opgap.children import python_environment
os.chdir("/")
subprocess.run([sys.executable, "-c", "import opgap; print(opgap.__path__[0])"], env=python_environment())
"""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert Path(found.strip()).parent.samefile(home)


def test_another_python_gets_a_build_on_pythonpath_but_not_this_environment_s_packages(tmp_path, monkeypatch, opgap):
    folders = {package: tmp_path / f"has {package}" for package in ("opgap", "onnxruntime", "numpy")}
    for package, folder in folders.items():
        (folder / package).mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders.values())))
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$PYTHONPATH" > "{tmp_path}/seen"\n')
    python.chmod(0o755)
    assert opgap("conform", "Abs", "--target", "ort-cpu", "--python", python).status == 2
    assert (tmp_path / "seen").read_text() == f"{folders['onnxruntime']}\n"


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_child_that_is_stuck_in_native_code_ends_with_opgap(tmp_path, command, name):
    # PyDLL keeps the interpreter's lock, so no thread or handler of the child can run.
    code = """
import ctypes, os
pipe = open("pipe", "w", buffering=1)
if os.fork():
    print("stuck", file=pipe)
ctypes.PyDLL(None).sleep(20)
print("outlived", file=pipe)
os._exit(0)
"""
    os.mkfifo(tmp_path / "pipe")
    arguments = [sys.executable, "-m", "opgap", *COMMANDS[command]]
    with (
        subprocess.Popen(arguments, cwd=tmp_path, env=with_stand_in(tmp_path, code)) as parent,
        (tmp_path / "pipe").open() as pipe,
    ):
        assert pipe.readline() == "stuck\n"
        parent.send_signal(signal.Signals[name])
        assert (pipe.read(), parent.wait()) == ("", -signal.Signals[name])


def test_a_terminated_syntax_check_stops_its_compiler(tmp_path, checkout):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "g++").write_text("#!/bin/sh\nexec > pipe\necho stuck\nsleep 20\necho outlived\n")
    (tmp_path / "g++").chmod(0o755)
    table = str(checkout / PROVIDERS / CUDA_TABLE)
    entry = {"directory": str(tmp_path), "file": table, "arguments": [str(tmp_path / "g++"), "-c", table]}
    (tmp_path / "commands.json").write_text(json.dumps([entry]))
    arguments = ["register", checkout, "Round", "--no-tests", "--compile-commands", tmp_path / "commands.json"]
    with subprocess.Popen([sys.executable, "-m", "opgap", *arguments]) as parent, (tmp_path / "pipe").open() as pipe:
        assert pipe.readline() == "stuck\n"
        parent.terminate()
        assert (pipe.read(), parent.wait()) == ("", -signal.SIGTERM)
