"""Each rule finds its defect where it was planted, and nothing else changes."""

import pytest
from compiled import CHECKOUT, compiled_registry
from trees import (
    ACME_KERNELS,
    ACME_TABLE,
    CUDA_TABLE,
    add_kernel,
    constrained,
    drop_lines,
    edit,
    list_kernel,
)

from opgap import api
from opgap.audit.lint import RULES

RELU = "ACME_KERNEL(Relu, kOnnxDomain, 13, float)\n"


def kernels(*ranges, op="Abs", builder=constrained()):  # noqa: B008
    return lambda root: [add_kernel(root, op, versions, builder) for versions in ranges]


def unlisted(op):
    return lambda root: drop_lines(root, ACME_TABLE, "BuildKernelCreateInfo<", op)


def list_twice(root):
    add_kernel(root, "Abs", "13", constrained())
    list_kernel(root, "Abs", "13")


def remove_all_but_the_declaration(root):
    unlisted("Sparkle")(root)
    drop_lines(root, ACME_KERNELS, "Sparkle")


def guarded(condition):
    return lambda root: edit(root, ACME_KERNELS, RELU, f"{condition}\n{RELU}#endif\n")


# The rule, the severity, how to plant the defect, a part of the message, and a part of the line that it points to.
DEFECTS = [
    ("defined-not-listed", "error", unlisted("13, float, Relu"), "Relu 13+ for float is defined", "ACME_KERNEL(Relu"),
    ("defined-not-listed", "warning", unlisted("Sparkle"), "in com.acme is defined but is in no table", "Sparkle"),
    ("listed-not-defined", "error", lambda root: list_kernel(root, "Abs", "13"), "Abs 13+ is in the table", "Build"),
    (
        "listed-not-declared",
        "error",
        lambda root: drop_lines(root, ACME_TABLE, "class ", "Sparkle"),
        "is not declared",
        "Sparkle)>",
    ),
    ("stale-declaration", "warning", remove_all_but_the_declaration, "nothing defines or lists it", "class "),
    (
        "guard-mismatch",
        "error",
        guarded("#ifndef SMALL"),
        "listed with SMALL defined, and then its definition",
        "Relu)>",
    ),
    ("guard-mismatch", "error", guarded("#ifdef USE_CUDA"), "listed without USE_CUDA defined", "Relu)>"),
    ("overlapping-ranges", "error", kernels("6, 13", "13"), "Abs 13+ serves nodes that 6-13", "Abs"),
    ("overlapping-ranges", "error", list_twice, "Abs 13+ is listed twice", "Abs)>"),
    ("version-hole", "error", kernels("1, 5", "13"), "nothing serves version 6", "1, 5"),
    ("not-a-schema-version", "error", kernels("14"), "Abs 14+ never matches", "14"),
    ("not-a-schema-version", "warning", kernels("12, 13"), "starts at 12", "12, 13"),
    ("superseded-open-range", "warning", kernels("6", "13"), "Abs 6+ is open, although 13+ follows it", "6"),
    ("superseded-open-range", "note", kernels("6"), "Abs 6+ does not serve version 13", "6"),
    ("unknown-constraint", "error", kernels("13", builder=constrained(name="U")), "constrains `U`", "Abs"),
    (
        "forbidden-type",
        "warning",
        kernels("13", builder=constrained("BuildKernelDefConstraints<float, bool>()")),
        "registers bool for `T`",
        "Abs",
    ),
    (
        "serves-no-node",
        "error",
        kernels("13", builder=constrained("BuildKernelDefConstraintsFromTypeList<TypeList<bool>>()")),
        "matches no node of version 13",
        "Abs",
    ),
    (
        "unread",
        "error",
        lambda root: edit(root, ACME_TABLE, "#include", '#include "contrib_ops/acme/more.h"\n#include'),
        "contrib_ops/acme/more.h was not found",
        "more.h",
    ),
    ("unresolved", "warning", kernels("13", builder=constrained("Magic()")), "no definition of Magic", "Magic"),
]


def planted(root, provider="acme", **options):
    clean = {finding.fingerprint for finding in api.lint(CHECKOUT, providers=[provider]).findings}
    return [one for one in api.lint(root, providers=[provider], **options).findings if one.fingerprint not in clean]


def line_of(root, finding):
    return (root / finding.span.file).read_text().splitlines()[finding.span.line - 1]


def test_the_fixture_has_one_defect():
    (finding,) = (one for one in api.lint(CHECKOUT).findings if one.severity != "note")
    assert (finding.rule, finding.provider) == ("defined-not-listed", "cuda")
    assert finding.message.startswith("Equal 13+ for bfloat16")


@pytest.mark.parametrize(("rule", "severity", "plant", "message", "line"), DEFECTS, ids=[one[0] for one in DEFECTS])
def test_a_planted_defect_is_the_only_new_finding(checkout, rule, severity, plant, message, line):
    plant(checkout)
    (finding,) = planted(checkout)
    assert (finding.rule, finding.severity) == (rule, severity)
    assert message in finding.message
    assert line in line_of(checkout, finding)


def test_every_rule_is_documented_and_has_a_planted_defect():
    assert {rule for rule, *_ in DEFECTS} | {"stale-doc"} == {name for name, rule in RULES.items() if rule.doc}


@pytest.mark.parametrize(
    ("rule", "flags", "complaint"),
    [
        ("listed-not-defined", (), "undefined|Undefined"),
        ("listed-not-declared", (), "not declared|undeclared"),
        ("guard-mismatch", ("SMALL",), "undefined|Undefined"),
    ],
)
def test_the_compiler_agrees_that_these_break_the_build(checkout, rule, flags, complaint):
    next(plant for name, _, plant, *_ in DEFECTS if name == rule)(checkout)
    with pytest.raises(AssertionError, match=complaint):
        compiled_registry(checkout, "acme", flags)


def test_a_stale_row_is_found_in_the_default_build_only(checkout):
    doc = checkout / "docs/OperatorKernels.md"
    doc.write_text(doc.read_text().replace("|7+|", "|[7, 21]|"))
    (finding,) = planted(checkout, "cuda")
    assert (finding.rule, finding.op) == ("stale-doc", "Sin")
    assert line_of(checkout, finding).startswith("|Sin|")
    assert planted(checkout, "cuda", flags={"DISABLE_FLOAT8_TYPES": "1"}) == []


def test_a_float8_entry_outside_its_guard(checkout):
    edit(checkout, CUDA_TABLE, "#if !defined(DISABLE_FLOAT8_TYPES)\n      Build", "#if 1\n      Build")
    found = planted(checkout, "cuda")
    assert {(one.rule, one.op) for one in found} == {("guard-mismatch", "QuantizeLinear")}
    assert all("Float8" in line_of(checkout, one) for one in found)


@pytest.mark.parametrize(
    "plant",
    [
        kernels("13", builder=constrained("DataTypeImpl::AllTensorTypes()")),
        kernels("13", builder=constrained(name="X")),
        kernels("99"),
        lambda root: [
            guarded("#ifndef SMALL")(root),
            edit(root, ACME_TABLE, "#include", "#if !SMALL\n#include"),
            edit(root, ACME_TABLE, "}  // namespace onnxruntime", "}\n#endif"),
        ],
    ],
    ids=["a shared list", "an input's name", "a version newer than onnx", "one guard in two spellings"],
)
def test_what_is_no_defect(checkout, plant):
    plant(checkout)
    assert planted(checkout) == []


@pytest.mark.parametrize("flag", ["USE_CUDA_MINIMAL", "DISABLE_CONTRIB_OPS", "BUILD_CUDA_EP_AS_PLUGIN"])
def test_other_builds_add_no_findings(flag):
    assert planted(CHECKOUT, "cuda", flags={flag: "1"}) == []
