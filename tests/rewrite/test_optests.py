"""The generated C++ tests: where they go and, compiled against a stand-in for OpTester, what they do."""

import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from compiled import CHECKOUT, needs_compiler
from onnx.reference import ReferenceEvaluator

from opgap.audit.gaps import Gap, Kind
from opgap.audit.verdicts import Verdict
from opgap.edits import apply_all
from opgap.opinfo.core.lookup import all_opinfos
from opgap.opinfo.core.retyping import binding_of
from opgap.opinfo.core.samples import cpp_sample
from opgap.opinfo.core.values import dtype, element_of
from opgap.optester import values
from opgap.registry.checkout.reader import Checkout
from opgap.registry.model import ONNX, Registration
from opgap.registry.schemas import history, schema_at
from opgap.rewrite.changes.base import Range
from opgap.rewrite.changes.versions import VersionChange
from opgap.rewrite.optests import optest_edits
from opgap.rewrite.optests.choice import choose
from opgap.rewrite.optests.examples import evaluate
from opgap.templates import Templates

SUPPORT = Path(__file__).parent / "optests_fixtures"
TESTS = "onnxruntime/test/providers"
MATH = f"{TESTS}/cpu/math/element_wise_ops_test.cc"
HEADERS = (
    "gtest/gtest.h",
    "onnx/defs/parser.h",
    "core/framework/session_options.h",
    "core/framework/kernel_registry.h",
)


def plan(op, since, last, *kernels, safe=False):
    """Extends kernels at `since` up to version `last`. A kernel maps each constraint to its types: T="float double"."""
    base, *later = (schema for schema in history(ONNX, op) if since <= schema.version <= last)
    gap = Gap("cuda", ONNX, op, Kind.VERSION, (), False, "P1", verdict=Verdict(safe, ()))
    boxes = [{name: frozenset(f"tensor({t})" for t in types.split()) for name, types in k.items()} for k in kernels]
    registrations = tuple(Registration("cuda", ONNX, op, since, None, box) for box in boxes)
    return VersionChange.of(gap, base, registrations, tuple(Range(schema, schema.version) for schema in later))


FLOAT = {"T": "float"}
ROUND = plan("Round", 11, 22, FLOAT, safe=True)
SIN = plan("Sin", 7, 22, FLOAT, safe=True)
EQUAL = plan("Equal", 13, 19, {"T": "int32"}, safe=True)
RESIZE = plan("Resize", 18, 19, {"T1": "float"})
ELU = plan("Elu", 6, 22, {"T": "float16"}, safe=True)
QUANTIZED = ("uint8", "int8", "int4", "float8e4m3fn")
QUANTIZE = plan("QuantizeLinear", 21, 23, *({"T1": x, "T2": y} for x in ("float", "float16") for y in QUANTIZED))
PLANS = (
    *(ROUND, SIN, EQUAL, RESIZE, ELU, QUANTIZE),
    plan("Pad", 18, 21, FLOAT),
    plan("GridSample", 16, 20, {"T1": "float", "T2": "float"}),
    plan("Attention", 23, 24, {"T1": "float", "T2": "float"}),
    plan("Dropout", 13, 22, {"T": "float bfloat16", "T1": "float bfloat16"}),
    plan("ConstantOfShape", 9, 20, {"T2": "float bfloat16"}),
    plan("RandomUniform", 1, 22, FLOAT),
    *(plan(op, 19, 21, {"V": "float"}) for op in ("If", "Loop", "Scan")),
)


def with_support(root):
    return shutil.copytree(SUPPORT, root, dirs_exist_ok=True)


@pytest.fixture
def root(checkout):
    return with_support(checkout)


def write(root, plans, provider="cuda", templates=None):
    checkout = Checkout(root)
    result = optest_edits(plans, checkout, provider, templates or Templates())
    for path, text in apply_all(checkout.tree, result.edits).items():
        (root / path).write_bytes(text.encode("latin-1"))
    return result


def build(root, *flags):
    """Compiles every test file, and gives a function from a scenario to the generated tests' records by name."""
    for header in HEADERS:
        (root / "empty" / header).parent.mkdir(parents=True, exist_ok=True)
        (root / "empty" / header).touch()
    includes = "".join(f'#include "{file}"\n' for file in sorted((root / TESTS).rglob("*.cc")))
    (root / "all.cc").write_text(includes + "int main() {}\n")
    options = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-Iempty", "-Ionnxruntime", "-Iinclude/onnxruntime", *flags]
    built = subprocess.run(["g++", *options, "all.cc", "-o", "all"], cwd=root, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr[:4000]

    def run(scenario, random_value=2.5):
        environment = {"SCENARIO": scenario, "RANDOM_VALUE": str(random_value)}
        lines = subprocess.check_output([root / "all"], env=environment, text=True).splitlines()
        return {test["name"]: test for test in map(json.loads, lines) if "_Opset" in test["name"]}

    return run


def statuses(tests):
    return {test["status"] for test in tests.values()}


def as_model(test):
    """Returns the model, inputs and expected outputs that a compiled test gave to OpTester."""
    (_, op, opset), *calls = filter(None, test["calls"])
    schema = onnx.defs.get_schema(op, opset)
    names, arrays, attributes = {"input": [], "output": []}, {"input": {}, "output": {}}, {}
    for kind, name, *rest in calls:
        if kind == "attribute":
            attributes[name] = as_attribute(schema.attributes[name].type.name, *rest)
        elif kind in names:
            names[kind].append(name)
            if name:
                name_of_type, dims, numbers = rest
                assert len(numbers) == math.prod(dims) + ("int4" in name_of_type) * (math.prod(dims) % 2)
                arrays[kind][name] = np.array(numbers[: math.prod(dims)]).astype(dtype(name_of_type)).reshape(dims)
    declared = (
        [onnx.helper.make_tensor_value_info(n, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in side]
        for side in map(dict.items, arrays.values())
    )
    graph = onnx.helper.make_graph([onnx.helper.make_node(op, *names.values(), **attributes)], "test", *declared)
    return onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", opset)]
    ), *arrays.values()


def as_attribute(kind, value):
    if kind == "TENSOR":
        return onnx.helper.make_tensor("value", *value)
    return {"GRAPH": onnx.parser.parse_graph, "FLOAT": float}.get(kind, lambda same: same)(value)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    root = with_support(shutil.copytree(CHECKOUT, tmp_path_factory.mktemp("optests") / "tree"))
    return write(root, PLANS), build(root)


@pytest.fixture(scope="module")
def cases(compiled):
    """The keys are the names without their suite and provider."""
    tests = compiled[1]("kernel")
    return {name.partition(".")[2].removesuffix("_Cuda"): as_model(test) for name, test in tests.items()}


@needs_compiler
class TestCompiled:
    def test_every_new_version_has_a_test_under_the_reported_name(self, compiled, cases):
        result, run = compiled
        assert sorted(run("kernel")) == sorted(name for names in result.names.values() for name in names)
        assert {f"{one.op}_Opset{new.since}" for one in PLANS for new in one.ranges} <= cases.keys()
        untested = [note.partition(":")[0] for note in result.notes]
        assert untested == [f"{op}-21 has no test of `mixed types of V`" for op in ("If", "Loop", "Scan")]

    @pytest.mark.parametrize(
        ("scenario", "status"), [("kernel", "pass"), ("no kernel", "fail"), ("no provider", "skip")]
    )
    def test_status(self, compiled, scenario, status):
        assert statuses(compiled[1](scenario)) == {status}

    def test_the_literals_are_a_valid_model_and_its_reference_outputs(self, cases):
        for name, (model, inputs, outputs) in cases.items():
            onnx.checker.check_model(model, full_check=True)
            assert f"_Opset{model.opset_import[0].version}" in name
            if not name.startswith("Random") and not name.endswith("Precision"):
                for got, written in zip(ReferenceEvaluator(model).run(None, inputs), outputs.values(), strict=True):
                    np.testing.assert_array_equal(got.astype(float), written.astype(float), name, strict=True)

    def test_the_precision_case_tells_float_from_float16(self, cases):
        _, inputs, outputs = cases["QuantizeLinear_Opset23_Precision"]
        wide, narrow = (np.rint(inputs["x"].astype(t) / inputs["y_scale"].astype(t)).tolist() for t in ("f4", "f2"))
        assert outputs["y"].tolist() == wide != narrow

    def test_a_random_operator_is_held_to_its_range(self, compiled):
        failed = [name for name, test in compiled[1]("kernel", random_value=3.5).items() if test["status"] == "fail"]
        assert failed == list(compiled[0].names["RandomUniform"])

    @pytest.mark.parametrize(
        ("name", "attribute", "value"),
        [
            ("Resize_Opset19_HalfPixelSymmetric", "coordinate_transformation_mode", b"half_pixel_symmetric"),
            ("Pad_Opset19_Wrap", "mode", b"wrap"),
            ("GridSample_Opset20_Linear", "mode", b"linear"),
            ("GridSample_Opset20_Cubic", "mode", b"cubic"),
            ("QuantizeLinear_Opset23_BlockedInt4", "block_size", 2),
            ("QuantizeLinear_Opset23_Precision", "precision", onnx.TensorProto.FLOAT),
        ],
    )
    def test_a_review_sets_what_is_new_and_the_plain_test_does_not(self, cases, name, attribute, value):
        def setting(case):
            found = (a for a in cases[case][0].graph.node[0].attribute if a.name == attribute)
            return next(map(onnx.helper.get_attribute_value, found), None)

        assert setting(name) == value != setting(name.rpartition("_")[0])

    def test_a_review_uses_new_inputs_ranks_and_types(self, cases):
        assert cases["Attention_Opset24_NonpadKvSeqlen"][0].graph.node[0].input[3:] == [*[""] * 3, "nonpad_kv_seqlen"]
        assert cases["GridSample_Opset20_Volumetric"][1]["X"].ndim == 5
        assert cases["Dropout_Opset22_Bfloat16"][1]["data"].dtype.name == "bfloat16"

    def test_a_new_type_is_given_to_the_argument_that_gained_it(self, cases):
        assert element_of(cases["Dropout_Opset22_Bfloat16"][1]["ratio"]) == "bfloat16"
        assert element_of(cases["ConstantOfShape_Opset20_Bfloat16"][2]["y"]) == "bfloat16"

    def test_only_registered_types_are_used(self, cases):
        quantized = {element_of(case[2]["y"]) for name, case in cases.items() if name.startswith("Quantize")}
        assert quantized == set(QUANTIZED)
        assert element_of(cases["Elu_Opset22"][1]["x"]) == "float16"
        assert element_of(cases["Equal_Opset19"][1]["A"]) == "int32"

    def test_the_cpu_provider_and_a_build_without_float8(self, root):
        result = write(root, [ROUND, ELU, QUANTIZE], "cpu")
        run = build(root, "-DDISABLE_FLOAT8_TYPES")
        names = {name for names in result.names.values() for name in names}
        assert [name.split("_")[-2] for name in names - run("kernel").keys()] == ["Float8e4m3fn"]
        assert (statuses(run("kernel")), statuses(run("no kernel"))) == ({"pass"}, {"fail"})


@pytest.mark.parametrize(
    ("reviewed", "used"),
    [
        (plan("Dropout", 13, 22, FLOAT), {"ratio"}),
        (plan("Attention", 23, 24, {"T1": "float"}), {"attn_mask", "is_causal", "qk_matmul_output_mode"}),
        (plan("GridSample", 16, 20, {"T1": "float", "T2": "float"}), {"align_corners"}),
        (plan("MaxPool", 11, 12, FLOAT), {"auto_pad", "storage_order"}),
        (plan("Cast", 23, 24, {"T1": "float", "T2": "int32 float8e4m3fn"}), {"saturate"}),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a_review_uses_the_arguments_and_attributes_whose_text_changed(reviewed, used):
    examples = [(schema, one) for schema, _, one in choose(reviewed, "cuda", lambda example: True) if one]
    arguments = {parameter.name for schema, one in examples for _, parameter in one.parameters(schema)}
    assert used <= arguments | {name for _, one in examples for name in one.attributes}


def test_a_new_input_type_is_tested_where_the_output_may_not_follow_it():
    reviewed = plan("RandomNormalLike", 1, 22, {"T1": "float bfloat16", "T2": "float"})
    examples = {label: one for _, label, one in choose(reviewed, "cuda", lambda example: True)}
    assert binding_of(examples["bfloat16"], reviewed.ranges[-1].schema) == {"T1": "bfloat16", "T2": "float"}


def test_tests_follow_the_operators_own_outside_guards_and_inner_namespaces(root):
    before = (root / MATH).read_text()
    result = write(root, [EQUAL, ROUND, SIN])
    after = (root / MATH).read_text()
    assert {edit.file for edit in result.edits} == {MATH}
    assert result.names["Sin"] == ("MathOpTest.Sin_Opset22_Cuda",)
    assert re.findall(r"^TEST\(\w+, (\w+)|^(#endif|}  // namespace)$", after, re.M) == [
        (name, "") if name[0].isalpha() else ("", name)
        for name in (
            *("#endif", "Sin", "Sin_Opset22_Cuda", "Equal", "}  // namespace", "Equal_Opset19_Cuda"),
            *("Round", "#endif", "#endif", "Last", "Round_Opset22_Cuda"),
        )
    ]
    assert after.count("config_keys.h") == after.count("gtest.h") == 1
    assert after.count("default_providers.h") == 2, "the guarded include does not count"
    lines = iter(after.splitlines())
    assert all(line in lines for line in before.splitlines())


def test_a_second_run_changes_nothing(root):
    first, second = (write(root, [ROUND, RESIZE]) for _ in range(2))
    assert (second.edits, second.names) == ([], first.names)


def test_a_name_that_is_taken_gets_a_number(root):
    (root / TESTS / "cpu/other_test.cc").write_text("TEST(MathOpTest, Sin_Opset22_Cuda) {}\n")
    assert write(root, [SIN]).names == write(root, [SIN]).names == {"Sin": ("MathOpTest.Sin_Opset22_Cuda_2",)}


def test_a_fixtures_suite_is_not_joined(root):
    (root / MATH).write_text((root / MATH).read_text().replace("TEST(MathOpTest", "TEST_F(MathOpTest"))
    assert write(root, [SIN]).names == {"Sin": ("SinOpsetTest.Sin_Opset22_Cuda",)}


def test_an_operator_without_tests_gets_a_file(root):
    assert {edit.file for edit in write(root, [RESIZE]).edits} == {f"{TESTS}/cpu/resize_op_test.cc"}


def test_a_wholly_conditional_file_gets_a_namespace_after_it(root):
    (root / MATH).write_bytes(b'\xef\xbb\xbf#if A\r\nTEST(S, T) { OpTester test("Sin"); }\r\n#endif')
    write(root, [SIN])
    text = (root / MATH).read_bytes()
    assert text.startswith(b'\xef\xbb\xbf#include "gtest/gtest.h"\r\n')
    assert b"#endif\r\nnamespace onnxruntime {\r\nnamespace test {\r\n\r\nTEST(S, Sin_" in text
    assert text.count(b"\n") == text.count(b"\r\n")


def test_an_old_tree_looks_the_node_up(root):
    shutil.rmtree(root / "include/onnxruntime/core/session")
    (root / TESTS / "provider_test_utils.h").write_text("void AddMissingOptionalInput();")
    (root / "include/onnxruntime/core/framework/kernel_registry.h").write_text(
        "#ifdef onnxruntime_PYBIND_EXPORT_OPSCHEMA\n  // For Python\n  const Map& GetKernelCreateMap() const;\n#endif\n"
    )
    (edit,) = write(root, [RESIZE]).edits
    assert edit.text.count("HasImplementationOf") == edit.text.count("AddMissingOptionalInput<float>") == 2
    assert "DisableCPUEPFallback" not in edit.text


@pytest.mark.parametrize("provider", ["js", "webgpu"])
def test_a_provider_that_optester_cannot_make_is_noted(root, provider):
    result = write(root, [ROUND], provider)
    assert (result.edits, result.names) == ([], {})
    assert f"cannot run {provider}" in result.notes[0]


def test_a_vendors_provider(root):
    assert write(root, [SIN], "acme").names == {"Sin": ("MathOpTest.Sin_Opset22_Acme",)}
    assert "DefaultAcmeExecutionProvider()" in (root / MATH).read_text()


def test_a_checkout_without_tests_is_noted(checkout):
    assert write(checkout, [ROUND]).notes == [
        f"No tests were written: the checkout has no OpTester tests in {TESTS}/cpu."
    ]


def test_what_has_no_test_is_noted_and_the_rest_go_ahead(root):
    (root / MATH).write_text((root / MATH).read_text() + "#if UNCLOSED\n")
    sequences = plan("SplitToSequence", 11, 24, FLOAT)
    result = write(root, [SIN, sequences, plan("ArgMax", 11, 12, FLOAT), RESIZE])
    assert list(result.names) == ["ArgMax", "Resize"]
    unreadable, none, refused = result.notes
    assert "Sin has no test" in unreadable and "#if without #endif" in unreadable
    assert none.startswith("SplitToSequence-24 has no test:")
    assert refused.startswith("ArgMax-12 has no test of `select_last_index`")


def test_a_safe_gap_gets_only_plain_tests(root):
    assert len(write(root, [plan("Resize", 18, 19, {"T1": "float"}, safe=True)]).names["Resize"]) == 1


def test_an_input_is_converted_back_to_the_attribute_that_it_was(root):
    (edit,) = write(root, [plan("Unsqueeze", 1, 11, FLOAT, safe=True)]).edits
    assert 'AddAttribute("axes", std::vector<int64_t>{' in edit.text
    assert edit.text.count("AddInput") == 1


def test_a_template_can_be_overridden(root, tmp_path):
    (tmp_path / "own/tests").mkdir(parents=True)
    (tmp_path / "own/tests/case.j2").write_text("OWN({{ name }}, {{ inputs[0].type }})")
    write(root, [SIN], templates=Templates(tmp_path / "own"))
    assert "\nOWN(Sin_Opset22_Cuda, float)\n" in (root / MATH).read_text()


@pytest.mark.parametrize(
    ("tensor", "literals"),
    [
        (("double", ("nan", "-inf", "1e-07")), "{N<double>::quiet_NaN(), -N<double>::infinity(), 1e-07}"),
        (("float16", ("inf", "0.5")), "{MLFloat16(N<float>::infinity()), MLFloat16(0.5f)}"),
        (("uint2", ("1", "2", "3", "0", "1")), "{UInt2x4(1, 2, 3, 0), UInt2x4(1, 0, 0, 0)}"),
        (("float4e2m1", ("1.5",)), "{Float4E2M1x2(1.5f, 0.0f)}"),
        (("float8e5m2fnuz", ("2.0",)), "{Float8E5M2FNUZ(2.0f)}"),
        (("int64", ("-9223372036854775808", "-1")), "{N<int64_t>::min(), -1}"),
        (("uint64", ("18446744073709551615", "1")), "{18446744073709551615ULL, 1}"),
        (("float8e5m2", ("0x7c",)), "{Float8E5M2(0x7c, Float8E5M2::FromBits())}"),
        (("string", ("a b",)), '{"a b"}'),
    ],
)
def test_literals(tmp_path, tensor, literals):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/case.j2").write_text('{% import "tests/literals.j2" as cpp %}{{ cpp.braced(x) }}')
    text = Templates(tmp_path).render("tests/case.j2", x=values.Tensor("x", tensor[0], (), tensor[1]))
    assert text.replace("std::numeric_limits", "N") == literals


@pytest.mark.parametrize("info", [info for info in all_opinfos() if info.cpp_samples], ids=lambda info: info.op)
def test_every_shipped_sample_is_valid_in_its_versions(info):
    schemas = {schema.version: schema for schema in history(ONNX, info.op) if schema.version <= 25}
    for sample in info.cpp_samples:
        for version in sample.reviews or [max(schemas)]:
            assert evaluate(sample, schemas[version]), (sample.name, version)


@pytest.mark.parametrize(("version", "y"), [(1, [0, 1, 0, 0]), (11, [0, 1, 0, 0]), (13, [0, 1, 1, 0])])
def test_hardmax_flattens_its_input_before_version_13(version, y):
    sample = cpp_sample("Y = Hardmax <axis = 1> (X)", [[[1, 4], [3, 2]]])
    assert evaluate(sample, schema_at(ONNX, "Hardmax", version)).expected[0].ravel().tolist() == y
