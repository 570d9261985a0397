"""A type follows its sibling through a provider's code, and the patched provider links."""

import json
import re
import shutil

import onnx
import pytest
from compiled import CHECKOUT, FIXTURES, comparable, compiled_registry
from trees import CUDA_TABLE, PROVIDERS, edit, tensors, with_device_code

from opgap import api
from opgap.errors import OpgapError
from opgap.registry.checkout.conventions import KERNEL_TABLE_FILE, NHWC_SCHEMAS_FILE
from opgap.rewrite.handover import hand_over

COPY = "cuda/tensor/copy_impl.cu"


@pytest.fixture
def tree(checkout):
    shutil.rmtree(checkout / PROVIDERS / "cpu")
    return with_device_code(checkout)


def register(tree, ops, types="", **more):
    return api.register(tree, ops.split(), **{"types": types.split(), "accept_review": True, "tests": False} | more)


def code_lines(patch):
    """Return the added lines, apart from declarations and table entries."""
    lines = patch.diff().decode().splitlines()
    return [line[1:].strip() for line in lines if line[:1] == "+" and line[:3] != "+++" and "CLASS_NAME" not in line]


def require_links(tree):
    assert comparable(api.registry(tree, providers=["cuda"]).kernels) == compiled_registry(tree, "cuda")


def test_one_command_writes_every_mechanical_type_and_links(tree):
    patch = register(tree, "", "all bfloat16")
    assert patch.declined == ()
    assert set(patch.ops) == {"CumSum", "Elu", "Floor", "Less", "Log", "Pad", "RandomNormalLike", "Tile"}
    patch.write()
    require_links(tree)
    assert register(tree, "", "all bfloat16").files == {}


@pytest.mark.parametrize(
    ("op", "types", "lines"),
    [
        ("Less", "bfloat16", []),
        ("Less", "int8", ["LESS(int8_t)"]),
        ("Log", "tensor(bfloat16)", ["UNARY_OP_HFX(Log, 13)"]),
        (
            "Floor",
            "bfloat16",
            [
                "template <>",
                "__device__ inline BFloat16 _Floor(BFloat16 a) { return floorf(static_cast<float>(a)); }",
                "UNARY_OP_HFX(Floor, 13)",
                "SPECIALIZED_HFX(Floor)",
            ],
        ),
        ("Pad", "int64", ["SPECIALIZED_IMPL(int64_t)", "REGISTER_PAD(int64_t)"]),
    ],
)
def test_a_type_gets_only_what_it_lacks(tree, op, types, lines):
    assert list(filter(None, code_lines(register(tree, op, types)))) == lines


def test_a_type_is_listed_only_where_a_schema_allows_it(tree):
    (change,) = register(tree, "Pad", "int64").changes
    assert change.versions == ["11-24", "25+"]


def test_a_range_is_not_written_twice_for_a_type_that_has_it(tree):
    newest = "ONNX_OPERATOR_TYPED_KERNEL_EX(Pad, kOnnxDomain, 25, int8_t, kCudaExecutionProvider, KernelDefBuilder()"
    newest += '.TypeConstraint("T", DataTypeImpl::GetTensorType<int8_t>()), Pad<int8_t>);'
    edit(tree, "cuda/tensor/pad.cc", "REGISTER_PAD(float)", f"REGISTER_PAD(float)\n{newest}")
    patch = register(tree, "Pad", "int8")
    assert [line.partition(", int8_t")[0] for line in code_lines(patch)] == [
        "SPECIALIZED_IMPL(int8_t)",
        "ONNX_OPERATOR_VERSIONED_TYPED_KERNEL_EX(Pad, kOnnxDomain, 11, 24",
    ]


def test_types_of_one_width_share_a_case(tree):
    lines = code_lines(register(tree, "Tile", "bool uint8 int32"))
    assert [line for line in lines if "Constraints" not in line] == ["SPECIALIZED_IMPL(int8_t)", "CASE_TILE(int8_t);"]


def test_an_index_keeps_its_type_in_a_copied_instantiation(tree):
    assert "template void SumImpl(const int32_t*, int64_t, int32_t*);" in code_lines(register(tree, "CumSum", "int32"))


def test_the_version_that_allows_a_type_comes_with_it(tree):
    patch = register(tree, "RandomNormalLike", "bfloat16")
    text = patch.files[f"{PROVIDERS}/cuda/generator/random.cc"].after
    assert "<float, MLFloat16, double, BFloat16>().Invoke" in text
    assert "<MLFloat16>() && !context->IsDataType<BFloat16>())" in text
    (proposal,) = hand_over(patch)
    assert proposal.title == "[CUDA] Register RandomNormalLike for opset 22, with bfloat16"
    assert register(tree, "RandomNormalLike", "bfloat16", accept_review=False).files == {}


def test_a_version_patch_brings_the_types_that_are_compiled(tree):
    patch = register(tree, "Elu RandomNormalLike")
    assert [change.summary() for change in patch.changes] == [
        "Elu: 6+ becomes 6-21, 22+",
        "Elu: adds bfloat16 at 22+",
        "RandomNormalLike: 1+ becomes 1-21, 22+; newly allowed and left out: bfloat16",
    ]
    assert [one.patch.ops for one in hand_over(patch, split=True)] == [["RandomNormalLike"], ["Elu"]]


def test_neighbouring_versions_share_a_range_where_the_file_does_so(tree):
    assert register(tree, "Flatten").changes[0].summary().startswith("Flatten: 13+ becomes 13-24, 25+")
    (tree / PROVIDERS / "cuda/tensor/tile.cc").write_text(
        (tree / PROVIDERS / "cuda/tensor/tile.cc").read_text().replace("1, 12", "11, 12")
    )
    edit(tree, CUDA_TABLE, " 1, 12, Flatten", " 11, 12, Flatten")
    assert register(tree, "Flatten").changes[0].summary().startswith("Flatten: 13+ becomes 13-20, 21-22, 23, 24, 25+")


@pytest.mark.parametrize(
    ("op", "types", "change", "reason"),
    [
        ("Round", "bfloat16", None, "`_Round` has code of its own for float16, and none for bfloat16"),
        ("LRN", "bfloat16", None, "calls cuDNN, which may not take bfloat16 (onnxruntime/core/providers/cuda/nn/lrn"),
        ("CumSum", "bfloat16", None, "`sum` would accumulate in bfloat16"),
        ("Log", "double", None, "`_Log` has code of its own for float"),
        ("LRN", "bfloat16", ("cuda/nn/lrn.cc", "cudnnLRNForward(context->Data<T>())", "Map<MLFloat16>()"), "one type"),
        ("CumSum", "double", ("cuda/math/sums_impl.cu", "T sum = 0", "float sum = 0"), "`sum` is a float"),
        ("Pad", "string", None, "no plain C++ number"),
        ("Flatten", "int8", None, "no place was found where the kernel chooses"),
        ("Pad", "int64", (COPY, "SPECIALIZED_IMPL(double)\n", ""), "no instantiation of `CopyImpl` for double"),
        ("Pad", "int64", (COPY, "L(half)", "L(half)\n#ifdef MORE\nSPECIALIZED_IMPL(int64_t)\n#endif"), "some builds"),
        ("Pad", "int64", (COPY, "L(half)", "L(half)\n#endif"), "cannot be read"),
        ("Pad", "int64", ("cuda/tensor/pad.cc", '"copy_impl.h"', '"lost_impl.h"'), "lacks lost_impl.h"),
        ("CumSum", "int32", ("cuda/math/sums.cc", "int64_t>::MappedType>(), 1", "int64_t>::MappedType>(), 2"), "own"),
    ],
)
def test_what_needs_judgement_is_declined_with_its_place(tree, op, types, change, reason):
    if change:
        edit(tree, *change)
    patch = register(tree, op, types)
    assert (patch.files, reason in " ".join(patch.declined[0].reasons)) == ({}, True), patch.declined


def test_an_operator_with_only_a_type_gap_points_to_the_option(tree, opgap):
    assert "`--type all` adds" in opgap("register", tree, "Pad").err
    done = opgap("register", tree, "Pad", "--type", "all")
    assert (done.status, "REGISTER_PAD(bool)" in done.out, "no plain C++ number" in done.err) == (0, True, True)


def test_one_type_goes_ahead_without_another(tree, opgap):
    done = opgap("register", tree, "CumSum", "--type", "uint64", "--type", "bfloat16", "--accept-review")
    assert (done.status, "uint64_t" in done.out, "BFloat16" in done.out) == (1, True, False)


def test_only_a_compiled_kernel_or_a_copy_is_safe(tree):
    gaps = {gap.op: gap for gap in api.audit(tree, against="onnx").gaps if gap.kind == "type"}
    assert gaps["Less"].safe_types == tensors("bfloat16")
    assert tensors("uint32 int64") <= gaps["Tile"].safe_types
    assert not any(gaps[op].safe_types or gaps[op].verdict.safe for op in ("Floor", "Log", "LRN", "CumSum"))
    assert register(tree, "Less Log", "bfloat16", accept_review=False).ops == ["Less"]


def test_a_known_fault_holds_for_a_new_type(tree, tmp_path):
    case = {"name": "edge_tile", "op": "Tile", "opset": 13, "status": "fail", "reason": "off by one"}
    report = {"format_version": 1, "target": "ort-cuda", "cases": [case | {"types": {"T": "tensor(float)"}}]}
    (tmp_path / "run.json").write_text(json.dumps(report))
    (declined,) = register(tree, "Tile", "int32", accept_review=False, evidence=[tmp_path / "run.json"]).declined
    assert "known fault" in declined.reasons[0]


@pytest.mark.parametrize(
    "change",
    [
        (CUDA_TABLE, "  };\n", "      // BuildKernelCreateInfo<CLASS_NAME(13, BFloat16, Less)>,\n  };\n"),
        (CUDA_TABLE, "  };\n", "#if 0\n      BuildKernelCreateInfo<CLASS_NAME(13, BFloat16, Less)>,\n#endif\n  };\n"),
        ("cuda/math/less.cc", "OpKernel {};", "OpKernel { void Run() { if (is_same<T, BFloat16>) { ORT_THROW(); }}};"),
        ("cuda/math/less.cc", "\nLESS_IHX()", "\n// bf16 does not order NaN properly.\nLESS_IHX()"),
    ],
)
def test_a_kernel_that_may_be_unlisted_on_purpose_is_for_review(tree, change):
    edit(tree, *change)
    (declined,) = register(tree, "Less", "bfloat16", accept_review=False).declined
    assert re.search("left out|refuse", declined.reasons[0])


def test_a_patch_keeps_the_line_ends(tree, tmp_path):
    other = shutil.copytree(tree, tmp_path / "crlf")
    for file in (other / PROVIDERS / "cuda").rglob("*.*"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    plain, crlf = (register(root, "", "bfloat16 int8 int32").files for root in (tree, other))
    assert {path: file.after.replace("\n", "\r\n") for path, file in plain.items()} == {
        path: file.after for path, file in crlf.items()
    }


def test_a_model_gets_its_versions_and_its_types(checkout, tmp_path):
    tree = with_device_code(checkout)
    text = """<ir_version: 10, opset_import: ["" : 22]>
        g (bfloat16[4] x) => (bfloat16[4] y) { a = Elu(x) b = Floor(a) y = Round(b) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    (model,) = api.model(tmp_path / "m.onnx", tree).models
    commands = {
        group.cause.op: [one.value for one in group.remedies if one.kind == "register"] for group in model.causes
    }
    assert commands["Floor"][0].endswith("Floor --type bfloat16 --accept-review")
    assert commands["Round"] == []
    patch = register(tree, "", for_models=tmp_path / "m.onnx")
    assert (patch.ops, [one.op for one in patch.declined]) == (["Elu", "Floor"], ["Round"])
    assert [change.types for change in patch.changes[1:]] == [tensors("bfloat16")] * 2


def test_the_cpu_gets_a_type_with_its_row_and_its_test(checkout):
    shutil.copytree(FIXTURES.parent / "rewrite/optests_fixtures", checkout, dirs_exist_ok=True)
    patch = register(checkout, "Abs", "int16", provider="cpu", tests=True)
    assert patch.tests["Abs"][0].endswith("Abs_Opset13_Int16_Cpu")
    assert "tensor(int16)" in patch.files[KERNEL_TABLE_FILE].after.partition("|Abs|")[2].partition("\n")[0]
    patch.write()
    assert comparable(api.registry(checkout, providers=["cpu"]).kernels) == compiled_registry(checkout, "cpu")


def test_the_description_says_what_the_gap_costs_in_a_run(tree, tmp_path):
    slow = {"op": "Pad", "on_cpu": True, "nodes": 3, "milliseconds": 1.25}
    sides = {"stock": {"milliseconds": 2.0, "operators": [slow]}, "closed": {"milliseconds": 0.5}}
    run = {"format_version": 1, "path": "/home/me/net.onnx", "runtime": "onnxruntime 1.32.0", "gpu": "H100"} | sides
    (tmp_path / "run.json").write_text(json.dumps(run))
    patch = register(tree, "Pad", "int64", evidence=[tmp_path / "run.json"])
    (proposal,) = hand_over(patch, evidence=[tmp_path / "run.json"])
    assert "`net.onnx`, with onnxruntime 1.32.0 on H100: 3 Pad nodes on the CPU, 1.250 ms. One" in proposal.description
    assert proposal.description.count("opgap") == 1
    with pytest.raises(OpgapError, match="no node of Less falls back"):
        hand_over(register(tree, "Less", "int8"), evidence=[tmp_path / "run.json"])


@pytest.mark.parametrize(("version", "told"), [(22, "has the schemas of"), (1, "has no schema for")])
def test_the_description_reads_the_list_of_nhwc_schemas(version, told, tmp_path):
    tree = shutil.copytree(CHECKOUT, tmp_path / "tree")
    (tree / NHWC_SCHEMAS_FILE).parent.mkdir(parents=True)
    (tree / NHWC_SCHEMAS_FILE).write_text(f"REGISTER_NHWC_SCHEMA(fn, GlobalAveragePool, {version});")
    (proposal,) = hand_over(register(tree, "GlobalAveragePool"))
    assert f"{told} GlobalAveragePool-22" in proposal.description
