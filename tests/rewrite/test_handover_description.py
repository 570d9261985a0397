"""What a pull request says."""

import json
import re
from dataclasses import replace

import pytest
from compiled import CHECKOUT
from markdown_it import MarkdownIt

from opgap import api
from opgap.errors import OpgapError
from opgap.rewrite.changes.base import Declined
from opgap.rewrite.handover import hand_over, proposal


@pytest.fixture(scope="module")
def patch():
    return api.register(
        CHECKOUT, ["Round", "Resize", "GlobalAveragePool", "StringSplit"], accept_review=True, tests=False
    )


def sections(patch, **options):
    (only,) = hand_over(patch, **options)
    return dict(part.split("\n", 1) for part in only.description.split("### ")[1:])


def test_the_description_tells_the_change(patch):
    told = sections(patch)
    assert "| Round | 11+ | 11-21, 22+ | falls back to the CPU |" in told["Description"]
    assert "Version 22: Allows bfloat16 for `T`." in told["Schema changes"]
    (resize,) = (change for change in patch.changes if change.op == "Resize")
    tasks = re.findall(r"^- \[ \] (.*)", told["To check before merging"], re.MULTILINE)
    assert len(tasks) == len(resize.gap.verdict.reasons)
    assert "`half_pixel_symmetric`" in tasks[0]
    for limit in (
        "`T`: bfloat16",
        "NHWC kernels of GlobalAveragePool ",
        "StringSplit is not included",
        "No test is added.",
    ):
        assert limit in told["Limitations"]
    assert "not compiled" in told["Evidence"]
    assert "gtest_filter" not in told["Evidence"]


def test_a_safe_gap_has_no_checklist(patch):
    told = sections(patch.only(["Round"]))
    assert "To check before merging" not in told
    assert "NHWC" not in told["Limitations"]


def test_added_tests_are_not_claimed_to_have_run(patch):
    told = sections(replace(patch, tests={"Round": ("RoundTest.A", "RoundTest.B"), "Resize": ()}))
    assert "2 tests, which have **not** been built or run" in told["Evidence"]
    assert "--gtest_filter=RoundTest.A:RoundTest.B\n" in told["Evidence"]
    assert "No test is added for GlobalAveragePool and Resize." in told["Limitations"]


def test_names_from_a_checkout_stay_text(patch):
    name = "@octocat #12 <img src=x> [a](b) *c*\n# d"
    (only,) = hand_over(replace(patch, provider="--@acme", notes=(name,), declined=(Declined("Det", (name,)),)))
    html = MarkdownIt().render(only.description)
    assert html.replace("\u2060", "").count("@octocat #12 &lt;img src=x&gt; [a](b) *c* # d") == 2
    assert not re.search(r"[@#]\w", html + only.title + only.message)
    assert re.fullmatch(r"opgap/[a-z0-9-]+", only.branch)


def test_a_long_description_gives_up_the_schema_changes_first(patch, monkeypatch):
    whole = sections(patch)
    monkeypatch.setattr(proposal, "MAX_DESCRIPTION", len(hand_over(patch)[0].description) - 1)
    brief = sections(patch)
    assert [name for name in whole if whole[name] != brief[name]] == ["Schema changes"]
    assert "too long" in brief["Schema changes"]


def test_own_templates_and_a_description_for_each_group(patch, tmp_path):
    (tmp_path / "pull_request").mkdir()
    (tmp_path / "pull_request/title.j2").write_text("{{ group }}:\n{{ operators[0].name }}\n")
    proposals = hand_over(patch, split=True, templates=tmp_path, description=tmp_path / "pr.md")
    assert [one.message.splitlines()[0] for one in proposals] == [
        "math: Round",
        "nn: GlobalAveragePool",
        "tensor: Resize",
    ]
    for one, name in zip(proposals, ["pr-math.md", "pr-nn.md", "pr-tensor-review.md"], strict=True):
        assert (tmp_path / name).read_text("utf-8") == one.description


def conformance_report(file, target, *cases):
    keys = "name", "op", "opset", "status", "reason"
    items = [dict(zip(keys, case, strict=True), types={"T": "tensor(float)"}) for case in cases]
    file.write_text(json.dumps({"format_version": 1, "target": target, "cases": items}), encoding="utf-8-sig")
    return [file]


def test_evidence_shows_what_ran_and_what_did_not(patch, tmp_path):
    cases = [
        ("test_round", "Round", 22, "pass", None),
        ("test_<b>", "Resize", 19, "fail", "@you got 2"),
        ("test_abs", "Abs", 13, "fail", "of another operator"),
    ]
    some = patch.only(["Round", "Resize"])
    told = sections(some, evidence=conformance_report(tmp_path / "run.json", "ort-cuda", *cases))["Evidence"]
    assert "on ort-cuda**: 1 pass, 1 fail." in told
    assert "| Round | 22 | 1 |  | passes: float |" in told
    assert re.search(r"No case passes for [^.]*Resize-19, so the build", told)
    assert not re.search("Abs|Round-22|@you|not the CUDA", told)
    other = sections(some, evidence=conformance_report(tmp_path / "run.json", "cupy", *cases))["Evidence"]
    assert "not the CUDA provider" in other
    with pytest.raises(OpgapError, match="has no case for"):
        sections(some, evidence=conformance_report(tmp_path / "run.json", "ort-cuda", cases[2]))
