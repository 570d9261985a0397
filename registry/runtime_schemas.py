"""The schemas that ONNX Runtime has: onnx's, and those recorded from a wheel, such as the contrib operators'."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from opgap.registry import schemas
from opgap.registry.model import NHWC, ONNX
from opgap.registry.schemas import Parameter, Schema

FILE = "runtime_schemas.json"

_HAVE_BODIES = {"FastGelu", "Gelu", "LayerNormalization", "QuickGelu"}
"""Operators to which the runtime gives a function body. A wheel does not tell."""


@cache
def _document() -> Any:
    return json.loads(files("opgap.registry").joinpath(FILE).read_bytes())


def release() -> str:
    """The source that the schemas were recorded from. Another's contrib operators may take other arguments."""
    return str(_document()["source"])


@cache
def _recorded() -> dict[tuple[str, str], list[Schema]]:
    grouped = defaultdict(list)
    for item in _document()["schemas"]:
        grouped[item["domain"], item["op"]].append(_schema(item))
    return dict(grouped)


def _schema(item: Any) -> Schema:
    inputs, outputs = (
        tuple(Parameter(name, kind, option, "", homogeneous) for name, kind, option, homogeneous in item[side])
        for side in ("inputs", "outputs")
    )
    constraints = {name: frozenset(types) for name, types in item["types"].items()}
    # A standard operator that the installed onnx is too old for may well have a body.
    body = item["op"] in _HAVE_BODIES or (item["domain"] == ONNX and item["version"] > schemas.newest_opsets()[ONNX])
    return Schema(
        item["domain"], item["op"], item["version"], inputs, outputs, {}, constraints, "", item["deprecated"], body
    )


@cache
def history(domain: str, op: str) -> tuple[Schema, ...]:
    """Every version of an operator, oldest first. A recorded one has its arguments and types, and no attributes."""
    found = {schema.version: schema for schema in (() if domain == NHWC else schemas.history(domain, op))}
    for schema in _recorded().get((domain, op), []):
        if own := found.get(schema.version):
            # The runtime patches onnx to keep GroupNormalization-18.
            found[schema.version] = replace(own, deprecated=schema.deprecated)
        else:
            before = [one for one in found.values() if one.version < schema.version]
            found[schema.version] = replace(
                schema, has_function=schema.has_function or any(one.has_function for one in before)
            )
    return tuple(found[version] for version in sorted(found))


@cache
def newest_opsets() -> dict[str, int]:
    """The newest opset of each domain that `history` knows."""
    newest = schemas.newest_opsets()
    for (domain, _), recorded in _recorded().items():
        newest[domain] = max(newest.get(domain, 0), *(schema.version for schema in recorded))
    return newest | {NHWC: newest[ONNX]}
