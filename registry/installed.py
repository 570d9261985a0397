"""Reads the kernels of the importable onnxruntime."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from opgap.children import Child, python_environment
from opgap.errors import OpgapError
from opgap.registry import ceiling
from opgap.registry.model import (
    INT_MAX,
    ONNX,
    ONNX_ML,
    Registration,
    Registry,
    Unresolved,
    provider_name,
    select_providers,
    type_name,
    wheel_release,
)

_TIMEOUT_SECONDS = 120


def read(wanted: Sequence[str] | None, python: Path | None = None) -> Registry:
    """A provider that cannot be read is an error if it is `wanted` by name, and is reported as unresolved if not."""
    if python is None and not find_spec("onnxruntime"):
        raise OpgapError("onnxruntime is not installed; install it, or name another source")
    wheel = _ask(python, "cannot import onnxruntime")
    source = f"onnxruntime {wheel['version']}"
    # Azure is in every wheel, and has no kernels.
    long_names = {provider_name(name): name for name in wheel["providers"] if name != "AzureExecutionProvider"}
    providers, kernels, unresolved = [], [], []
    for name in select_providers(list(long_names), wanted, f"the installed {source}"):
        try:
            found = _ask(python, f"cannot read the {name} kernels of {source}", long_names[name])
        except OpgapError as error:
            if wanted is not None:
                raise
            unresolved.append(Unresolved(name, str(error)))
            continue
        providers.append(name)
        kernels += [registration(name, item) for item in found]
        if not found:
            unresolved.append(Unresolved(name, f"{source} lists no kernels of {name}, which may still take nodes"))
    opsets, note = ceiling.from_kernels(kernels)
    stated = {domain or ONNX: version for domain, version in wheel["opsets"].items() if domain in ("", ONNX_ML)}
    notes, release = () if stated else (note,), wheel_release(source)
    return Registry(
        source, tuple(providers), tuple(kernels), opsets | stated, tuple(unresolved), notes, release=release
    )


def registration(provider: str, item: dict[str, Any]) -> Registration:
    since, until = item["versions"]
    types = {name: frozenset(map(type_name, listed)) for name, listed in item["types"].items()}
    return Registration(provider, item["domain"] or ONNX, item["op"], since, None if until == INT_MAX else until, types)


def _ask(python: Path | None, failure: str, *arguments: str) -> Any:
    return run_probe("wheel_probe.py", python, failure, *arguments)


def run_probe(
    script: str, python: Path | None, failure: str, *arguments: str, variables: Mapping[str, str] | None = None
) -> Any:
    """Runs a script of this folder with more environment `variables`, and returns its answer.

    An error's message starts with `failure`.
    """
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        # As a script, it keeps the current folder off the import path: a checkout has an `onnxruntime` package.
        command = [python or sys.executable, Path(__file__).with_name(script), answer, *arguments]
        null, environment = subprocess.DEVNULL, {**python_environment(python), **(variables or {})}
        try:
            with Child(command, stdin=null, stdout=null, stderr=subprocess.PIPE, env=environment) as probe:
                _, messages = probe.communicate(timeout=_TIMEOUT_SECONDS)
        except OSError as error:
            raise OpgapError(f"cannot run {command[0]}: {error.strerror}") from error
        except subprocess.TimeoutExpired as error:
            raise OpgapError(f"{failure}: it gave no answer in {_TIMEOUT_SECONDS} s") from error
        if answer.exists():
            return json.loads(answer.read_bytes())
    cause = messages.decode(errors="replace").strip().splitlines()[-1:] if probe.returncode == 1 else []
    raise OpgapError(f"{failure}: {cause[0] if cause else f'it crashed with status {probe.returncode}'}")
