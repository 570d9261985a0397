from dataclasses import replace
from itertools import combinations, pairwise

import pytest

from opgap.audit import prose
from opgap.audit.schema_changes import KINDS, constraint_sources, diff, type_names
from opgap.registry.model import ONNX
from opgap.registry.schemas import history, operators, schema_at


def step(op, version):
    return diff(schema_at(ONNX, op, version - 1), schema_at(ONNX, op, version))


def one(op, version, kind):
    (change,) = (change for change in step(op, version) if change.kind == kind)
    return change


@pytest.mark.parametrize(
    ("op", "version", "kind", "subject", "words"),
    [
        ("Round", 22, "types", "T", "Allows bfloat16 for `T`"),
        ("QLinearMatMul", 21, "types", "TS", "`a_scale`, `b_scale` and `y_scale`, which was fixed"),
        ("QuantizeLinear", 19, "constraint", "T1", "`y_scale` from `tensor(float)` to `T1`"),
        ("QuantizeLinear", 23, "constraint", "T2", "`y_zero_point` and `y` from `T2` to `T3`"),
        ("QuantizeLinear", 23, "attribute-added", "precision", "(default `0`)"),
        ("Attention", 24, "input-added", "nonpad_kv_seqlen", "optional input"),
        ("MaxPool", 8, "output-added", "Indices", "optional output"),
        ("Scan", 9, "input-removed", "sequence_lens", "Removes"),
        ("BatchNormalization", 14, "output-removed", "saved_var", "Removes"),
        ("Squeeze", 13, "attribute-removed", "axes", "Removes"),
        ("Resize", 11, "input", "scales", "from position 1 to 2"),
        ("Gemm", 11, "input", "C", "optional"),
        ("Concat", 4, "attribute", "axis", "required"),
        ("Cast", 6, "attribute", "to", "from string to int"),
        ("Softmax", 13, "default", "axis", "from `1` to `-1`"),
        ("Selu", 6, "default", "gamma", "from `1.0507` to `1.050701`"),
        ("Upsample", 10, "deprecation", "Upsample", "Deprecates"),
        ("LeakyRelu", 16, "function", "LeakyRelu", "Adds"),
        ("MaxPool", 22, "description", "MaxPool", '"Sliding windows that would start in the right padded region'),
        ("Flatten", 11, "attribute-text", "axis", "Negative value"),
        ("GridSample", 20, "input-text", "X", "rank r+2"),
        ("GridSample", 20, "output-text", "Y", "rank r+2"),
    ],
)
def test_real_steps(op, version, kind, subject, words):
    assert any((c.kind, c.subject) == (kind, subject) and words in c.text for c in step(op, version))


@pytest.mark.parametrize(
    ("op", "version", "added", "removed"),
    [
        ("Pad", 19, ("wrap",), ()),
        ("Resize", 19, ("half_pixel_symmetric",), ()),
        ("Resize", 13, (), ("tf_half_pixel_for_nn",)),
        ("GridSample", 20, ("linear", "cubic"), ("bilinear", "bicubic")),
        ("ScatterND", 18, ("max", "min"), ()),
    ],
)
def test_values_named_only_in_prose(op, version, added, removed):
    change = one(op, version, "values")
    assert (change.added, change.removed) == (added, removed)


@pytest.mark.parametrize(("op", "version"), [("Resize", 18), ("Pad", 11), ("Conv", 11)])
def test_quoting_or_explaining_a_value_does_not_make_it_new(op, version):
    kinds = {change.kind for change in step(op, version)}
    assert "attribute-text" in kinds
    assert "values" not in kinds


@pytest.mark.parametrize(
    ("op", "old", "new", "sources"),
    [
        ("QuantizeLinear", 21, 23, {"T1": "T1", "T2": "T1", "T3": "T2"}),
        ("QuantizeLinear", 19, 25, {"T1": "T1", "T2": "T1", "T3": "T2"}),
        ("QuantizeLinear", 13, 25, {"T1": "T1", "T3": "T2"}),
        ("DequantizeLinear", 21, 23, {"T1": "T1", "T2": "T2", "T3": "T2"}),
        ("DequantizeLinear", 13, 23, {"T1": "T"}),
        ("Dropout", 10, 22, {"T": "T", "T2": "T1"}),
        ("Resize", 10, 19, {"T1": "T"}),
        ("BatchNormalization", 9, 15, {"T": "T", "T1": "T", "T2": "T"}),
    ],
)
def test_constraint_sources(op, old, new, sources):
    assert constraint_sources(schema_at(ONNX, op, old), schema_at(ONNX, op, new)) == sources


def test_a_source_traced_step_by_step_is_the_direct_source():
    for operator in operators():
        for old, middle, new in combinations(history(*operator), 3):
            first, direct = constraint_sources(old, middle), constraint_sources(old, new)
            for name, via in constraint_sources(middle, new).items():
                if name in direct and via in first:
                    assert direct[name] == first[via], (old, middle, new)


def test_every_real_step_is_told_in_well_formed_sentences():
    for operator in operators():
        for old, new in pairwise(history(*operator)):
            changes = diff(old, new)
            assert changes, new
            assert diff(new, new) == ()
            for change in changes:
                assert change.kind in KINDS
                assert change.text[0].isupper() and change.text.endswith("."), change
                assert change.text.count("`") % 2 == 0 and "\n" not in change.text and len(change.text) < 800, change


def test_white_space_is_no_change_and_markup_is_cosmetic():
    old = replace(schema_at(ONNX, "Abs", 13), doc="Gives y = x.")
    assert diff(old, replace(old, doc="\n  Gives y =\nx.")) == ()
    assert [change.cosmetic for change in diff(old, replace(old, doc="Gives `y = x`"))] == [True]
    assert [change.cosmetic for change in diff(old, replace(old, doc="Gives y = 2 x."))] == [False]


def test_difference_quotes_what_changed():
    assert prose.difference("Same. Use a != b.", "Same. Use a == b.") == '"Use a != b" becomes "Use a == b"'
    assert prose.difference("Same. Gone now.", "Same.") == 'it no longer says "Gone now"'
    long = " ".join(f"w{i}" for i in range(90))
    assert "changed" in prose.difference(long, long.replace("w60", "changed"))


def test_type_names_stay_short():
    assert type_names({"tensor(int4)", "seq(tensor(int4))", "optional(seq(tensor(bool)))"}) == (
        "int4 and optional(seq(bool))"
    )
    assert type_names({f"tensor(t{i:02})" for i in range(20)}).endswith("t07 and 12 more types")
