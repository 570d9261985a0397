"""The JSON formats that opgap writes. Each has its own version, so that one can change without the others."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from opgap.errors import OpgapError

T = TypeVar("T")


@dataclass(frozen=True)
class Format:
    description: str
    """An error says that a file is not this."""
    version: int

    def document(self, fields: Mapping[str, object]) -> dict[str, object]:
        return {"format_version": self.version, **fields}

    def read(self, name: str, data: bytes, shape: type[T]) -> T:
        """Validates a file against a dataclass or a TypedDict. Fields that a later release added are ignored."""
        # Importing pydantic takes a tenth of a second, and most commands read no stored file.
        from pydantic import TypeAdapter, ValidationError

        try:
            document = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self.error(name, f"it is not valid JSON ({error})") from error
        version = document.get("format_version") if isinstance(document, dict) else None
        if not isinstance(version, int | float):
            raise self.error(name, 'it needs the number "format_version"')
        if version != self.version:
            raise OpgapError(f"{name} has format version {version!r}, and this opgap reads {self.version}; upgrade it")
        try:
            return TypeAdapter(shape).validate_python(document)
        except ValidationError as error:
            first = error.errors()[0]
            raise self.error(name, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error

    def error(self, name: str, problem: str) -> OpgapError:
        return OpgapError(f"{name} is not {self.description}: {problem}")


SNAPSHOT = Format("a snapshot", 1)
AUDIT = Format("the JSON of an audit", 1)
LINT = Format("the JSON of a lint", 1)
DIFF = Format("the JSON of a diff", 1)
MODELS = Format("the JSON of `opgap model`", 1)
ADAPTATION = Format("the JSON of `opgap adapt`", 1)
RUN = Format("the JSON of `opgap run`", 1)
CONFORMANCE = Format("a report of `opgap conform`", 1)
BENCHMARK = Format("a report of opgap bench", 1)


def one_item_a_line(document: Mapping[str, Any], *keys: str) -> str:
    """JSON for a file that ships with opgap. Each item of the lists `keys` has a line, so that a change is readable."""
    text = json.dumps({name: value for name, value in document.items() if name not in keys})[:-1]
    for key in (key for key in keys if key in document):
        lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in document[key])
        text += f', "{key}": [\n{lines}\n]'
    return text + "}\n"
