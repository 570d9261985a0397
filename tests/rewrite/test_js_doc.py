"""A patch of the JS provider keeps js/web/docs/webgpu-operators.md as its generator would write it."""

import os
from pathlib import Path

import pytest
from trees import write

from opgap import api
from opgap.edits import apply_all
from opgap.rewrite import js_doc
from opgap.templates import Templates
from opgap.tree import Tree

CONTRIB = "onnxruntime/contrib_ops/js/js_contrib_kernels.cc"
HEAD = "## Operators Support Table\n\n| Operator | Opset | Comments |\n|:--------:|:-------------:|-----|\n"
ROWS = """\
| Cos | ai.onnx(7+) |  |
| MaxPool | ai.onnx(1-11,12+); com.ms.internal.nhwc(12+) | slow; no indices |
| Tan | ai.onnx(7+) |  |
"""
PATCHED = """\
| Cos | ai.onnx(7-21,22+) |  |
| MaxPool | ai.onnx(1-11,12-21,22+); com.ms.internal.nhwc(12-21,22+) | slow; no indices |
| Tan | ai.onnx(7-21,22+) |  |
"""


def registered(*kernels):
    text = ""
    for op, domain, versions in kernels:
        form = "ONNX_OPERATOR_" + "VERSIONED_" * ("," in versions)
        name = f"{form}KERNEL_CLASS_NAME(kJsExecutionProvider, {domain}, {versions}, {op})"
        text += f"{form}KERNEL_EX({op}, {domain}, {versions}, kJsExecutionProvider, KernelDefBuilder(), {op});\n"
        text += f"class {name};\nFn table[] = {{\n  BuildKernelCreateInfo<{name}>,\n}};\n"
    return text


def patched(root, before, contrib=True):
    pools = [("MaxPool", "kMSInternalNHWCDomain", "12"), ("MaxPool", "kOnnxDomain", "12")]
    write(root, "js/js_execution_provider.cc", registered(*pools, *((op, "kOnnxDomain", "7") for op in ("Cos", "Tan"))))
    if contrib:
        (root / CONTRIB).parent.mkdir(parents=True)
        (root / CONTRIB).write_text(registered(("MaxPool", "kOnnxDomain", "1, 11")))
    (root / js_doc.DOC_FILE).parent.mkdir(parents=True)
    (root / js_doc.DOC_FILE).write_bytes(before.encode())
    api.register(root, provider="js", opset=22, accept_review=True, tests=False).write()
    return (root / js_doc.DOC_FILE).read_bytes().decode()


@pytest.mark.parametrize(
    "resave", [str, lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text], ids=["plain", "CRLF", "BOM"]
)
def test_the_rows_get_the_new_ranges_and_keep_their_comments(tmp_path, resave):
    assert patched(tmp_path, resave(HEAD + ROWS)) == resave(HEAD + PATCHED)


def test_the_ranges_of_an_absent_contrib_table_stay(tmp_path):
    assert patched(tmp_path, HEAD + ROWS, contrib=False) == HEAD + PATCHED


def test_missing_rows_are_added_in_order(tmp_path):
    assert patched(tmp_path, HEAD + ROWS.splitlines(keepends=True)[1]) == HEAD + PATCHED


@pytest.mark.skipif("OPGAP_CHECKOUT" not in os.environ, reason="set OPGAP_CHECKOUT to an ONNX Runtime checkout")
def test_every_row_of_a_real_checkout_is_reproduced():
    tree = Tree(Path(os.environ["OPGAP_CHECKOUT"]))
    committed = tree.read(js_doc.DOC_FILE)
    ops = [line.split()[1] for line in committed.splitlines() if line.startswith("| ")]
    assert apply_all(tree, js_doc.row_edits(tree, tree, ops, Templates())) == {js_doc.DOC_FILE: committed}
