"""A runner is opgap or one of its peers. A peer's library is imported only when it starts."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial

from opgap.bench.results import OPGAP
from opgap.bench.runners import ort, own, plain, pytorch
from opgap.bench.runners.runner import Runner
from opgap.errors import OpgapError, choose

# PyTorch starts first: ONNX Runtime then finds the CUDA libraries that it has loaded.
_RUNNERS: dict[str, tuple[str, Callable[[ExitStack], Runner]]] = {
    OPGAP: ("opgap", own.start),
    "compile": ("torch.compile", partial(pytorch.start, compiled=True)),
    "torch": ("PyTorch", partial(pytorch.start, compiled=False)),
    "ort": ("ONNX Runtime", ort.start),
    "cupy": ("CuPy", plain.start),
}
_PEERS = [name for name in _RUNNERS if name != OPGAP]


def label(name: str) -> str:
    return _RUNNERS[name][0]


def named(peers: Iterable[str] | None) -> list[str]:
    """Returns opgap and the given peers, or all peers for None. The name "none" stands for no peer."""
    chosen = _PEERS if peers is None else [choose("peer", peer, [*_PEERS, "none"]) for peer in peers]
    return [name for name in _RUNNERS if name == OPGAP or name in chosen]


def start(names: Iterable[str], stack: ExitStack, *, required: bool) -> tuple[dict[str, Runner], dict[str, str]]:
    """Starts runners on CuPy's current stream until `stack` closes. Returns them, and why the others failed."""
    present, absent = {}, {}
    for name in names:
        try:
            present[name] = _RUNNERS[name][1](stack)
        except (ImportError, OSError, OpgapError) as error:
            absent[name] = " ".join(str(error).split())
            if required:
                raise OpgapError(f"the peer {name} cannot run: {absent[name]}") from error
    return present, absent
