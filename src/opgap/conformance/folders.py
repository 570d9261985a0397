"""Saves and loads a case as a folder, in the layout that ONNX Runtime's onnx_test_runner reads."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from opgap import generated
from opgap.conformance.cases import Case
from opgap.conformance.targets.base import Target
from opgap.errors import OpgapError
from opgap.opinfo.core import oracle
from opgap.opinfo.core.samples import from_model
from opgap.opinfo.core.values import Value, as_value
from opgap.page import command_line
from opgap.registry.options import Options
from opgap.tree import read_file

MODEL, DATA = "model.onnx", "test_data_set_0"
_SUFFIX = ".case"
"""onnx_test_runner skips a folder that has exactly the name of an ONNX test that it knows to be broken."""
_FOLDER_ENDING = re.compile(rf"({re.escape(_SUFFIX)})?(\.\d+)?$")
_FORMATS: dict[str | None, tuple[Any, Any, Any]] = {
    "tensor_type": (onnx.TensorProto, numpy_helper.from_array, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.from_list, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.from_optional, numpy_helper.to_optional),
}


def replay_command(folder: str, target: str, python: Path | None, options: Options) -> str:
    words = ["opgap", "conform", "--replay", folder, "--target", target]
    for key, value in options.items():
        words += ["--option", f"{key}={value}"]
    return command_line([*words, "--python", str(python)] if python else words)


def save(case: Case, name: str, reason: str | None, target: Target, root: Path, texts: Mapping[str, str]) -> Path:
    """Returns the folder, which is under `root` and named after the case that failed. `texts` are further files."""
    is_onnx_test = re.fullmatch(r"test_\w+", name)
    folder = generated.free_folder(root / (name + _SUFFIX if is_onnx_test else name))
    model = target.model_of(case)
    files = {MODEL: model.SerializeToString()}
    for side, infos in ("input", model.graph.input), ("output", model.graph.output):
        for number, info in enumerate(infos):
            _, to_proto, _ = _FORMATS[info.type.WhichOneof("value")]
            proto = to_proto(case.sample.values[info.name], info.name)
            files[f"{DATA}/{side}_{number}.pb"] = proto.SerializeToString()
    lines = [f"{case.op}-{case.opset} on {target.name} ({target.runtime}): {reason}", "", "To replay it:", ""]
    lines.append(replay_command(str(folder), target.name, target.python, target.options))
    if native := target.native_replay(case, folder):
        lines.append(command_line(native))
    lines += ["", onnx.printer.to_text(model), ""]
    lines += [f"{name} = {value!r}" for name, value in case.sample.values.items()]
    for file, text in {"README.txt": "\n".join(lines), **texts}.items():
        files[file] = (text.rstrip() + "\n").encode(errors="replace")
    generated.write_folder(folder, files)
    return folder


def load(folder: Path) -> list[Case]:
    """Returns the case in this folder, or else those in its subfolders."""
    if not folder.is_dir():
        raise OpgapError(f"{folder}: no such folder")
    models = sorted(folder.glob(MODEL)) or sorted(folder.glob(f"*/{MODEL}"))
    if not models:
        raise OpgapError(f"{folder} holds no saved case: it has no {MODEL}, and nor has any folder in it")
    return [_load(model.parent) for model in models]


def _load(folder: Path) -> Case:
    try:
        model = onnx.load_from_string(read_file(folder / MODEL))
        if len(model.graph.node) != 1:
            raise OpgapError(f"{folder} is not a case: its model must have one node")
        if {one.name for one in model.graph.initializer} & {one.name for one in model.graph.input}:
            raise OpgapError(f"{folder} is not a case: an input of its model has a default value")
        _refuse_external_data(folder / MODEL, model.graph.initializer)
        onnx.checker.check_model(model)
        inputs, outputs = (
            [_read(folder / DATA / f"{side}_{number}.pb", info) for number, info in enumerate(infos)]
            for side, infos in (("input", model.graph.input), ("output", model.graph.output))
        )
        sample = from_model(_FOLDER_ENDING.sub("", folder.resolve().name), model, inputs, outputs)
        if not sample.history:
            raise OpgapError(f"{folder} is not a case: onnx has no operator {sample.node.op_type}")
    except (DecodeError, KeyError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        raise OpgapError(f"{folder} is not a case: {' '.join(str(error).split())}") from error
    given = oracle.answer(sample)
    assert given
    # A reference also knows which results are too near a tie to insist on.
    return Case(sample.name, sample, oracle.recomputed(given) or given)


def _read(file: Path, info: onnx.ValueInfoProto) -> Value:
    kind, _, to_value = _FORMATS[info.type.WhichOneof("value")]
    proto = kind.FromString(read_file(file))
    _refuse_external_data(file, (proto, *getattr(proto, "tensor_values", ())))
    return as_value(to_value(proto))


def _refuse_external_data(file: Path, tensors: Iterable[object]) -> None:
    if any(getattr(tensor, "external_data", ()) for tensor in tensors):
        raise OpgapError(f"{file} keeps its data in another file, which is not read")
