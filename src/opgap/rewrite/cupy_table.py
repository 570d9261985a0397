"""Reads and extends the CuPy provider's registrations in a source tree of opgap. Its files are parsed, never run."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from operator import index
from pathlib import Path

from opgap import edits
from opgap.audit.run import Audit
from opgap.edits import Edit, FileChange
from opgap.errors import OpgapError
from opgap.journal import require_whole
from opgap.kernels import catalog, functions
from opgap.kernels.operators import PROVIDER, Versions, default_types, registrations_of, versions
from opgap.kernels.ops.elementwise.device_function import operator_of
from opgap.registry import schemas
from opgap.registry.model import ONNX, Registration, Registry, element_name
from opgap.rewrite.patch import Patch
from opgap.rewrite.plan import Declined, Plan
from opgap.rewrite.verify import registry_faults
from opgap.spans import Span
from opgap.templates import Templates
from opgap.tree import ENCODING, Tree

__all__ = ["PROVIDER", "make_patch", "own_functions", "read"]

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


def make_patch(tree: Tree, plans: Sequence[Plan], templates: Templates) -> Patch:
    entries, made, declined, wanted = list(_entries(tree)), [], [], []
    for plan in plans:
        entry = next(one for one in entries if plan.kernels[0] in one.kernels)
        if not entry.call and not all(functions.are_alike(plan.base, new.schema) for new in plan.ranges):
            reason = "its inputs or attributes change, so its device function must change too."
            declined.append(Declined(plan.op, (reason,), entry.span))
            continue
        text = _calls(plan, entry.call, templates) if entry.call else _comment(plan)
        wanted.append(Edit(entry.span.file, entry.span.start, entry.span.end, text))
        made.append(plan)
    texts = {file: edits.apply(tree.read(file) or "", own) for file, own in edits.by_file(wanted).items()}
    for _, fault in registry_faults(_kernels(tree), _kernels(Tree(tree.root, texts, tree)), made):
        raise OpgapError(f"nothing was changed, as {fault}")
    changes = {file: FileChange(tree.read(file), text) for file, text in texts.items()}
    return Patch(tree.root, PROVIDER, tuple(made), changes, declined=tuple(declined))


def own_functions(audit: Audit, named: bool) -> tuple[set[str], list[Declined], list[str]]:
    """Return the user's own functions, which are outside the tree; those of them that are declined; and remarks."""
    own = {op: one for op, one in catalog.device_functions().items() if one.file.parent != functions.SHIPPED}
    ops = {op for _, op in audit.operators if op in own and not audit.registry.of(PROVIDER, ONNX, op)}
    declined, remarks = [], []
    for op in sorted(ops):
        newest = own[op].versions[-1].version
        later = [str(schema.version) for schema in audit.ceiling.history(ONNX, op) if schema.version > newest]
        text = f"{op}'s ranges are generated from the comment `up to schema version {newest}` in {own[op].file}."
        advice = f"Once the kernel handles version {', '.join(later)}, say so there."
        if later and named:
            declined.append(Declined(op, (text, advice)))
        elif later or named:
            remarks.append(f"{text} {advice if later else 'It has no version gap.'}")
    return ops, declined, remarks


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


def _calls(plan: Plan, old: Versions, templates: Templates) -> str:
    """Cap the old range, and add the new ones. A constraint that allows more types than the kernel had is narrowed."""

    def render(since: int, until: int | None, types: Mapping[str, frozenset[str]]) -> str:
        spelled = [(name, f'"{_names(listed)}"') for name, listed in sorted(types.items())]
        values = {"op": plan.op, "since": since, "types": spelled}
        if until is None:
            return templates.render("python/unversioned.j2", **values)
        return templates.render("python/versioned.j2", **values, until=until)

    calls = [render(old.since, old.until or plan.cap, old.types)]
    for new in plan.ranges:
        (kernel,), default = plan.kernels_in(new), default_types(new.schema)
        calls.append(render(new.since, new.until, {n: own for n, own in kernel.types.items() if own != default[n]}))
    return ", ".join(calls)


def _comment(plan: Plan) -> str:
    """Raise a function's version. The types that are newly allowed wait until somebody has tested them."""
    left_out = frozenset[str]()
    for new in plan.ranges:
        (kernel,) = plan.kernels_in(new)
        left_out = left_out.union(*(new.schema.constraints[name] - own for name, own in kernel.types.items()))
    names = _names(left_out & functions.TYPES)
    return f"up to schema version {plan.ranges[-1].since}" + (f", without {names}" if names else "")


def _names(types: frozenset[str]) -> str:
    return " ".join(sorted(map(element_name, types)))
