"""The strongest oracle: build a provider of a fixture tree with g++, run it, and see what it registers."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "fixtures"
CHECKOUT = FIXTURES / "checkout"

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")


def comparable(kernels):
    """Registrations in the form that `compiled_registry` gives."""
    return {_row(k.domain, k.op, k.since, k.until, k.types) for k in kernels}


def compiled_registry(root, provider, flags=()):
    """A set of (domain, op, since, until or None, ((constraint, (type, ...)), ...)).

    `flags` are macros to define, such as "DISABLE_FLOAT8_TYPES". The calling test is skipped without g++, and fails
    if the provider does not compile, does not link, or registers a kernel twice.
    """
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "print_registry")
        options = ["-std=c++17", "-pipe", "-Iinclude/onnxruntime", "-Ionnxruntime", "-DENABLE_CUDA_NHWC_OPS"]
        command = [
            "g++",
            *options,
            *(f"-D{flag}" for flag in flags),
            "-xc++",
            *_sources(root, provider, flags),
            "-o",
            program,
        ]
        built = subprocess.run(command, cwd=root, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr[:4000]
        lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(set(lines)) == len(lines), "a kernel is registered twice"
    return {
        _row(
            domain or "ai.onnx",
            op,
            since,
            None if until == 2**31 - 1 else until,
            {n: t.split() for n, t in types.items()},
        )
        for domain, op, since, until, types in map(json.loads, lines)
    }


def _sources(root, provider, flags):
    """What CMake would choose."""
    left_out = {
        "controlflow": provider == "cuda" and "BUILD_CUDA_EP_AS_PLUGIN" in flags,
        "plugin": "BUILD_CUDA_EP_AS_PLUGIN" not in flags,
        "contrib_ops": "DISABLE_CONTRIB_OPS" in flags,
        "ml": "DISABLE_ML_OPS" in flags,
    }
    folders = ("core/framework", f"core/providers/{provider}", f"contrib_ops/{provider}")
    files = (
        file.relative_to(root) for folder in folders for file in Path(root, "onnxruntime", folder).rglob("*.c[cu]")
    )
    return [FIXTURES / "print_registry.cc", *(file for file in files if not any(map(left_out.get, file.parts)))]


def _row(domain, op, since, until, types):
    return domain, op, since, until, tuple((name, tuple(sorted(set(types[name])))) for name in sorted(types))
