"""Kernels that functions register are read as the compiler registers them, in each setting, or are reported."""

import json
import random
import re
import shutil
from collections import ChainMap, Counter

import onnx.parser
import pytest
from compiled import CHECKOUT, comparable, compiled_registry
from test_limits import mutated
from trees import PROVIDERS, WEBGPU_TABLE, drop_lines, edit, with_functions, write

from opgap import api
from opgap.cpp.syntax import nest
from opgap.errors import OpgapError
from opgap.registry.checkout.evaluator import Scope
from opgap.registry.checkout.reader import Checkout
from opgap.registry.checkout.symbols import UnresolvedError
from opgap.registry.checkout.values import Builder
from opgap.rewrite.calls import tokens_of

INT64 = {"enableInt64": "1"}
MARK = "// A test adds its own kernels here."
PRELUDE = """
#include "core/providers/webgpu/kernels.h"
#include "core/providers/webgpu/webgpu_provider_options.h"
namespace onnxruntime::webgpu {
static volatile bool yes = true;
static bool Unknown() { return yes; }
static KernelCreateInfo Make(const char* name, int first, int last = INT_MAX) {
  return {KernelDefBuilder().SetName(name).SinceVersion(first, last).Build(), Instantiate<OpKernel>};
}
#define ADD(...) r.Register(Make("$", __VA_ARGS__))
"""

# Each is the body of `void Add$(KernelRegistry& r, bool on)`, after any text that stands before a `|`.
UNDERSTOOD = {
    "pairs": "for (const auto& p : std::vector<std::pair<int, int>>{{1, 2}, {3, 4}}) ADD(p.first, p.second);",
    "structured bindings": "const std::pair<int, int> all[] = {{1, 2}, {3, 4}}; for (auto [a, b] : all) ADD(a, b);",
    "a table outside": "struct Row { const char* op; int first; int last = INT_MAX; };\n"
    'static constexpr Row kRows[] = {{"$", 1, 2}, {"$", 3}};|'
    "for (const Row& row : kRows) r.Register(Make(row.op, row.first, row.last));",
    "a local struct": "struct R { int a; std::optional<int> b; }; std::initializer_list<R> all = {{1, 2}, {3, {}}};"
    " for (const auto& x : all) ADD(x.a, x.b.value_or(INT_MAX));",
    "designated members": "struct R { int a; std::optional<int> b; };|"
    "for (const auto& x : {R{.a = 1, .b = 2}, R{.a = 3}}) if (x.b) ADD(x.a, *x.b); else ADD(x.a);",
    "an alias": "using P = std::pair<int, int>;|const std::vector<P> all{{1, 2}};"
    " for (P p : all) ADD(p.first, p.second);",
    "an array": "const std::array<std::pair<int, int>, 2> all{{{1, 2}, {3, 4}}};"
    " for (auto p : all) ADD(p.first, p.second);",
    "an index": "const std::array<int, 3> v{1, 5, 9}; for (int i = 0; i + 1 < v.size(); ++i) ADD(v[i], v[i + 1] - 1);",
    "a counter": "for (int v = 3; v <= 5; v++) ADD(v, v);",
    "break and continue": "for (int v : {1, 2, 3, 4}) { if (v == 2) continue; if (v > 3) break; ADD(v); }",
    "a list that grows": "std::vector<int> all{1}; if (on) all.push_back(2); for (int v : all) ADD(v);",
    "an early return": "ADD(1); if (!on) return; ADD(2);",
    "a choice": "ADD(on ? 1 : 2);",
    "a constant": "constexpr int kFirst = 7;|ADD(kFirst, kFirst + 1);",
    "overloads": 'static KernelCreateInfo M(int a) { return Make("$", a); }\n'
    'static KernelCreateInfo M(int a, int b) { return Make("$", a, b); }|r.Register(M(1, 2)); r.Register(M(3));',
    "a template helper": "template <int First> void H(KernelRegistry& r) { ADD(First); }|H<1>(r); if (on) H<2>(r);",
    "a helper behind a macro": "static void H(KernelRegistry& r, int v) { ADD(v); }\n#define VIA(v) H(r, v)\n|VIA(4);",
    "a status": 'static Status H(KernelRegistry* registry) { auto s = registry->Register(Make("$", 1));'
    ' ORT_RETURN_IF_ERROR(s); return registry->Register(Make("$", 2)); }|Status s; s = H(&r);',
    "a list of functions": "static void A(KernelRegistry& r) { ADD(1); }\nstatic void B(KernelRegistry& r) { ADD(2); }|"
    "for (auto add : {A, B}) add(r);",
    "a list of kernels": 'KernelCreateInfo all[] = {Make("$", 1), Make("$", 2)};'
    " for (auto& info : all) r.Register(std::move(info));",
    "a lambda that is passed": "template <typename F> void Twice(F f) { f(1); f(2); }|Twice([&](int v) { ADD(v); });",
    "a table behind a switch": "ONNX_OPERATOR_KERNEL_EX($, kOnnxDomain, 1, kWebGpuExecutionProvider,"
    " KernelDefBuilder(), OpKernel);\nstatic const BuildKernelCreateInfoFn table[] = {"
    "BuildKernelCreateInfo<ONNX_OPERATOR_KERNEL_CLASS_NAME(kWebGpuExecutionProvider, kOnnxDomain, 1, $)>};|"
    "if (on) { for (auto& build : table) r.Register(build()); }",
}
TRICKY = {
    "an unknown condition": "if (Unknown()) ADD(1);",
    "a helper under one": "static void H(KernelRegistry& r) { ADD(1); }|if (Unknown()) H(r);",
    "an unknown break": "for (int v : {1, 2}) { ADD(v); if (Unknown()) break; }",
    "an unknown continue": "for (int v : {1, 2}) { if (!Unknown()) continue; ADD(v); }",
    "a while loop": "int v = 1; while (v < 3) ADD(v++);",
    "a counter that the body moves": "for (int v = 1; v < 5; ++v) { ADD(v); v += 1; }",
    "a constructor": "struct R { R(int b, int a) : a(a), b(b) {} int a; int b; };|"
    "for (const R& x : std::initializer_list<R>{{2, 1}}) ADD(x.a, x.b);",
    "a list that a loop changes": "int all[] = {1, 2}; for (auto& v : all) v = v + 10; for (int v : all) ADD(v);",
    "an element that changes": "int all[] = {1, 2}; all[0] = 5; for (int v : all) ADD(v);",
    "a member that changes": "std::pair<int, int> p{1, 2}; p.second = 3; ADD(p.first, p.second);",
    "an array with room": "const int all[2] = {5}; for (int v : all) ADD(v);",
    "a static": "static void H(KernelRegistry& r, int v) { static const int first = v; ADD(first, v); }|"
    "H(r, 1); H(r, 2);",
    "a reference to a number": "int v = 1; int& same = v; same = 2; ADD(v);",
    "a number that a helper changes": "static void Bump(int& v) { v = 2; }|int v = 1; Bump(v); ADD(v);",
    "a pointer to a function": "static void A(KernelRegistry& r) { ADD(1); }\n"
    "static void (*chosen)(KernelRegistry&) = A;|chosen(r);",
    "an octal number": "ADD(010);",
}
IDIOMS = UNDERSTOOD | TRICKY
OPS = {name: f"Op{index}x" for index, name in enumerate(IDIOMS)}


@pytest.fixture(scope="module")
def idioms(tmp_path_factory):
    """The compiler gets all idioms at once. The reader gets one at a time, so that no report excuses another."""
    root = with_functions(shutil.copytree(CHECKOUT, tmp_path_factory.mktemp("functions") / "tree"))
    texts = {}
    for name, op in OPS.items():
        before, _, body = IDIOMS[name].rpartition("|")
        texts[name] = f"namespace n$ {{\n{before}\nvoid Add$(KernelRegistry& r, bool on) {{\n{body}\n}}\n}}\n"
        if "ONNX_OPERATOR" in before:
            texts[name] = texts[name].removeprefix("namespace n$ {\n").removesuffix("}\n")
        texts[name] = texts[name].replace("$", op)
    return root, texts


def with_idioms(root, texts, names):
    calls = "".join(
        f"{'' if 'ONNX_OPERATOR' in texts[n] else f'n{OPS[n]}::'}Add{OPS[n]}(kernel_registry, enable_int64);"
        for n in names
    )
    parts = (
        f'#undef ADD\n#define ADD(...) r.Register(Make("{OPS[name]}", __VA_ARGS__))\n{texts[name]}' for name in names
    )
    table = (CHECKOUT.parent / "webgpu_functions/webgpu_execution_provider.cc").read_text()
    write(root, WEBGPU_TABLE, PRELUDE + "".join(parts) + "}\n" + table.replace(MARK, calls))
    return root


@pytest.fixture(scope="module")
def built(idioms):
    root = with_idioms(*idioms, list(IDIOMS))
    return [compiled_registry(root, "webgpu", flags) for flags in ((), ("enableInt64",))]


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_read_right_or_reported(name, idioms, built):
    root, op = with_idioms(*idioms, [name]), OPS[name]
    for options, compiled in zip(({}, INT64), built, strict=True):
        read = api.registry(root, providers=["webgpu"], options=options)
        expected = {row for row in compiled if row[1] == op or row[1] not in OPS.values()}
        assert comparable(read.kernels) <= expected
        if name in UNDERSTOOD:
            assert (read.unresolved, comparable(read.kernels)) == ((), expected)
        else:
            assert comparable(read.kernels) == expected or read.unresolved_for("webgpu", "ai.onnx", op)


@pytest.fixture
def tree(checkout):
    return with_functions(checkout)


def has_int64(tree, options=None):
    kernels = api.registry(tree, providers=["webgpu"], options=options).of("webgpu", "ai.onnx", "Clip")
    return any("tensor(int64)" in kernel.types["T"] for kernel in kernels)


def test_the_options_are_those_of_the_source(tree):
    options = api.registry(tree, providers=["webgpu"]).options
    assert [(one.key, one.values, one.value, one.implies) for one in options] == [
        ("enableGraphCapture", ("0", "1"), "0", ("enableInt64",)),
        ("enableInt64", ("0", "1"), "0", ()),
        ("preferredLayout", ("NCHW", "NHWC"), None, ()),
    ]
    assert [has_int64(tree, given) for given in ({}, INT64, {"enableGraphCapture": "1"})] == [False, True, True]
    with pytest.raises(OpgapError, match="did you mean enableInt64"):
        has_int64(tree, {"enableInt46": "1"})


def test_an_option_that_is_on_by_default_can_be_turned_off(tree):
    edit(tree, "webgpu/webgpu_provider_options.h", "enable_int64{false}", "enable_int64{true}")
    assert [has_int64(tree), has_int64(tree, {"enableInt64": "0"})] == [True, False]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [("enable_int64_", [False, True]), ("true", [True, True]), ("!enable_int64_", [True, False])],
)
def test_the_function_that_makes_the_registry_gets_what_its_callers_pass(tree, argument, expected):
    edit(
        tree,
        WEBGPU_TABLE,
        "  for (auto& build",
        "  auto made = std::make_unique<KernelRegistry>();\n  for (auto& build",
    )
    edit(tree, WEBGPU_TABLE, "false, enable_int64_)", f"false, {argument})")
    assert [has_int64(tree), has_int64(tree, INT64)] == expected


def test_a_switch_that_is_no_option_is_not_guessed(tree):
    edit(tree, WEBGPU_TABLE, "false, enable_int64_)", "false, device_has_int64_)")
    read = api.registry(tree, providers=["webgpu"])
    assert all(read.unresolved_for("webgpu", "ai.onnx", op) for op in ("Add", "Clip", "Range"))


def test_a_provider_that_spells_no_keys_still_has_its_switches(tree):
    drop_lines(tree, "webgpu/webgpu_provider_options.h", "constexpr")
    assert [has_int64(tree), has_int64(tree, INT64)] == [False, True]


def test_a_function_that_is_no_longer_called_has_no_kernels(tree):
    drop_lines(tree, WEBGPU_TABLE, "RegisterRangeKernels")
    drop_lines(tree, WEBGPU_TABLE, "RegisterClipKernels")
    read = api.registry(tree, providers=["webgpu"])
    assert not {"Range", "Clip"} & {kernel.op for kernel in (*read.kernels, *read.inactive)}


def test_a_file_with_other_line_ends_reads_the_same(tree):
    expected = api.registry(tree, providers=["webgpu"])
    for file in (tree / PROVIDERS / "webgpu").rglob("*.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert api.registry(tree, providers=["webgpu"]) == expected


def test_a_snapshot_of_a_checkout_answers_to_options_as_the_checkout_does(opgap, tree, tmp_path):
    opgap("registry", tree, "--format", "json", "-o", tmp_path / "all.json")
    stored, read = (api.registry(source, options=INT64) for source in (tmp_path / "all.json", tree))
    assert (set(stored.kernels), comparable(stored.kernels)) == (set(read.kernels), comparable(read.kernels))


def test_reports_name_the_option_that_narrows_a_gap(opgap, tree):
    def gap(*options):
        done = opgap("audit", tree, "-p", "webgpu", "--against", "onnx", "--op", "Add", "--format", "json", *options)
        return next(one for one in json.loads(done.out)["gaps"] if one["kind"] == "type")

    assert gap()["options"] == [
        {"option": "enableInt64=1", "versions": [7, 13], "types": {"T": ["tensor(int64)"]}, "closes": False}
    ]
    assert "tensor(int64)" not in gap("--option", "enableInt64=1")["types"]["T"]
    assert "options" not in gap("--option", "enableInt64=1")
    for command in (["audit", tree], ["audit", tree, "--format", "html"], ["explain", "Add", tree], ["registry", tree]):
        assert "enableInt64=1" in opgap(*command, "-p", "webgpu").out


def test_a_models_remedy_is_the_option(tree, tmp_path):
    text = '<ir_version: 8, opset_import: ["": 13]> g (int64[2] x) => (int64[2] y) { y = Add(x, x) }'
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "add.onnx")
    (found,) = api.model(path, tree, provider="webgpu").models
    assert [(one.kind, one.value) for one in found.causes[0].remedies] == [
        ("option", "enableInt64=1"),
        ("upgrade", "1.32"),
    ]
    assert api.model(path, tree, provider="webgpu", options=INT64).models[0].nodes[0].placement == "gpu"


def test_lint_checks_the_kernels_of_the_given_options(tree):
    edit(tree, WEBGPU_TABLE, MARK, "if (enable_int64) kernel_registry.Register(CreateTileKernelInfo(6, true));")
    rules = [{one.rule for one in api.lint(tree, providers=["webgpu"], options=given).errors} for given in ({}, INT64)]
    assert rules[1] - rules[0] == {"overlapping-ranges"}


def test_a_damaged_function_gives_a_value_or_is_unresolved(idioms):
    generator = random.Random(0)
    checkout = Checkout(with_idioms(*idioms, list(UNDERSTOOD)))
    symbols, unit = checkout.provider("webgpu").symbols, checkout.preprocessor.unit(f"{PROVIDERS}/{WEBGPU_TABLE}")
    bodies = [
        re.sub(r"ADD(\(.*?\));", r'r.Register(Make("X", \1));', one.rpartition("|")[2]) for one in IDIOMS.values()
    ]
    values = Counter()
    for body in bodies * 40:
        symbols.start_again()
        scope = Scope(symbols, unit, ChainMap({"on": True}))
        scope.result_of(nest(token.text for token in tokens_of(mutated(body, generator))))
        values.update(type(call.value) for call in scope.run.registered)
    assert min(values[Builder], values[UnresolvedError]) > 50
