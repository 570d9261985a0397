"""Whole kernels and skeletons for operators that the fixture's CUDA provider lacks."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from compiled import CHECKOUT, needs_compiler
from onnx.reference import ReferenceEvaluator
from own_functions import OWN, own_folder
from test_handover import committed, git, initialise, own_git
from test_handover_description import conformance_report
from test_handover_syntax import database
from test_optests import as_model, build, statuses, with_support
from test_register import CUDA, TABLE, contents, ranges
from trees import edit, write

from opgap import api
from opgap.kernels import catalog, sources, use_folder
from opgap.registry import schemas
from opgap.rewrite.handover import CompileError, hand_over

__all__ = ["own_folder", "own_git"]

ATAN = [f"{CUDA}/math/atan{suffix}" for suffix in (".cc", ".h", "_impl.cu", "_impl.h")]
DOC = "docs/OperatorKernels.md"


def patch_of(root, *ops, **options):
    return api.register(root, ops, **{"accept_review": True, "tests": False} | options)


def backings():
    return {op: operator.backing for op, operator in catalog.operators().items() if operator.backing}


def missing(root, **options):
    return {gap.op for gap in api.audit(root, **options).gaps if gap.kind == "operator"}


def findings(root):
    return sorted(finding.message for finding in api.lint(root, providers=["cuda"]).findings)


def test_every_backed_operator_gets_its_kernel(checkout, own_folder):
    use_folder(own_folder)
    ops, before = set(backings()) & missing(checkout, opset="latest"), findings(checkout)
    assert ops >= {"Atan", "Mean", "Hardmax", "BitCast", *OWN}
    patch = patch_of(checkout, *ops, opset="latest")
    patch.write()
    assert (patch.declined, ops & missing(checkout, opset="latest")) == ((), set())
    assert findings(checkout) == before
    assert "Mod's device code does not serve version 13" in " ".join(patch.notes)
    assert ranges(checkout, "Mean") == ["1-5", "6-7", "8-12", "13+"]
    kernels = api.registry(checkout, providers=["cuda"]).of("cuda", "ai.onnx", "Atan")
    assert [kernel.versions for kernel in kernels if "tensor(bfloat16)" in kernel.types["T"]] == ["22+"]
    assert ops <= missing(checkout, opset="latest", flags={"USE_CUDA_MINIMAL": "1"})
    assert not patch_of(checkout, "Atan", "Mean").files


def test_the_device_code_is_what_cupy_compiles(own_folder):
    use_folder(own_folder)
    patch = patch_of(CHECKOUT, "Mod", "BitwiseXor", "LpPool", "DynamicQuantizeLinear")
    compiled = "".join(path.read_text() for path in sources.ROOT.rglob("*.cu*")) + "".join(OWN.values())
    for change in patch.plans:
        shipped = patch.files[f"{change.stem}_impl.cu"].after.encode("latin-1").decode()
        device_code = shipped.partition("using onnxruntime::BFloat16;")[2].partition("// The planner checks")[0]
        # A definition that is left out may have stood between two that are not.
        definitions = re.split(r"(?m)(?<=^\})\n|(?<=^\};)\n|\n\n|\n(?=template|const|using|__device__|//)", device_code)
        assert "__global__" in device_code and not [text for text in definitions if text.strip() not in compiled]
        assert OWN.get(change.op, "") in device_code
    assert "LocatedMaximum" not in patch.files[f"{CUDA}/math/lp_pool_impl.cu"].after


def test_a_template_that_drops_the_device_code_is_declined(tmp_path):
    (tmp_path / "kernel/function").mkdir(parents=True)
    (tmp_path / "kernel/function/impl.cu.j2").write_text("// later")
    (declined,) = patch_of(CHECKOUT, "Atan", templates=tmp_path).declined
    assert "does not write the device code" in declined.reasons[0]


def test_an_override_serves_one_form_or_every_wrapped_kernel(tmp_path):
    for folder in "mean", "wrapper":
        (tmp_path / "kernel" / folder).mkdir(parents=True)
        (tmp_path / "kernel" / folder / "impl.h.j2").write_text(f"// {{{{ op }}}} from {folder}")
    files = patch_of(CHECKOUT, "Mean", "Hardmax", templates=tmp_path).files
    headers = [files[f"{CUDA}/math/{name}_impl.h"].after for name in ("mean", "hardmax")]
    assert headers == ["// Mean from mean\n", "// Hardmax from wrapper\n"]


def test_inputs_that_the_planner_reads_stay_on_the_cpu(checkout):
    patch_of(checkout, "STFT", "HannWindow").write()
    kernels = api.registry(checkout, providers=["cuda"]).kernels
    found = {(one.op, one.cpu_memory.inputs) for one in kernels if one.op in ("STFT", "HannWindow")}
    assert found == {("STFT", frozenset({1, 3})), ("HannWindow", frozenset({0}))}


def test_entries_go_under_their_headings(checkout):
    patch_of(checkout, "Hardmax", "BitCast", "Round", opset=26).write()
    section, found = "", set()
    for line in (checkout / TABLE).read_text().splitlines():
        section = heading[1] if (heading := re.search(r"// op ?set (\d+)", line, re.IGNORECASE)) else section
        section = "" if "function_table[]" in line else section
        found |= {(section, *match) for match in re.findall(r"Domain, (\d+),.* (Hardmax|BitCast)\)", line)}
    assert found == {("", "1", "Hardmax"), ("11", "11", "Hardmax"), ("13", "13", "Hardmax"), ("26", "26", "BitCast")}


def test_a_new_kernel_is_later_extended_like_any_other(checkout):
    patch_of(checkout, "Atan", opset=21).write()
    assert ranges(checkout, "Atan") == ["7+"]
    patch = patch_of(checkout, "Atan")
    patch.write()
    assert ranges(checkout, "Atan") == ["7-21", "22+"]
    assert all(change.before for change in patch.files.values())


def test_new_files_take_the_line_ends_of_the_checkout(checkout):
    for file in filter(Path.is_file, with_support(checkout).rglob("*")):
        file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    files = patch_of(checkout, "Hardmax", tests=True).files
    assert len(files) == 7
    assert not [path for path, change in files.items() if re.search(r"(?<!\r)\n|\r\r", change.after)]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["Atan", "--write"], 1, "--accept-review writes it"),
        (["StringSplit", "--accept-review", "--write"], 1, "--scaffold writes a skeleton"),
        (["Einsum", "--accept-review"], 1, "has a CuPy kernel, but no template"),
        (["BitCast", "--accept-review"], 0, "BitCast is newer than opset 25"),
        (["Atan", "--accept-review", "-p", "webgpu"], 1, "nothing to extend"),
        (["Det", "--scaffold", "-p", "acme"], 2, "--scaffold writes kernels for cuda and webgpu"),
        (["--all", "--scaffold"], 2, "needs the names"),
        (["Abs", "--scaffold"], 0, "Abs has a kernel, so it gets no skeleton"),
    ],
)
def test_what_gets_no_kernel(checkout, opgap, arguments, status, message):
    before, outcome = contents(checkout), opgap("register", checkout, *arguments)
    assert (outcome.status, outcome.out, contents(checkout)) == (status, "", before)
    assert message in " ".join(outcome.err.split())


def test_all_adds_no_kernel():
    assert all(change.removed for change in patch_of(CHECKOUT).plans)


@pytest.mark.parametrize(
    ("path", "text", "reason"),
    [("math/atan.h", "", "atan.h exists already"), ("math/other.h", "class Atan final {};", "has `class Atan`")],
)
def test_nothing_is_overwritten_or_defined_twice(checkout, path, text, reason):
    write(checkout, f"cuda/{path}", text)
    patch = patch_of(checkout, "Atan", "Tan")
    assert reason in patch.declined[0].reasons[0]
    assert [change.op for change in patch.plans] == ["Tan"]


def test_a_kernel_that_only_lacks_its_entries_gets_no_second_one(checkout):
    edit(
        checkout,
        "cuda/math/trigonometry.cc",
        "(Sin, 7, float)",
        "(Sin, 7, float)\nREGISTER_TRIGONOMETRY(Tan, 7, float)",
    )
    (declined,) = patch_of(checkout, "Tan").declined
    assert "it has a definition already" in declined.reasons[0]


def test_a_skeleton_of_any_operator_registers_nothing_in_any_build(checkout):
    ops = [op for domain, op in schemas.operators() if not schemas.history(domain, op)[-1].deprecated]
    ops, before = missing(checkout).intersection(ops), findings(checkout)
    patch = patch_of(checkout, *ops, accept_review=False, scaffold=True, tests=True)
    patch.write()
    assert {change.op for change in patch.plans} == ops
    assert all(change.before is None for change in patch.files.values())
    assert findings(checkout) == before
    compiled = [re.sub(r"#if 0\n.*?#endif|//[^\n]*", "", one.after, flags=re.DOTALL) for one in patch.files.values()]
    assert not [text for text in compiled if "ONNX_OPERATOR" in text]
    assert patch_of(checkout, "Det", scaffold=True).declined


def test_a_skeleton_is_registered_by_following_its_comment(checkout):
    patch_of(checkout, "Unique", scaffold=True, opset=22).write()
    edit(checkout, "cuda/math/unique.cc", "#if 0", "#if 1")
    declaration, entry = re.findall(r"//   (class .*|Build.*)", (checkout / CUDA / "math/unique.cc").read_text())
    edit(checkout, "cuda/cuda_execution_provider.cc", "\n// opset 11\n", f"\n{declaration}\n")
    edit(checkout, "cuda/cuda_execution_provider.cc", "      // opset 11\n", f"{entry}\n")
    assert ranges(checkout, "Unique") == ["11+"]


def test_a_model_names_the_command_and_for_model_writes_the_kernel(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 22]> g (float[N] x) => (float[N] y) { y = Atan(x) }'
    onnx.save(onnx.parser.parse_model(text), file := tmp_path / "m.onnx")
    ((cause,),) = [model.causes for model in api.model(file).models]
    assert "opgap register CHECKOUT Atan --accept-review" in [remedy.value for remedy in cause.remedies]
    assert [one.op for one in api.register(CHECKOUT, for_models=file).declined] == ["Atan"]
    assert sorted(patch_of(CHECKOUT, for_models=file).files) == [DOC, TABLE, *ATAN]


def test_the_audit_marks_what_is_backed(opgap, own_folder):
    def marks(*options):
        gaps = json.loads(opgap("audit", CHECKOUT, "--format", "json", *options).out)["gaps"]
        assert all(gap["backed"] == bool(gap["backing"]) for gap in gaps)
        return {gap["op"]: gap["backing"] for gap in gaps if gap["kind"] != "type"}

    found = marks()
    assert [found[op] for op in ("Atan", "Einsum", "Round", "StringConcat", "BitwiseXor")] == [
        "patch",
        "cupy",
        "cupy",
        None,
        "patch",
    ]
    assert set(marks("-p", "webgpu").values()) == {None}
    for arguments in ["audit"], ["audit", "--op", "Atan"], ["audit", "--format", "markdown"], ["explain", "Atan"]:
        assert "backing" in opgap(*arguments, CHECKOUT).out
    assert "Atan --accept-review</code>" in opgap("audit", CHECKOUT, "--op", "Atan", "--format", "html").out
    assert found["Mod"] != marks("--kernels", own_folder)["Mod"] == "patch"


@needs_compiler
def test_the_tests_compile_and_hold_right_answers(checkout, own_folder):
    use_folder(own_folder)
    patch = patch_of(with_support(checkout), "Acosh", "Selu", "Mean", "Hardmax", "BitCast", *OWN, tests=True, opset=26)
    patch.write()
    run = build(checkout)
    tests = run("kernel")
    assert not [note for note in patch.notes if "no test" in note]
    assert sorted(tests) == sorted(name for names in patch.tests.values() for name in names)
    assert (statuses(tests), statuses(run("no kernel"))) == ({"pass"}, {"fail"})
    for name, test in tests.items():
        model, inputs, outputs = as_model(test)
        onnx.checker.check_model(model, full_check=True)
        (written,) = (y.astype(float) for y in outputs.values())
        assert np.isfinite(written).all()
        # ONNX's reference does not flatten, and its Mean broadcasts to the first input only.
        if re.search(r"Hardmax_Opset11?_", name):
            assert written.reshape(2, 6).argmax(1).tolist() == [3, 5] and written.sum() == 2
        elif "Mean_" in name:
            np.testing.assert_allclose(written, sum(x.astype(float) for x in inputs.values()) / len(inputs), 1e-2)
        elif written.size and "BitCast" not in name:
            (answer,) = ReferenceEvaluator(model).run(None, inputs)
            np.testing.assert_allclose(written, answer.astype(float), 2e-2, err_msg=name)


def test_the_pull_request_says_what_is_new(tmp_path):
    evidence = conformance_report(tmp_path / "run.json", "cupy", ("test_atan", "Atan", 22, "pass", None))
    (alone,) = hand_over(patch_of(CHECKOUT, "Atan"), evidence=evidence)
    assert alone.title == "[CUDA] Add a kernel for Atan"
    assert "That ran the device code of Atan" in alone.description
    assert "No case passes for Atan-7." in alone.description
    assert not re.search("existing|not change|code changes|Schema changes", alone.description + alone.message)
    (mixed,) = hand_over(patch_of(CHECKOUT, "Atan", "Compress", "Round", scaffold=True))
    assert (
        mixed.title
        == "[CUDA] Add a kernel for Atan and a kernel skeleton for Compress, and register Round for opset 22"
    )
    assert "Registers the existing CUDA kernels of Round for opset 22." in mixed.description
    assert re.findall(r"- (\w+): (\S+ \S+)", mixed.message) == [
        ("Atan", "a new"),
        ("Compress", "a skeleton"),
        ("Round", "11+ becomes"),
    ]


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_each_new_kernel_is_a_branch_of_its_own(checkout, opgap):
    outcome = opgap("register", initialise(checkout), "Atan", "Mean", "Round", "--accept-review", "--split", "--commit")
    assert outcome.out.split() == ["opgap/cuda-math-22", "opgap/cuda-new-atan-22", "opgap/cuda-new-mean-13"]
    assert committed(checkout, "opgap/cuda-new-atan-22") == [DOC, TABLE, *ATAN]
    assert opgap("register", checkout, "Det", "--scaffold", "--commit").status == 0
    assert (len(committed(checkout)), git(checkout, "status", "--porcelain")) == (4, "")


@needs_compiler
def test_a_new_source_is_checked_with_a_neighbours_command(checkout):
    """The fixture's stand-ins are too small for a real kernel, which shows that it reached the compiler."""
    with pytest.raises(CompileError, match=r"(?s)1 of 2 patched.*atan\.cc \(which is new\)"):
        hand_over(
            patch_of(checkout, "Atan"), compile_commands=database(checkout, TABLE, f"{CUDA}/math/trigonometry.cc")
        )


@pytest.mark.skipif(not shutil.which("clang-format"), reason="clang-format is not installed")
def test_new_files_are_as_clang_format_leaves_them(checkout, own_folder):
    use_folder(own_folder)
    ops = [*backings(), "TfIdfVectorizer", "Scan", "RandomNormal", "Unique", "Scaler", "Concat"]
    patch = patch_of(checkout, *ops, scaffold=True, opset="latest")
    patch.write()
    style = "--style={BasedOnStyle: Google, ColumnLimit: 0, SortIncludes: false, DerivePointerAlignment: false}"
    new = [path for path, change in patch.files.items() if change.before is None]
    result = subprocess.run(["clang-format", style, "--dry-run", *new], cwd=checkout, capture_output=True, text=True)
    assert (result.returncode, result.stderr[:2000]) == (0, "")


@pytest.mark.skipif(not os.environ.get("OPGAP_CHECKOUT"), reason="set OPGAP_CHECKOUT to an ONNX Runtime checkout")
def test_a_real_checkout_takes_every_backing_kernel():
    root = Path(os.environ["OPGAP_CHECKOUT"])
    ops = sorted(missing(root) & set(backings()))
    patch = patch_of(root, *ops, tests=True)
    assert ([change.op for change in patch.plans], sorted(patch.tests), patch.declined) == (ops, ops, ())
