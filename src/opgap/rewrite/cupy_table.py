"""Reads and extends the CuPy provider's table in a source tree of opgap. The file is parsed, never run."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from opgap import edits
from opgap.audit.run import Audit
from opgap.edits import Edit, FileChange
from opgap.errors import OpgapError
from opgap.journal import require_whole
from opgap.kernels import catalog, functions
from opgap.registry import schemas
from opgap.registry.model import ONNX, Registration, Registry, element_name
from opgap.rewrite.patch import Patch
from opgap.rewrite.plan import Declined, Plan, Range
from opgap.rewrite.verify import registry_faults
from opgap.spans import Span
from opgap.templates import Templates
from opgap.tree import ENCODING, Tree

PROVIDER = "cupy"
_FILE = "kernels/registrations.py"


@dataclass(frozen=True)
class _Entry:
    kernel: Registration
    span: Span
    expressions: Mapping[str, str]
    """How each constraint's types are written."""


def read(tree: Tree) -> Registry:
    require_whole(tree.root)
    kernels = tuple(entry.kernel for entry in _entries(_text(tree)))
    return Registry(str(tree.root), (PROVIDER,), kernels, schemas.newest_opsets())


def make_patch(tree: Tree, plans: Sequence[Plan], templates: Templates) -> Patch:
    before = _text(tree)
    entries = list(_entries(before))
    after = edits.apply(before, [edit for plan in plans for edit in _edits(plan, entries, before, templates)])
    kernels = [entry.kernel for entry in entries], [entry.kernel for entry in _entries(after)]
    for _, fault in registry_faults(*kernels, plans):
        raise OpgapError(f"nothing was changed, as {fault}")
    return Patch(tree.root, PROVIDER, tuple(plans), {_FILE: FileChange(before, after)} if plans else {})


def generated(audit: Audit, named: bool) -> tuple[set[str], list[Declined], list[str]]:
    """The operators whose ranges are not in the table; those of them that are declined; and remarks on the others."""
    own = {op: catalog.operators()[op].versions for _, op in audit.operators if op in catalog.operators()}
    ops = {op for op, versions in own.items() if versions and not audit.registry.of(PROVIDER, ONNX, op)}
    declined, remarks = [], []
    for op in sorted(ops):
        later = [schema.version for schema in audit.ceiling.history(ONNX, op) if schema.version > max(own[op])]
        if function := catalog.device_functions().get(op):
            file = function.file
            file_name = f"kernels/cuda/functions/{file.name}" if file.parent == functions.SHIPPED else file
            origin = f"the comment `up to schema version {max(own[op])}` in {file_name}"
        else:
            origin = "`versions` in its `Operator`, in a module of kernels/ops/"
        text = f"{op}'s ranges are generated from {origin}."
        advice = f"Once the kernel handles version {', '.join(map(str, later))}, say so there."
        if later and named:
            declined.append(Declined(op, (text, advice)))
        elif later or named:
            remarks.append(f"{text} {advice if later else 'It has no version gap.'}")
    return ops, declined, remarks


def _text(tree: Tree) -> str:
    text = tree.read(_FILE)
    if text is None:
        raise OpgapError(
            f"the {PROVIDER} provider is registered in opgap's own source tree, and {tree.root} has no {_FILE}"
        )
    return text


def _entries(text: str) -> Iterator[_Entry]:
    data = text.encode(ENCODING)
    try:
        module = ast.parse(data)
    except (SyntaxError, ValueError) as error:
        raise OpgapError(f"{_FILE} is not valid Python: {error}") from error
    line_starts = [0, *accumulate(map(len, data.splitlines(keepends=True)))]

    def span(node: ast.expr) -> Span:
        end = line_starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        return Span(_FILE, node.lineno, line_starts[node.lineno - 1] + node.col_offset, end)

    names = {ast.unparse(node.targets[0]): node.value for node in module.body if isinstance(node, ast.Assign)}
    for call in getattr(names.get("_TABLE"), "elts", []):
        match call:
            case ast.Call(
                ast.Name("_versioned"), [ast.Constant(str(op)), ast.Constant(int(since)), ast.Constant(int(last))]
            ):
                until: int | None = last
            case ast.Call(ast.Name("_unversioned"), [ast.Constant(str(op)), ast.Constant(int(since))]):
                until = None
            case _:
                raise OpgapError(f"{span(call)}: expected _versioned(...) or _unversioned(...) with literal versions")
        written = {str(keyword.arg): keyword.value for keyword in call.keywords}
        types = {name: _types(value, names) for name, value in written.items()}
        expressions = {name: text[span(value).start : span(value).end] for name, value in written.items()}
        yield _Entry(Registration(PROVIDER, ONNX, op, since, until, types, span=span(call)), span(call), expressions)


def _types(node: ast.expr, names: Mapping[str, ast.expr]) -> frozenset[str]:
    match node:
        case ast.Name(name) if name in names and names[name].lineno < node.lineno:
            return _types(names[name], names)
        case ast.BinOp(left, ast.BitOr(), right):
            return _types(left, names) | _types(right, names)
        case ast.BinOp(left, ast.Sub(), right):
            return _types(left, names) - _types(right, names)
        case ast.Call(ast.Name("_tensors"), [ast.Constant(str(listed))]):
            return frozenset(f"tensor({name})" for name in listed.split())
    raise OpgapError(f"{_FILE}:{node.lineno}: cannot tell the types of `{ast.unparse(node)}`")


def _edits(plan: Plan, entries: Sequence[_Entry], text: str, templates: Templates) -> Iterator[Edit]:
    def render(since: int, until: int | None, expressions: Mapping[str, str]) -> str:
        values = {"op": plan.op, "since": since, "types": sorted(expressions.items())}
        if until is None:
            return templates.render("python/unversioned.j2", **values)
        return templates.render("python/versioned.j2", **values, until=until)

    extended = [entry for entry in entries if entry.kernel in plan.kernels]
    for entry in extended:
        if entry.kernel.until is None:
            yield Edit(_FILE, entry.span.start, entry.span.end, render(entry.kernel.since, plan.cap, entry.expressions))
    last = extended[-1].span
    added = [
        f",\n{edits.indentation(text, last.start)}{render(new.since, new.until, expressions)}"
        for new in plan.ranges
        for entry in extended
        if (expressions := _carried(plan, entry, new)) is not None
    ]
    yield Edit(_FILE, last.end, last.end, "".join(added))


def _carried(plan: Plan, entry: _Entry, new: Range) -> dict[str, str] | None:
    """The entry's expressions under their new names. One that holds a type which is now forbidden is spelled out."""
    kernel = plan.carried(entry.kernel, new)
    if kernel is None:
        return None
    expressions = {}
    for name, old in plan.renames(entry.kernel.types, new).items():
        listed = " ".join(sorted(element_name(one) for one in kernel.types[name]))
        expressions[name] = (
            entry.expressions[old] if kernel.types[name] == entry.kernel.types[old] else f'_tensors("{listed}")'
        )
    return expressions
