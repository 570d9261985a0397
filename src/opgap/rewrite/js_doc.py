"""Edits js/web/docs/webgpu-operators.md into what ONNX Runtime's generate-webgpu-operator-md.ts would print.

That script does not preprocess. It searches the text of two files for some forms of declaration, and so does this.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from opgap.edits import Edit, next_line_start
from opgap.registry.checkout.conventions import CONTRIB_FOLDER, DOMAINS, PROVIDERS_FOLDER, form
from opgap.registry.model import range_name
from opgap.templates import Templates
from opgap.tree import Tree

PROVIDER = "js"
DOC_FILE = "js/web/docs/webgpu-operators.md"
_SOURCES = (f"{PROVIDERS_FOLDER}/js/js_execution_provider.cc", f"{CONTRIB_FOLDER}/js/js_contrib_kernels.cc")
_MACRO_KINDS = ("VERSIONED_", "", "VERSIONED_TYPED_", "TYPED_", "TWO_TYPED_")
"""This is the script's order, which decides between ranges that start at one version."""
_ROW = re.compile(r"^\| (\w+) \| ([^|\n]*\)) \| ([^\r\n]*) \|(?=\r?$)", re.MULTILINE)


def row_edits(before: Tree, after: Tree, ops: Iterable[str], templates: Templates) -> Iterator[Edit]:
    """Write the rows of `ops` again, and keep the comments that they have."""
    text = before.read(DOC_FILE) or ""
    rows = {row[1]: row for row in _ROW.finditer(text)}
    old, new = _declared(before), _declared(after)
    for op in sorted(ops) if rows else ():
        row, ranges = rows.get(op), new[op]
        if row and not all(map(before.has, _SOURCES)):
            # The ranges that the absent file declares are known only from the row.
            ranges += [one for one in _ranges_in(row[2]) if one not in old[op]]
        domains = defaultdict(list)
        for domain, versions in sorted(dict.fromkeys(ranges), key=lambda one: (one[0], _since(one[1]))):
            domains[domain].append(versions)
        line = templates.render("js_doc_row.j2", op=op, domains=list(domains.items()), comment=row[3] if row else "")
        if row and domains:
            yield Edit(DOC_FILE, row.start(), row.end(), line)
        elif row:
            yield Edit(DOC_FILE, row.start(), next_line_start(text, row.end()), "")
        elif domains and (later := next((one for name, one in rows.items() if name > op), None)):
            yield Edit(DOC_FILE, later.start(), later.start(), f"{line}\n")
        elif domains:
            end = max(one.end() for one in rows.values())
            yield Edit(DOC_FILE, end, end, f"\n{line}")


def _declared(tree: Tree) -> dict[str, list[tuple[str, str]]]:
    """Return each operator's domains and ranges, in the order in which the script meets them."""
    text = "".join(tree.read(path) or "" for path in _SOURCES)
    found = defaultdict(list)
    for kind in _MACRO_KINDS:
        macro = form(f"ONNX_OPERATOR_{kind}KERNEL_CLASS_NAME")
        assert macro
        arguments = ",".join(r"\s*(\d+)" if one in ("since", "until") else r"\s*(\w+)" for one in macro.arguments)
        for match in re.finditer(rf"class {macro.name}\({arguments}\)", text, re.ASCII):
            named = dict(zip(macro.arguments, match.groups(), strict=True))
            if named["domain"] in DOMAINS:
                until = int(named["until"]) if "until" in named else None
                found[named["op"]].append((DOMAINS[named["domain"]], range_name(int(named["since"]), until)))
    return found


def _ranges_in(cell: str) -> list[tuple[str, str]]:
    domains = re.findall(r"([\w.]+)\(([^)]*)\)", cell)
    return [(domain, versions) for domain, ranges in domains for versions in re.findall(r"\d[\d+-]*", ranges)]


def _since(versions: str) -> int:
    return int(re.split(r"\D", versions)[0])
