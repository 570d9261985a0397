"""Writes the C++ OpTester cases that go into a registration patch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from opgap import optester
from opgap.edits import Edit
from opgap.errors import OpgapError
from opgap.opinfo.core.samples import Sample
from opgap.optester import Harness, values
from opgap.registry.checkout.reader import Checkout
from opgap.registry.options import settings_of, with_values
from opgap.registry.schemas import Schema
from opgap.rewrite.changes.base import Change
from opgap.rewrite.changes.new_kernel import NewKernel
from opgap.rewrite.changes.types import TypeChange
from opgap.rewrite.changes.versions import VersionChange
from opgap.rewrite.optests import new_kernel, places
from opgap.rewrite.optests.choice import Choice, Writable, choose, choose_types
from opgap.rewrite.optests.harness import read_harness
from opgap.rewrite.optests.places import Place
from opgap.templates import Templates

_Texts = Mapping[str, str]
"""This holds the text of each test file, by its path."""


@dataclass(frozen=True)
class OpTests:
    edits: list[Edit] = field(default_factory=list)
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """These are each operator's tests, as gtest's `Suite.Name`."""
    notes: list[str] = field(default_factory=list)
    """These say what has no test, and why."""


def optest_edits(changes: Sequence[Change], checkout: Checkout, provider: str, templates: Templates) -> OpTests:
    """Writes tests for every version that the changes register. Each fails if its node leaves the provider."""
    changes = [change for change in changes if change.added]
    if not changes:
        return OpTests()
    try:
        harness, texts = read_harness(checkout, provider), places.read_tests(checkout.tree)
    except OpgapError as error:
        return OpTests(notes=[f"No tests were written: {error}."])
    result = OpTests()
    for change in changes:
        try:
            place = places.place(texts, change.op)
        except OpgapError as error:
            result.notes.append(f"{change.op} has no test, as its test file cannot be read: {error}.")
            continue
        tests = {}
        options = dict(change.gates.values()) if isinstance(change, TypeChange) else {}
        if options and not harness.takes_options:
            result.notes.append(f"{change.op} has no test, as OpTester's provider cannot be given {min(options)}.")
            continue
        # A test's session has only the kernels that its options turn on.
        settings = settings_of(with_values(checkout.provider(provider).contents.options, options), provider)
        change = replace(change, added=tuple(kernel for kernel in change.added if kernel.needs <= settings))
        for schema, label, example in _examples(
            change, provider, partial(values.writable, parses_graphs=harness.parses_graphs)
        ):
            if example:
                name, text = _test(schema, label, example, replace(harness, options=options), place, texts, templates)
                tests[f"{place.suite}.{name}"] = text
            else:
                what = f" of `{label}`" if label else ""
                result.notes.append(f"{change.op}-{schema.version} has no test{what}: no small case of it was found.")
        if tests:
            result.names[change.op] = (*result.names.get(change.op, ()), *tests)
        if new := list(filter(None, tests.values())):
            result.edits.extend(_edits(place, new, texts.get(place.file), templates))
    return result


def _examples(change: Change, provider: str, writable: Writable) -> Iterable[Choice]:
    if isinstance(change, NewKernel):
        return new_kernel.choose(change, writable)
    if isinstance(change, TypeChange):
        return choose_types(change, provider, writable)
    return choose(change, provider, writable) if isinstance(change, VersionChange) else ()


def _test(
    schema: Schema, label: str, example: Sample, harness: Harness, place: Place, texts: _Texts, templates: Templates
) -> tuple[str, str | None]:
    """Returns a name that no other test has, and the test's text. The text is None if the file already has it."""
    stem = "_".join(filter(None, (schema.op, f"Opset{schema.version}", optester.camel_case(label), harness.provider)))
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    while True:
        name = next(names)
        text = optester.case_text(templates, place.suite, name, example, schema, harness)
        if not places.is_taken(texts, place.suite, name):
            return name, text
        if "".join(text.split()) in "".join(texts.get(place.file, "").split()):
            return name, None


def _edits(place: Place, tests: Sequence[str], before: str | None, templates: Templates) -> list[Edit]:
    if not before:
        return [Edit(place.file, 0, 0, optester.file_text(templates, tests))]
    lines = optester.includes(templates, tests)
    includes = [line for line in lines if re.split(r'[/"<]', line[:-1])[-1] not in place.included]
    body = templates.render("tests/block.j2", tests=tests, in_namespace=place.in_namespace)
    # Each line is an edit of its own, so that operators which share a file add it once.
    added = [Edit(place.file, place.includes_end, place.includes_end, f"{line}\n") for line in includes]
    return [*added, Edit(place.file, place.offset, place.offset, body)]
