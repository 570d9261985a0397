"""A kind of change that opgap does not have goes through the checks, the docs and the description all the same."""

from dataclasses import dataclass, replace

import pytest
from test_register_shapes import entry, kernel, provider
from trees import tensors

from opgap import api
from opgap.audit.gaps import Kind
from opgap.edits import Edit
from opgap.registry.checkout.conventions import KERNEL_TABLE_FILE
from opgap.registry.checkout.reader import Checkout
from opgap.rewrite.changes.base import Change, Range
from opgap.rewrite.handover import hand_over
from opgap.rewrite.patch import Patcher
from opgap.templates import Templates

DOC = """\
## Operators implemented by ToyExecutionProvider

| Op Name | Parameters | OpSet Version | Types Supported |
|---------|------------|---------------|-----------------|
|**Operator Domain:** *ai.onnx*||||
|Round|*in* X:**T**<br> *out* Y:**T**|22+|**T** = tensor(float)|
"""


@dataclass(frozen=True)
class AddedType(Change):
    old_text: str
    new_text: str

    def summary(self):
        return f"{self.op}: adds double"

    def edits(self, provider, tree, templates, together):
        span = self.removed[0].span
        yield Edit.replacing(span, tree.read(span.file)[span.start : span.end].replace(self.old_text, self.new_text))


def add_double(root, old_text, new_text):
    """Return the patch of a change that promises to add double to Round, and writes `new_text` for `old_text`."""
    provider(root, kernel("Round", 22, '.TypeConstraint("T", BuildKernelDefConstraints<float>())'), entry("Round", 22))
    (root / KERNEL_TABLE_FILE).parent.mkdir(exist_ok=True)
    (root / KERNEL_TABLE_FILE).write_text(DOC)
    audit = api.audit(root, provider="toy", against="onnx", ops=["Round"], opset=22)
    (gap,) = (gap for gap in audit.gaps if gap.kind is Kind.TYPE)
    (old,) = audit.registry.of("toy", gap.domain, "Round")
    ranges = (Range(audit.ceiling.history(gap.domain, "Round")[-1], None),)
    change = AddedType(gap, ranges, (old,), (replace(old, types={"T": tensors("float double")}),), old_text, new_text)
    return Patcher(Checkout(root), "toy", audit.ceiling, Templates(), tests=False).make([change])


def test_an_added_type_is_verified_documented_and_described(tmp_path):
    patch = add_double(tmp_path, "<float>", "<float, double>")
    assert (patch.ops, patch.declined, patch.notes) == (["Round"], (), ())
    assert patch.files[KERNEL_TABLE_FILE].after == DOC.replace("tensor(float)", "tensor(double), tensor(float)")
    (proposal,) = hand_over(patch)
    assert proposal.branch == "opgap/toy-round-22"
    assert "| Round | 22+ | 22+ |" in proposal.description
    assert "`T`: bfloat16, float16" in proposal.description


@pytest.mark.parametrize(
    ("old_text", "new_text", "reason"),
    [
        ("<float>", "<float>", "lacks the planned kernel Round 22+"),
        ("<float>", "<float, double, MLFloat16>", "has an unplanned kernel Round 22+"),
        ("<float>())", "<float, double>()).Alias(0, 0)", "would no longer expand to the same kernel"),
    ],
)
def test_edits_that_differ_from_what_is_removed_and_added_are_declined(tmp_path, old_text, new_text, reason):
    patch = add_double(tmp_path, old_text, new_text)
    assert not patch.files
    assert reason in " ".join(patch.declined[0].reasons)
