"""Reads a model's inputs from a file, and makes up those that are not given."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from opgap.errors import OpgapError, choose
from opgap.kernels.feeds import check_feed
from opgap.opinfo.core.values import Array
from opgap.outputs import note_input
from opgap.page import code
from opgap.registry import dtypes
from opgap.tree import read_file

_MAX_ELEMENTS = 2**31
"""No made-up input has more elements than this."""


def gather(graph: onnx.GraphProto, file: Path | None, lengths: Mapping[str, int]) -> tuple[dict[str, Array], list[str]]:
    """Returns a value for each input that needs one, and notes on what was made up. `lengths` sets dynamic axes."""
    declared = {one.name: one.type for one in graph.input}
    stored = {one.name for one in graph.initializer}
    needed = [name for name in declared if name not in stored]
    given = _read(file, needed) if file else {}
    for name, array in given.items():
        if name not in declared:
            raise OpgapError(f"{file} has {name!r}, and the model's inputs are {', '.join(map(repr, needed))}")
        given[name] = _as_declared(array, declared[name])
        check_feed(name, given[name], declared[name])
    missing = {name: _axes(name, declared[name]) for name in needed if name not in given}
    dynamic = list(dict.fromkeys(axis for axes in missing.values() for axis in axes if isinstance(axis, str)))
    known: dict[int | str, int] = {}
    for name, array in given.items():
        known |= zip((dim.dim_param for dim in declared[name].tensor_type.shape.dim), array.shape, strict=False)
    for name, length in lengths.items():
        known[name if name in dynamic else choose("dynamic axis", name, dynamic)] = length
    random = np.random.default_rng(0)
    for name, axes in missing.items():
        shape = [axis if isinstance(axis, int) else known.get(axis, 1) for axis in axes]
        given[name] = _made_up(name, declared[name].tensor_type.elem_type, shape, random)
    notes = ["Inputs are made up: floats from 0 to 1, and 1 for integers. --inputs gives real ones."] if missing else []
    if unset := [axis for axis in dynamic if axis not in known]:
        notes.append(f"The length of {', '.join(map(code, unset))} is 1. --dim sets another.")
    return given, notes


def _axes(name: str, declared: onnx.TypeProto) -> list[int | str]:
    """An axis has a length or a name. One with neither is named after its place, as in `x:0`."""
    if not declared.HasField("tensor_type"):
        raise OpgapError(f"input {name} is not a tensor, and only tensors can be fed")
    if not declared.tensor_type.HasField("shape"):
        raise OpgapError(f"the model does not say what rank input {name} has; give it with --inputs")
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or f"{name}:{number}"
        for number, dim in enumerate(declared.tensor_type.shape.dim)
    ]


def _made_up(name: str, type_number: int, shape: list[int], random: np.random.Generator) -> Array:
    """One is a valid index, length, divisor and mask in most models."""
    if type_number not in dtypes.BY_NUMBER:
        raise OpgapError(f"input {name} has no known element type")
    if math.prod(shape) > _MAX_ELEMENTS:
        raise OpgapError(f"input {name} would have the shape {shape}, which is over {_MAX_ELEMENTS:,} elements")
    element = dtypes.BY_NUMBER[type_number]
    if element.kind == "string":
        return np.full(shape, "1", object)
    values = random.random(shape, np.float32) if element.is_float else np.ones(shape, np.int8)
    return np.asarray(values).astype(element.dtype)


def _as_declared(array: Array, declared: onnx.TypeProto) -> Array:
    """An .npz file has no type for bfloat16 and its kin, so it keeps only their bytes."""
    element = dtypes.BY_NUMBER.get(declared.tensor_type.elem_type)
    if element and array.dtype.isbuiltin == 0 and array.dtype.kind == "V" and array.itemsize == element.dtype.itemsize:
        return array.view(element.dtype)
    return array.astype(object) if array.dtype.kind == "U" else array


def _read(path: Path, needed: list[str]) -> dict[str, Array]:
    try:
        if path.is_dir():
            return _read_folder(path, needed)
        note_input(path)
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return dict(zip(needed[:1], [loaded], strict=True))
        with loaded:
            return dict(loaded)
    except (ValueError, TypeError, EOFError, DecodeError, zipfile.BadZipFile) as error:
        raise OpgapError(f"{path} is no .npz or .npy file of plain arrays, and no folder of input_N.pb") from error


def _read_folder(folder: Path, needed: list[str]) -> dict[str, Array]:
    """This is a data set of an ONNX test, whose tensors may lack names."""
    found = {}
    for number, name in enumerate(needed):
        if (file := folder / f"input_{number}.pb").exists():
            tensor = onnx.TensorProto.FromString(read_file(file))
            found[tensor.name or name] = onnx.numpy_helper.to_array(tensor, str(folder))
    if not found:
        raise OpgapError(f"{folder} holds no input_0.pb")
    return found
