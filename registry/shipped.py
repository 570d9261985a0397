"""The releases that ship with opgap, one for each minor version.

The newest is a whole snapshot. Each earlier one is a file in `releases/`, which has its differences from the next.
"""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from importlib.resources import files

from opgap import stored
from opgap.registry import snapshot
from opgap.registry.model import CpuMemory, Registration, Registry, element_name, major_and_minor

FOLDER = "releases"

_EARLIER = files("opgap.registry") / FOLDER
_NAME = re.compile(r"(\d{1,9}\.\d{1,9})(\.\d{1,9})?", re.ASCII)
_MEMORY = "cpu-memory"


def minor(release: str) -> str:
    return ".".join(release.split(".")[:2])


@cache
def releases() -> tuple[str, ...]:
    """The patch release that was recorded of each minor version, oldest first."""
    earlier = (file.name.removesuffix(".json") for file in _EARLIER.iterdir() if file.name.endswith(".json"))
    return *sorted(earlier, key=major_and_minor), snapshot.shipped_releases()[-1]


def release_for(name: str) -> str | None:
    """The recorded release that stands for a name such as `1.24` or `1.24.3`."""
    found = _NAME.fullmatch(name)
    return next((release for release in releases() if found and minor(release) == found[1]), None)


@cache
def read(release: str) -> Registry:
    """`release` is one of `releases()`."""
    if release == releases()[-1]:
        return snapshot.read_shipped(release)
    later = read(releases()[releases().index(release) + 1])
    differences = json.loads((_EARLIER / f"{release}.json").read_bytes())
    lacked = set(map(_parse, differences["lacks"]))
    kernels = [*(kernel for kernel in later.kernels if kernel not in lacked), *map(_parse, differences["has"])]
    source = f"onnxruntime {release}"
    return replace(later, source=source, release=release, opsets=differences["opsets"], kernels=in_order(kernels))


def in_order(kernels: Iterable[Registration]) -> tuple[Registration, ...]:
    return tuple(sorted(kernels, key=lambda kernel: (kernel.provider, kernel.domain, kernel.op, kernel.since)))


def differences(registry: Registry, later: Registry) -> str:
    """The file from which `read` gets `registry` back, given the next release."""
    own, others = (set(map(_spell, one.kernels)) for one in (registry, later))
    document = {"opsets": dict(registry.opsets), "lacks": sorted(others - own), "has": sorted(own - others)}
    return stored.one_item_a_line({"against": later.release, **document}, "lacks", "has")


def _spell(kernel: Registration) -> str:
    """Gives a line such as `cuda ai.onnx Tile 6-12; T=double|float; T1=int64; cpu-memory=1/`."""
    fields = [f"{kernel.provider} {kernel.domain} {kernel.op} {kernel.versions}"]
    fields += [f"{name}={_joined(map(_short, types))}" for name, types in sorted(kernel.types.items())]
    if memory := kernel.cpu_memory:
        fields.append(f"{_MEMORY}={_joined(map(str, memory.inputs))}/{_joined(map(str, memory.outputs))}")
    return "; ".join(fields)


def _parse(line: str) -> Registration:
    head, *fields = line.split("; ")
    provider, domain, op, versions = head.split()
    since, _, until = versions.removesuffix("+").partition("-")
    listed = dict(field.split("=") for field in fields)
    sides = listed.pop(_MEMORY).split("/") if _MEMORY in listed else None
    return Registration(
        provider,
        domain,
        op,
        int(since),
        None if versions.endswith("+") else int(until or since),
        {name: frozenset(map(_long, _split(types))) for name, types in listed.items()},
        cpu_memory=CpuMemory(*(frozenset(map(int, _split(side))) for side in sides)) if sides else None,
    )


def _short(name: str) -> str:
    return element_name(name) if name.startswith("tensor(") else name


def _long(name: str) -> str:
    return name if "(" in name else f"tensor({name})"


def _joined(words: Iterable[str]) -> str:
    return "|".join(sorted(words))


def _split(joined: str) -> Collection[str]:
    return joined.split("|") if joined else ()
