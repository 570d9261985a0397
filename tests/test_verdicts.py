import random
from dataclasses import replace
from itertools import pairwise

import onnx
import pytest

from opgap.audit import labels
from opgap.audit.verdicts import judge, mixes_types
from opgap.registry.model import ANY_CONSTRAINT, ONNX, Registration
from opgap.registry.schemas import Attribute, Parameter, history, operators, schema_at
from opgap.spans import Span
from opgap.tree import Tree

PROVIDERS = "onnxruntime/core/providers"
STEPS = [step for operator in operators() for step in pairwise(history(*operator))]


def kernel(op, since, until=None, unresolved=(), **types):
    admitted = {name: frozenset(f"tensor({t})" for t in names.split()) for name, names in types.items()}
    return Registration("cuda", ONNX, op, since, until, admitted, frozenset(unresolved))


def full(schema):
    """A kernel for every type that the schema allows."""
    return Registration("cuda", schema.domain, schema.op, schema.version, None, schema.constraints)


def verdict(registration, opset=25, tree=None):
    return judge([registration], schema_at(ONNX, registration.op, opset), tree)


def cause(registration, opset=25, tree=None):
    result = verdict(registration, opset, tree)
    assert not result.safe
    return result.reasons[0]


@pytest.mark.parametrize(
    "step",
    "Round-11 Equal-13 Squeeze-13 Unsqueeze-13 Sin-7 Cos-7 Flatten-13 Transpose-13 Elu-6 Selu-6 Softplus-1"  # noqa: SIM905
    " Softsign-1 ThresholdedRelu-10 ReduceMax-18 EyeLike-9 LSTM-14 Add-7".split(),
)
def test_new_types_and_labelled_wording_are_safe(step):
    op, since = step.split("-")
    result = verdict(full(schema_at(ONNX, op, int(since))))
    versions = [schema.version for schema in history(ONNX, op) if int(since) < schema.version <= 25]
    assert result.safe
    assert [reason.split()[:2] for reason in result.reasons] == [[str(version), "only"] for version in versions]


@pytest.mark.parametrize(
    ("op", "since", "start", "also"),
    [
        ("Resize", 18, "19 adds the value `half_pixel_symmetric`", ""),
        ("Pad", 18, "19 adds the value `wrap`", ""),
        ("GridSample", 16, "20 adds the values `linear` and `cubic`", "rank r+2"),
        ("RoiAlign", 10, "16 adds the attribute `coordinate_transformation_mode`", "half a pixel"),
        ("Attention", 23, "24 adds the optional input `nonpad_kv_seqlen`", ""),
        ("QuantizeLinear", 21, "23 adds the attribute `precision`", "`y_scale` from `T1` to `T2`"),
        ("DequantizeLinear", 21, "23 adds the attribute `output_dtype`", "`y` from `T2` to `T3`"),
        ("Cast", 23, "24 adds the attribute `round_mode`", "FNUZ"),
        ("Identity", 13, "14 moves arguments", ""),
        ("MaxPool", 12, "22 changes the description", "right padded region"),
        ("LpPool", 18, "22 drops a window", ""),
        ("Flatten", 9, "11 changes the description of the attribute `axis`", "Negative"),
        ("Ceil", 6, "13 changes the description", "NaN"),
        ("Upsample", 9, "10 deprecates", ""),
        ("Loop", 19, "21 allows int4 and uint4 (23, 24 and 25 add more)", "only the first"),
    ],
)
def test_review_names_the_real_cause_first(op, since, start, also):
    result = verdict(full(schema_at(ONNX, op, since)))
    assert not result.safe
    assert result.reasons[0].startswith(start)
    assert also in " ".join(result.reasons)


@pytest.mark.parametrize(
    ("registration", "words"),
    [
        (kernel("Round", 11), "leaves unchecked"),
        (kernel("Round", 11, T="float bfloat16"), "could not receive before"),
        (kernel("Round", 11, T="", unresolved=["T"]), "could not be read"),
        (kernel("Round", 11, unresolved=[ANY_CONSTRAINT]), "could not be read"),
        (kernel("Round", 11, T="float", U="float"), "no constraint or argument called `U`"),
        (kernel("Round", 12, T="float"), "12+ matches no schema version"),
        (kernel("Round", 12, 21, T="float"), "12-21 matches no schema version"),
        (kernel("RandomNormalLike", 1, T1="float"), "for `T2`, which the registration leaves unchecked"),
        (kernel("QLinearMatMul", 10, T1="int8", T2="int8", T3="int8"), "for `TS`"),
        (kernel("Dropout", 13, T="float", ratio="float", T2="bool"), None),
        (kernel("QLinearMatMul", 10, T1="int8", T2="int8", T3="int8", a_scale="float"), None),
        (kernel("Round", 11, X="float"), None),
        (kernel("Equal", 13, T="float"), None),
        (kernel("Equal", 13, T="float", T1="", unresolved=["T1"]), None),
        (kernel("Flatten", 9, 12, T="float"), None),
    ],
)
def test_what_the_registration_lets_in(registration, words):
    if words:
        assert words in cause(registration)
    else:
        assert verdict(registration).safe


def test_one_exposed_kernel_among_several_is_enough():
    target = schema_at(ONNX, "Round", 22)
    assert judge([kernel("Round", 11, T="float"), kernel("Round", 11, T="double")], target).safe
    assert not judge([kernel("Round", 11, T="float"), kernel("Round", 11, T="bfloat16")], target).safe
    assert not judge([], target).safe


def test_a_forbidden_type_matters_only_to_a_kernel_that_has_it():
    target = replace(schema_at(ONNX, "Round", 22), constraints={"T": frozenset({"tensor(float)"})})
    assert judge([kernel("Round", 11, T="float")], target).safe
    assert judge([kernel("Round", 11, T="double")], target).reasons[0].startswith("22 forbids double")


def test_a_step_that_shows_nothing_is_for_review():
    base = history(ONNX, "Round")[-1]
    assert "does not show" in judge([full(base)], replace(base, version=99)).reasons[0]


def test_labels_that_depend_on_types():
    assert verdict(kernel("Cast", 13, T1="float", T2="int32"), 19).safe
    assert "float8" in cause(kernel("Cast", 13, T1="float"), 19)
    assert verdict(kernel("QuantizeLinear", 23, T1="float", T2="float", T3="int8")).safe
    assert "FNUZ" in cause(kernel("QuantizeLinear", 23, T1="float", T2="float", T3="float8e5m2fnuz"))


def test_every_label_names_a_step_and_most_match_this_onnx():
    steps = {f"{new.op}-{new.version}": (old, new) for old, new in STEPS}
    newest = onnx.defs.onnx_opset_version()
    for name in (*labels.table("wording"), *labels.table("behaviour")):
        assert name in steps or int(name.split("-")[1]) > newest
    matched = [name for name in labels.table("wording") if name in steps and labels.wording(*steps[name])]
    assert len(matched) > 0.7 * len(labels.table("wording"))


def test_mixed_types_are_exactly_the_heterogeneous_arguments():
    for _, schema in STEPS:
        raw = onnx.defs.get_schema(schema.op, schema.version, "" if schema.domain == ONNX else schema.domain)
        expected = {p.type_str for p in (*raw.inputs, *raw.outputs) if not p.is_homogeneous}
        assert {name for name in schema.constraints if mixes_types(schema, name)} == expected, schema


def plants(old, schema, rng):
    """Copies of `schema`, each with one change that a kernel could notice."""
    extra = Parameter("extra", "tensor(float)", "optional", "")
    yield replace(schema, deprecated=True)
    yield replace(schema, doc=schema.doc + " Ties round up.")
    yield replace(schema, attributes={**schema.attributes, "extra": Attribute("extra", "int", False, 0, "")})
    for side in ("inputs", "outputs"):
        parameters = getattr(schema, side)
        yield replace(schema, **{side: (*parameters, extra)})
        if len(parameters) > 1:
            yield replace(schema, **{side: parameters[::-1]})
        if parameters:
            i = rng.randrange(len(parameters))
            p = parameters[i]
            option = "single" if p.option == "optional" else "optional"
            edits = [{"option": option}, {"type": "tensor(extra)"}, {"name": "other"}, {"doc": f"-{p.doc}"}]
            for middle in [(), *((replace(p, **edit),) for edit in edits)]:
                yield replace(schema, **{side: (*parameters[:i], *middle, *parameters[i + 1 :])})
    if schema.attributes:
        a = rng.choice(list(schema.attributes.values()))
        others = {name: other for name, other in schema.attributes.items() if other is not a}
        if a.name in old.attributes:
            yield replace(schema, attributes=others)
        for edit in ({"default": 12345}, {"required": not a.required}, {"type": "other"}, {"doc": f"{a.doc} Or `z`."}):
            yield replace(schema, attributes={**others, a.name: replace(a, **edit)})


@pytest.mark.parametrize("seed", range(2))
def test_any_change_planted_in_a_safe_step_gives_review(seed):
    rng = random.Random(seed)
    safe = [(old, new) for old, new in STEPS if judge([full(old)], new).safe]
    for old, new in rng.sample(safe, 90):
        for planted in plants(old, new, rng):
            assert not judge([full(old)], planted).safe, vars(planted)


def test_a_gap_is_safe_only_if_each_step_is():
    for operator in operators():
        schemas = history(*operator)
        for i, base in enumerate(schemas):
            results = [judge([full(base)], target) for target in schemas[i + 1 :]]
            assert [r.safe for r in results] == sorted((r.safe for r in results), reverse=True), base
            for result in results:
                assert len(set(result.reasons)) == len(result.reasons) > 0
                assert all(int(reason.split()[0]) > base.version for reason in result.reasons)


def evidence(tmp_path, op, since, files):
    """The first reason, for a kernel that the first of `files` defines."""
    for name, text in files.items():
        path = tmp_path / PROVIDERS / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode("latin-1"))
    span = Span(f"{PROVIDERS}/{next(iter(files))}", 1, 0, 0)
    return cause(replace(full(schema_at(ONNX, op, since)), span=span), tree=Tree(tmp_path))


PAD = {
    "cuda/tensor/pad.cc": '#include "pad.h"\n// "wrap" is missing\n// #include "other.h"\nWrapper wrapped;',
    "cuda/tensor/pad.h": '#include "core/providers/cpu/tensor/padbase.h"\n#include "pad.h"\n#include "absent.h"',
    "cuda/tensor/other.h": "Mode::Wrap",
    "cpu/tensor/padbase.h": '\nif (mode == "wrap") mode_ = Mode::Wrap;',
}


def test_a_value_that_only_the_base_class_parses(tmp_path):
    reason = evidence(tmp_path, "Pad", 18, PAD)
    assert "`wrap` appears nowhere in the CUDA Pad sources" in reason
    assert f"shared code names it at {PROVIDERS}/cpu/tensor/padbase.h:2" in reason


@pytest.mark.parametrize("code", ["case Mode::Wrap:", "case WRAP:", "m == kWrap", 'm == "wrap"'])
def test_a_handled_value_is_cited_and_stays_for_review(tmp_path, code):
    reason = evidence(tmp_path, "Pad", 18, {**PAD, "cuda/tensor/pad_impl.cu": f"/* Wrap\n*/\n{code}"})
    assert f"`wrap` appears at {PROVIDERS}/cuda/tensor/pad_impl.cu:3" in reason


def test_a_function_named_like_a_value_is_not_the_value(tmp_path):
    reason = evidence(tmp_path, "ScatterND", 16, {"cuda/tensor/scatter_nd.cc": "n = std::max(a, b);"})
    assert "`max` appears neither as a value nor as an enumerator" in reason
    assert "`min` appears nowhere" in reason


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('// GetAttr("precision")\nint high_precision;', "`precision` is never read in the CUDA QuantizeLinear"),
        ('info.GetAttrOrDefault<int64_t>(\n"precision", 0);', f"`precision` is read at {PROVIDERS}/cuda/q/q.h:2"),
        ("READ(precision)", "No read of `precision` was found"),
    ],
)
def test_whether_a_new_attribute_is_read(tmp_path, code, words):
    assert words in evidence(tmp_path, "QuantizeLinear", 21, {"cuda/q/q.cc": "", "cuda/q/q.h": code})


@pytest.mark.parametrize(("position", "words"), [(5, "No call of `Input(6)`"), (6, "`Input(6)` is called at")])
def test_whether_a_new_input_is_fetched(tmp_path, position, words):
    assert words in evidence(tmp_path, "Attention", 23, {"cuda/llm/a.cc": f"context->Input<Tensor>({position});"})


def test_sources_that_cannot_be_read_give_no_evidence(tmp_path):
    plain = cause(full(schema_at(ONNX, "Pad", 18)))
    assert cause(replace(full(schema_at(ONNX, "Pad", 18)), span=Span("gone.cc", 1, 0, 0)), tree=Tree(tmp_path)) == plain
    assert evidence(tmp_path, "Pad", 18, {**PAD, "cuda/tensor/pad_impl.cu": "\xff\xfeW\0"}) == plain
    assert evidence(tmp_path, "Pad", 18, {"OperatorKernels.md": "|Pad|18+|"}) == plain
