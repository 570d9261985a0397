"""The preprocessor against gcc's."""

import re
import subprocess

import pytest
from compiled import CHECKOUT, needs_compiler
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from opgap.cpp import conditions
from opgap.cpp.macros import flatten
from opgap.cpp.preprocessor import Preprocessor
from opgap.cpp.source import Source, SourceError
from opgap.registry.checkout import conventions
from opgap.registry.checkout.provider import preprocessor_for
from opgap.tree import Tree

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\w+|\S')


def run_gcc(text):
    return subprocess.run(["g++", "-E", "-P", "-w", "-x", "c++", "-"], input=text.encode(), capture_output=True)


def gcc(text):
    done = run_gcc(text)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def tokens(text):
    """The spaces that `#` puts in a string are no concern of ours."""
    return [token.replace(" ", "") for token in _TOKEN.findall(text)]


def preprocess(text, **files):
    tree = Tree(CHECKOUT, {"main.cc": text} | {name.replace("_", "."): body for name, body in files.items()})
    return Preprocessor(tree, [], {}, lambda name: name == "KEPT", "KEPT").unit("main.cc")


def ours(text, **files):
    return tokens(" ".join(w for site in preprocess(text, **files).sites if site.enabled for w in flatten(site.output)))


PROGRAMS = {
    "paste": "#define CAT(a, b) a##b\n#define AB 1\nKEPT(CAT(A, B), CAT(, x), CAT(x, ), CAT(,), CAT(AB, AB))",
    "stringify": '#define ST(x) #x\n#define XS(x) ST(x)\n#define NN 3\nKEPT(ST(NN), XS(NN), ST("a\\n"), ST())',
    "variadic": "#define VA(a, ...) KEPT(a, ##__VA_ARGS__)\nVA(1) VA(1, 2) VA(1, (2, 3), 4)",
    "named variadic": "#define VA(a, rest...) KEPT(rest, a)\nVA(1, 2, 3)",
    "self reference": "#define AA AA BB\n#define BB AA x\n#define FF(x) FF(x) x\nKEPT(AA, FF(FF(1)))",
    "late arguments": "#define PICK(x) CALL\n#define CALL(y) KEPT(y)\n#define ALIAS CALL\nPICK(1)(2) ALIAS(3)",
    "name as an argument": "#define EACH(M) M(1) M(2)\n#define ONE(x) KEPT(x)\nEACH(ONE)",
    "lower case": "#define add_kernel(x) KEPT(x)\n#define AddTwo add_kernel(2)\nadd_kernel(1) AddTwo",
    "#if in arguments": "#define FF(a, b) KEPT(b, a)\nFF(1,\n#ifdef NO\n2\n#elif 1\n3\n#else\n4\n#endif\n)",
    "redefinition": "#define VV 1\nKEPT(VV)\n#undef VV\nKEPT(VV)\n#define VV 2\nKEPT(VV)",
    "comment marks in strings": '#define SS "*/ /* //"\nKEPT("/*", SS) /* KEPT(0) */ KEPT("*/") // KEPT(0)',
    "quotes in characters": "KEPT('\"', ')') /* \" */ KEPT('\\'', ',')",
    "raw strings": 'KEPT(R"x(a)" /* ,)x")\n#define RAW R"(" /*)"\n#define TWO 2\nKEPT(TWO) /* */',
    "digit separators": "KEPT(1'000'000, 0xFF'FF) /* ' */ KEPT(1'0, 'a')",
    "continuations": "#define FF(a, \\\n b) \\\n KEPT(a /* c */, \\\n b)\n// comment \\\nKEPT(0)\nFF(1, 2)",
    "continuation before spaces": "#define FF(a) \\ \t\n KEPT(a)\nFF(1)",
    "CRLF": "#define FF(a) \\\r\n KEPT(a)\r\n#ifdef FF\r\nFF(1)\r\n#endif\r\n",
    "odd directives": "  #  define AA 1\n/* a\n b */ #define BB 2\n#/**/define CC 3\n#\nKEPT(AA, BB, CC)",
    "directive in a comment": "/*\n#if 0\n*/ KEPT(1)\n// #endif",
    "prose in a skipped branch": "#if 0\nit's \"half KEPT(\n#elsewhere\n#endif\nKEPT(1)",
    "words after #ifdef": "#define AA\n#ifdef AA extra\nKEPT(1)\n#endif AA",
    "a space before the parenthesis": "#define OBJ (x) y\n#define NONE() z\nKEPT(OBJ, NONE(), NONE (), NONE)",
}


@needs_compiler
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_expand_as_in_gcc(name):
    assert ours(PROGRAMS[name]) == tokens(gcc(PROGRAMS[name]))


@st.composite
def programs(draw):
    """Macros that may call each other and themselves, always with the right number of arguments."""
    arities = {f"MM{index}": draw(st.sampled_from([None, 1, 2, "..."])) for index in range(draw(st.integers(1, 4)))}

    def phrase(parameters, depth):
        return " ".join(item(parameters, depth) for _ in range(draw(st.integers(0, 3))))

    def item(parameters, depth):
        kind = draw(st.sampled_from(["plain", *["call", "call"] * (depth < 2), *["use", "#", "##"] * bool(parameters)]))
        if kind == "plain":
            return draw(
                st.sampled_from(["x", "7", "1'000", '"/*"', "'/'", 'R"(//)"', "/* , */", "\\\n", "(y, z)", "+"])
            )
        if kind == "call":
            name = draw(st.sampled_from(list(arities)))
            number = draw(st.integers(1, 3)) if arities[name] == "..." else arities[name]
            return f"{name}({', '.join(phrase(parameters, depth + 1) for _ in range(number))})" if number else name
        parameter = draw(st.sampled_from(parameters))
        return {"use": parameter, "#": "#first", "##": "p ## first first ## 1 first ## first"}[kind]

    lines = []
    for name, arity in arities.items():
        heads = {None: "", 1: "(first)", 2: "(first, b)", "...": "(first, ...)"}
        parameters = {None: [], 1: ["first"], 2: ["first", "b"], "...": ["first", "(__VA_ARGS__)"]}[arity]
        lines.append(f"#define {name}{heads[arity]} {phrase(parameters, 0)} ")
    use = f"KEPT({phrase([], 0)} ,\n#if defined(MM2)\n{phrase([], 0)} \n#else\n{phrase([], 0)} \n#endif\n)"
    return "\n".join([*lines, use])


@needs_compiler
@settings(max_examples=80)
@given(programs())
def test_random_programs_expand_as_in_gcc(program):
    done = run_gcc(program)
    assume(done.returncode == 0)  # Not every paste makes a valid token.
    assert ours(program) == tokens(done.stdout.decode())


_OPERATORS = ["||", "&&", "|", "^", "&", "==", "!=", "<", ">", "<=", ">=", "+", "-", "*", "or", "and"]
_EXPRESSIONS = st.recursive(
    st.sampled_from(
        [
            "0",
            "1",
            "2",
            "7",
            "010",
            "0x1F",
            "1'000",
            "9L",
            "true",
            "TEN",
            "UNSET",
            "defined(TEN)",
            "defined UNSET",
            "INC(2)",
        ]
    ),
    lambda inner: st.one_of(
        st.builds("{} {}".format, st.sampled_from(["!", "-", "~", "not"]), inner),
        st.builds("({})".format, inner),
        st.builds(
            "{} {} {}".format,
            inner,
            st.sampled_from(_OPERATORS),
            inner,
        ),
        st.builds("(({}) {} 3)".format, inner, st.sampled_from(["/", "%", "<<", ">>"])),
        st.builds("{} ? {} : {}".format, inner, inner, inner),
    ),
)
_DEFINES = "#define TEN 10\n#define INC(x) x + 1\n"


@needs_compiler
@settings(max_examples=15)
@given(st.lists(_EXPRESSIONS, min_size=20, max_size=20))
def test_conditions_hold_as_in_gcc(expressions):
    tests = [form.format(one) for one in expressions for form in ("{}", "({}) < 0", "({}) & 1")]
    tests += ["-7 / 2 == -3", "-7 % 2 == -1", "0 && 1 / 0", "0x7fffffffffffffff * 2 < 0"]
    program = _DEFINES + "".join(f"#if {test}\nKEPT({index})\n#endif\n" for index, test in enumerate(tests))
    assert ours(program) == tokens(gcc(program))


@needs_compiler
def test_the_fixture_files_expand_as_in_gcc():
    """With their includes left out, gcc stops at the same macros as the reader does."""
    files = sorted((CHECKOUT / conventions.PROVIDERS_FOLDER).rglob("*.cc"))
    preprocessor = preprocessor_for(Tree(CHECKOUT), {})
    for file in files:
        sites = preprocessor.unit(file.relative_to(CHECKOUT).as_posix()).sites
        calls = [flatten([token]) for site in sites if site.enabled for token in site.output if token.call]
        text = re.sub("#include .*", "", file.read_text())
        expected = "".join(tokens(gcc(f"#define ENABLE_CUDA_NHWC_OPS\n{text}")))
        assert len(calls) == len(re.findall(r"ONNX_\w*OPERATOR_|ORT_\w*KERNEL_ARG", expected)), file
        assert all("".join(call) in expected for call in calls), file
    assert len(files) > 20


def test_headers_lend_their_macros_and_see_those_defined_before_them():
    files = {"a_h": '#pragma once\n#include "b.h"\n#ifdef FLAG\n#define AA 1\n#endif', "b_h": "#define BB 2"}
    assert ours('#include "a.h"\n#include <absent>\nKEPT(AA, BB)', **files) == tokens("KEPT(AA, 2)")
    assert ours('#define FLAG\n#include "a.h"\nKEPT(AA, BB)', **files) == tokens("KEPT(1, 2)")


def test_a_list_file_runs_at_each_inclusion():
    text = '#define XX(n) KEPT(n)\n#include "a.inc"\n#undef XX\n#define XX(n) KEPT(n, n)\n#include "a.inc"'
    assert ours(text, a_inc="XX(1)") == tokens("KEPT(1) KEPT(1, 1)")


def test_skipped_branches_are_read_with_their_guards():
    unit = preprocess("#ifndef AA\nKEPT(1)\n#elif BB > 1\nKEPT(2)\n#else\nKEPT(3)\n#endif\n#if 0\nKEPT(4)\n#endif")
    assert sorted((site.start, site.enabled, site.guard) for site in unit.sites) == [
        (11, True, ("!defined(AA)",)),
        (32, False, ("defined(AA)", "BB > 1")),
        (46, False, ("defined(AA)", "!(BB > 1)")),
    ]


def test_a_call_knows_its_chain_and_where_each_argument_was_written():
    text = "#define INNER(v) KEPT(v, 5)\n#define OUTER(v) INNER(v)\nOUTER(17)"
    ((token,),) = (site.output for site in preprocess(text).sites)
    assert [(call.name.text, call.span.line) for call in token.call.chain()] == [
        ("KEPT", 1),
        ("INNER", 2),
        ("OUTER", 3),
    ]
    assert [argument.start for (argument,) in token.call.arguments] == [text.index("17"), text.index("5")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n#if 1\n", "main.cc:2: #if without #endif"),
        ("#endif", "main.cc:1: #endif without #if"),
        ("#if 1\n#else\n#else\n#endif", "main.cc:3: #else after #else"),
        ("#if 1 +\n#endif", "main.cc:1: cannot evaluate"),
        ("\n\nKEPT(1, (2)", "main.cc:3: the arguments of KEPT are never closed"),
        ("#define FF(a, b) KEPT(a)\nFF(1)", "main.cc:2: FF takes 2 arguments, not 1"),
    ],
)
def test_what_would_not_compile_is_an_error_with_its_line(text, message):
    with pytest.raises(SourceError, match=re.escape(message)):
        preprocess(text)


def test_comments_are_blanked_in_place():
    assert Source("a.cc", 'a/* \xe9 */"//" // b').code == 'a       "//"     '


def test_a_flag_has_its_value():
    assert conditions.holds("VERSION >= 12000", conditions.define({"VERSION": "12080"}))
    assert not conditions.holds("VERSION >= 12000", {})
