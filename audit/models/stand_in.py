"""A copy of a model that a real session can load and report on: every node is named, and no weights file is needed."""

import itertools
import os
from collections.abc import Iterator

import numpy as np
import onnx

from opgap.audit.models.graph import elements, nodes_in, subgraphs_of
from opgap.audit.models.shape_arithmetic import SMALL
from opgap.errors import OpgapError
from opgap.registry import dtypes

TAG = r"opgap(\d+)node"
_MAX_ZEROS = 2**30
"""This many bytes of zeros may be added, since a model in memory must stay under protobuf's 2 GiB."""
_PACKED_BITS = {one.number: one.bits for one in dtypes.ALL if one.is_packed}
_ARBITRARY = {getattr(onnx.TensorProto, name) for name in ("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "INT8", "UINT8")}
"""A small tensor of these types may hold any number, unlike a shape or an axis."""


def tagged(model: onnx.ModelProto) -> onnx.ModelProto:
    """The runtime adds to a name when it inlines or duplicates a node, and the tag survives that."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for index, node in enumerate(_nodes(copy)):
        node.name = f"opgap{index}node"
    return copy


def external_files(model: onnx.ModelProto) -> set[str]:
    """The files that hold the model's weights, by their paths from its folder."""
    names = {os.fsdecode(entry.value) for entry in external_locations(model)}
    return {name for name in names if "\0" not in name}


def external_locations(model: onnx.ModelProto) -> list[onnx.StringStringEntryProto]:
    """The value of each entry names the file of one tensor."""
    sparse = (part for one in model.graph.sparse_initializer for part in (one.values, one.indices))
    tensors = (*(tensor for tensor, _ in _tensors(model)), *sparse)
    return [entry for one in tensors for entry in one.external_data if entry.key == "location"]


def drop_external_data(model: onnx.ModelProto, optimized: bool = False) -> None:
    """Replace each tensor that is stored in another file by something that is placed alike.

    For an `optimized` session, a small tensor stays a constant where it can.
    """
    room = min(_MAX_ZEROS, 2**31 - 2**20 - model.ByteSize())
    external = [pair for pair in _tensors(model) if pair[0].data_location == onnx.TensorProto.EXTERNAL]
    seeds = itertools.count()
    inputs = {one.name for one in model.graph.input}
    for tensor, in_main_graph in sorted(external, key=lambda pair: (pair[1], _bytes(pair[0]))):
        if (room := room - _bytes(tensor)) < 0:
            if not in_main_graph:
                raise OpgapError("cannot verify a model that has over 1 GiB of external weights in its subgraphs")
            _compute(tensor, model.graph)
            continue
        del tensor.external_data[:]
        tensor.data_location, tensor.raw_data = onnx.TensorProto.DEFAULT, bytes(_bytes(tensor))
        if optimized and elements(tensor.dims) <= SMALL and tensor.data_type in _ARBITRARY:
            tensor.raw_data = _arbitrary(tensor, next(seeds))
            continue
        # Zeros are no valid shape or step. Inference does not read an initializer that the caller may replace.
        if in_main_graph and elements(tensor.dims) <= SMALL and tensor.name not in inputs:
            model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            model.ir_version = max(model.ir_version, 4)
    kept = [one for one in model.graph.initializer if one.data_location != onnx.TensorProto.EXTERNAL]
    if len(kept) < len(model.graph.initializer):
        del model.graph.initializer[:]
        model.graph.initializer.extend(kept)


def _arbitrary(tensor: onnx.TensorProto, seed: int) -> bytes:
    """The optimizer drops some nodes that read 0 or 1, and merges those that read equal constants."""
    numbers = np.random.default_rng(seed).uniform(2, 4, max(elements(tensor.dims), 0))
    return numbers.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).tobytes()


def _compute(tensor: onnx.TensorProto, graph: onnx.GraphProto) -> None:
    """Like a large initializer, and unlike an input, a node's result does not count as being on the CPU."""
    if any(one.name == tensor.name for one in graph.input):
        return
    name = tensor.name
    if tensor.data_type not in _PACKED_BITS:  # Identity has no kernel for those.
        name = f"opgap weight {len(graph.input)}"
        graph.node.insert(0, onnx.helper.make_node("Identity", [name], [tensor.name], name))
    graph.input.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))


def _nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return nodes_in([*model.graph.node, *(node for function in model.functions for node in function.node)])


def _tensors(model: onnx.ModelProto) -> Iterator[tuple[onnx.TensorProto, bool]]:
    """Each stored tensor, and whether it is an initializer of the main graph."""
    yield from ((tensor, True) for tensor in model.graph.initializer)
    for node in (node for node in _nodes(model) if node.attribute):
        yield from ((one.t, False) for one in node.attribute if one.HasField("t"))
        yield from ((tensor, False) for graph in subgraphs_of(node.attribute) for tensor in graph.initializer)


def _bytes(tensor: onnx.TensorProto) -> int:
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes():
        return 0
    bits = _PACKED_BITS.get(tensor.data_type) or 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return (max(elements(tensor.dims), 0) * bits + 7) // 8
