"""Reads the CUDA sources, for CuPy's compiler and for a patch."""

import hashlib
import re
from pathlib import Path

from opgap.kernels.plan import Module

ROOT = Path(__file__).parent


def program(module: Module) -> tuple[str, tuple[str, ...]]:
    """Return the code of a module and its compiler options."""
    file = ROOT / "ops" / module.file
    folders = _include_folders(file)
    # CuPy's disk cache sees the options and the main file, but not the headers that it includes.
    headers = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.cuh")))
    options = "--std=c++17", f"-DOPGAP_HEADERS_{hashlib.sha256(headers).hexdigest()[:16]}"
    code = "\n".join(filter(None, [module.prelude, file.read_text(encoding="utf-8")]))
    return code, (*options, *(f"-I{folder}" for folder in folders))


def inlined(file: str) -> str:
    """Return the text of a file of ops/, after that of each header which it includes in quotes."""
    main = ROOT / "ops" / file
    texts: dict[Path, str] = {}

    def add(path: Path) -> None:
        text = path.read_text(encoding="utf-8")
        for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
            add(next(folder / name for folder in _include_folders(main) if (folder / name).exists()))
        texts[path] = re.sub(r"^#(include|pragma once).*\n+", "", text, flags=re.MULTILINE)

    add(main)
    return "\n".join(texts.values())


def _include_folders(file: Path) -> list[Path]:
    """A family may include another's header, as in "../quantization/numbers.cuh"."""
    text = "".join(path.read_text(encoding="utf-8") for path in file.parent.glob("*.cu*"))
    others = sorted(set(re.findall(r'^#include "\.\./(\w+)/', text, re.MULTILINE)))
    return [file.parent, ROOT / "include", *(ROOT / "ops" / family for family in others)]
