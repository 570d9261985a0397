"""`opgap register` on the fixture tree, whose patched providers are compiled and run."""

import shutil
import subprocess

import pytest
from compiled import comparable, compiled_registry

from opgap import api

CUDA = "onnxruntime/core/providers/cuda"
TABLE = f"{CUDA}/cuda_execution_provider.cc"


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def ranges(root, op, provider="cuda", domain="ai.onnx", flags=None):
    kernels = api.registry(root, providers=[provider], flags=flags).of(provider, domain, op)
    return list(dict.fromkeys(kernel.versions for kernel in sorted(kernels, key=lambda kernel: kernel.since)))


def register(root, *ops, **options):
    patch = api.register(root, ops, tests=False, **{"accept_review": True} | options)
    patch.write()
    return patch


def version_gaps(root, provider):
    return {gap.op for gap in api.audit(root, provider=provider).gaps if gap.kind == "version" and not gap.deprecated}


@pytest.mark.parametrize(
    ("provider", "flags"),
    [
        ("cuda", ()),
        ("cuda", ("DISABLE_FLOAT8_TYPES",)),
        ("cuda", ("USE_CUDA_MINIMAL",)),
        ("cuda", ("BUILD_CUDA_EP_AS_PLUGIN",)),
        ("cpu", ("MLAS_F16VEC_INTRINSICS_SUPPORTED",)),
        ("webgpu", ()),
        ("acme", ()),
    ],
)
def test_a_patched_provider_compiles_to_what_is_read(checkout, provider, flags):
    patch = register(checkout, provider=provider)
    assert patch.plans
    assert version_gaps(checkout, provider) == {declined.op for declined in patch.declined}
    read = api.registry(checkout, providers=[provider], flags=dict.fromkeys(flags, "1")).kernels
    assert comparable(read) == compiled_registry(checkout, provider, flags)


def test_each_new_schema_version_gets_a_range_and_the_newest_is_open(checkout):
    register(checkout)
    assert ranges(checkout, "Round") == ["11-21", "22+"]
    assert ranges(checkout, "Squeeze")[-3:] == ["23", "24", "25+"]
    assert ranges(checkout, "ReduceMax") == ["1-17", "18-19", "20+"]
    assert ranges(checkout, "MaxPool", domain="com.ms.internal.nhwc")[-2:] == ["12-21", "22+"]


def test_nothing_is_lost_nothing_new_is_linted_and_a_second_run_changes_nothing(checkout, tmp_path):
    before = shutil.copytree(checkout, tmp_path / "before")
    register(checkout)
    assert {difference.change for difference in api.diff(before, checkout).differences} == {"won"}
    old, new = (
        [f.fingerprint for f in api.lint(root).findings if f.severity == "error"] for root in (before, checkout)
    )
    assert new == old
    assert "stale-doc" not in {finding.rule for finding in api.lint(checkout).findings}
    assert register(checkout).files == {}


def test_the_companion_macro_is_the_one_that_keeps_every_constraint(checkout):
    register(checkout, "Equal")
    kernels = [k for k in api.registry(checkout).of("cuda", "ai.onnx", "Equal") if k.since >= 13]
    assert {frozenset(kernel.types) for kernel in kernels} == {frozenset({"T", "T1"})}
    assert not any("tensor(bfloat16)" in kernel.types["T"] for kernel in kernels)


def test_renamed_constraints_follow_their_inputs_and_outputs(checkout):
    register(checkout, "QuantizeLinear")
    kernels = api.registry(checkout).of("cuda", "ai.onnx", "QuantizeLinear")
    old = {(k.types["T1"], k.types["T1"], k.types["T2"]) for k in kernels if k.since == 21}
    assert {(k.types["T1"], k.types["T2"], k.types["T3"]) for k in kernels if k.since == 23} == old
    assert "_SINCE_21(" in (checkout / CUDA / "tensor/quantize_linear.cc").read_text()


def test_backslashes_stay_aligned(checkout):
    register(checkout, "Resize", "QuantizeLinear", "Sin", "ReduceMax")
    for name in ("tensor/resize.cc", "tensor/quantize_linear.cc", "math/trigonometry.cc", "reduction/reduction_ops.cc"):
        for macro in (checkout / CUDA / name).read_text().split("#define")[1:]:
            lines = f"#define{macro}".splitlines()
            assert len({len(line) for line in lines if line.endswith("\\")}) <= 1, name


def test_new_entries_go_under_their_heading_inside_the_minimal_guard(checkout):
    register(checkout, "Squeeze")
    text = (checkout / TABLE).read_text()
    for section in text.split("// Opset 25")[1:]:
        first, second = section.splitlines()[1:3]
        assert "25, Squeeze)" in first
        assert second.strip() in ("", "#endif")
    assert text.count("// Opset 25") == 2
    assert ranges(checkout, "Squeeze", flags={"USE_CUDA_MINIMAL": "1"}) == []


def test_opset_stops_the_ranges(checkout):
    register(checkout, "Squeeze", opset=24)
    assert ranges(checkout, "Squeeze")[-2:] == ["23", "24+"]


@pytest.mark.parametrize("resave", [lambda data: data.replace(b"\n", b"\r\n"), lambda data: b"\xef\xbb\xbf" + data])
def test_line_ends_and_byte_order_marks_are_kept(checkout, tmp_path, resave):
    other = shutil.copytree(checkout, tmp_path / "other")
    for path, data in contents(other).items():
        (other / path).write_bytes(resave(data))
    register(checkout)
    register(other)
    assert contents(other) == {path: resave(data) for path, data in contents(checkout).items()}


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_printed_diff_applies_to_the_same_result(checkout, tmp_path, opgap):
    other = shutil.copytree(checkout, tmp_path / "other")
    printed = opgap("register", checkout, "--all", "--accept-review")
    assert (printed.status, contents(checkout)) == (0, contents(other))
    subprocess.run(["git", "apply", "-"], cwd=other, input=printed.out.encode(), check=True)
    assert opgap("register", checkout, "--all", "--accept-review", "--write").status == 0
    assert contents(checkout) == contents(other)


def test_a_review_gap_is_declined_with_its_reasons(checkout, opgap):
    before = contents(checkout)
    outcome = opgap("register", checkout, "Resize", "--write")
    assert outcome.status == 1
    assert "half_pixel_symmetric" in outcome.err
    assert contents(checkout) == before


def test_all_takes_only_the_safe_gaps(checkout, opgap):
    review = {gap.op for gap in api.audit(checkout).gaps if gap.kind == "version" and gap.needs_review}
    assert opgap("register", checkout, "--all", "--write").status == 0
    assert version_gaps(checkout, "cuda") == review != set()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Rund"], "did you mean Round"),
        (["Round", "--provider", "cudda"], "did you mean cuda"),
        ([], "--all"),
        (["Round", "--all"], "--all"),
        (["Round", "--opset", "new"], "opset"),
        (["Round", "--templates", "nowhere"], "overrides no template"),
        (["Round", "--provider", "cupy"], "opgap's own source tree"),
    ],
)
def test_bad_input_changes_no_file(checkout, opgap, arguments, cause):
    before = contents(checkout)
    outcome = opgap("register", checkout, *arguments, "--write")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert contents(checkout) == before


def test_a_folder_of_templates_overrides_the_shipped_ones(checkout, tmp_path):
    (tmp_path / "own/cpp").mkdir(parents=True)
    (tmp_path / "own/cpp/unversioned.j2").write_text("{{ macro }}({{ before }}{{ since }} /* {{ op }} */{{ after }})")
    register(checkout, "Round", templates=tmp_path / "own")
    assert "22 /* Round */" in (checkout / TABLE).read_text()


def test_a_patch_that_reads_back_differently_is_declined(checkout, tmp_path):
    (tmp_path / "own/cpp").mkdir(parents=True)
    (tmp_path / "own/cpp/versioned.j2").write_text("{{ macro }}({{ before }}{{ since }}, {{ until }}0{{ after }})")
    patch = register(checkout, "Squeeze", templates=tmp_path / "own")
    assert patch.files == {}
    assert "Read back" in patch.declined[0].reasons[0]


def test_only_gives_the_patch_of_some_operators(checkout):
    whole = api.register(checkout, ["Round", "Squeeze"], tests=False)
    assert whole.only(["Round"]).files == api.register(checkout, ["Round"], tests=False).files
