"""The schemas that ONNX Runtime has: onnx's, and those recorded from a wheel, such as the contrib operators'."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from opgap.errors import choose
from opgap.registry import schemas
from opgap.registry.ceiling import Ceiling
from opgap.registry.model import NHWC, ONNX, ONNX_ML
from opgap.registry.schemas import Parameter, Schema

FILE = "runtime_schemas.json"

_HAVE_BODIES = {"FastGelu", "Gelu", "LayerNormalization", "QuickGelu"}
"""Operators to which the runtime gives a function body. A wheel does not tell."""
_CONTRIB_DOMAINS = (ONNX, "com.microsoft")
"""The runtime's other domains hold what only its optimizers make. A bare name is looked for in this order."""
_COPIES = ("MemcpyFromHost", "MemcpyToHost")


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


@cache
def contrib_operators() -> tuple[tuple[str, str], ...]:
    """The domain and name of each operator that the runtime adds to ONNX's.

    It put a few in ai.onnx. Those start at version 1, unlike a standard one that is newer than the installed onnx.
    """
    return tuple(
        (domain, op)
        for (domain, op), recorded in _recorded().items()
        if domain in _CONTRIB_DOMAINS
        and op not in _COPIES
        and not schemas.history(domain, op)
        and (domain != ONNX or recorded[0].version == 1)
    )


def is_contrib(domain: str, op: str) -> bool:
    return not schemas.history(domain, op) and (domain, op) in contrib_operators()


def find_operator(name: str) -> tuple[str, str]:
    """The domain and name of a standard or a contrib operator, as in `Gelu` or `com.microsoft.Gelu`.

    A bare name means the standard operator, if there is one.
    """
    operators = [*schemas.operators(), *contrib_operators()]
    qualified = re.sub(":+", ".", name)
    if "." in qualified:
        by_name = {f"{domain}.{op}": (domain, op) for domain, op in operators}
    else:
        by_name = {op: (domain, op) for domain, op in reversed(operators)}
    return by_name[choose("operator", qualified, by_name)]


def audited_history(ceiling: Ceiling, domain: str, op: str) -> list[Schema]:
    """The versions of a standard or a contrib operator that count under a ceiling."""
    if not is_contrib(domain, op):
        return ceiling.history(domain, op)
    return [schema for schema in history(domain, op) if schema.version <= ceiling.opsets.get(domain, schema.version)]


def short_name(domain: str, op: str) -> str:
    """The name under which `find_operator` finds an operator. Only a contrib operator's domain is spelled out."""
    return op if domain in (ONNX, ONNX_ML) else f"{domain}.{op}"
