"""Hands cases to a target, and reads what it did with them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import onnx

from opgap.conformance.cases import Case
from opgap.conformance.isolation import child
from opgap.conformance.isolation.child import Message
from opgap.conformance.isolation.process import HangError, LostError
from opgap.conformance.placement import gist
from opgap.conformance.targets import DEVICE_ERROR, Target
from opgap.opinfo.core.values import Array, Value, arrays_in, element_of, type_number
from opgap.registry.matching import serves

_NO_KERNEL = re.compile("Could not find an implementation|Failed to find kernel|is not currently registered")


@dataclass(frozen=True)
class Response:
    """What a target did with a case. One of these is set."""

    outputs: Sequence[Value] | None = None
    elsewhere: str | None = None
    declined: str | None = None
    error: str | None = None
    crash: str | None = None


def run_alone(case: Case, target: Target, provider: str | None = None) -> Response:
    """`provider` is another one of the same ONNX Runtime."""
    request = _request([case], as_arrays=target.name == "cupy") | {"provider": provider or target.provider}
    narrow = [a for value in case.sample.values.values() for a in arrays_in(value) if a.dtype.isbuiltin != 1]
    if narrow and target.name != "cupy" and not request["plain"]:
        return Response(declined=f"the Python API passes no {element_of(narrow[0])} beside strings or sequences")
    try:
        try:
            reply = target.ask(request)
        except HangError:
            raise
        except LostError:  # An earlier case may have done the damage.
            reply = target.ask(request, fresh=True)
    except LostError as error:
        return Response(crash=str(error))
    if "outputs" in reply:
        decode: Any = _from_bytes if request["plain"] else np.asarray if target.name == "cupy" else child.from_lists
        return Response(list(map(decode, reply["outputs"])))
    if "unsupported" in reply:
        return Response(declined=reply["unsupported"])
    if "error" in reply:
        return _refusal(case, reply, target)
    return _elsewhere(sorted({op for _, op, _, where in reply["nodes"] or () if where != target.provider}) or [case.op])


def run_together(cases: Sequence[Case], target: Target) -> dict[Case, Response]:
    """Cases of one opset as one model, since a CUDA session takes twenty times as long as a case.

    Only what cannot be a neighbour's doing is settled here: a pass, and a fallback or a refusal that names the node.
    """
    settled: dict[Case, Response] = {}
    groups = [[case for case in cases if _is_plain(case) and not case.sample.has_subgraph]]
    while groups:
        if len(group := groups.pop()) < 2:
            continue
        try:
            reply = target.ask(_request(group))
        except LostError:
            continue
        if "outputs" in reply:
            outputs = map(_from_bytes, reply["outputs"])
            found = {case: list(islice(outputs, len(case.expected))) for case in group}
            settled |= {case: Response(own) for case, own in found.items() if not case.mismatch(own)}
            continue
        by_name = {_node_name(number): case for number, case in enumerate(group)}
        named = [by_name[name] for name in re.findall(r"'(\w+)'", reply.get("error", "")) if name in by_name]
        if named and not DEVICE_ERROR.search(gist(reply["error"])):
            settled[named[0]] = _refusal(named[0], reply, target)
        for name, op, _, where in reply.get("nodes") or ():
            if where != target.provider and name in by_name:
                named.append(by_name[name])
                settled[by_name[name]] = _elsewhere([op])
        half = len(group) // 2
        groups += [[case for case in group if case not in named]] if named else [group[:half], group[half:]]
    return settled


def _elsewhere(ops: Sequence[str]) -> Response:
    return Response(elsewhere=f"{', '.join(ops)} went to the CPU")


def is_claimed(case: Case, target: Target) -> bool:
    node = case.sample.for_matching(case.sample.schema)
    return any(serves(kernel, node) for kernel in target.kernels(case.op))


def _refusal(case: Case, reply: Message, target: Target) -> Response:
    """A model that does not load is a failure only if a kernel claims its node."""
    if reply["loaded"] or (is_claimed(case, target) and not _NO_KERNEL.search(reply["error"])):
        return Response(error=re.sub(r"'case\d+'", "''", gist(reply["error"])))
    return Response(declined=f"no kernel of {target.runtime} takes it")


def _node_name(number: int) -> str:
    return f"case{number}"


def _is_plain(case: Case) -> bool:
    values = case.sample.values.values()
    return not case.sample.optionals and all(isinstance(v, np.ndarray) and v.dtype.kind != "O" for v in values)


def _request(cases: Sequence[Case], *, as_arrays: bool = False) -> Message:
    plain = not as_arrays and all(map(_is_plain, cases))
    encode: Any = np.asarray if as_arrays else _as_bytes if plain else child.as_lists
    first = cases[0].model
    model = onnx.ModelProto(ir_version=first.ir_version, opset_import=first.opset_import)
    feeds: dict[str, object] = {}
    model.graph.name = first.graph.name
    for number, case in enumerate(cases):
        # A subgraph may use the names of the first.
        prefix, graph = f"{number}_" if number else "", onnx.GraphProto()
        graph.CopyFrom(case.model.graph)
        (node,) = graph.node
        node.name = _node_name(number)
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for info in (*graph.input, *graph.output):
            info.name = prefix + info.name
        model.graph.MergeFrom(graph)
        feeds |= {prefix + name: encode(value) for name, value in case.sample.inputs.items()}
    return {
        "model": model.SerializeToString(),
        "names": [node.name for node in model.graph.node],
        "feeds": feeds,
        "plain": plain,
    }


def _as_bytes(array: Array) -> tuple[int, list[int], bytes]:
    return type_number(element_of(array)), list(array.shape), onnx.numpy_helper.from_array(array).raw_data


def _from_bytes(value: tuple[int, list[int], bytes]) -> Value:
    number, shape, data = value
    return onnx.numpy_helper.to_array(onnx.TensorProto(data_type=number, dims=shape, raw_data=data))
