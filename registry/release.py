"""Records what opgap ships about a release. docs/sources.md has the steps."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from opgap import outputs, stored
from opgap.registry import gpu_wheel, plugins, runtime_schemas, schemas, shipped, snapshot, sources
from opgap.registry.model import ONNX, Registry, major_and_minor


def _wheel_schemas() -> Iterator[dict[str, Any]]:
    """The schemas of the importable onnxruntime that the installed onnx lacks or disagrees with."""
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    def parameters(listed: Any) -> list[object]:
        return [[one.name, one.typeStr, one.option.name.lower(), one.isHomogeneous] for one in listed]

    for schema in sorted(state.get_all_operator_schema(), key=lambda one: (one.domain, one.name, one.since_version)):
        domain = schema.domain or ONNX
        known = {(one.domain, one.version, one.deprecated) for one in schemas.history(domain, schema.name)}
        if (domain, schema.since_version, schema.deprecated) not in known:
            yield {
                "domain": domain,
                "op": schema.name,
                "version": schema.since_version,
                "deprecated": schema.deprecated,
                "inputs": parameters(schema.inputs),
                "outputs": parameters(schema.outputs),
                "types": {one.type_param_str: sorted(one.allowed_type_strs) for one in schema.type_constraints},
            }


def record_schemas(folder: Path) -> None:
    """Write into `folder` the importable onnxruntime's own schemas."""
    import onnxruntime

    document = {"source": f"onnxruntime {onnxruntime.__version__}", "schemas": list(_wheel_schemas())}
    outputs.write(folder / runtime_schemas.FILE, stored.one_item_a_line(document, "schemas").encode())


def record_releases(new: Iterable[Registry], folder: Path) -> None:
    """Write into `folder` the shipped releases and these. A new one takes the place of any other of its minor."""
    known = (*map(shipped.read, shipped.releases()), *new)
    by_minor = {shipped.minor(str(one.release)): replace(one, kernels=shipped.in_order(one.kernels)) for one in known}
    ordered = [by_minor[minor] for minor in sorted(by_minor, key=major_and_minor)]
    whole = stored.one_item_a_line(snapshot.document(ordered[-1]), "kernels")
    texts = {folder / "snapshots" / f"{ordered[-1].release}.json": whole}
    for one, later in pairwise(ordered):
        texts[folder / shipped.FOLDER / f"{one.release}.json"] = shipped.differences(one, later)
    for file, text in texts.items():
        outputs.write(file, text.encode())
    for file in {*folder.glob("snapshots/*.json"), *folder.glob(f"{shipped.FOLDER}/*.json")} - texts.keys():
        file.unlink()


def record_plugin(provider: str, folder: Path) -> None:
    """Write into `folder` the snapshot of an installed plugin wheel, in place of any earlier one."""
    registry = sources.read("installed", [provider])
    text = stored.one_item_a_line(snapshot.document(registry), "options", "inactive", "kernels")
    outputs.write(Path(folder, "snapshots", plugins.SHIPPED_FOLDER, f"{provider}.json"), text.encode())


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="+", help="an onnxruntime-gpu wheel's file, `schemas`, or a plugin's provider")
    parser.add_argument("folder", type=Path, help="opgap's registry folder")
    parser.add_argument("--python", type=Path, help="the interpreter for the wheels, if this one does not fit them")
    arguments = parser.parse_args()
    if wheels := [Path(one) for one in arguments.what if one.endswith(".whl")]:
        record_releases([gpu_wheel.read(wheel, arguments.python) for wheel in wheels], arguments.folder)
    for one in arguments.what:
        if one == "schemas":
            record_schemas(arguments.folder)
        elif not one.endswith(".whl"):
            record_plugin(one, arguments.folder)


if __name__ == "__main__":
    _main()
