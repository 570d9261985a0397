"""Reads and extends the CuPy provider's registrations in a source tree of opgap. Its files are parsed, never run."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import index
from pathlib import Path

from opgap import edits
from opgap.audit.run import Audit
from opgap.audit.schema_changes import counterparts
from opgap.edits import Edit
from opgap.errors import OpgapError
from opgap.journal import require_whole
from opgap.kernels import catalog, functions
from opgap.kernels.operators import PROVIDER, Versions, default_types, registrations_of, versions
from opgap.kernels.ops.elementwise.device_function import operator_of
from opgap.registry import schemas
from opgap.registry.model import ONNX, Registration, Registry, element_name
from opgap.rewrite.calls import render_range
from opgap.rewrite.changes.base import Change, Selection
from opgap.rewrite.changes.versions import VersionChange
from opgap.rewrite.patch import Patch
from opgap.rewrite.verify import registry_mismatches
from opgap.spans import Span
from opgap.templates import Templates
from opgap.tree import ENCODING, Tree

__all__ = ["PROVIDER", "make_patch", "read", "skip_own_functions"]

_FOLDER = "kernels/ops"


@dataclass(frozen=True)
class _Entry:
    """An entry is a `versions(...)` of an `Operator`, or the comment that registers a device function."""

    kernels: tuple[Registration, ...]
    span: Span
    call: Versions | None = None


def read(tree: Tree) -> Registry:
    require_whole(tree.root)
    return Registry(str(tree.root), (PROVIDER,), _kernels(tree), schemas.newest_opsets())


def make_patch(tree: Tree, changes: Sequence[Change], templates: Templates) -> Patch:
    changes = list(map(_with_new_constraints, changes))
    entries, selection, wanted = list(_entries(tree)), Selection(list(changes)), []
    for change in changes:
        assert isinstance(change, VersionChange), "only version gaps are selected for this provider"
        entry = next(one for one in entries if change.removed[0] in one.kernels)
        if entry.call:
            wanted.append(Edit.replacing(entry.span, _calls(change, entry.call, templates)))
        elif all(functions.are_alike(change.base, new.schema) for new in change.ranges):
            wanted.append(Edit.replacing(entry.span, _comment(change)))
        else:
            reason = "its inputs or attributes change, so its device function must change too."
            selection.decline(change.op, entry.span, reason)
    texts = edits.apply_all(tree, wanted)
    for _, mismatch in registry_mismatches(_kernels(tree), _kernels(Tree(tree.root, texts, tree)), selection.changes):
        raise OpgapError(f"nothing was changed, as {mismatch}")
    files = edits.edited_files(tree, texts)
    return Patch(tree.root, PROVIDER, tuple(selection.changes), files, tuple(selection.declined))


def _with_new_constraints(change: Change) -> Change:
    """A version may give a constraint to an input that had one fixed type. The kernel is known to take only that."""
    assert isinstance(change, VersionChange)
    added = list(change.added)
    for new in change.ranges:
        (kernel,) = change.kernels_in(new)
        pairs = counterparts(change.base, new.schema)
        fixed = {
            after.type: frozenset([before.type])
            for before, after in pairs
            if before.type not in change.base.constraints
        }
        types = {name: fixed.get(name, listed) for name, listed in default_types(new.schema).items()}
        added[added.index(kernel)] = replace(kernel, types={**types, **kernel.types})
    return replace(change, added=tuple(added))


def skip_own_functions(selection: Selection, audit: Audit, named: bool) -> set[str]:
    """Return the operators of the user's own functions. They are outside the tree, so the user is told what to edit."""
    own = {op: one for op, one in catalog.device_functions().items() if not one.is_shipped}
    ops = {op for _, op in audit.operators if op in own and not audit.registry.of(PROVIDER, ONNX, op)}
    for op in sorted(ops):
        newest = own[op].versions[-1].version
        later = [str(schema.version) for schema in audit.ceiling.history(ONNX, op) if schema.version > newest]
        text = f"{op}'s ranges are generated from the comment `up to schema version {newest}` in {own[op].file}."
        advice = f"Once the kernel handles version {', '.join(later)}, say so there."
        if later and named:
            selection.decline(op, None, text, advice)
        elif later or named:
            selection.remarks.append(f"{text} {advice if later else 'It has no version gap.'}")
    return ops


def _kernels(tree: Tree) -> tuple[Registration, ...]:
    return tuple(kernel for entry in _entries(tree) for kernel in entry.kernels)


def _entries(tree: Tree) -> Iterator[_Entry]:
    if not (files := tree.walk(_FOLDER)):
        raise OpgapError(
            f"the {PROVIDER} provider is registered in opgap's own source tree, and {tree.root} has no {_FOLDER}"
        )
    for file in files:
        if file.endswith(".py"):
            yield from _operator_entries(file, (tree.read(file) or "").encode(ENCODING))
        elif re.search(rf"/functions/[^./]+{functions.SUFFIX}$", file):
            text = tree.read(file) or ""
            operator = operator_of(functions.parse(Path(file), text.encode(ENCODING)))
            start, end = next(functions.NEWEST_VERSION.finditer(text)).span()
            span = Span(file, text.count("\n", 0, start) + 1, start, end)
            yield _Entry(tuple(registrations_of(operator.op, operator.ranges)), span)


def _operator_entries(file: str, data: bytes) -> Iterator[_Entry]:
    try:
        module = ast.parse(data)
    except (SyntaxError, ValueError) as error:
        raise OpgapError(f"{file} is not valid Python: {error}") from error
    line_starts = [0, *accumulate(map(len, data.splitlines(keepends=True)))]
    for node in ast.walk(module):
        match node:
            case ast.Call(ast.Name("Operator"), [ast.Constant(str(op)), *rest]):
                for item in rest[1].elts if rest[1:] and isinstance(rest[1], ast.List) else [node]:
                    end = line_starts[(item.end_lineno or 0) - 1] + (item.end_col_offset or 0)
                    span = Span(file, item.lineno, line_starts[item.lineno - 1] + item.col_offset, end)
                    call = _literal_versions(item, span)
                    yield _Entry(tuple(registrations_of(op, [call])), span, call)


def _literal_versions(node: ast.expr, span: Span) -> Versions:
    match node:
        case ast.Call(ast.Name("versions"), arguments, keywords):
            with suppress(AttributeError, KeyError, TypeError, ValueError):
                numbers = [index(ast.literal_eval(one)) for one in arguments]
                return versions(*numbers, **{str(one.arg): ast.literal_eval(one.value) for one in keywords})
    raise OpgapError(f"{span}: expected a list of versions(...), with literal versions and names of types")


def _calls(change: VersionChange, old: Versions, templates: Templates) -> str:
    """Cap the old range, and add the new ones. A constraint that allows more types than the kernel had is narrowed."""

    def render(since: int, until: int | None, types: Mapping[str, frozenset[str]]) -> str:
        spelled = [(name, f'"{_names(listed)}"') for name, listed in sorted(types.items())]
        return render_range(templates, "python", since, until, op=change.op, types=spelled)

    calls = [render(old.since, old.until or change.cap, old.types)]
    for new in change.ranges:
        (kernel,), default = change.kernels_in(new), default_types(new.schema)
        calls.append(render(new.since, new.until, {n: own for n, own in kernel.types.items() if own != default[n]}))
    return ", ".join(calls)


def _comment(change: Change) -> str:
    """Raise a function's version. The types that are newly allowed wait until somebody has tested them."""
    left_out = frozenset[str]()
    for new in change.ranges:
        (kernel,) = change.kernels_in(new)
        left_out = left_out.union(*(new.schema.constraints[name] - own for name, own in kernel.types.items()))
    names = _names(left_out & functions.TYPES)
    return f"up to schema version {change.ranges[-1].since}" + (f", without {names}" if names else "")


def _names(types: frozenset[str]) -> str:
    return " ".join(sorted(map(element_name, types)))
