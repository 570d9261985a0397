"""Spells a sample as a case of ONNX Runtime's C++ OpTester, for a patch and for a regression test alike."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from opgap.opinfo.core.samples import Sample
from opgap.optester import values
from opgap.registry.schemas import Schema
from opgap.templates import Templates


@dataclass(frozen=True)
class Harness:
    """This is what a checkout's test support offers. Its age decides how a test can insist on one provider."""

    provider: str
    """This is the name as it is spelled in Default...ExecutionProvider()."""
    forbids_fallback: bool
    """The session has an option that forbids the CPU fallback."""
    lists_kernels: bool
    """Any build can list a registry's kernels. Older ones can only look a node up."""
    has_edges: bool
    """OpTester has AddOptionalInputEdge for an omitted input. Old trees call it AddMissingOptionalInput."""
    parses_graphs: bool
    """The pinned onnx reads its text format."""
    takes_options: bool = False
    """There is a ...ExecutionProviderWithOptions() that takes a session's configuration."""
    options: Mapping[str, str] = field(default_factory=dict, hash=False)
    """A test needs these provider options."""

    @classmethod
    def of_today(cls, provider: str, options: Mapping[str, str]) -> Self:
        """This is the harness of ONNX Runtime's main branch, where only WebGPU's provider takes options."""
        takes_options = provider == "WebGpu"
        return cls(provider, True, True, True, True, takes_options, options if takes_options else {})


@dataclass(frozen=True)
class Regression:
    """This is what a test needs in order to repeat a failure."""

    opset: int
    margins: Sequence[tuple[float, float]]
    """Each output may have this absolute and relative error."""


def camel_case(label: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", label))


def case_text(
    templates: Templates,
    suite: str,
    name: str,
    sample: Sample,
    schema: Schema,
    harness: Harness,
    regression: Regression | None = None,
) -> str:
    """Without `regression`, the test is there to show that a kernel takes this version."""
    outputs = values.arguments(sample, schema, sample.node.output, schema.outputs)
    if regression:
        by_name = dict(zip(filter(None, sample.node.output), regression.margins, strict=True))
        outputs = [replace(tensor, margin=by_name.get(tensor.name)) for tensor in outputs]
    return templates.render(
        "tests/case.j2",
        suite=suite,
        name=name,
        schema=schema,
        harness=harness,
        attributes=values.attributes(sample),
        inputs=values.arguments(sample, schema, sample.node.input, schema.inputs),
        outputs=outputs,
        bounds=sample.bounds,
        opset=regression.opset if regression else schema.version,
        is_regression=regression is not None,
    ).strip()


def includes(templates: Templates, tests: Sequence[str]) -> list[str]:
    return list(filter(None, templates.render("tests/includes.j2", code="\n".join(tests)).splitlines()))


def file_text(templates: Templates, tests: Sequence[str]) -> str:
    body = templates.render("tests/block.j2", tests=tests, in_namespace=False)
    return templates.render("tests/file.j2", includes=includes(templates, tests), body=body)
