"""Reading a checkout: places, conventions, and the forms in which files arrive."""

import os
from pathlib import Path

import pytest
from compiled import CHECKOUT, comparable
from trees import ACME_KERNELS, ACME_TABLE, CUDA_TABLE, PROVIDERS, add_kernel, constrained, drop_lines, edit

from opgap import api
from opgap.registry import table
from opgap.registry.checkout import reader
from opgap.registry.checkout.mentions import Role
from opgap.registry.checkout.reader import Checkout
from opgap.registry.model import ONNX


def source_at(root, span):
    data = (root / span.file).read_bytes()
    assert data.count(b"\n", 0, span.start) + 1 == span.line
    return data[span.start : span.end].decode()


def rows_that_differ(root, provider):
    checkout = Checkout(root)
    read = checkout.registry([provider])
    assert read.unresolved == ()
    documented = comparable(row for row in checkout.documented if (row.provider, row.domain) == (provider, ONNX))
    assert documented
    return documented ^ comparable(row for row in table.merge(read.kernels) if row.types and row.domain == ONNX)


@pytest.mark.parametrize("provider", ["cpu", "cuda"])
def test_the_fixture_equals_its_kernel_table(provider):
    assert rows_that_differ(CHECKOUT, provider) == set()


@pytest.mark.skipif(not os.environ.get("OPGAP_CHECKOUT"), reason="set OPGAP_CHECKOUT to an ONNX Runtime checkout")
@pytest.mark.parametrize("provider", ["cpu", "cuda"])
def test_a_real_checkout_equals_its_kernel_table(provider):
    assert rows_that_differ(Path(os.environ["OPGAP_CHECKOUT"]), provider) == set()


def test_providers_are_found_by_their_tables_and_the_rest_come_from_the_doc():
    read = api.registry(CHECKOUT)
    assert read.providers == ("acme", "cpu", "cuda", "webgpu", "dml")
    assert [kernel.versions for kernel in read.of("dml", ONNX, "Abs")] == ["13+", "6+"]
    assert any(note.startswith("dml is read from docs/OperatorKernels.md") for note in read.notes)


def test_a_vendor_may_name_its_table_file_freely(checkout):
    (checkout / PROVIDERS / ACME_TABLE).rename(checkout / PROVIDERS / "acme/ep.cc")
    assert len(api.registry(checkout, providers=["AcmeExecutionProvider"]).kernels) == 3


def test_spans_are_bytes_of_the_macro_use(checkout):
    file = checkout / PROVIDERS / "cuda/math/unary_elementwise_ops.cc"
    file.write_bytes("\ufeff// Größe →\n".encode() + file.read_bytes())
    read = api.registry(checkout, providers=["cuda", "webgpu"])
    assert {source_at(checkout, k.span) for k in read.of("cuda", ONNX, "Round")} == {"UNARY_OP_HFD(Round, 11)"}
    squeeze = source_at(checkout, read.of("cuda", ONNX, "Squeeze")[-1].span)
    assert squeeze.startswith("ONNX_OPERATOR_KERNEL_EX(\n    Squeeze,")
    assert squeeze.endswith("Squeeze)")
    assert {source_at(checkout, k.span) for k in read.of("webgpu", ONNX, "Cast")} == {"Register"}


def test_every_version_token_is_where_it_says():
    mentions = Checkout(CHECKOUT).provider("cuda").mentions
    for mention in mentions:
        (token,) = mention.argument("since")
        assert source_at(CHECKOUT, token.source.span(token.start, token.end)) == str(mention.since)
    assert {mention.role for mention in mentions} == set(Role)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(b"\n").replace(b"  ", b"\t"),
        lambda data: data.replace(b"\n", b" \n"),
        lambda data: data.replace(b"// ", b"// caf\xe9 \x85"),
    ],
    ids=["CRLF", "byte-order mark", "tabs and no last line end", "trailing spaces", "Windows-1252"],
)
def test_the_way_files_are_saved_changes_nothing(checkout, rewrite):
    for file in filter(Path.is_file, checkout.rglob("*")):
        file.write_bytes(rewrite(file.read_bytes()))
    read, expected = api.registry(checkout), api.registry(CHECKOUT)
    assert (read.kernels, read.opsets, read.unresolved) == (expected.kernels, expected.opsets, ())
    assert [kernel.span.line for kernel in read.kernels] == [kernel.span.line for kernel in expected.kernels]


def test_a_kernel_exists_only_if_it_is_defined_and_listed(checkout):
    drop_lines(checkout, ACME_TABLE, "BuildKernelCreateInfo<", "Sparkle")
    drop_lines(checkout, ACME_KERNELS, "ACME_KERNEL(Relu")
    read = api.registry(checkout, providers=["acme"])
    assert [(kernel.op, kernel.versions) for kernel in read.kernels] == [("Relu", "6-12")]
    (report,) = read.unresolved
    assert report.message == "Relu 13+ for float is in the table, and no definition of it was found"
    assert "13, float, Relu" in source_at(checkout, report.span)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kOnnxDomain, 13, float)", "kOnnxDomain, kLatest, float)", "the version kLatest of Relu is not a number"),
        ("Sparkle, kAcmeDomain", "Sparkle, kOtherDomain", "no definition was found of kOtherDomain"),
        (
            "ACME_KERNEL(Sparkle",
            "#if SDK < 3\nACME_KERNEL(X, kOnnxDomain, 1, float)\n#endif\nACME_KERNEL(Sparkle",
            "-D SDK=",
        ),
    ],
)
def test_what_cannot_be_read_is_reported_with_its_place(checkout, old, new, message):
    edit(checkout, ACME_KERNELS, old, new)
    report = api.registry(checkout, providers=["acme"]).unresolved[0]
    assert message in report.message
    assert source_at(checkout, report.span).startswith("ACME_KERNEL(")


def test_the_largest_int_ends_an_open_range(checkout):
    add_kernel(checkout, "Abs", "13, 2147483647", constrained())
    assert [kernel.versions for kernel in api.registry(checkout).of("acme", ONNX, "Abs")] == ["13+"]


def test_a_default_flag_can_be_unset():
    read = api.registry(CHECKOUT, providers=["cuda"], flags={"ENABLE_CUDA_NHWC_OPS": None})
    assert {kernel.domain for kernel in read.kernels} == {ONNX, "com.microsoft"}


@pytest.mark.parametrize(("flags", "folder"), [({}, "controlflow"), ({"BUILD_CUDA_EP_AS_PLUGIN": "1"}, "plugin")])
def test_a_build_has_one_copy_of_if(flags, folder):
    kernels = api.registry(CHECKOUT, providers=["cuda"], flags=flags).of("cuda", ONNX, "If")
    assert [Path(kernel.span.file).parent.name for kernel in kernels] == [folder, folder]


def test_an_overlay_is_read_in_place_of_the_file():
    path = f"{PROVIDERS}/{CUDA_TABLE}"
    original = Checkout(CHECKOUT)
    lines = original.tree.read(path).splitlines(keepends=True)
    patched = original.patched({path: "".join(line for line in lines if "Round" not in line)})
    assert not patched.registry(["cuda"]).of("cuda", ONNX, "Round")
    assert original.registry(["cuda"]).of("cuda", ONNX, "Round")


def test_a_second_process_reads_the_same_and_runs_nothing_from_the_checkout(checkout, monkeypatch):
    (checkout / "pickle.py").write_text("open('ran', 'w')")
    flags = {"MLAS_F16VEC_INTRINSICS_SUPPORTED": "1"}
    expected = Checkout(checkout, flags).registry(["cuda", "cpu"])
    monkeypatch.setattr(reader, "_FILES_WORTH_A_PROCESS", 0)
    monkeypatch.chdir(checkout)
    opened = Checkout(checkout, flags)
    assert opened.registry(["cuda", "cpu"]) == expected
    assert "cpu" not in opened._providers
    assert not (checkout / "ran").exists()


def test_an_error_in_the_second_process_is_reported(checkout, monkeypatch):
    monkeypatch.setattr(reader, "_FILES_WORTH_A_PROCESS", 0)
    drop_lines(checkout, "cpu/fp16/fp16_activations.cc", "#endif")
    with pytest.raises(api.OpgapError, match=r"fp16_activations.cc:\d+: #if without #endif"):
        api.audit(checkout)
