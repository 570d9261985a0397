"""What opgap could not read is neither missing nor fine, and no gate passes on it."""

import json
import re
import shlex
import shutil
from pathlib import Path

import onnx.parser
import pytest
from compiled import CHECKOUT
from trees import ACME_TABLE, CUDA_TABLE, PROVIDERS, add_kernel, constrained, drop_lines, edit, list_kernel, write

from opgap import api
from opgap.registry import schemas

LOOP = """
#include "core/framework/op_kernel.h"
namespace onnxruntime::acme {
static void RegisterRanges(KernelRegistry& registry, const char* name, const std::vector<Range>& ranges) {
  for (const auto& range : ranges) {
    KernelDefBuilder builder;
    builder.SetName(name).SetDomain(kOnnxDomain).SinceVersion(range.first, range.last);
    ORT_THROW_IF_ERROR(registry.Register(KernelCreateInfo(builder.Build(), Create)));
  }
}
void RegisterBinaryKernels(KernelRegistry& registry) {
  RegisterRanges(registry, "Add", Ranges());
  RegisterRanges(registry, NAME, Ranges());
}
}
"""
UNREADABLE = constrained("TypesFromElsewhere()")


def with_loop(checkout, second='"Mul"'):
    write(checkout, "acme/ops/binary.cc", LOOP.replace("NAME", second))
    return checkout


def audit(opgap, checkout, *options):
    done = opgap("audit", checkout, "--format", "json", *options)
    return done.status, {(gap["op"], gap["kind"]): gap for gap in json.loads(done.out)["gaps"]}


def save_model(path, op, opset=18):
    graph = f"g (float[2] x) => (float[2] y) {{ y = {op} }}"
    path.parent.mkdir(exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}'), path)
    return path


def test_an_unresolved_loop_leaves_its_operators_unknown_and_no_others(opgap, checkout):
    _, gaps = audit(opgap, with_loop(checkout), "-p", "acme")
    assert sorted(op for (op, _), gap in gaps.items() if gap["effect"] == "unknown") == ["Add", "Mul"]
    report = opgap("audit", checkout, "-p", "acme", "--op", "Add", "--op", "Mul").out
    assert "0 missing operators" in report
    assert "leaves 2 operators unknown" in report


def test_a_loop_that_may_name_any_operator_leaves_every_gap_unknown(opgap, checkout):
    _, gaps = audit(opgap, with_loop(checkout, "NameFromElsewhere()"), "-p", "acme")
    assert {gap["effect"] for gap in gaps.values()} == {"unknown"}
    assert gaps["Relu", "version"]["verdict"] == "review"


def test_a_snapshot_keeps_what_is_unknown(opgap, checkout, tmp_path):
    list_kernel(with_loop(checkout), "Abs", "6, 12")
    add_kernel(checkout, "Neg", "13", UNREADABLE)
    opgap("registry", checkout, "--format", "json", "-o", tmp_path / "snapshot.json")
    assert api.registry(tmp_path / "snapshot.json") == api.registry(checkout)


def test_a_node_of_an_unresolved_operator_is_unknown(opgap, checkout, tmp_path):
    model = save_model(tmp_path / "add.onnx", "Add(x, x)")
    (found,) = api.model(model, with_loop(checkout), provider="acme").models
    assert ([node.placement for node in found.nodes], found.copies) == (["unknown"], 0)
    for condition in ("unknown", "fallback"):
        assert opgap("model", model, "--source", checkout, "-p", "acme", "--fail-on", condition).status == 1


def test_kernels_that_moved_into_an_unresolved_loop_are_not_lost(opgap, checkout, tmp_path):
    old = shutil.copytree(checkout, tmp_path / "old")
    add_kernel(old, "Add", "14", constrained())
    done = opgap("diff", old, with_loop(checkout), "--format", "json", "--fail-on", "lost")
    report = json.loads(done.out)
    assert (done.status, report["changes"]) == (1, [])
    assert [(one["op"], one["versions"]) for one in report["unknown"]] == [("Add", [14])]


def test_a_table_entry_without_a_definition_is_unknown_at_its_versions(opgap, checkout):
    list_kernel(checkout, "Relu", "14")
    _, gaps = audit(opgap, checkout, "-p", "acme")
    assert (gaps["Relu", "version"]["effect"], gaps["Relu", "version"]["verdict"]) == ("unknown", "review")
    assert gaps["Abs", "operator"]["effect"] == "cpu"
    done = opgap("register", checkout, "Relu", "-p", "acme", "--accept-review")
    assert (done.status, done.out, "may be registered already" in done.err) == (1, "", True)


def test_no_new_kernel_is_offered_for_an_operator_that_may_have_one(opgap, checkout):
    write(checkout, "cuda/math/binary.cc", LOOP.replace("NAME", '"Tan"'))
    assert audit(opgap, checkout)[1]["Tan", "operator"]["backing"] is None
    assert opgap("register", checkout, "Tan", "--accept-review").status == 1


def test_a_kernel_under_a_condition_with_no_value_is_not_counted_on(checkout, tmp_path):
    add_kernel(checkout, "Abs", "13", constrained(), before="#if ACME_VERSION < 3")
    edit(checkout, "acme/ops/Abs_13.cc", "OpKernel);\n", "OpKernel);\n#endif\n")
    (found,) = api.model(save_model(tmp_path / "abs.onnx", "Abs(x)"), checkout, provider="acme").models
    assert found.nodes[0].placement == "unknown"


def test_a_registering_function_that_is_absent_may_hold_anything(opgap, checkout):
    function = "Status Fill(KernelRegistry& registry) { return RegisterMoreKernels(registry); }\n"
    edit(checkout, ACME_TABLE, "namespace acme {\n", f"namespace acme {{\n{function}")
    assert audit(opgap, checkout, "-p", "acme")[1]["Abs", "operator"]["effect"] == "unknown"


def test_contrib_kernels_are_not_lost_with_their_folder(checkout):
    shutil.rmtree(checkout / "onnxruntime/contrib_ops")
    found = api.diff(CHECKOUT, checkout, providers=["cuda"])
    assert not found.differences
    assert "com.microsoft" in {one.domain for one in found.unknown}


@pytest.fixture
def gate(opgap, checkout, tmp_path):
    """Runs an audit against a baseline of the checkout as it is now, or as it was when `record` was last called."""
    baseline = tmp_path / "gaps.json"

    def run(*options):
        if not baseline.exists():
            run.record(*options)
        return opgap("audit", checkout, "--baseline", baseline, "--fail-on", "version", "--fail-on", "type", *options)

    run.record = lambda *options: opgap("audit", checkout, "--format", "json", "-o", baseline, *options)
    return run


@pytest.mark.parametrize("pin", ["1" * 40, "v1.99.0"])
def test_no_gate_passes_without_a_known_ceiling(gate, checkout, pin):
    deps = checkout / "cmake/deps.txt"
    deps.write_text(re.sub(r"(?m)^onnx;.*", f"onnx;https://example.invalid/archive/{pin}.zip;0", deps.read_text()))
    done = gate()
    assert (done.status, "give it with --opset N" in done.err) == (1, True)
    assert gate("--opset", "25").status == 0


def test_no_gate_passes_on_a_source_newer_than_the_installed_onnx(opgap, tmp_path):
    stored = json.loads(opgap("registry", CHECKOUT, "--format", "json").out)
    stored["opsets"]["ai.onnx"] = schemas.newest_opsets()["ai.onnx"] + 1
    (file := tmp_path / "snapshot.json").write_text(json.dumps(stored))
    assert opgap("audit", file, "--op", "Abs", "--fail-on", "version").status == 1
    assert opgap("diff", file, file, "--fail-on", "lost").status == 1


def test_a_baseline_does_not_excuse_unresolved_types(gate, checkout):
    add_kernel(checkout, "Abs", "13", UNREADABLE)
    done = gate("-p", "acme")
    assert (done.status, "unresolved code may hold acme kernels of Abs" in done.err) == (1, True)
    assert gate("-p", "acme", "--op", "Relu").status == 0


def test_what_a_baseline_did_not_know_is_new_once_it_is_missing(gate, checkout):
    with_loop(checkout)
    gate.record("-p", "acme")
    (checkout / PROVIDERS / "acme/ops/binary.cc").unlink()
    assert "matched 2 gaps" in gate("-p", "acme").err


def test_one_unresolved_range_does_not_hide_what_another_lost(opgap, checkout, tmp_path):
    add_kernel(checkout, "Abs", "6, 12", UNREADABLE)
    add_kernel(checkout, "Abs", "13", constrained("BuildKernelDefConstraints<float, double>()"))
    old = shutil.copytree(checkout, tmp_path / "old")
    edit(checkout, "acme/ops/Abs_13.cc", "float, double", "float")
    (lost,) = api.diff(old, checkout).differences
    assert (lost.change, lost.versions, lost.types) == ("lost", (13,), {"T": {"tensor(double)"}})


def test_no_gate_passes_without_the_providers_folder(opgap, gate, checkout):
    gate.record()
    shutil.rmtree(checkout / PROVIDERS / "cuda")
    done = gate()
    assert (done.status, "has no cuda provider" in done.err) == (2, True)
    assert opgap("diff", CHECKOUT, checkout, "--fail-on", "lost").status == 1


def test_no_type_gate_passes_without_the_cpu_provider(gate, checkout):
    shutil.rmtree(checkout / PROVIDERS / "cpu")
    assert "the source has no cpu provider" in gate().err


def test_an_operator_whose_kernels_are_deleted_has_lost_its_versions(gate, checkout):
    assert gate().status == 0
    drop_lines(checkout, CUDA_TABLE, "Abs")
    assert gate().status == 1


def test_the_documented_job_fails_when_kernels_are_deleted(opgap, checkout, monkeypatch):
    manual = (Path(__file__).parent.parent / "docs/ci.md").read_text().replace("\\\n", "")
    record, check = (shlex.split(line)[1:] for line in re.findall(r"opgap audit \. [^>\n]*", manual)[:2])
    monkeypatch.chdir(checkout)
    assert (opgap(*record).status, opgap(*check).status) == (0, 0)
    drop_lines(checkout, CUDA_TABLE, "Abs")
    assert opgap(*check).status == 1
    assert "upload-sarif@v4" in manual


def test_a_baseline_with_the_common_types_guards_them(gate, checkout):
    add_kernel(checkout, "Log", "13", constrained("BuildKernelDefConstraints<float, BFloat16>()"))
    assert gate("-p", "acme").status == 0
    edit(checkout, "acme/ops/Log_13.cc", "float, BFloat16", "float")
    assert gate("-p", "acme").status == 1


def test_models_under_a_linked_folder_are_found_once(opgap, tmp_path):
    save_model(tmp_path / "models/relu.onnx", "Relu(x)")
    save_model(tmp_path / "elsewhere/acos.onnx", "Acos(x)")
    (tmp_path / "models/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "models")
    assert len(api.model(tmp_path / "models").models) == 2
    assert opgap("model", tmp_path / "models", "--fail-on", "fallback").status == 1
    shutil.rmtree(tmp_path / "elsewhere")
    done = opgap("model", tmp_path / "models", "--fail-on", "fallback")
    assert (done.status, "broken link" in done.err) == (2, True)
