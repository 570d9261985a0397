"""Takes a model in any of its three forms, and hands it to the runtime with its weights in reach."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import EncodeError

from opgap.audit.models import files
from opgap.audit.models.stand_in import external_files, external_locations
from opgap.errors import OpgapError

ModelInput = str | os.PathLike[str] | bytes | onnx.ModelProto

_FOLDER_KEY = "session.model_external_initializers_file_folder_path"
"""With this entry, the runtime finds the weights of a model that it is given as bytes."""


class Model:
    def __init__(self, given: ModelInput) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._weights_folder: str | None = None
        if isinstance(given, onnx.ModelProto):
            given = self._serialized(given)
        if not isinstance(given, str | os.PathLike | bytes):
            raise OpgapError(f"a model is a path, bytes or a ModelProto, not {type(given).__name__}")
        self.original = given if isinstance(given, bytes) else Path(given).absolute()

    def read(self) -> onnx.ModelProto:
        """Returns a copy of the model, without its external weights."""
        try:
            return files.parse(self.original) if isinstance(self.original, bytes) else files.read(self.original)
        except OpgapError as error:
            raise OpgapError(
                f"{'the model' if isinstance(self.original, bytes) else self.original}: {error}"
            ) from error

    def rewritten(self, model: onnx.ModelProto, options: Any) -> bytes:
        """A session with these options can load the result, and finds the original's weights."""
        if isinstance(self.original, Path) and external_files(model) and not _folder_of(options):
            self._weights_folder = str(_relocate(model, self.original))
            options.add_session_config_entry(_FOLDER_KEY, self._weights_folder)
        return bytes(model.SerializeToString())

    def clear_folder(self, options: Any) -> None:
        """Undoes what `rewritten` did, which would give the next model of these options this one's weights."""
        if _folder_of(options) == self._weights_folder:
            options.add_session_config_entry(_FOLDER_KEY, "")

    def _serialized(self, model: onnx.ModelProto) -> bytes | Path:
        """A model that is too large for one message goes to a temporary folder, which lasts as long as this object."""
        with suppress(EncodeError, ValueError):
            if len(data := model.SerializeToString()) < onnx.checker.MAXIMUM_PROTOBUF:
                return bytes(data)
            del data
        self._folder = tempfile.TemporaryDirectory(prefix="opgap-", ignore_cleanup_errors=True)
        copy, file = onnx.ModelProto(), Path(self._folder.name, "model.onnx")
        copy.CopyFrom(model)
        onnx.save_model(copy, file, save_as_external_data=True, convert_attribute=True)
        return file


def _folder_of(options: Any) -> str:
    with suppress(RuntimeError):  # The options have no such entry.
        return str(options.get_session_config_entry(_FOLDER_KEY))
    return ""


def _relocate(model: onnx.ModelProto, file: Path) -> Path:
    """Returns the folder of the weights.

    In a download cache, the model and its weights are links into another folder. The runtime follows those only when
    it opens the model's own link, so the model is given the files' real names instead.
    """
    home = file.resolve().parent
    real = {name: (file.parent / name).resolve() for name in external_files(model)}
    if home == file.parent.resolve() or not all(one.is_relative_to(home) for one in real.values()):
        return file.parent
    for entry in external_locations(model):
        if entry.value in real:
            entry.value = real[entry.value].relative_to(home).as_posix()
    return home
