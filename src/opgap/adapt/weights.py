"""Keeps a model's weights out of the work, and beside the new file."""

import filecmp
import shutil
from pathlib import Path

import onnx

from opgap import outputs
from opgap.adapt.inlining import replace_nodes
from opgap.audit.models.graph import elements
from opgap.audit.models.stand_in import drop_external_data, external_files
from opgap.errors import OpgapError

SMALL = 1024
"""Shape inference reads no initializer that has more elements than this."""


def without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which each large or external initializer is an input, so that copying it again costs little."""
    graph = model.graph
    light = onnx.GraphProto(name=graph.name, node=graph.node, input=graph.input, output=graph.output)
    light.value_info.extend(graph.value_info)
    light.sparse_initializer.extend(graph.sparse_initializer)
    fed = {one.name for one in graph.input}
    for tensor in graph.initializer:
        if elements(tensor.dims) <= SMALL and tensor.data_location != onnx.TensorProto.EXTERNAL:
            light.initializer.append(tensor)
        elif tensor.name not in fed:
            light.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    return onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, graph=light, functions=model.functions
    )


def take_nodes(model: onnx.ModelProto, light: onnx.ModelProto) -> None:
    """Gives a model what has been rewritten in its copy from `without_weights`."""
    model.ir_version = light.ir_version
    replace_nodes(model.graph, light.graph.node)
    del model.functions[:], model.opset_import[:], model.graph.value_info[:]
    model.opset_import.extend(light.opset_import)
    model.graph.value_info.extend(light.graph.value_info)


def checker_error(light: onnx.ModelProto) -> str | None:
    """What ONNX's full checker holds against a result of `without_weights`."""
    copy = onnx.ModelProto()
    copy.CopyFrom(light)
    drop_external_data(copy)  # The checker would look for their files in the current folder.
    try:
        onnx.checker.check_model(copy, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return " ".join(str(error).split())[:400]
    return None


def write(model: onnx.ModelProto, home: Path, file: Path) -> list[str]:
    """Writes a model whose external weights are in the folder `home`. Returns a note on each of their files.

    ONNX finds those files only in the model's own folder, so they are copied if the new file is in another.
    """
    notes, copies = [], []
    for name in sorted(external_files(model)):
        source, copy = home / name, file.parent / name
        if Path(name).is_absolute() or ".." in Path(name).parts or not source.resolve().is_relative_to(home.resolve()):
            if not home.samefile(file.parent):
                raise OpgapError(f"the weights in {name} lie outside the model's folder, so they are not copied")
        elif not source.is_file():
            notes.append(f"The weights file {name} was not found. It belongs beside the new model.")
        elif copy.resolve() == file.resolve():
            raise OpgapError(f"cannot write {file}: the model's weights need that name")
        elif not copy.exists():
            copies.append((source, copy))
        elif not copy.samefile(source) and not filecmp.cmp(source, copy, shallow=False):
            raise OpgapError(f"cannot copy the weights to {copy}: another file has that name")
    data = model.SerializeToString()
    for source, copy in copies:
        copy.parent.mkdir(parents=True, exist_ok=True)
        with outputs.replacing(copy) as beside:
            shutil.copyfile(source, beside)
        notes.append(f"The weights were copied to {copy}.")
    outputs.write(file, data)
    return notes
