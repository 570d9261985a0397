"""--compile-commands."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from compiled import CHECKOUT, needs_compiler

from opgap import api
from opgap.errors import OpgapError
from opgap.journal import EditedFile
from opgap.rewrite.handover import CompileError, compile_commands, hand_over, syntax

CUDA = "onnxruntime/core/providers/cuda"
SOURCE, TABLE = f"{CUDA}/math/unary_elementwise_ops.cc", f"{CUDA}/cuda_execution_provider.cc"


@pytest.fixture(scope="module")
def round_patch():
    return api.register(CHECKOUT, ["Round"], tests=False)


@pytest.fixture
def patch(round_patch, checkout):
    return replace(round_patch, root=checkout)


def database(root, *paths, compiler=("ccache", "g++"), form="arguments"):
    (build := root / "build").mkdir(exist_ok=True)
    options = [
        "-std=c++17",
        "-I../onnxruntime",
        f"-I{root}/include/onnxruntime",
        "-MD",
        "-MF",
        "x.d",
        "-o",
        "x.o",
        "-c",
    ]
    spell = shlex.join if form == "command" else list
    entries = [
        {"directory": str(build), "file": f"../{p}", form: spell([*compiler, *options, str(root / p)])} for p in paths
    ]
    (build / "compile_commands.json").write_text(json.dumps(entries))
    return build / "compile_commands.json"


def contents(root):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in root.rglob("*") if file.is_file()}


@needs_compiler
def test_a_diff_is_checked_and_a_file_without_an_entry_is_reported(patch, opgap, tmp_path):
    commands, saved = database(patch.root, SOURCE, form="command"), tmp_path / "pr.md"
    before = contents(patch.root)

    done = opgap("register", patch.root, "Round", "--no-tests", "--compile-commands", commands, "--description", saved)

    assert (done.status, done.out.encode()) == (0, patch.diff())
    assert f"no usable entry for it: {TABLE}" in done.err
    assert "1 patched C++ file passed" in saved.read_text()
    assert "Not checked, for want of a compile command: onnxruntime/core/providers/cuda/cuda" in saved.read_text()
    assert contents(patch.root) == before


@needs_compiler
def test_a_failed_check_exits_1_and_writes_nothing(checkout, opgap):
    with (checkout / SOURCE).open("a") as file:
        file.write("int broken = undeclared;\n")
    commands = database(checkout, SOURCE)
    before = contents(checkout)

    done = opgap("register", checkout, "Round", "--no-tests", "--write", "--compile-commands", commands)

    assert (done.status, done.out) == (1, "")
    assert all(text in done.err for text in (f"{checkout / SOURCE}:", "undeclared", "fails without the patch too"))
    assert contents(checkout) == before


@needs_compiler
@pytest.mark.parametrize("changed", ["a.cc", "inner.h"])
def test_the_patched_text_is_what_is_compiled(patch, changed):
    texts = {"a.cc": '#include "core/providers/cuda/outer.h"\n', "outer.h": '#include "inner.h"\n', "inner.h": "\n"}
    for name, text in texts.items():
        (patch.root / CUDA / name).write_text(text)
    after = {"a.cc": texts["a.cc"] + "\n", changed: "#error patched\n"}
    files = {f"{CUDA}/{name}": EditedFile(texts[name], text) for name, text in after.items()}
    with pytest.raises(CompileError, match=rf"passes without the patch\):\n.*{changed}:1:.*#error patched"):
        hand_over(replace(patch, files=files), compile_commands=database(patch.root, f"{CUDA}/a.cc"))


def test_a_compiler_that_hangs_fails_the_check(patch, monkeypatch):
    monkeypatch.setattr(syntax, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(compile_commands.Command, "syntax_check", lambda *_: [sys.executable, "-c", "while 1: pass"])
    with pytest.raises(CompileError, match="did not finish"):
        hand_over(patch, compile_commands=database(patch.root, SOURCE))


@pytest.mark.parametrize(
    ("given", "checked"),
    [
        (
            "sccache clang++ -DA -Wp,-MD,x.d -MMD -MTx -MQ x -ox.o --coverage -O2 -include pch.h -c a.cc",
            "clang++ -fsyntax-only -Inew -iquote{folder} -DA -O2 -include pch.h b.cc",
        ),
        (
            "CL.exe /nologo -MD /Zi /showIncludes /Fox.obj /Fd: x.pdb /FS /Yupch.h /Fpx.pch /FIpch.h /openmp -c a.cc",
            "CL.exe /Zs -Inew /I{folder} /nologo -MD /FIpch.h /openmp b.cc",
        ),
        ("clang-cl /MT /c -- a.cc", "clang-cl /Zs -Inew /I{folder} /MT -- b.cc"),
        ("nvcc -c a.cc", None),
        ("g++ @everything.rsp", None),
    ],
)
def test_a_command_becomes_a_syntax_check(tmp_path, given, checked):
    (tmp_path / "db.json").write_text(json.dumps([{"directory": ".", "file": "a.cc", "command": given}]))
    entries = compile_commands.read(tmp_path / "db.json", [tmp_path / "a.cc", tmp_path / "other/a.cc"])
    commands = [" ".join(entry.syntax_check(Path("b.cc"), [Path("new")])) for entry in entries.values()]
    assert commands == ([checked.format(folder=tmp_path)] if checked else [])


def test_windows_commands_are_split_as_windows_joins_them():
    words = [r"C:\Program Files\cl.exe", '-DNAME="a b"', "-IC:\\my dir\\", r"\\server\a.cc", "-IC:\\x\\", r"-DP=\""]
    assert compile_commands.windows_split(subprocess.list2cmdline(words)) == words


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not a readable"), ('{"a": 1}', "not a readable"), ("[{}]", "lacks 'directory'"), ("[]", "no usable entry")],
)
def test_an_unusable_database_is_one_error(patch, tmp_path, text, message):
    (tmp_path / "db.json").write_text(text)
    with pytest.raises(OpgapError, match=message) as failure:
        hand_over(patch, "write", compile_commands=tmp_path / "db.json")
    assert not isinstance(failure.value, CompileError)


def test_a_missing_compiler_is_named(patch):
    with pytest.raises(OpgapError, match="cannot run no-such-compiler"):
        hand_over(patch, compile_commands=database(patch.root, SOURCE, compiler=["no-such-compiler"]))
