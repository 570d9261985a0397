"""Writes what a provider's maintainers need of a cause: the text of an issue, and a C++ regression test."""

import math
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import PurePath

import onnx
import onnx.parser
import onnx.printer

from opgap import optester, page
from opgap.conformance.cases import Case
from opgap.conformance.causes import wording
from opgap.conformance.causes.examples import Example
from opgap.conformance.folders import DATA, MODEL
from opgap.conformance.isolation.child import OVERRUN, POISON, Message
from opgap.conformance.margins import Margin, margins_of
from opgap.conformance.results import Kind, Result
from opgap.conformance.targets.base import Target
from opgap.opinfo.core.lookup import opinfo_of
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Value, arrays_in
from opgap.optester import values
from opgap.page import Code, Heading, Items, Page, code
from opgap.registry.model import CPU
from opgap.templates import Templates

ISSUE, TEST = "issue.md", "regression_test.cc"

_VALUES_IN_AN_ISSUE = 500
"""A larger tensor is read from the saved folder, since an issue's length is limited."""
_VALUES_IN_A_TEST = 20_000
_ANY_VALUE = (-1e308, 1e308)
_ORACLES = {
    "specification": "the operator's specification",
    "node case": "ONNX's own test case",
    "onnx.reference": "`onnx.reference`",
}
_templates = cache(Templates)


def files(example: Example, failures: Sequence[Result], target: Target) -> dict[str, str]:
    """opgap's own kernels have no upstream, and get no files."""
    if not (session := target.stock_session()):
        return {}
    margins, is_seen = margins_of(example.case, example.response)
    obstacle = _obstacle(example, is_seen)
    test = None if obstacle else _test(example, margins, session, target)
    issue = page.markdown(_issue(example, failures, _script(example, margins, session, target), obstacle, target))
    return {ISSUE: issue, TEST: test} if test else {ISSUE: issue}


def _issue(example: Example, failures: Sequence[Result], script: str, obstacle: str | None, target: Target) -> Page:
    """The headings are those of ONNX Runtime's form for a bug."""
    cause, result = example.cause, example.cause.example
    facts = [f"The node is {result.op}-{result.opset} with {code(result.node or '')}."] if result.node else []
    facts.append(f"What happens: {code(result.public_reason)}.")
    if OVERRUN in result.public_reason:
        facts.append("The script may pass, as the values may be right. Run it under AddressSanitizer or Valgrind.")
    elif target.provider == CPU and example.response and _has_poison(example.response.outputs or ()):
        facts.append("The kernel leaves elements of an output unwritten, so the script fails only on used memory.")
    if result.raised_in:
        facts.append(f"It is raised at {code(result.raised_in)}.")
    source = _ORACLES.get(result.oracle or "", "a NumPy implementation of the specification")
    facts.append(f"The model passes ONNX's checker, and the expected output follows {source}.")
    if result.on_cpu:
        facts.append(f"On the same node, the CPU provider {result.on_cpu.verb}.")
    facts.append(f"opgap found this in {wording.reach(cause, failures)}")
    facts.append("It also fails as the first node of a new process." if cause.confirmed else wording.doubt(cause) or "")
    attach = [f"The script reads the attached folder of {code(MODEL)}; run it there."] if _reads_files(script) else []
    setting = {
        "Platform": platform.system(),
        "OS Version": platform.release(),
        "ONNX Runtime Version or Commit ID": target.runtime.removeprefix("onnxruntime "),
        "ONNX Runtime API": "Python",
        "Architecture": platform.machine(),
        "Execution Provider": target.provider,
        "Execution Provider Library Version": target.registry.plugins.get(target.provider),
    }
    return [
        Heading(f"[{target.provider}] {cause.title}"),
        Heading("Describe the issue"),
        Items([[fact] for fact in facts if fact]),
        Heading("To reproduce"),
        *attach,
        Code(script, language="python"),
        f"There is no OpTester case, because {obstacle}." if obstacle else f"{code(TEST)} has it as an OpTester case.",
        *(block for label, value in setting.items() if value for block in (Heading(label), value)),
    ]


def _has_poison(outputs: Sequence[Value]) -> bool:
    """A narrower element may have the poison's bytes by chance."""
    wide = (array for array in arrays_in(list(outputs)) if array.dtype != object and array.itemsize >= 4)
    return any(POISON * array.itemsize in array.tobytes() for array in wide)


def _reads_files(script: str) -> bool:
    return "onnx.load" in script


def _script(example: Example, margins: Sequence[Margin], session: Message, target: Target) -> str:
    sample = example.case.sample
    is_random = bool(opinfo_of(sample.op).check_random)
    library = session.get("plugin")
    return _templates().render(
        "issue/script.py.j2",
        model=_as_text(target.model_of(example.case)),
        model_file=MODEL,
        inputs={name: _literal(one, f"{DATA}/input_{i}.pb") for i, (name, one) in enumerate(sample.feeds.items())},
        outputs=[_literal(one, f"{DATA}/output_{i}.pb") for i, one in enumerate(sample.expected)],
        margins=margins,
        has_narrow_types=any(array.dtype.isbuiltin != 1 for array in arrays_in(list(sample.values.values()))),
        is_random=is_random,
        has_open_order=_has_open_order(example.case),
        keeps_signs=example.case.answer.tolerance.accuracy is Accuracy.COPY and example.cause.kind is Kind.LAST_DIGIT,
        provider=session["provider"],
        options=session["options"],
        plugin=library and (library[0], PurePath(library[1]).name),
    )


def _as_text(model: onnx.ModelProto) -> str | None:
    """Returns None if ONNX's text format would be long, or would not give the same node and constants back."""
    if any(math.prod(one.dims) > _VALUES_IN_AN_ISSUE for one in model.graph.initializer):
        return None
    text = onnx.printer.to_text(model)
    with suppress(onnx.parser.ParseError):
        again = onnx.parser.parse_model(text)
        if _meaning(again) == _meaning(model) and not re.search(r"'''|\\", text):
            return str(text)
    return None


def _meaning(model: onnx.ModelProto) -> list[object]:
    (node,) = model.graph.node
    found = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    plain = {
        name: onnx.printer.to_text(one) if isinstance(one, onnx.GraphProto) else one for name, one in found.items()
    }
    stored = [onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(one)) for one in model.graph.initializer]
    return [list(node.input), list(node.output), plain, stored]


def _literal(value: Value, file: str | None) -> object:
    """Returns what the script's template spells: None, a list, or the parts of one array."""
    if value is None or isinstance(value, list):
        return None if value is None else [_literal(item, None) for item in value]
    if file and value.size > _VALUES_IN_AN_ISSUE:
        return {"file": file}
    if value.dtype.kind in "Obc":
        items = [ascii(item) for item in value.ravel().tolist()]
    else:
        items = list(values.decimals(value))
    return {"dtype": value.dtype.name, "is_narrow": value.dtype.isbuiltin != 1, "shape": value.shape, "items": items}


def _has_open_order(case: Case) -> bool:
    expected = case.expected
    return opinfo_of(case.op).in_order(case.sample, expected) is not expected


def _obstacle(example: Example, is_seen: bool) -> str | None:
    """Says why no C++ test can show the failure."""
    case = example.case
    if opinfo_of(case.op).check_random and example.cause.kind is Kind.WRONG:
        return "the outputs are random, and only their distribution is wrong"
    if _has_open_order(case) and example.cause.kind in (Kind.WRONG, Kind.LAST_DIGIT):
        return "the specification leaves the order of the outputs open"
    if not is_seen:
        return "its comparison does not see this difference"
    if sum(array.size for array in arrays_in(list(case.sample.values.values()))) > _VALUES_IN_A_TEST:
        return "the tensors are too large to spell out; onnx_test_runner takes the folder as a test"
    if not values.spellable(case.sample):
        return "opgap cannot spell these types in C++; onnx_test_runner takes the folder as a test"
    return None


def _test(example: Example, margins: Sequence[Margin], session: Message, target: Target) -> str:
    sample = example.case.sample
    stem = re.sub(r"\W|ExecutionProvider$", "", session["provider"], flags=re.ASCII)
    harness = optester.Harness.of_today(stem.capitalize() if stem.isupper() else stem, target.options)
    name = f"{optester.camel_case(example.cause.example.name.partition('_')[2])}_{harness.provider}"
    bounds = _ANY_VALUE if opinfo_of(sample.op).check_random or _has_open_order(example.case) else None
    suite = f"{sample.op}RegressionTest"
    (imported,) = target.model_of(example.case).opset_import
    regression = optester.Regression(imported.version, margins)
    case = optester.case_text(
        _templates(), suite, name, replace(sample, bounds=bounds), sample.schema, harness, regression
    )
    return optester.file_text(_templates(), [case])
