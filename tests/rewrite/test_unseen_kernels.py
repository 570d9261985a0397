"""A kernel that opgap cannot see keeps its rows and its declaration, and a lint that saw too little fails."""

import shutil

import pytest
from trees import ACME_KERNELS, ACME_TABLE, CUDA_TABLE, PROVIDERS, drop_lines, edit, list_kernel, write

from opgap import api

DOC = "docs/OperatorKernels.md"
CONTRIB = "onnxruntime/contrib_ops"
STALE = "class ONNX_OPERATOR_KERNEL_CLASS_NAME(kCudaExecutionProvider, kOnnxDomain, 7, Tan);\n"
RELU = "|14+|**T** = tensor(double), tensor(float), "


def change_doc(root, old, new):
    text = (root / DOC).read_text()
    assert text.count(old) == 1
    (root / DOC).write_text(text.replace(old, new))


def removed(path):
    return lambda root: shutil.rmtree(root / path) if (root / path).is_dir() else (root / path).unlink()


def linked(path):
    def link(root):
        (root / path).rename(root.parent / "elsewhere")
        try:
            (root / path).symlink_to(root.parent / "elsewhere", target_is_directory=True)
        except OSError:
            pytest.skip("this account may not make links")

    return link


def table_macro_in_a_missing_header(root):
    path = root / CONTRIB / "cuda/cuda_contrib_kernels.cc"
    path.write_text(path.read_text().replace("#define CUDA_MS_OP", '#include "names.h"\n#define OTHER'))


def entries_in_a_missing_file(root):
    drop_lines(root, CUDA_TABLE, "BuildKernelCreateInfo<", "Round)")
    edit(root, CUDA_TABLE, "function_table[] = {\n", 'function_table[] = {\n#include "rounding.inc"\n')


def version_from_a_missing_header(root):
    edit(root, CUDA_TABLE, "11, float, Round)", "ROUND_VERSION, float, Round)")


def doc_of_another_build(root):
    change_doc(root, RELU, f"{RELU}tensor(float16), ")


WHOLE_PARTS = {
    "no contrib_ops": removed(CONTRIB),
    "a linked contrib_ops": linked(CONTRIB),
    "no contrib table": removed(f"{CONTRIB}/cuda/cuda_contrib_kernels.cc"),
    "no NHWC table": removed(f"{PROVIDERS}/cuda/cuda_nhwc_kernels.cc"),
    "entries in a missing file": entries_in_a_missing_file,
}
HIDDEN = {
    **WHOLE_PARTS,
    "no subfolder": removed(f"{PROVIDERS}/cuda/math"),
    "a linked subfolder": linked(f"{PROVIDERS}/cuda/tensor"),
    "no file": removed(f"{PROVIDERS}/cuda/nn/pool.cc"),
    "a table macro in a missing header": table_macro_in_a_missing_header,
    "an unresolved entry": version_from_a_missing_header,
    "a doc of another build": doc_of_another_build,
}


def rules(found):
    return {finding.rule for finding in found.findings}


@pytest.mark.parametrize("hide", HIDDEN.values(), ids=HIDDEN)
def test_the_rows_of_a_hidden_kernel_are_neither_reported_nor_changed(checkout, hide):
    hide(checkout)
    before = (checkout / DOC).read_text()
    fixed, remaining = api.fix(checkout)
    assert (fixed, (checkout / DOC).read_text()) == ([], before)
    assert not rules(remaining) & {"stale-doc", "stale-declaration"}


def test_a_row_that_lacks_a_visible_kernel_is_mended_in_a_sparse_checkout(checkout):
    shutil.rmtree(checkout / CONTRIB)
    original = (checkout / DOC).read_text()
    (checkout / DOC).write_text(original.replace("|7+|**T** = tensor(double), ", "|7+|**T** = "))
    assert [finding.op for finding in api.fix(checkout)[0]] == ["Sin"]
    assert (checkout / DOC).read_text() == original


def test_a_type_that_no_build_has_is_removed_beside_a_kernel_of_another_build(checkout):
    original = (checkout / DOC).read_text()
    change_doc(checkout, RELU, f"{RELU}tensor(int16), ")
    assert [finding.op for finding in api.fix(checkout)[0]] == ["Relu"]
    assert (checkout / DOC).read_text() == original


@pytest.mark.parametrize(("hide", "flags"), [(entries_in_a_missing_file, None), (lambda root: None, {"SMALL": "1"})])
def test_a_declaration_that_a_hidden_entry_may_need_stays(checkout, hide, flags):
    edit(checkout, CUDA_TABLE, "\n// Opset 22", f"\n{STALE}// Opset 22")
    hide(checkout)
    assert api.fix(checkout, flags=flags)[0] == []
    assert STALE in (checkout / PROVIDERS / CUDA_TABLE).read_text()


def with_row(checkout, old, new):
    change_doc(checkout, old, new)
    shutil.rmtree(checkout / CONTRIB)
    patch = api.register(checkout, ["Round"], accept_review=True, tests=False)
    patch.write()
    return patch


ROUND = "|11+|**T** = tensor(double), tensor(float), tensor(float16)|\n"


def test_register_keeps_the_row_of_a_hidden_kernel(checkout):
    hidden = "|||[1, 10]|**T** = tensor(float)|\n"
    with_row(checkout, ROUND, ROUND + hidden)
    rows = ROUND.replace("11+", "22+") + "||" + ROUND.replace("11+", "[11, 21]") + hidden
    assert rows in (checkout / DOC).read_text()


def test_register_does_not_narrow_a_row_that_holds_a_hidden_kernel(checkout):
    patch = with_row(checkout, ROUND, ROUND.replace("= ", "= tensor(bfloat16), "))
    assert DOC not in patch.files
    assert any(note.startswith(f"Regenerate {DOC}") for note in patch.notes)


@pytest.mark.parametrize("hide", WHOLE_PARTS.values(), ids=WHOLE_PARTS)
def test_a_part_that_was_not_read_is_an_error(checkout, hide):
    hide(checkout)
    assert "unread" in {finding.rule for finding in api.lint(checkout, providers=["cuda"]).errors}


def test_a_part_that_the_build_leaves_out_may_be_absent(checkout):
    shutil.rmtree(checkout / CONTRIB)
    assert "unread" not in rules(api.lint(checkout, flags={"DISABLE_CONTRIB_OPS": "1"}))


def generated(root):
    for number in range(60):
        list_kernel(root, f"Op{number}", "1")


@pytest.mark.parametrize(
    ("hide", "status"),
    [
        (lambda root: None, 0),
        (removed(f"{PROVIDERS}/acme"), 2),
        (generated, 1),
        (lambda root: edit(root, ACME_KERNELS, "DataTypeImpl::GetTensorType", "Magic"), 1),
        (lambda root: [write(root, ACME_KERNELS, ""), write(root, ACME_TABLE, "BuildKernelCreateInfo<Relu13>")], 1),
    ],
    ids=["whole", "absent", "generated", "no types", "no macros"],
)
def test_a_provider_that_cannot_be_read_does_not_pass(checkout, opgap, hide, status):
    hide(checkout)
    assert opgap("lint", checkout, "-p", "acme").status == status


def test_a_lint_of_every_provider_does_not_pass_over_a_linked_one(checkout, opgap):
    linked(f"{PROVIDERS}/cuda")(checkout)
    assert (opgap("lint", checkout).status, opgap("lint", checkout, "-p", "cpu").status) == (1, 0)
