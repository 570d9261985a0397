"""Renders reports as self-contained HTML. A page loads nothing, and whatever came from outside stays text."""

import re
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from opgap.page import Heading, Page, count, printable


def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("opgap.templates", "html"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    made.filters |= {
        "code_spans": re.compile(r"`([^`]+)`").split,
        "address": lambda url: quote(url, safe=":/#%"),
        "counted": count,
        "kind": lambda block: type(block).__name__,
    }
    return made


def render(page: Page, title: str) -> str:
    """Each heading starts a section, which the page's search hides when none of its lines match."""
    sections: list[list[object]] = []
    for block in page:
        if not sections or isinstance(block, Heading):
            sections.append([])
        sections[-1].append(block)
    # A terminal shows its last line best, so a report may end with its summary. A page starts with that.
    if page and isinstance(page[-1], Heading):
        sections.insert(0, sections.pop())
    return environment().get_template("report.html.j2").render(title=title, sections=sections)


def _printable(value: object) -> object:
    """Escaping leaves control characters alone. Markup comes from the templates, and keeps its lines."""
    return value if isinstance(value, Markup) else printable(str(value))
