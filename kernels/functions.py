"""Reads the elementwise operators that are one device function each. docs/own-kernel.md describes their files.

The same text is compiled by CuPy and shipped in a patch, so it includes nothing.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from opgap.errors import OpgapError
from opgap.registry import dtypes, schemas
from opgap.registry.model import ONNX
from opgap.registry.schemas import Schema
from opgap.tree import read_file

SHIPPED = Path(__file__).parent / "ops" / "elementwise" / "functions"
SUFFIX = ".cuh"

TYPES = frozenset(one.tensor for one in dtypes.STANDARD)
NEWEST_VERSION = re.compile(r"up to schema version ([0-9]{1,4})\b(?:, without ((?:[a-z]+[0-9]* ?)+)(?=\.))?")
"""This comment registers a function. It may list types that the schema allows and the function does not take."""
_IGNORED = {"consumed_inputs"}
"""The oldest schema versions have this hint, which changes no result."""
_MAX_ATTRIBUTES = 8
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True)
class DeviceFunction:
    op: str
    source: str
    """The text has Unix line ends."""
    file: Path
    members: tuple[tuple[str, str], ...]
    """Each attribute has a name and a type, `float` or `int`. They are in the order of the struct."""
    versions: tuple[Schema, ...]
    """It serves these schema versions, oldest first."""
    types: frozenset[str]
    """It takes these types, as far as a version allows them."""

    @property
    def is_shipped(self) -> bool:
        """Any other function is a user's, even if opgap has one for the same operator."""
        return self.file.parent == SHIPPED

    @property
    def struct(self) -> str:
        return f"{self.op}Function"

    @property
    def arity(self) -> int:
        return len(self.versions[-1].inputs)

    @property
    def has_coarse(self) -> bool:
        """This is true if it has a quicker form for float16 and bfloat16."""
        return bool(re.search(r"\bCoarse\s*\(", _COMMENT.sub("", self.source)))


def attributes_of(schema: Schema) -> dict[str, str]:
    return {name: one.type for name, one in schema.attributes.items() if name not in _IGNORED}


def obstacle(schema: Schema) -> str | None:
    """Say why no device function can be this version's kernel, or return None if one can."""
    parameters, attributes = (*schema.inputs, *schema.outputs), attributes_of(schema)
    if schema.domain != ONNX or schema.deprecated:
        return f"it is {'deprecated' if schema.deprecated else 'not of the domain ai.onnx'}"
    if len(schema.outputs) != 1 or len(schema.inputs) not in (1, 2) or any(p.option != "single" for p in parameters):
        return "it does not have one output and one or two inputs, all of them required"
    if len({p.type for p in parameters}) > 1 or not TYPES & schema.constraints.get(parameters[0].type, frozenset()):
        return "its inputs and its output are not numbers of one type"
    if unfit := [name for name, kind in attributes.items() if kind not in ("float", "int")]:
        return f"its attribute `{unfit[0]}` is not one number"
    if unfit := [n for n in attributes if schema.attributes[n].default is None and not schema.attributes[n].required]:
        return f"its attribute `{unfit[0]}` has no default"
    return f"it has more than {_MAX_ATTRIBUTES} attributes" if len(attributes) > _MAX_ATTRIBUTES else None


def are_alike(served: Schema, other: Schema) -> bool:
    """Say whether a device function for one version also fits another."""
    has_same_form = attributes_of(other) == attributes_of(served) and len(other.inputs) == len(served.inputs)
    return has_same_form and not obstacle(other)


def history_of(file: Path) -> tuple[Schema, ...]:
    """Return the schema versions of the operator that a file is named after."""
    try:
        return schemas.history(*schemas.find_operator(file.stem))
    except OpgapError as error:
        raise OpgapError(f"{file} must be named after its operator: {error}") from error


def read(file: Path) -> DeviceFunction:
    history_of(file)  # A wrong name is reported before a missing file.
    return parse(file, read_file(file))


def parse(file: Path, data: bytes) -> DeviceFunction:
    history = history_of(file)
    op = history[0].op
    try:
        source = data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise OpgapError(f"{file} is not UTF-8 text") from error
    stated = NEWEST_VERSION.search(source)
    known = [schema for schema in history if stated and schema.version <= int(stated[1])]
    if not stated or not known:
        raise OpgapError(f"{file} needs a comment such as `// {op}, up to schema version {history[-1].version}.`")
    if why := obstacle(known[-1]):
        raise OpgapError(f"{file}: {op}-{known[-1].version} cannot be a device function, as {why}")
    members, wanted = _members(source, op, file), attributes_of(known[-1])
    if dict(members) != wanted:
        listed = " ".join(f"`{kind} {name};`" for name, kind in wanted.items())
        raise OpgapError(f"{file}: the data members must be the operator's attributes, which are: {listed or 'none'}")
    alike = (schema for schema in known if are_alike(known[-1], schema))
    left_out = {one.tensor for one in dtypes.STANDARD if one.name in (stated[2] or "").split()}
    return DeviceFunction(op, source, file, members, tuple(alike), TYPES - left_out)


def _members(source: str, op: str, file: Path) -> tuple[tuple[str, str], ...]:
    code = _COMMENT.sub("", source)
    if re.search(r"^\s*#\s*include\b", code, re.MULTILINE):
        raise OpgapError(f"{file} must include nothing, as its text goes into ONNX Runtime as it is")
    start = re.search(rf"\bstruct\s+{op}Function\s*\{{", code)
    if not start:
        raise OpgapError(f"{file} must define `struct {op}Function`")
    depth, own = 1, []
    for part in re.split(r"([{}])", code[start.end() :]):
        depth += (part == "{") - (part == "}")
        if not depth:
            break
        own.append(";" if part == "}" else part if depth == 1 else "")
    statements = (re.fullmatch(r"\s*(?!static\b|using\b)(\w+)\s+([^()]+)", one) for one in "".join(own).split(";"))
    return tuple((name.partition("=")[0].strip(), m[1]) for m in statements if m for name in m[2].split(","))


def files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise OpgapError(f"{folder} is not a folder of kernels")
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == SUFFIX and not path.name.startswith("."))
