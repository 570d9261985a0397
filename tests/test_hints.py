"""A report offers `opgap register` only for what that command then does."""

import html
import re
import shlex
import shutil

import onnx.parser
from compiled import CHECKOUT
from trees import add_kernel, constrained, write

from opgap import api

BY_FUNCTION = """
#include "core/framework/op_kernel.h"
namespace onnxruntime::acme {
void RegisterRound(KernelRegistry& registry) {
  KernelDefBuilder builder;
  builder.SetName("Round").SetDomain(kOnnxDomain).SinceVersion(11).TypeConstraint("T", BuildKernelDefConstraints<float>());
  ORT_THROW_IF_ERROR(registry.Register(KernelCreateInfo(builder.Build(), Create)));
}
}
"""  # noqa: E501


def with_unwritable_gaps(checkout):
    """Round is registered by a function, and Scatter's gap is at the version that deprecates it."""
    write(checkout, "acme/ops/round.cc", BY_FUNCTION)
    add_kernel(checkout, "Scatter", "9", constrained())
    add_kernel(checkout, "Sin", "7", constrained())
    return checkout


def commands(page):
    return [shlex.split(html.unescape(text))[1:] for text in re.findall(r'class="command"><code>(.*?)</code>', page)]


def test_every_command_in_the_html_report_succeeds(opgap, checkout):
    page = opgap("audit", with_unwritable_gaps(checkout), "-p", "acme", "--format", "html").out
    assert sorted(words[2] for words in commands(page)) == ["Relu", "Sin"]
    assert [opgap(*words).status for words in commands(page)] == [0, 0]


def test_the_overview_counts_only_the_safe_gaps_that_get_a_patch(opgap, checkout):
    text = " ".join(opgap("audit", with_unwritable_gaps(checkout), "-p", "acme").out.split())
    planned = api.register(checkout, provider="acme").plans
    assert f"prints the patch for {len(planned)} safe gaps" in text
    assert "cannot write the patch for Round" in text
    assert "`opgap register` declines it" in opgap("explain", "Round", checkout, "-p", "acme").out


def test_no_command_is_offered_for_a_provider_that_is_read_from_the_doc(opgap):
    assert any(gap.verdict for gap in api.audit(CHECKOUT, provider="dml").gaps)
    assert commands(opgap("audit", CHECKOUT, "-p", "dml", "--format", "html").out) == []
    assert "opgap register" not in opgap("audit", CHECKOUT, "-p", "dml").out


def test_a_model_gets_no_command_that_is_declined(checkout, tmp_path):
    text = '<ir_version: 10, opset_import: ["": 22]> g (float[2] x) => (float[2] y) { y = Round(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "round.onnx")
    (found,) = api.model(tmp_path / "round.onnx", with_unwritable_gaps(checkout), provider="acme").models
    assert [remedy.kind for remedy in found.causes[0].remedies] == ["adapt", "opset", "kernel"]


def test_control_characters_in_a_path_do_not_reach_the_html(opgap, tmp_path):
    root = shutil.copytree(CHECKOUT, tmp_path / "bell\a escape\x1b[31m \u202e")
    assert not re.search("[\a\x1b\u202e]", opgap("audit", root, "--format", "html").out)
