"""What all of opgap's JSON documents share."""

import json
from collections.abc import Mapping
from typing import Any

from opgap.errors import OpgapError

FORMAT_VERSION = 1


def parse_document(name: str, data: bytes, kind: str, key: str) -> dict[str, Any]:
    """A stored document that has the list `key`. `kind` says in an error what the file should have been."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise OpgapError(f"{name} is not {kind}: it is not valid JSON ({error})") from error
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int | float) or not isinstance(document.get(key), list):
        raise OpgapError(f'{name} is not {kind}: it needs the number "format_version" and the list "{key}"')
    if version != FORMAT_VERSION:
        raise OpgapError(f"{name} has format version {version!r}, and this opgap reads {FORMAT_VERSION}; upgrade it")
    return dict(document)


def one_item_a_line(document: Mapping[str, Any], key: str) -> str:
    """JSON for a file that ships with opgap. Each item of the list `key` has a line, so that a change is readable."""
    head = json.dumps({name: value for name, value in document.items() if name != key})[:-1]
    lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in document[key])
    return f'{head}, "{key}": [\n{lines}\n]}}\n'
