"""What the commands print, and when a CI gate fails."""

import json
import re

import pytest
from compiled import CHECKOUT, FIXTURES
from trees import ACME_KERNELS, CUDA_TABLE, PROVIDERS, add_kernel, constrained, drop_lines, edit

from opgap import page
from opgap.audit.lint import RULES
from opgap.audit.report.common import Links, links_for
from opgap.page import Items, Table, Text
from opgap.spans import Span
from opgap.tree import Tree

AUDIT_BASELINE = FIXTURES / "stored/audit-1.json"
LINT_BASELINE = FIXTURES / "stored/lint-1.json"
BASELINE_OPS = [word for op in ("Abs", "Erf", "Relu", "Round", "Sin") for word in ("--op", op)]
HOSTILE = "<img src=x>[a](b)|*c* @d [red]\x1b[2J\n# e\ud800"


@pytest.mark.parametrize(
    ("command", "key", "fields"),
    [
        ("registry", "kernels", "provider domain op since until types file line"),
        ("audit", "gaps", "provider domain op kind versions deprecated priority"),
        ("lint", "findings", "rule severity provider op file line message"),
    ],
)
def test_json_has_the_promised_fields(opgap, command, key, fields):
    document = json.loads(opgap(command, CHECKOUT, "--format", "json").out)
    assert document["format_version"] == 1
    assert document[key]
    assert all(item.keys() >= set(fields.split()) for item in document[key])


def test_a_version_gap_in_json(opgap):
    (gap,) = json.loads(opgap("audit", CHECKOUT, "--op", "round", "--format", "JSON").out)["gaps"]
    assert (gap["kind"], gap["versions"], gap["verdict"], gap["effect"]) == ("version", [22], "safe", "cpu")
    assert all(isinstance(reason, str) for reason in gap["reasons"])


@pytest.mark.parametrize("form", ["table", "markdown", "json"])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["audit"], "Conv"),
        (["audit", CHECKOUT, "--full"], "half_pixel_symmetric"),
        (["audit", CHECKOUT / "docs/OperatorKernels.md", "-p", "DML"], "merges the types"),
        (["explain", "Resize", CHECKOUT], "half_pixel_symmetric"),
        (["registry", CHECKOUT, "-p", "acme"], "Sparkle"),
        (["diff", CHECKOUT, "1.32.0", "-p", "cuda"], "Conv"),
        (["lint", CHECKOUT, "--fail-on", "never"], "bfloat16"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_every_report_in_every_form(opgap, tmp_path, arguments, expected, form):
    assert opgap(*arguments, "--format", form, "--output", tmp_path / "a report") == (0, "", "")
    assert expected in (tmp_path / "a report").read_text("utf-8")


def test_the_default_view_is_short_and_leads_with_version_gaps(opgap):
    status, out, err = opgap("audit", CHECKOUT)
    assert (status, err) == (0, "")
    assert len(out.splitlines()) < 70
    assert out.splitlines()[1].startswith("11 version gaps")
    assert re.search(r"P1 +Round +11\+ +22 +falls back to the CPU +safe\n.*Missing operators", out, re.DOTALL)


def test_unresolved_places_reach_the_report(opgap, checkout):
    add_kernel(checkout, "Abs", "13", constrained("Magic()"))
    assert re.search(r"1 unresolved place.*Abs_13.cc:\d+:", opgap("audit", checkout, "-p", "acme").out, re.DOTALL)


def test_a_tracking_issue_links_each_task_to_its_line(opgap):
    out = opgap("audit", CHECKOUT, "--format", "markdown", "--link-base", "https://example.invalid/blob/x/").out
    path, line = re.search(r"- \[ \] \[`Round`\]\(https://example.invalid/blob/x/(\S+)#L(\d+)\)", out).groups()
    assert (CHECKOUT / path).read_text().splitlines()[int(line) - 1] == "UNARY_OP_HFD(Round, 11)"


@pytest.mark.parametrize(
    ("files", "revision"),
    [
        ({}, "main"),
        ({".git/HEAD": "a" * 40}, "a" * 40),
        ({".git/HEAD": "ref: refs/heads/x\n", ".git/refs/heads/x": "b" * 40 + "\n"}, "b" * 40),
        ({".git/HEAD": "ref: refs/heads/x\n", ".git/packed-refs": f"{'c' * 40} refs/heads/x\n"}, "c" * 40),
        ({".git/HEAD": "ref: ../../outside"}, "main"),
    ],
)
def test_links_name_the_commit(tmp_path, files, revision):
    assert links_for(Tree(tmp_path, files)).base.endswith(f"/blob/{revision}")


def test_a_file_name_cannot_end_its_link():
    link = Links("https://example.invalid").to("x", Span("a #1 (50%).cc", 3, 0, 0))
    assert page.markdown([link]) == "[x](https://example.invalid/a%20%231%20%2850%25%29.cc#L3)\n"


def test_markdown_keeps_code_spans_and_escapes_the_rest():
    text = page.markdown([Table(["a|b"], [[Text("`x|<y>` <z>\n@w")]]), Items([["*a*", "[b] `"]], tasks=True)])
    assert text == "| a\\|b |\n| --- |\n| `x\\|<y>` \\<z\\> \\@w |\n\n- [ ] \\*a\\* \\[b\\] \\`\n"


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_hostile_names_stay_text(opgap, tmp_path, form):
    kernel = {
        "provider": "cuda",
        "domain": HOSTILE,
        "op": HOSTILE,
        "since": 1,
        "until": None,
        "types": {HOSTILE: [HOSTILE]},
    }
    stored = {"format_version": 1, "notes": [HOSTILE], "kernels": [kernel | {"file": HOSTILE, "line": 1}]}
    (tmp_path / "s.json").write_text(json.dumps(stored))
    status, out, _ = opgap("registry", tmp_path / "s.json", "--format", form, "--link-base", "https://example.invalid")
    assert status == 0
    assert "\x1b" not in out
    assert "\n# e" not in out
    assert "[red]" in out if form == "table" else not re.search(r"(?<!\\)(<img|\[a|\*c|@d)", out)


def test_sarif(opgap, checkout):
    (checkout / PROVIDERS / "cuda/math/binary_elementwise_ops.cc").rename(checkout / PROVIDERS / "cuda/a b.cc")
    status, out, _ = opgap("lint", checkout, "--format", "sarif")
    document = json.loads(out)
    (run,) = document["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert (status, document["version"], [rule["id"] for rule in rules]) == (1, "2.1.0", list(RULES))
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["level"] in ("error", "warning", "note")
        assert result["locations"][0]["physicalLocation"]["region"]["startLine"] >= 1
    assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].endswith("cuda/a%20b.cc")


@pytest.mark.parametrize(
    ("op", "failing", "passing"),
    [
        ("Round", "any version P1 p3", "type operator"),
        ("Erf", "operator P2 P3", "P1 version"),
        ("Cos", "type P1", "version operator"),
        ("BitCast", "", "any"),
    ],
)
def test_audit_fail_on(opgap, op, failing, passing):
    for conditions, status in ((failing, 1), (passing, 0)):
        for condition in conditions.split():
            assert opgap("audit", CHECKOUT, "--op", op, "--fail-on", condition).status == status


def new_gaps(opgap, root):
    status, out, _ = opgap(
        "audit", root, *BASELINE_OPS, "--baseline", AUDIT_BASELINE, "--fail-on", "any", "--format", "json"
    )
    new = [(gap["op"], gap["kind"]) for gap in json.loads(out)["gaps"] if gap["new"]]
    assert status == bool(new)
    return new


def test_a_stored_audit_baseline_passes_until_something_is_lost(opgap, checkout):
    assert new_gaps(opgap, checkout) == []
    drop_lines(checkout, CUDA_TABLE, "13, float, Abs")
    assert new_gaps(opgap, checkout) == [("Abs", "type")]
    drop_lines(checkout, CUDA_TABLE, "Round")
    assert new_gaps(opgap, checkout) == [("Abs", "type"), ("Round", "operator")]


def test_closing_part_of_a_gap_is_nothing_new(opgap, checkout):
    edit(
        checkout,
        "cuda/math/trigonometry.cc",
        "REGISTER_TRIGONOMETRY(Sin, 7, double)",
        "REGISTER_TRIGONOMETRY(Sin, 7, double) REGISTER_TRIGONOMETRY(Sin, 22, float)",
    )
    name = "ONNX_OPERATOR_TYPED_KERNEL_CLASS_NAME(kCudaExecutionProvider, kOnnxDomain, 22, float, Sin)"
    edit(checkout, CUDA_TABLE, "BuildKernelCreateInfo<void>,", f"BuildKernelCreateInfo<class {name}>,")
    assert "at 22: T: double" in opgap("explain", "Sin", checkout).out
    assert new_gaps(opgap, checkout) == []


def test_a_stored_lint_baseline_outlives_moved_lines_and_not_a_new_defect(opgap, checkout):
    edit(checkout, "cuda/math/binary_elementwise_ops.cc", "#include", "\n\n#include")
    assert opgap("lint", checkout).status == 1
    assert opgap("lint", checkout, "--baseline", LINT_BASELINE, "--fail-on", "any").status == 0
    drop_lines(checkout, ACME_KERNELS, "Sparkle")
    status, out, _ = opgap("lint", checkout, "--baseline", LINT_BASELINE)
    assert (status, "Sparkle" in out, "Equal" in out) == (1, True, False)


@pytest.mark.parametrize(("level", "status"), [("error", 0), ("warning", 0), ("any", 1)])
def test_notes_fail_lint_only_on_request(opgap, level, status):
    assert opgap("lint", CHECKOUT, "-p", "cpu", "--fail-on", level).status == status


def test_diff_fails_only_on_lost_coverage(opgap, checkout):
    drop_lines(checkout, CUDA_TABLE, "Round")
    assert opgap("diff", checkout, CHECKOUT, "--fail-on", "lost").status == 0
    status, out, _ = opgap("diff", CHECKOUT, checkout, "--fail-on", "lost")
    assert status == 1
    assert re.search(r"cuda +Round +11 +all", out)


def test_the_rules_describe_themselves(opgap):
    out = opgap("lint", "--rules").out
    assert all(name in out for name in RULES)
