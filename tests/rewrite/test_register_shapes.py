"""Ways of writing a registration, each in a provider of a few lines."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgap import api
from opgap.registry import schemas
from opgap.registry.matching import serves_version
from opgap.rewrite.calls import with_backslashes

FOLDER = "onnxruntime/core/providers/toy"
FLOAT = "DataTypeImpl::GetTensorType<float>()"


def kernel(op, versions, types=f'.TypeConstraint("T", {FLOAT})', tag=""):
    form = "VERSIONED_" * ("," in str(versions)) + "TYPED_" * bool(tag)
    tag = f" {tag}," if tag else ""
    return f"ONNX_OPERATOR_{form}KERNEL_EX({op}, kOnnxDomain, {versions},{tag} kToy, KernelDefBuilder(){types}, Toy);"


def entry(op, versions, tag=""):
    form = "VERSIONED_" * ("," in str(versions)) + "TYPED_" * bool(tag)
    tag = f" {tag}," if tag else ""
    return (
        f"BuildKernelCreateInfo<class ONNX_OPERATOR_{form}KERNEL_CLASS_NAME(kToy, kOnnxDomain, {versions},{tag} {op})>"
    )


def provider(root, definitions, *entries):
    (root / FOLDER).mkdir(parents=True)
    (root / FOLDER / "ops.cc").write_text(definitions + "\n")
    table = ",\n    ".join(entries)
    (root / FOLDER / "toy_execution_provider.cc").write_text(f"Fn table[] = {{\n    {table}}};\n")
    return root


def register(root, *ops, opset=25):
    patch = api.register(root, ops, provider="toy", opset=opset, accept_review=True, tests=False)
    patch.write()
    return patch


def read(root):
    return [(k.op, k.versions) for k in api.registry(root).kernels]


def test_a_last_entry_without_a_comma_gets_one(tmp_path):
    register(provider(tmp_path, kernel("Round", 11), entry("Round", 11)))
    table = (tmp_path / FOLDER / "toy_execution_provider.cc").read_text()
    assert table == f"Fn table[] = {{\n    {entry('Round', '11, 21')},\n    {entry('Round', 22)}}};\n"


def test_a_capped_range_is_with_backslashes_and_left_as_it_is(tmp_path):
    register(provider(tmp_path, kernel("Round", "11, 21"), entry("Round", "11, 21")))
    assert read(tmp_path) == [("Round", "11-21"), ("Round", "22+")]


def test_a_hole_is_filled_with_a_capped_range(tmp_path):
    definitions = f"{kernel('Relu', '6, 12')}\n{kernel('Relu', 14)}"
    register(provider(tmp_path, definitions, entry("Relu", "6, 12"), entry("Relu", 14)))
    assert read(tmp_path) == [("Relu", "6-12"), ("Relu", "13"), ("Relu", "14+")]


def test_a_trailing_comment_stays_with_its_line(tmp_path):
    register(provider(tmp_path, kernel("Round", 11) + "  // halves go to even", entry("Round", 11)))
    lines = (tmp_path / FOLDER / "ops.cc").read_text().splitlines()
    assert lines == [kernel("Round", "11, 21") + "  // halves go to even", kernel("Round", 22)]


def test_a_listed_type_that_the_new_schema_forbids_is_dropped(tmp_path):
    types = '.TypeConstraint("T", BuildKernelDefConstraints<float, int32_t, double>())'
    register(provider(tmp_path, kernel("Round", 11, types), entry("Round", 11)))
    assert api.registry(tmp_path).kernels[-1].types == {"T": {"tensor(float)", "tensor(double)"}}


def test_a_kernel_for_a_forbidden_type_is_only_capped(tmp_path):
    tags = ("float", "int32_t")
    definitions = [
        kernel("Round", 11, f'.TypeConstraint("T", DataTypeImpl::GetTensorType<{tag}>())', tag) for tag in tags
    ]
    register(provider(tmp_path, "\n".join(definitions), *(entry("Round", 11, tag) for tag in tags)))
    assert [versions for _, versions in read(tmp_path)] == ["11-21", "11-21", "22+"]
    assert not [finding for finding in api.lint(tmp_path, opset=25).findings if finding.rule == "defined-not-listed"]


def test_a_macros_unlisted_by_product_does_not_become_a_lint_error(tmp_path):
    typed = kernel("Elu", "ver", '.TypeConstraint("T", DataTypeImpl::GetTensorType<T>())', "T")
    definitions = f"#define ONE(ver, T) {typed}\n#define BOTH(ver) ONE(ver, float) ONE(ver, BFloat16)\nBOTH(6)"
    assert register(provider(tmp_path, definitions, entry("Elu", 6, "float"))).declined == ()
    findings = api.lint(tmp_path, opset=25).findings
    assert [(one.rule, one.severity) for one in findings] == [("defined-not-listed", "warning")] * 2


def test_an_operator_with_no_type_left_is_declined(tmp_path):
    types = '.TypeConstraint("T", DataTypeImpl::GetTensorType<int32_t>())'
    patch = register(provider(tmp_path, kernel("Round", 11, types), entry("Round", 11)))
    assert (patch.files, "none of the types" in patch.declined[0].reasons[0]) == ({}, True)


def test_a_wrapper_gets_a_companion_macro_for_renamed_constraints(tmp_path):
    types = f'.TypeConstraint("T1", DataTypeImpl::GetTensorType<int8_t>()).TypeConstraint("T2", {FLOAT})'
    definitions = f"#define REGISTER(ver) \\\n  {kernel('DequantizeLinear', 'ver', types)}\nREGISTER(21)"
    register(provider(tmp_path, definitions, entry("DequantizeLinear", 21)))
    kernels = api.registry(tmp_path).kernels
    assert [(k.versions, sorted(k.types)) for k in kernels[::3]] == [
        ("21-22", ["T1", "T2"]),
        ("25+", ["T1", "T2", "T3"]),
    ]


SHARED_VERSION = f"#define REGISTER(op) \\\n  {kernel('op', 7)}\nREGISTER(Sin)\nREGISTER(Cos)"


def test_operators_that_share_a_version_are_extended_together(tmp_path):
    register(provider(tmp_path, SHARED_VERSION, entry("Sin", 7), entry("Cos", 7)))
    assert read(tmp_path) == [("Sin", "7-21"), ("Sin", "22+"), ("Cos", "7-21"), ("Cos", "22+")]


@pytest.mark.parametrize(
    ("definitions", "cause"),
    [
        (SHARED_VERSION, "also that of Cos"),
        (f"{kernel('Sin', 7)}\n{kernel('Sin', 22)}\n{kernel('Cos', 7)}", "only lacks its table entry"),
        (f"#define FIRST 7\n{kernel('Sin', 'FIRST')}\n{kernel('Cos', 7)}", "not written as a number"),
        (
            f"#define REGISTER(op, ver) {kernel('op', 'ver')} int op##_##ver;\nREGISTER(Sin, 7)\nREGISTER(Cos, 7)",
            "other code",
        ),
    ],
)
def test_a_shape_that_cannot_be_edited_is_declined_with_its_place(tmp_path, definitions, cause):
    patch = register(provider(tmp_path, definitions, entry("Sin", 7), entry("Cos", 7)), "Sin")
    (declined,) = patch.declined
    assert cause in declined.reasons[0]
    assert (declined.span.file, declined.span.line, patch.files) == (f"{FOLDER}/ops.cc", 2, {})


STARTS = [
    (op, schema)
    for domain, op in schemas.operators()
    for schema in schemas.history(domain, op)[:-1]
    if domain == "ai.onnx" and op != "Constant" and not any(one.deprecated for one in schemas.history(domain, op))
]
SHAPES = {
    "direct": lambda op, since, types: kernel(op, since, types),
    "in a macro": lambda op, since, types: f"#define REGISTER() \\\n  {kernel(op, since, types)}\nREGISTER()",
    "as an argument": lambda op, since, types: (
        f"#define INNER(ver, op) {kernel('op', 'ver', types)}\n#define OUTER(op, v) INNER(v, op)\nOUTER({op}, {since})"
    ),
    "under a condition": lambda op, since, types: f"#if 2 > 1\n{kernel(op, since, types)}\n#endif",
}


@settings(max_examples=80)
@given(st.sampled_from(STARTS), st.sampled_from(sorted(SHAPES)))
def test_any_operator_in_any_shape_ends_up_served_once_at_every_version(start, shape):
    op, base = start
    newest = schemas.history("ai.onnx", op)[-1]
    named = [name for name in base.constraints if "tensor(float)" in base.constraints[name]]
    types = "".join(f'.TypeConstraint("{name}", {FLOAT})' for name in named)
    with tempfile.TemporaryDirectory() as folder:
        root = provider(Path(folder), SHAPES[shape](op, base.version, types), entry(op, base.version))
        assert register(root, op, opset="latest").declined == ()
        kernels = api.registry(root).kernels
    for schema in schemas.history("ai.onnx", op):
        serving = [one for one in kernels if serves_version(one, schema.version)]
        assert len(serving) == (schema.version >= base.version)
        assert all(schema.allowed(name) for one in serving for name in one.types)
    assert [one.since for one in kernels if one.until is None] == [newest.version]


def test_a_long_last_line_of_a_macro_does_not_move_its_backslashes():
    last = "  template Status Cast<T>::ComputeInternal() const;"
    old = f"#define ALL(T)   \\\n  REGISTER_23(T) \\\n{last}"
    new = f"#define ALL(T)         \\\n  REGISTER_SINCE_23(T) \\\n{last}"
    assert with_backslashes(old.replace("_23", "_SINCE_23"), old) == new
