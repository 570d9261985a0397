"""Every macro that `opgap register` writes expands to what the original did, or its operator is declined."""

import random
import re

import pytest
from compiled import comparable, compiled_registry
from test_register_shapes import FLOAT, FOLDER, entry, kernel, provider, read, register
from trees import PROVIDERS, list_kernel, write

from opgap import api
from opgap.errors import OpgapError
from opgap.registry.checkout.reader import Checkout
from opgap.rewrite.changes import versions as version_changes
from opgap.rewrite.changes.base import Selection
from opgap.rewrite.patch import decline_unwritable
from opgap.templates import Templates

CLASSES = """
#include "core/framework/op_kernel.h"
namespace onnxruntime::acme {
template <int version> struct Chosen;
template <> struct Chosen<11> : OpKernel { using OpKernel::OpKernel; };
using Pasted11 = Chosen<11>;
using Number11 = float;
"""


def definition(kernel_class, number="float", versions="ver"):
    builder = f'KernelDefBuilder().TypeConstraint("T", DataTypeImpl::GetTensorType<{number}>())'
    form = "VERSIONED_" * ("," in versions)
    arguments = f"Round, kOnnxDomain, {versions}, kAcmeExecutionProvider, {builder}, {kernel_class}"
    return f"ONNX_OPERATOR_{form}KERNEL_EX({arguments});"


@pytest.mark.parametrize(
    ("macros", "versions"),
    [
        (f"#define REGISTER(ver) {definition('Chosen<ver>')}", "11"),
        (f"#define REGISTER(ver) {definition('Pasted##ver')}", "11"),
        (f"#define REGISTER(ver) {definition('Pasted11', 'Number##ver')}", "11"),
        (f"#define REGISTER(startver) {definition('Chosen<startver>', versions='startver')}", "11"),
        (f"#define INNER(ver) {definition('Chosen<ver>')}\n#define REGISTER(v) INNER(v)", "11"),
        (f"#define INNER(ver, cls) {definition('cls')}\n#define REGISTER(v) INNER(v, Pasted##v)", "11"),
        (f"#define REGISTER(first, last) {definition('Chosen<first>', versions='first, last')}", "11, 21"),
        (f"#define REGISTER(first, last) {definition('Chosen<last - 10>', versions='first, last')}", "11, 21"),
        (
            f"#define REGISTER_VERSIONED(first, last) {definition('Chosen<last>', versions='first, last')}\n"
            f"#define REGISTER(ver) {definition('Chosen<ver>')}",
            "11",
        ),
    ],
)
def test_a_version_that_also_chooses_the_class_or_the_types_stays_there(checkout, macros, versions):
    write(checkout, "acme/ops/round.cc", f"{CLASSES}{macros}\nREGISTER({versions})\n}}\n")
    list_kernel(checkout, "Round", versions)
    patch = api.register(checkout, ["Round"], provider="acme", accept_review=True, tests=False)
    patch.write()
    kernels = api.registry(checkout, providers=["acme"]).kernels
    assert [one.versions for one in kernels if one.op == "Round"] == ["11-21", "22+"]
    assert comparable(kernels) == compiled_registry(checkout, "acme")


def wrapper(name, versions, kernel_class="Toy"):
    return f"#define {name}({versions}) {kernel('Round', versions).replace(', Toy)', f', {kernel_class})')}"


TWO_WRAPPERS = f"#ifdef FAST\n{wrapper('REGISTER', 'v', 'Fast')}\n#else\n{wrapper('REGISTER', 'v')}\n#endif"
OTHER_BUILDS = [
    TWO_WRAPPERS,
    f"{wrapper('CAPPED', 'a, b')}\n{TWO_WRAPPERS}",
    f"#ifndef FAST\n{wrapper('CAPPED', 'a, b')}\n#endif\n{wrapper('REGISTER', 'v')}",
    f"#ifdef FAST\n#define CLASS Fast\n#else\n#define CLASS Toy\n#endif\n{wrapper('CAPPED', 'a, b')}\n"
    + wrapper("REGISTER", "v", "CLASS"),
]


@pytest.mark.parametrize("macros", OTHER_BUILDS)
def test_a_companion_macro_that_is_wrong_in_another_build_is_declined(tmp_path, macros):
    patch = register(provider(tmp_path, f"{macros}\nREGISTER(11)", entry("Round", 11)))
    (declined,) = patch.declined
    assert "with FAST defined" in declined.reasons[0]
    assert (declined.span.file, declined.span.line, patch.files) == (f"{FOLDER}/ops.cc", macros.count("\n") + 2, {})


def test_a_companion_macro_that_is_right_in_every_build_is_used(tmp_path):
    fast, plain = (f"{wrapper('CAPPED', 'a, b', name)}\n{wrapper('REGISTER', 'v', name)}" for name in ("Fast", "Toy"))
    register(provider(tmp_path, f"#ifdef FAST\n{fast}\n#else\n{plain}\n#endif\nREGISTER(11)", entry("Round", 11)))
    assert (tmp_path / FOLDER / "ops.cc").read_text().endswith("CAPPED(11, 21)\nREGISTER(22)\n")


def test_a_new_companion_macro_does_not_take_the_name_of_a_later_macro(tmp_path):
    later = "#define REGISTER_VERSIONED(a, b) int a##b;"
    register(provider(tmp_path, f"{wrapper('REGISTER', 'v')}\nREGISTER(11)\n{later}", entry("Round", 11)))
    assert read(tmp_path) == [("Round", "11-21"), ("Round", "22+")]
    assert (tmp_path / FOLDER / "ops.cc").read_text().count("#define REGISTER_VERSIONED(") == 1


def test_a_table_macro_that_uses_its_version_again_is_declined(tmp_path):
    root = provider(tmp_path, kernel("Round", 11), "ENTRY(11)")
    table = root / FOLDER / "toy_execution_provider.cc"
    table.write_text(f"#define ENTRY(v) {{v, {entry('Round', 'v')}}}\n{table.read_text()}")
    patch = register(root)
    assert ([one.op for one in patch.declined], patch.files) == (["Round"], {})


def overridden(tmp_path, after):
    (tmp_path / "own/cpp").mkdir(parents=True)
    (tmp_path / "own/cpp/unversioned.j2").write_text("{{ macro }}({{ before }}{{ since }}" + after)
    types = f'.Alias(0, 0).TypeConstraint("T", {FLOAT})'
    root = provider(tmp_path / "tree", kernel("Round", 11, types), entry("Round", 11))
    return api.register(root, provider="toy", opset=25, accept_review=True, tests=False, templates=tmp_path / "own")


@pytest.mark.parametrize("change", ['", Toy", ", Other"', '".Alias(0, 0)", ""'])
def test_a_template_that_changes_the_class_or_the_builder_is_declined(tmp_path, change):
    patch = overridden(tmp_path, f"{{{{ after.replace({change}) }}}})")
    assert (patch.files, "would not expand to the kernel" in patch.declined[0].reasons[0]) == ({}, True)


def test_a_template_that_adds_code_is_refused(tmp_path):
    with pytest.raises(OpgapError, match="other code than registrations"):
        overridden(tmp_path, "{{ after }}){{ '; int twice' if 'EX' in macro else '' }}")


def unwritable(root, templates):
    selection, audit = Selection(), api.audit(root, provider="toy", against="onnx", opset=25)
    version_changes.select(selection, audit, named=False, accept_review=True)
    decline_unwritable(selection, Checkout(root), "toy", templates)
    return selection.declined


def test_unwritable_names_what_register_declines(tmp_path):
    definitions = f"{TWO_WRAPPERS}\nREGISTER(11)\n#define FIRST 7\n{kernel('Sin', 'FIRST')}\n{kernel('Cos', 7)}"
    root = provider(tmp_path, definitions, entry("Round", 11), entry("Sin", 7), entry("Cos", 7))
    found = unwritable(root, Templates())
    assert [one.op for one in found] == ["Sin", "Round"]
    assert [(one.op, one.span) for one in found] == [(one.op, one.span) for one in register(root).declined]


def test_unwritable_declines_every_change_where_register_writes_nothing(tmp_path):
    (tmp_path / "own/cpp").mkdir(parents=True)
    (tmp_path / "own/cpp/unversioned.j2").write_text("{{ unknown }}")
    root = provider(tmp_path / "tree", kernel("Round", 11), entry("Round", 11))
    assert [one.op for one in unwritable(root, Templates(tmp_path / "own"))] == ["Round"]


def test_a_stray_parenthesis_in_a_wrapper_that_is_not_used_harms_nothing(tmp_path):
    broken = wrapper("CAPPED", "a, b").replace("kToy,", "kToy),")
    register(provider(tmp_path, f"{broken}\n{wrapper('REGISTER', 'v')}\nREGISTER(11)", entry("Round", 11)))
    assert read(tmp_path) == [("Round", "11-21"), ("Round", "22+")]


def test_a_constraint_whose_brackets_do_not_pair_up_is_declined(tmp_path):
    types = '.TypeConstraint("T", DataTypeImpl{:GetTensorType<float>())'
    (declined,) = register(provider(tmp_path, kernel("Round", 11, types), entry("Round", 11))).declined
    assert ("do not pair up" in declined.reasons[0], declined.span.line) == (True, 1)


def damaged(text, chance):
    """`text` with one token of a `#define` removed, replaced or given a stray neighbour."""
    macro = chance.choice(list(re.finditer(r"#define(?:.*\\\n)*.*", text)))
    token = chance.choice(list(re.finditer(r"\w+|[^\s\\]", macro[0]))[2:])
    stray = chance.choice([*"()(),,;{}<>#\"'\n", "##", "...", "__VA_ARGS__", "/*", "//", "0", token[0]])
    new = chance.choice(["", stray, f"{stray} {token[0]}", f"{token[0]} {stray}"])
    return text[: macro.start() + token.start()] + new + text[macro.start() + token.end() :]


@pytest.mark.parametrize("name", ["cuda", "webgpu", "acme"])
def test_a_damaged_macro_gives_a_patch_a_decline_or_one_error(checkout, opgap, name):
    chance = random.Random(0)
    files = sorted(file for file in (checkout / PROVIDERS / name).rglob("*.cc") if "#define" in file.read_text())
    statuses = set()
    for _ in range(25):
        file = chance.choice(files)
        text = file.read_text()
        file.write_text(damaged(text, chance))
        statuses.add(opgap("register", checkout, "--all", "--accept-review", "--no-tests", "-p", name).status)
        file.write_text(text)
    assert {2} < statuses <= {0, 1, 2}
