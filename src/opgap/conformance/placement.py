"""Where ONNX Runtime puts the nodes of a model."""

import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import onnx.parser

from opgap.conformance.isolation import child
from opgap.conformance.isolation.process import Process
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError

PROVIDERS = {"ort-cuda": child.CUDA, "ort-cpu": child.CPU}

_LOAD_SECONDS = 600
_CANARY = '<ir_version: 7, opset_import: ["": 13]> canary (float[1] x) => (float[1] y) { y = Neg(x) }'


class Placed(NamedTuple):
    name: str
    op: str
    domain: str
    provider: str


def observe(model: bytes, *, target: str = "ort-cuda", python: Path | None = None) -> tuple[Placed, ...]:
    """Load a model with graph optimization off, and list its nodes, those of subgraphs too. Nothing of it runs."""
    with closing(start(PROVIDERS[target], python)) as process:
        reply = process.ask({"model": model}, _LOAD_SECONDS)
    if "error" in reply:
        raise OpgapError(f"{process.name} does not load the model: {gist(reply['error'])}")
    if reply["nodes"] is None:
        raise OpgapError(f"{process.name} cannot tell where it puts nodes; use a newer one")
    return tuple(Placed(*node) for node in reply["nodes"])


def start(provider: str, python: Path | None) -> Process:
    """A process in which ONNX Runtime has run a node on this provider."""
    process = Process(provider, python)
    if trouble := ailment(process):
        trouble = f"{trouble} ({gist(words)})" if (words := process.last_words()) else trouble
        process.close()
        raise UnavailableError(trouble)
    return process


def ailment(process: Process) -> str | None:
    """Why the runtime cannot run the simplest node. After some CUDA errors it never can again."""
    model = onnx.parser.parse_model(_CANARY).SerializeToString()
    request = {"model": model, "names": [""], "feeds": {"x": ("float32", (1,), [1])}, "plain": False}
    reply = process.ask(request, _LOAD_SECONDS)
    return None if "outputs" in reply else gist(reply.get("error", "a node of Neg ran elsewhere"))


def gist(message: str) -> str:
    """A runtime's error without its codes, source paths and C++ signatures."""
    message = re.sub(r"\x1b\[[0-9;]*m|^.*Status Message: |\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(r"\S+\.(?:cc|h|cu):\d+ (?:[^\n]*?\w\([^\n]*?\)(?: const)?(?: \[with [^\n]*?\])? )?", "", message)
    return " ".join(message.split())[:400]
