"""Failures are grouped by cause, and two runs are compared. Nothing here runs a model."""

import json
import random
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from opgap.audit.faults.outcomes import Outcome
from opgap.conformance import Change, Kind, Report, Result, Status, compare, load
from opgap.conformance.cases import case_at
from opgap.conformance.causes import grouping
from opgap.conformance.causes.symptoms import symptom_of
from opgap.conformance.isolation.process import source_line
from opgap.conformance.judging import own_result
from opgap.conformance.results import document
from opgap.conformance.targets.base import Response
from opgap.opinfo.core import oracle
from opgap.opinfo.core.samples import make_sample

VALUES = "1 of 4 differ; at [0] got 1.0, expected 2.0"


def result(name, reason=None, status=None, op="Abs", element="float", **fields):
    status = Status(status or ("fail" if reason else "pass"))
    return Result(name, op, 13, status, reason, {"T": f"tensor({element})"}, **fields)


def planted(seed, reason_of):
    """Returns the causes of 400 random MaxPool cases, and the cases' reasons."""
    rng, results, samples = random.Random(seed), [], []
    for number in range(400):
        x = np.full([1, 1, rng.randint(2, 9)], rng.choice([1, 1, 1, np.nan]))
        attributes = {"ceil_mode": rng.choice([0, 0, 1]), "dilations": [rng.choice([1, 1, 1, 2])]}
        samples.append(make_sample("MaxPool", str(number), 12, [x], kernel_shape=[rng.randint(1, 2)], **attributes))
        element = rng.choice(["float", "double", "int8", "uint8"])
        results.append(result(str(number), reason_of(samples[-1], element, rng), op="MaxPool", element=element))
    causes = grouping.group(results, samples)
    assert sorted(name for one in causes for name in one.cases) == sorted(one.name for one in results if one.reason)
    return {one.when for one in causes}


@pytest.mark.parametrize("seed", range(3))
def test_two_faults_with_one_symptom_are_two_causes(seed):
    def reason(sample, element, _):
        is_wrong = (sample.attributes["ceil_mode"] and "int" in element) or sample.attributes["dilations"] == [2]
        return VALUES if is_wrong else None

    assert planted(seed, reason) == {("`ceil_mode=1`", "`T` is an integer"), ("`dilations` has a value above 1",)}


@pytest.mark.parametrize("seed", range(3))
def test_a_fault_that_shows_only_now_and_then_is_one_cause(seed):
    def reason(sample, _, rng):
        return VALUES if np.isnan(sample.operands[0]).any() and rng.random() < 0.5 else None

    assert planted(seed, reason) == {("`X` has a NaN",)}


@pytest.mark.parametrize("seed", range(3))
def test_failures_by_chance_get_no_condition(seed):
    assert planted(seed, lambda sample, element, rng: VALUES if rng.random() < 0.1 else None) == {()}


def test_a_fault_whose_condition_is_no_trait_does_not_fall_into_pieces():
    def reason(sample, *_):
        return VALUES if sample.attributes["dilations"] == [2] and sample.operands[0].size in (3, 7) else None

    assert {planted(seed, reason) == {("`dilations` has a value above 1",)} for seed in range(3)} == {True}


def test_an_error_is_one_cause_whatever_its_numbers_and_types():
    assert planted(0, lambda x, element, _: f"error: {element} of shape {list(x.operands[0].shape)} is bad") == {()}


@pytest.mark.parametrize(
    ("reason", "kind", "words"),
    [
        ("error: Batchwise recurrent operations (layout == 1) are not supported.", Kind.LIMIT, "declines"),
        ("error: 'Cubic' mode only supports 2-D inputs", Kind.LIMIT, "declines"),
        ("error: Tensor type mismatch.", Kind.ERROR, "raises"),
        ("output 1: output is int64 [2], expected int64 [3]", Kind.WRONG, "shape"),
        ("output is int32 [2], expected int64 [2]", Kind.WRONG, "type"),
        ("1 of 4 differ; at [0] got 1.0, expected nan (the CPU provider passes)", Kind.WRONG, "a number for NaN"),
    ],
)
def test_symptoms(reason, kind, words):
    symptom = symptom_of(result("case", reason))
    assert symptom.kind is kind and words in symptom.predicate


@pytest.mark.parametrize("folder", ["/build/onnxruntime/", "D:\\a\\_work\\onnxruntime\\"])
def test_one_line_of_a_provider_is_one_cause_for_all_its_operators(folder):
    def sources(file):
        line = source_line(f"Status Message: {folder}{file}:12 void f() size > 0 was false.")
        assert line == f"{file}:12"
        groups = [grouping.group([result(op, "error: size > 0 was false.", op=op, raised_in=line)]) for op in "AB"]
        return {grouping.source_of(cause) for (cause,) in groups}

    assert (len(sources("core/providers/cpu/reduce.cc")), len(sources("core/framework/tensor.h"))) == (1, 2)


def store(file, *cases, **fields):
    Path(file).write_text(json.dumps(document(Report("ort-cpu", cases, **fields))))
    return str(file)


@pytest.mark.parametrize("form", ["table", "markdown", "html", "junit"])
def test_every_form_has_the_worst_first(opgap, tmp_path, form):
    cases = (
        result("a", VALUES, op="Abs", outcome=Outcome.LAST_DIGIT),
        result("b", "error: <b>int8</b> is not supported", op="Ceil"),
        result("c", "error: out of range", op="Cos"),
        result("d", "the process ended (Aborted)", "crash", op="Exp"),
        result("e", VALUES, op="Tan"),
    )
    status, out, _ = opgap("conform", "--report", store(tmp_path / "run.json", *cases), "--format", form)
    titles = "Tan gives wrong", "Exp crashes", "Cos raises", "Ceil declines", "Abs is off"
    places = [out.index(title) for title in titles]
    assert (status, places) == (1, sorted(places))
    assert form == "table" or "<b>int8" not in out


ERROR, WRONG, CRASH = ("error: no",), (VALUES,), ("the process ended (Aborted)", "crash")
FALLBACK = "Abs went to the CPU", "fallback"


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [
        ((), WRONG, Change.BROKE),
        (FALLBACK, ERROR, Change.BROKE),
        (ERROR, WRONG, Change.BROKE),
        (ERROR, CRASH, Change.BROKE),
        (None, ERROR, Change.NEW),
        ((), FALLBACK, Change.LOST),
        (CRASH, (), Change.MENDED),
        (FALLBACK, (), Change.GAINED),
        (WRONG, FALLBACK, Change.MOVED),
        (WRONG, ERROR, None),
        (WRONG, WRONG, None),
    ],
)
def test_what_a_build_changed(opgap, tmp_path, before, now, change):
    old = store(tmp_path / "old.json", result("same"), *([] if before is None else [result("case", *before)]))
    new = store(tmp_path / "new.json", result("same"), result("case", *now))
    arguments = "conform", "--report", new, "--baseline", old, "--format"
    status, out, _ = opgap(*arguments, "json")
    changed = {name: by_op for name, by_op in json.loads(out)["comparison"]["changes"].items() if by_op}
    assert changed == ({change: {"Abs": ["case"]}} if change else {})
    assert status == (change in (Change.BROKE, Change.NEW, Change.LOST))
    junit = ElementTree.fromstring(opgap(*arguments, "junit").out)
    assert int(junit.get("failures")) + int(junit.get("errors")) == status
    assert (f"1 {change}" if change else "nothing changed") in opgap(*arguments, "table").out


def test_a_type_that_a_kernel_no_longer_lists_is_lost():
    old, new = (
        Report("ort-cpu", (result("a"), result("b", element="int8"), result("c", op="Cos"))),
        Report("ort-cpu", (result("a"),)),
    )
    assert (compare(old, new).comparison.names(Change.LOST), compare(old, new).failed) == (["b"], True)
    assert not compare(old, replace(new, is_filtered=True)).failed


def test_another_seed_excuses_no_sweep_and_another_baseline_nothing():
    run = Report("ort-cpu", (result("test_abs"), result("sweep_abs_0", VALUES)))
    assert not compare(run, run).failed
    assert compare(replace(run, seed=1), run).failed
    assert compare(Report("ort-cpu", (result("sweep_abs_0"),)), compare(run, run)).failed


def test_a_report_of_format_1_is_a_baseline(opgap, tmp_path):
    old = Path(__file__).parents[1] / "fixtures" / "stored" / "conform-1.json"
    first, *rest = load(old).cases
    new = store(tmp_path / "new.json", replace(first, status=Status.FAIL, reason=VALUES), *rest)
    status, out, _ = opgap("conform", "--report", new, "--baseline", str(old))
    assert status == 1 and "1 broke" in out and "Round gives wrong values" in out
    other = store(tmp_path / "other.json", result("other"))
    assert opgap("conform", "--report", other, "--baseline", str(old)).status == 2
    assert opgap("conform", "Abs", "--report", other).status == 2


@pytest.mark.parametrize(("first", "outcome"), [(np.finfo(np.float32).min, "last-digit"), (-1e30, "wrong")])
def test_the_lowest_float_is_one_digit_from_minus_infinity(first, outcome):
    sample = make_sample("MaxPool", "pool", 12, [np.float32([[[-np.inf, 2]]])], kernel_shape=[1])
    case = case_at(sample.name, oracle.answer(sample), sample.schema)
    result = own_result(case, Response(outputs=[np.float32([[[first, 2]]])]))
    assert (result.status, result.outcome) == ("fail", outcome)
