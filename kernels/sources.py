"""Reads the CUDA sources, for CuPy's compiler and for a patch."""

import hashlib
import re
from pathlib import Path

from opgap.kernels.plan import Module

ROOT = Path(__file__).parent
_SHARED = ROOT / "include"
_PRELUDE = "prelude.cuh"
"""In a patch, the toolkit's and ONNX Runtime's headers take the place of this one."""


def program(module: Module) -> tuple[str, tuple[str, ...]]:
    """Return the code of a module and its compiler options."""
    file = ROOT / "ops" / module.file
    folders = _include_folders(file)
    # CuPy's disk cache sees the options and the main file, but not the headers that it includes.
    headers = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.cuh")))
    options = "--std=c++17", f"-DOPGAP_HEADERS_{hashlib.sha256(headers).hexdigest()[:16]}"
    code = "\n".join(filter(None, [module.prelude, file.read_text(encoding="utf-8")]))
    return code, (*options, *(f"-I{folder}" for folder in folders))


def inlined(*files: str) -> str:
    """Return the texts of these files of ops/, after those of their headers, as one text that includes nothing."""
    texts: dict[Path, str] = {}

    def add(path: Path) -> None:
        text = path.read_text(encoding="utf-8")
        for name in re.findall(r'^#include ["<](.+)[">]', text, re.MULTILINE):
            add(next(file.resolve() for folder in (path.parent, _SHARED) if (file := folder / name).exists()))
        if path.parent == _SHARED.resolve():  # Its opening comment is about its place in opgap.
            text = re.sub(r"\A(//.*\n)+", "", text)
        if path.name != _PRELUDE:
            texts[path] = re.sub(r"^#(include|pragma once).*", "", text, flags=re.MULTILINE)

    for file in files:
        add(ROOT / "ops" / file)
    return "\n".join(texts.values())


def _include_folders(file: Path) -> tuple[Path, Path]:
    return file.parent, _SHARED
