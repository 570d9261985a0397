"""Finds and reads model files. Weights in other files are never opened."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from opgap.audit.models.stand_in import external_files
from opgap.errors import OpgapError
from opgap.outputs import note_input

ModelPath = str | os.PathLike[str]

_MAX_BYTES = 2**31
_OTHER_FILES = {
    rb"\Z": "empty",
    rb"(\xef\xbb\xbf)?version https://git-lfs": "a Git LFS pointer, not the model; fetch the model with `git lfs pull`",
    rb"..\0\0ORTM": "in ONNX Runtime's .ort format; give the .onnx file that it was made from",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint, not an ONNX model",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"GGUF": "a GGUF file, not an ONNX model",
    rb"\x89HDF": "an HDF5 file, not an ONNX model",
    rb"..\0\0TFL3": "a TensorFlow Lite model, not an ONNX model",
    rb'.{4}\0{4}\{"': "a safetensors file, not an ONNX model",
    rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html)": "a web page, not an ONNX model; the download may have failed",
    rb"(\xef\xbb\xbf)?[\t\r\n -~]+\Z": "text, not a binary ONNX model",
}
"""How a file that is mistaken for a model starts."""


def find(paths: Iterable[ModelPath]) -> list[Path]:
    """The files named, and every .onnx file under the folders named, each once."""
    found: dict[str, Path] = {}
    for name in paths:
        if not os.fspath(name):
            raise OpgapError("the name of a model is empty")
        path = Path(name)
        if not path.exists():
            raise OpgapError(f"{path}: no such file or folder")
        models = _models_under(path) if path.is_dir() else [path]
        if not models:
            raise OpgapError(f"{path} holds no .onnx file")
        for model in models:
            note_input(model)
            found.setdefault(os.path.realpath(model), model)
    if not found:
        raise OpgapError("name at least one model")
    return list(found.values())


def _models_under(root: Path) -> list[Path]:
    """Links to folders are followed, and each folder is entered once, so that a cycle ends."""

    def refuse(error: OSError) -> None:
        raise OpgapError(f"cannot list {error.filename}: {error.strerror}")

    models, entered = [], set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        subfolders.sort()
        if (real := os.path.realpath(folder)) in entered:
            subfolders.clear()
            continue
        entered.add(real)
        for file in (Path(folder, name) for name in names):
            if file.suffix.lower() == ".onnx":
                models.append(file)
            elif not file.suffix and not file.exists():
                raise OpgapError(f"{file} is a broken link, and may have led to a folder of models")
    return sorted(models)


def read(path: Path) -> onnx.ModelProto:
    """An error's message says what the file is, without its name."""
    if not path.is_file():
        raise OpgapError("it is not a regular file")
    try:
        with path.open("rb") as file:
            head = file.read(256)
        for start, what in _OTHER_FILES.items():
            if re.match(start, head, re.DOTALL):
                raise OpgapError(f"it is {what}")
        if path.stat().st_size >= _MAX_BYTES:
            raise OpgapError("it is larger than the 2 GiB that an ONNX file can be")
        data = path.read_bytes()
    except OSError as error:
        raise OpgapError(f"cannot read it: {error.strerror}") from error
    model = parse(data)
    for name in external_files(model):
        note_input(path.parent / name)
    return model


def parse(data: bytes) -> onnx.ModelProto:
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise OpgapError(_why_broken(data)) from error
    if not model.HasField("graph") or not model.opset_import:
        # A file that is cut between two fields still parses.
        lack = "opset" if model.HasField("graph") else "graph"
        raise OpgapError(f"it is truncated, or not an ONNX model: it has no {lack}")
    return model


def _why_broken(data: bytes) -> str:
    """Follows the lengths of the outermost protobuf fields. A model starts with field 1, its IR version."""
    offset = 0
    while data[0] == 0x08 and offset < len(data):
        tag, offset = _varint(data, offset)
        if tag % 8 not in (0, 2) or not 0 < tag // 8 < 100:
            break
        value, offset = _varint(data, offset)
        offset += value if tag % 8 == 2 else 0
        if offset > len(data):
            return f"it is truncated: it has {len(data):,} bytes, and needs at least {offset:,}"
        if offset == len(data):
            return "it is damaged, or its subgraphs nest deeper than protobuf's limit of 100 messages (about 30 graphs)"
    return "it is not an ONNX model"


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[offset : offset + 10].ljust(10, b"\0")):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            break
    return value, offset + index + 1
