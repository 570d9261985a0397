"""Input that is built to take for ever, to leave the tree, or to crash a reader."""

import contextlib
import json
import random
import re

import pytest
from compiled import CHECKOUT
from trees import ACME_KERNELS, ACME_TABLE, PROVIDERS, add_kernel, constrained, write

from opgap import api, tree
from opgap.audit import lint
from opgap.errors import OpgapError
from opgap.registry import ceiling, table
from opgap.registry.checkout.reader import Checkout
from opgap.tree import Tree

USE = "ONNX_OPERATOR_KERNEL_EX(Abs, kOnnxDomain, 13, kAcmeExecutionProvider, {}, OpKernel);\n"
MANY = 100_000


def lines(template, number):
    return "".join(template.format(n=n, next=n + 1) + "\n" for n in range(number))


def nested(name, number):
    return f"{name}(" * number + "x" + ")" * number


REFUSED = {
    "macros that double": lambda: lines("#define MM{n} MM{next} MM{next}", 40) + USE.format("MM0"),
    "arguments that double": lambda: "#define DD(x) x x\n" + USE.format(nested("DD", 40)),
    "pastes that double": lambda: "#define PP(x) x##x\n#define DD(x) PP(x)\n" + USE.format(nested("DD", 40)),
    "strings that double": lambda: "#define SS(x) #x\n#define DD(x) SS(x)\n" + USE.format(nested("DD", 40)),
    "doubling in #if": lambda: lines("#define MM{n} MM{next} + MM{next}", 40) + "#if MM0\n#endif\n",
    "doubling in skipped branches": lambda: (
        lines("#define MM{n} MM{next} MM{next}", 14) + f"#ifdef NO\n{USE.format('MM0')}#endif\n" * 1000
    ),
    "deep arguments": lambda: "#define ID(x) x\n" + USE.format(nested("ID", 20_000)),
    "a long chain of macros": lambda: (
        lines("#define MM{n} MM{next}", 20_000) + f"#define MM20000 {USE.format('')}" + lines("MM{n}", 20_000)
    ),
    "definitions between uses": lambda: lines("#define MM{n}\n" + USE.format(""), 20_000),
    "one kernel many times": lambda: USE.format("") * 2501,
    "deep #if": lambda: "#if 1\n" * 5000 + "#endif\n" * 5000,
    "a deep condition": lambda: f"#if {nested('', 5000)}\n#endif\n",
    "a file that includes itself": lambda: '#include "hostile.cc"\n',
    "includes inside deep #if": lambda: "#if 1\n" * 90 + '#include "hostile.cc"\n' + "#endif\n" * 90,
    "a deep include path": lambda: f'#include "{"a/" * 5000}b.h"\n',
}
HANDLED = {
    "open comments": lambda: "/* " * MANY,
    "open strings": lambda: '"\\' * MANY,
    "open strings in a directive": lambda: "#define AA " + '"\\' * MANY,
    "open raw strings": lambda: 'R"(' * MANY,
    "hashes": lambda: "x" + " # " * MANY,
    "open parentheses": lambda: "a(\n" * MANY + "registry.Register(x);",
    "many registering functions": lambda: lines("void F{n}(KernelRegistry& r);", 20_000),
    "one long word": lambda: "registry" * MANY + ".Register(x);",
    "many calls of Register": lambda: "void F() {\n" + "registry.Register(x);\n" * 5000 + "}",
    "deep blocks": lambda: "void F() {" + "{" * MANY + "registry.Register(x);" + "}" * MANY + "}",
    "a long else-if": lambda: "void F() {" + "if (a) {} else " * 5000 + "registry.Register(x); }",
    "a huge product": lambda: "#if " + "99999999999 * " * 20_000 + "1\n#endif\n",
    "binary data": lambda: random.Random(0).randbytes(MANY).replace(b"#", b"").decode("latin-1"),
}
UNRESOLVED = {
    "functions that double": (
        lines("auto F{n}() {{ return {{F{next}(), F{next}()}}; }}", 40) + "auto F40() { return {}; }",
        "F0()",
    ),
    "aliases that double": (
        lines("using LL{n} = mp_append<LL{next}, LL{next}>;", 40) + "using LL40 = TypeList<float>;",
        "BuildKernelDefConstraintsFromTypeList<LL0>()",
    ),
    "a function that calls itself": ("auto F() { return F(); }", "F()"),
    "an alias of itself": ("using LL = LL;", "BuildKernelDefConstraintsFromTypeList<LL>()"),
    "deep brackets": (f"auto F() {{ return {nested('', MANY)}; }}", "F()"),
    "a long function": ("auto F() {" + "a;" * MANY + "return {}; }", "F()"),
    "a long number": ("", "9" * 5000),
}


def read(checkout):
    return api.registry(checkout, providers=["acme"])


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_limit_named(checkout, name):
    write(checkout, "acme/hostile.cc", REFUSED[name]())
    with pytest.raises(OpgapError, match=r"limit of|deep"):
        read(checkout)


@pytest.mark.parametrize("name", HANDLED)
def test_passed_over(checkout, name):
    write(checkout, "acme/hostile.cc", HANDLED[name]())
    assert len(read(checkout).kernels) == 3


@pytest.mark.parametrize("name", UNRESOLVED)
def test_left_unresolved(checkout, name):
    before, types = UNRESOLVED[name]
    add_kernel(checkout, "Abs", "13", constrained(types), before)
    assert "Abs" in [item.op for item in read(checkout).unresolved]


def test_kept_calls_that_double(checkout):
    before = "#define DD(x) ORT_OP_KERNEL_ARG_ENABLED_TYPE_LIST(x, x)"
    add_kernel(checkout, "Abs", "13", nested("DD", 40), before)
    with pytest.raises(OpgapError, match="limit of"):
        read(checkout)


def test_list_files_that_double(checkout):
    for n in range(40):
        write(checkout, f"acme/{n}.inc", f'#include "{n + 1}.inc"\n' * 2)
    write(checkout, "acme/hostile.cc", '#include "0.inc"\n')
    with pytest.raises(OpgapError, match="limit of"):
        read(checkout)


def test_headers_may_include_each_other(checkout):
    write(checkout, "acme/a.h", '#pragma once\n#include "b.h"\n')
    write(checkout, "acme/b.h", '#pragma once\n#include "a.h"\n#define WIDE double\n')
    add_kernel(checkout, "Abs", "13", constrained("BuildKernelDefConstraints<WIDE>()"), '#include "../a.h"')
    assert read(checkout).of("acme", "ai.onnx", "Abs")[0].types == {"T": {"tensor(double)"}}


def test_nothing_outside_the_tree_is_read(checkout):
    outside = checkout.parent / "outside.cc"
    outside.write_text("#endif")  # An error wherever it is read.
    folder = checkout / PROVIDERS / "acme"
    (folder / "file.cc").symlink_to(outside)
    (folder / "up").symlink_to(checkout.parent)
    (folder / "cycle").symlink_to(folder)
    (folder / "loop.cc").symlink_to(folder / "loop.cc")
    names = outside, "../../../../../outside.cc", "file.cc", "up/outside.cc"
    write(checkout, "acme/hostile.cc", "".join(f'#include "{name}"\n' for name in names))
    assert len(read(checkout).kernels) == 3
    assert Tree(checkout).read("../outside.cc") is None


def test_a_file_over_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILE_BYTES", 100)
    for source in (CHECKOUT, CHECKOUT / "docs/OperatorKernels.md"):
        with pytest.raises(OpgapError, match="larger than the limit"):
            api.registry(source)


def test_a_snapshot_with_endless_kernels_of_one_operator_is_refused(tmp_path):
    kernels = [{"provider": "cuda", "domain": "x", "op": "A", "since": n, "until": n, "types": {}} for n in range(3000)]
    (tmp_path / "s.json").write_text(json.dumps({"format_version": 1, "kernels": kernels}))
    with pytest.raises(OpgapError, match="limit of"):
        api.diff(tmp_path / "s.json", tmp_path / "s.json")


@pytest.mark.parametrize("piece", ["#", "a", "a(", "*", "**a** = ", ", a", " ", "**Operator Domain:** *a"])
def test_long_lines_of_a_table(piece):
    head = "# Operators implemented by A\n**Operator Domain:** *b*\n"
    (row,) = table.rows("t.md", f"{head}{piece * MANY}\n|Op||1+|**T** = {piece.replace(':', '') * MANY}|")
    assert row.op == "Op"


def test_a_long_line_of_dependencies():
    assert ceiling.from_pin("onnx;/v1." + "1" * MANY) is None


def mutated(text, generator):
    """A few tokens dropped, repeated, or swapped for others of the text."""
    pieces = re.findall(r"\w+|\s+|.", text)
    for _ in range(generator.randint(1, 4)):
        index = generator.randrange(len(pieces))
        pieces[index] = generator.choice(["", generator.choice(pieces), generator.choice("(){}<>[],;=#\"'\\\n*&?:")])
    return "".join(pieces)


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("acme", f"{PROVIDERS}/{ACME_KERNELS}"),
        ("acme", f"{PROVIDERS}/{ACME_TABLE}"),
        ("webgpu", f"{PROVIDERS}/webgpu/tensor/cast.cc"),
        ("webgpu", f"{PROVIDERS}/webgpu/webgpu_execution_provider.cc"),
        ("webgpu", f"{PROVIDERS}/webgpu/webgpu_supported_types.h"),
        ("acme", "docs/OperatorKernels.md"),
    ],
)
def test_mutated_files_raise_only_opgap_errors(provider, path):
    generator, original = random.Random(path), Checkout(CHECKOUT)
    limit = ceiling.choose(original.ceiling[0], None)
    readable = 0
    for _ in range(30):
        with contextlib.suppress(OpgapError):
            lint.lint(original.patched({path: mutated(original.tree.read(path), generator)}), limit, [provider])
            readable += 1
    assert readable > 10
