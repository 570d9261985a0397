"""Type lists: each idiom is read as the compiler reads it, or is reported as unresolved. None is misread."""

import shutil

import pytest
from compiled import CHECKOUT, comparable, compiled_registry
from trees import ACME_TABLE, PROVIDERS, add_kernel, constrained, edit, list_kernel, tensors, write

from opgap import api

PRELUDE = """
#include "core/framework/op_kernel.h"
#include "core/framework/element_type_lists.h"
#define LIST std::vector<MLDataType>
#define F32 DataTypeImpl::GetTensorType<float>()
#define F64 DataTypeImpl::GetTensorType<double>()
namespace onnxruntime::acme {
volatile bool yes = true;
inline bool Unknown() { return yes; }
"""

# Each defines the function $(). A `$` also makes the names of its helpers unique.
UNDERSTOOD = {
    "a braced list": "LIST $() { return {F32, F64}; }",
    "a shared list": "LIST $() { return DataTypeImpl::AllTensorTypes(); }",
    "sequences": "LIST $() { return {DataTypeImpl::GetSequenceTensorType<int8_t>()}; }",
    "an alias": "using $L = boost::mp11::mp_push_back<element_type_lists::AllIeeeFloat, bool>;\n"
    "LIST $() { return BuildKernelDefConstraintsFromTypeList<$L>(); }",
    "a constant": "const std::vector<MLDataType> $k{F64};\nLIST $() { return $k; }",
    "a variable that is only read": "static std::vector<MLDataType> $v = {F64};\nLIST $() { return $v; }",
    "push_back": "LIST $() { LIST t; t.push_back(F64); return t; }",
    "insert": "LIST $() { LIST t{F32}; LIST u{F64}; t.insert(t.end(), u.begin(), u.end()); return t; }",
    "a copy": "LIST $() { LIST t{F32}; auto u = t; u.push_back(F64); return t; }",
    "a default argument": "LIST $(bool wide = true) { if (wide) return {F64}; return {F32}; }",
    "else if": "LIST $(int n = 2) { if (n == 1) return {}; else if (n == 2) return {F64}; else return {F32}; }",
    "a dangling else": "LIST $(bool b = false) { if (true) if (b) return {}; else return {F64}; return {F32}; }",
    "truth of numbers": "LIST $(int n = 2) { return n && 1 ? LIST{F64} : LIST{F32}; }",
    "a template": "template <typename T = double> LIST $() { return BuildKernelDefConstraints<T, bool>(); }",
    "a shadowing block": "LIST $() { LIST t{F32}; { LIST t{F64}; } return t; }",
    "assignment in a block": "LIST $() { LIST t{F32}; { t = {F64}; } return t; }",
    "a lambda that captures": "LIST $() { LIST t{F32}; auto add = [&](MLDataType x) { t.push_back(x); };"
    " add(F64); return t; }",
    "a lambda that copies": "LIST $() { LIST t{F32}; auto old = [=]() { return t; }; t.push_back(F64); return old(); }",
    "filling a static once": "LIST $() { static LIST t; static bool done = []() { t.push_back(F64); return true; }();"
    " return t; }",
    "a namesake in a function": "const std::vector<MLDataType> $k{F64};\nvoid $x() {\n  const auto $k = LIST{F32};\n}\n"
    "LIST $() { return $k; }",
    "#if in a list": "LIST $() { return {F32,\n#ifdef ABSENT\nF64\n#endif\n}; }",
}
TRICKY = {
    "an early return": "LIST $() { if (Unknown()) return {F64}; return {F32}; }",
    "a nested early return": "LIST $() { { if (Unknown()) { return {F64}; } } return {F32}; }",
    "a return in a loop": "LIST $() { while (Unknown()) { return {F64}; } return {F32}; }",
    "a return in do": "LIST $() { do { return {F64}; } while (false); return {F32}; }",
    "a switch": "LIST $(int n = 1) { switch (n) { case 1: return {F64}; } return {F32}; }",
    "an unknown branch": "LIST $() { LIST t{F32}; if (!Unknown()) {} else t.push_back(F64); return t; }",
    "a flag set in one": "LIST $() { bool b = false; if (Unknown()) b = true; if (b) return {F64}; return {F32}; }",
    "a counter": "LIST $() { int n = 0; n += 1; ++n; if (n == 0) return {F32}; return {F64}; }",
    "removal": "LIST $() { LIST t{F32, F64}; t.pop_back(); return t; }",
    "a loop": "LIST $() { LIST t{F32}; for (auto x : LIST{F64}) t.push_back(x); return t; }",
    "part of a range": "LIST $() { LIST t, u{F32, F64}; t.insert(t.end(), u.begin() + 1, u.end()); return t; }",
    "a helper": "void $a(LIST& t) { t.push_back(F64); }\nLIST $() { LIST t{F32}; $a(t); return t; }",
    "a helper with a result": "int $a(LIST& t) { t.push_back(F64); return 1; }\n"
    "LIST $() { LIST t{F32}; int n = $a(t); return t; }",
    "a helper in a condition": "bool $a(LIST* t) { t->push_back(F64); return true; }\n"
    "LIST $() { LIST t{F32}; if ($a(&t)) {} return t; }",
    "a reference": "LIST $() { LIST t{F32}; auto& u = t; u.push_back(F64); return t; }",
    "a view": "LIST $() { LIST t{F32}; const auto& u = t; t.push_back(F64); return u; }",
    "a pointer": "LIST $() { LIST t{F32}; LIST* p = &t; *p = {F64}; return t; }",
    "a member": "LIST $() { LIST t{F32}; struct { LIST t; } s; s.t = {F64}; return t; }",
    "a lambda in a loop": "LIST $() { LIST t{F32}; auto add = [&]() { t.push_back(F64); };"
    " for (int i = 0; i < 1; ++i) add(); return t; }",
    "a global that changes": "std::vector<MLDataType> $g{F32};\nLIST $() { $g.push_back(F64); return $g; }",
    "an overload": "LIST $(int) { return {F32}; }\nLIST $() { return {F64}; }",
    "a specialization": "template <typename T> LIST $t() { return {F32}; }\n"
    "template <> LIST $t<double>() { return {F64}; }\nLIST $() { return $t<double>(); }",
    "a pack": "template <typename... T> LIST $p() { return BuildKernelDefConstraints<T...>(); }\n"
    "LIST $() { return $p<float, double>(); }",
    "an unknown container": "using $V = LIST;\nvoid $x() {\n  const auto mine = LIST{F32};\n}\n"
    "LIST $() { $V mine; mine.push_back(F64); return mine; }",
}
# Each is the whole builder.
BUILDERS = {
    "a builder from a helper": 'KernelDefBuilder $() { KernelDefBuilder b; b.TypeConstraint("T", F64); return b; }',
    "a builder that a helper changes": 'void $a(KernelDefBuilder& b) { b.TypeConstraint("T", F64); }\n'
    "KernelDefBuilder $() { KernelDefBuilder b; $a(b); return b; }",
    "a builder changed in passing": "KernelDefBuilder $() { KernelDefBuilder b;"
    ' auto copy = b.TypeConstraint("T", F64); return b; }',
}
IDIOMS = UNDERSTOOD | TRICKY | BUILDERS
OPS = {name: f"Op{index}x" for index, name in enumerate(IDIOMS)}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = shutil.copytree(CHECKOUT, tmp_path_factory.mktemp("idioms") / "tree")
    text = PRELUDE
    for name, op in OPS.items():
        builder = "$()" if name in BUILDERS else constrained("$()")
        use = f"ONNX_OPERATOR_KERNEL_EX({op}, kOnnxDomain, 1, kAcmeExecutionProvider, {builder}, OpKernel);"
        text += f"{IDIOMS[name]}\n{use}\n".replace("$", f"For{op}")
        list_kernel(root, op, "1")
    write(root, "acme/idioms.cc", text + "}\n")
    return root


@pytest.fixture(scope="module")
def read(tree):
    return api.registry(tree, providers=["acme"])


@pytest.fixture(scope="module")
def built(tree):
    return compiled_registry(tree, "acme")


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_read_right_or_reported(name, tree, read, built):
    (kernel,) = read.of("acme", "ai.onnx", OPS[name])
    reports = [item for item in read.unresolved if item.op == kernel.op]
    if name in UNDERSTOOD or not kernel.unresolved:
        assert reports == []
        assert comparable([kernel]) <= built
    else:
        (report,) = reports
        assert kernel.op in (tree / report.span.file).read_text().splitlines()[report.span.line - 1]
        assert not any(kernel.types.values())


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ("mp_remove<TypeList<float, double>, double>", "float"),
        ("mp_set_difference<TypeList<float, double, bool>, TypeList<bool>>", "float double"),
        ("mp_set_intersection<TypeList<float, double>, TypeList<double, bool>>", "double"),
        ("mp_set_union<TypeList<Int4x2>, TypeList<Float8E4M3FNUZ, std::string>>", "int4 float8e4m3fnuz string"),
        ("mp_transform<Widen, TypeList<float>>", None),
        ("TypeList<unsigned int>", None),
        ("TypeList<Complex64>", None),
    ],
)
def test_type_list_algebra(checkout, types, expected):
    add_kernel(checkout, "Abs", "13", constrained(f"BuildKernelDefConstraintsFromTypeList<boost::mp11::{types}>()"))
    (kernel,) = api.registry(checkout, providers=["acme"]).of("acme", "ai.onnx", "Abs")
    assert (kernel.types["T"], kernel.unresolved) == (tensors(expected or ""), set() if expected else {"T"})


def test_namesakes_in_other_files_are_not_chosen_between(checkout):
    for name in ("float", "double"):
        write(checkout, f"acme/{name}.cc", f"auto Types() {{ return BuildKernelDefConstraints<{name}>(); }}")
    add_kernel(checkout, "Abs", "13", constrained("Types()"), before="std::vector<MLDataType> Types();")
    (report,) = api.registry(checkout, providers=["acme"]).unresolved
    assert "Types has several definitions" in report.message


def register_by_function(checkout, statements):
    """The versions of Abs that are read, and the lines of the function that are reported."""
    maker = 'KernelCreateInfo Make(int v) { return {KernelDefBuilder().SetName("Abs").SinceVersion(v).Build(), 0}; }'
    write(checkout, "acme/more.cc", f"{maker}\n  Status More(KernelRegistry& r, int n, bool on) {{\n{statements}\n}}")
    read = api.registry(checkout, providers=["acme"])
    return [k.since for k in read.of("acme", "ai.onnx", "Abs")], [item.span.line - 2 for item in read.unresolved]


@pytest.mark.parametrize(
    ("statements", "versions", "reported"),
    [
        ("r.Register(Make(1));\nreturn r.Register(Make(6));", [1, 6], []),
        ("auto s = r.Register(Make(1));\nORT_ENFORCE(r.Register(Make(6)).IsOK());", [1, 6], []),
        ("r.Register(Make(1));\nif (on) r.Register(Make(6));", [1], []),
        ("auto add = [&](int v) { r.Register(Make(v)); };\nadd(1); add(6);", [1, 6], []),
        ("r.Register(Make(1));\nif (Unknown()) r.Register(Make(6));", [1], [2]),
        ("r.Register(Make(1));\nUnknown() && r.Register(Make(6)).ok;", [1], [2]),
        ("r.Register(Make(1));\nif (Unknown()) return {};\nr.Register(Make(6));", [1], [3]),
        ("r.Register(Make(1));\nfor (int v : {6, 13}) { r.Register(Make(v)); }", [1, 6, 13], []),
        ("r.Register(Make(n));", [], [1]),
        ("for (int i = 0; i < n; ++i) { r.Register(table[i]()); }\nr.Register(Make(1));", [1], []),
    ],
)
def test_a_call_of_register_is_read_or_reported(checkout, statements, versions, reported):
    assert register_by_function(checkout, statements) == (versions, reported)


def test_a_table_that_is_called_through_a_macro_still_counts(checkout):
    edit(checkout, ACME_TABLE, "return acme::RegisterAcmeKernels(kernel_registry);", "return FILL(kernel_registry);")
    table = checkout / PROVIDERS / ACME_TABLE
    table.write_text("#define FILL(r) acme::RegisterAcmeKernels(r)\n" + table.read_text())
    assert len(api.registry(checkout, providers=["acme"]).kernels) == 3
