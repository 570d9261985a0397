"""The one record of known faults: the shipped conformance runs, and the faults that were read from source."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

from opgap.audit.faults.outcomes import Outcome
from opgap.registry.model import major_and_minor

RUNS_FOLDER = "runs"
PLUGIN = "plugin-"
"""A plugin has version numbers of its own, so its releases are written as `plugin-0.4.0`."""
CASES_VERSION = 4
"""This is raised whenever the default sweeps or edge cases grow, so that an earlier run is known to lack some."""
_PACKAGE = files("opgap.audit.faults")


class CaseId(NamedTuple):
    """A conformance case, as far as its name tells it from others."""

    op: str
    version: int
    name: str
    types: tuple[tuple[str, str], ...]
    """Each type constraint of the schema, with the node's type."""

    @property
    def family(self) -> str:
        """The name without its version and types."""
        return re.split(r"-v\d", self.name)[0]

    @property
    def is_sweep(self) -> bool:
        """A sweep draws other data for each version and seed."""
        return self.name.startswith("sweep_")


@dataclass(frozen=True)
class Fault:
    """A valid node that a kernel claims and does not get right."""

    case: CaseId
    node: str
    """The node's inputs and attributes, in words."""
    outcome: Outcome
    detail: str
    """The first wrong value, or the error message."""
    on_cpu: Outcome | None
    """What the CPU provider of the same build does with the node, if that is known."""
    always: bool
    """The kernel got no case of this version and these types right."""
    origin: str
    """Where the fault was seen, such as `onnxruntime 1.32.0`."""
    release: str | None = None
    """The triggers of this release say which nodes meet the fault. Without one, every node of its types does."""


@dataclass(frozen=True)
class Run:
    """What one conformance run shows of one provider's kernels."""

    provider: str
    release: str | None
    tried: Mapping[str, tuple[int, ...]]
    """The schema versions at which a kernel ran, by operator."""
    faults: tuple[Fault, ...]
    passed: tuple[CaseId, ...] = ()
    """A shipped run leaves these out, because only the user's own run can clear a fault."""
    hardware: str = ""
    totals: Mapping[str, int] = field(default_factory=dict)
    """The number of cases of each status."""
    cases_version: int = CASES_VERSION

    def faults_of(self, op: str) -> Sequence[Fault]:
        return self._by_op.get(op, ())

    @cached_property
    def _by_op(self) -> Mapping[str, Sequence[Fault]]:
        found: dict[str, list[Fault]] = {}
        for fault in self.faults:
            found.setdefault(fault.case.op, []).append(fault)
        return found


def release_key(release: str) -> tuple[bool, int, int, bool]:
    """A checkout sorts just before its release, and plugins after wheels. Patch releases count as one."""
    return release.startswith(PLUGIN), *major_and_minor(release.removeprefix(PLUGIN)), not release.endswith(".dev")


def plugin_release(version: str) -> str | None:
    """A plugin may give any text as its version. Only three numbers are taken for a release."""
    return PLUGIN + version if re.fullmatch(r"\d{1,9}\.\d{1,9}\.\d{1,9}", version) else None


def _provider_and_release(file_name: str) -> tuple[str, str]:
    provider, release = re.split(rf"-(?=(?:{PLUGIN})?\d+\.)", file_name.removesuffix(".json"), maxsplit=1)
    return provider, release


@cache
def recorded() -> Mapping[str, tuple[str, ...]]:
    """The releases that have a shipped run, oldest first, by provider."""
    names = [_provider_and_release(file.name) for file in (_PACKAGE / RUNS_FOLDER).iterdir()]
    return {
        provider: tuple(sorted((release for one, release in names if one == provider), key=release_key))
        for provider in sorted({provider for provider, _ in names})
    }


@cache
def shipped_run(provider: str, release: str) -> Run:
    name = f"{provider}-{release}.json"
    return read_run(name, (_PACKAGE / RUNS_FOLDER / name).read_bytes())


@cache
def with_own_cases_only(provider: str, release: str) -> Run:
    """The run without ONNX's node cases, which every run has tried."""
    run = shipped_run(provider, release)
    return replace(run, faults=tuple(fault for fault in run.faults if not fault.case.name.startswith("test_")))


def read_run(file_name: str, data: bytes) -> Run:
    provider, release = _provider_and_release(file_name)
    origin = f"the plugin {release.removeprefix(PLUGIN)}" if release.startswith(PLUGIN) else f"onnxruntime {release}"
    stored = json.loads(data)
    tried = {op: tuple(versions) for op, versions in stored["tried"].items()}
    faults = tuple(fault for item in stored["faults"] for fault in _faults(item, origin, release))
    return Run(provider, release, tried, faults, (), stored["hardware"], stored["totals"], stored["cases_version"])


@cache
def labelled() -> Mapping[str, tuple[Fault, ...]]:
    """The model-labelled faults by provider. They apply to every release, until a run of the user's clears them."""
    tables = tomllib.loads((_PACKAGE / "labelled.toml").read_text("utf-8"))
    return {
        provider: tuple(
            fault for item in items for fault in _faults(item, f"{item['file']} (model-labelled)", item.get("release"))
        )
        for provider, items in tables.items()
    }


def _faults(item: Mapping[str, Any], origin: str, release: str | None = None) -> Iterator[Fault]:
    """An item holds the cases that differ only in their version."""
    types = tuple(item.get("types", {}).items())
    outcome, on_cpu = Outcome(item["outcome"]), Outcome(item["on_cpu"]) if item.get("on_cpu") else None
    for version, name in item["cases"].items():
        case = CaseId(item["op"], int(version), name, types)
        yield Fault(case, item["node"], outcome, item["detail"], on_cpu, item.get("always", False), origin, release)


def document(run: Run) -> dict[str, object]:
    """The form that `read_run` reads."""
    cases: dict[str, dict[int, str]] = {}
    for fault in run.faults:
        shared = {"op": fault.case.op, "types": dict(fault.case.types)}
        shared |= {name: getattr(fault, name) for name in ("node", "outcome", "detail", "on_cpu", "always")}
        cases.setdefault(json.dumps(shared), {})[fault.case.version] = fault.case.name
    faults = [json.loads(shared) | {"cases": names} for shared, names in cases.items()]
    head = {"hardware": run.hardware, "cases_version": run.cases_version, "totals": run.totals}
    return head | {"tried": run.tried, "faults": faults}
