"""An output never takes the place of an input, and an older file outlives a write that fails."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from trees import CUDA_TABLE, PROVIDERS, write

from opgap import api
from opgap.errors import OpgapError
from opgap.kernels import use_folder
from opgap.kernels.functions import SHIPPED
from opgap.rewrite.handover import hand_over

STORED = Path(__file__).parent / "fixtures" / "stored"
TABLE = f"{PROVIDERS}/{CUDA_TABLE}"
posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX links, pipes and limits")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def inputs(checkout, monkeypatch):
    """The current folder is a checkout, with one input of each kind in it."""
    monkeypatch.chdir(checkout)
    shutil.copytree(STORED, checkout, dirs_exist_ok=True)
    text = '<ir_version: 10, opset_import: ["": 18]> graph (float[2] x) => (float[2] y) { y = Add(x, w) }'
    model = onnx.parser.parse_model(text)
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[2], data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value="m.data")
    files = {
        "models/m.onnx": model.SerializeToString(),
        "models/m.data": bytes(8),
        "expected.txt": b"test_*\n",
        "compile_commands.json": b"[]",
        "own/starter.cuh.j2": b"mine",
        "own/Selu.cuh": (SHIPPED / "Selu.cuh").read_bytes(),
    }
    for name, data in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)
    yield checkout
    use_folder(None)


@pytest.mark.parametrize(
    "command",
    [
        "model models/m.onnx -o models/m.onnx",
        "model models -o models/../models/m.onnx",
        "model models -o models/m.data",
        "audit --models models -o models/m.data",
        "registry snapshot-1.json -o snapshot-1.json",
        "diff 1.32.0 snapshot-1.json -o snapshot-1.json",
        "registry docs/OperatorKernels.md -o docs/OperatorKernels.md",
        "audit -o audit-1.json --baseline audit-1.json",
        "audit -p cupy --kernels own -o own/Selu.cuh",
        "lint . --fix --baseline lint-1.json -o lint-1.json",
        f"audit . -o {TABLE}",
        "explain Round . -o cmake/deps.txt",
        "conform Abs --target ort-cpu --expected-failures expected.txt -o expected.txt",
        "bench --from bench-1.json -o bench-1.json",
        "bench --from bench-1.json --chart bench-1.json",
        f"register . Round --write --description {TABLE}",
        "register . Round --description cmake/deps.txt",
        "register . Round --for-model models --description models/m.onnx",
        "register . Round --evidence conform-1.json --description conform-1.json",
        "register . Round --compile-commands compile_commands.json --description compile_commands.json",
        "register . Round --templates own --description own/starter.cuh.j2",
    ],
)
def test_an_output_that_is_an_input_is_refused(inputs, opgap, command):
    before = contents(inputs)
    status, out, err = opgap(*command.split())
    assert contents(inputs) == before
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith("opgap: cannot write ") and "input" in err


@posix
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_an_input_is_refused(inputs, opgap, link):
    link("snapshot-1.json", "link.json")
    before = contents(inputs)
    assert opgap("registry", "snapshot-1.json", "-o", "link.json").status == 2
    assert opgap("registry", "link.json", "-o", "snapshot-1.json").status == 2
    assert contents(inputs) == before


def test_a_file_that_only_the_second_process_reads_is_an_input(checkout, opgap):
    for number in range(100):
        write(checkout, f"cpu/more/{number}.cc", "// mine\n")
    file = checkout / PROVIDERS / "cpu/more/7.cc"
    assert opgap("audit", checkout, "-o", file).status == 2
    assert file.read_text() == "// mine\n"


def test_a_name_that_split_makes_is_checked_before_any_is_written(inputs, opgap):
    assert opgap("register", ".", "--all", "--split", "--description", "pr.json").status in (0, 1)
    *others, last = sorted(inputs.glob("pr-*.json"))
    for file in others:
        file.unlink()
    shutil.copy("conform-1.json", last)
    before = contents(inputs)
    assert opgap("register", ".", "--all", "--split", "--description", "pr.json", "--evidence", last).status == 2
    assert others and contents(inputs) == before


def test_hand_over_guards_the_patched_files_from_python_too(checkout):
    with pytest.raises(OpgapError, match="it is an input"):
        hand_over(api.register(checkout, ["Round"], tests=False), description=checkout / TABLE)


def test_two_outputs_cannot_share_a_file(inputs, opgap):
    status, _, err = opgap("bench", "--from", "bench-1.json", "-o", "new", "--chart", inputs / "new")
    assert status == 2 and "two outputs" in err and not Path("new").exists()


@posix
def test_a_report_replaces_an_older_one_through_a_link_and_keeps_its_mode(inputs, opgap):
    Path("link.json").symlink_to("opgap-gaps.json")
    assert opgap("audit", ".", "-o", "link.json").status == 0
    Path("opgap-gaps.json").chmod(0o640)
    assert opgap("audit", ".", "--format", "json", "-o", "link.json").status == 0
    assert Path("link.json").is_symlink() and Path("opgap-gaps.json").read_text().startswith("{")
    assert stat.S_IMODE(Path("opgap-gaps.json").stat().st_mode) == 0o640


@posix
def test_devices_and_pipes_are_written_in_place(tmp_path, opgap):
    assert opgap("explain", "Round", "-o", os.devnull).status == 0
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert opgap("explain", "Round", "-o", tmp_path / "pipe").status == 0
    assert b"Round" in os.read(reader, 1000)
    os.close(reader)
    with (tmp_path / "log").open("w+b") as log:
        subprocess.run([sys.executable, "-m", "opgap", "explain", "Round", "-o", "/dev/stdout"], stdout=log, check=True)
        assert b"Round" in log.read()


@posix
def test_a_full_disk_leaves_the_older_report(tmp_path):
    import resource

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "report").write_text("older")
    command = [sys.executable, "-B", "-m", "opgap", "explain", "Round", "-o", tmp_path / "report"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=fill_disk)
    assert done.returncode == 2 and done.stderr.startswith("opgap: cannot write")
    assert contents(tmp_path) == {tmp_path / "report": b"older"}
