import random
from contextlib import closing, suppress
from dataclasses import replace
from itertools import combinations, islice, product

import numpy as np
import pytest

from opgap.audit.faults.outcomes import Outcome
from opgap.conformance.cases import case_at, cases_of
from opgap.conformance.judging import judge
from opgap.conformance.results import Status
from opgap.conformance.targets import open_target
from opgap.kernels import catalog
from opgap.opinfo.core import oracle, retyping
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import HardSweep
from opgap.opinfo.core.lookup import all_opinfos, opinfo_of
from opgap.opinfo.core.node_cases import node_cases
from opgap.opinfo.core.pairs import Apart, Table
from opgap.opinfo.core.record import UndefinedError
from opgap.opinfo.core.samples import make_sample
from opgap.opinfo.core.values import floats, int64s
from opgap.registry import schemas
from opgap.registry.matching import serving
from opgap.registry.model import ONNX, Registration

HARD = [info for info in all_opinfos() if info.hard_sweep and schemas.history(ONNX, info.op)]


@pytest.fixture(autouse=True)
def only_sweeps(monkeypatch):
    """ONNX takes seconds to generate some operators' node cases."""
    monkeypatch.setattr("opgap.conformance.cases.node_cases", lambda op: [])


def is_fed_and_hard(name):
    return "_hard" in name and "_constant" not in name


def hard_cases(op, version, element="float", **options):
    kernel = Registration("test", ONNX, op, 1, 99, {"T": frozenset([f"tensor({element})"])})
    return list(cases_of([schemas.schema_at(ONNX, op, version)], [kernel], is_fed_and_hard, **options))


def finds(cases, kernel):
    with np.errstate(all="ignore"):
        return any(case.mismatch([np.asarray(kernel(case.sample), case.expected[0].dtype)]) for case in cases)


@pytest.mark.parametrize("seed", range(12))
def test_a_table_has_each_pair_in_a_row_that_hides_nothing(seed):
    rng = random.Random(seed)
    options = {name: list(range(rng.randint(1, 6))) for name in "abcdef"[: rng.randint(2, 6)]}
    table = Table({**options, "a": [*options["a"], Apart("empty")]})
    rows = [table.values(row, str(seed)) for row in table.rows]
    open_rows = [row for row in rows if row["a"] != "empty"]
    for x, y in combinations(options, 2):
        assert {(row[x], row[y]) for row in open_rows} == set(product(options[x], options[y]))
    assert {row["b"] for row in rows if row["a"] == "empty"} == set(options["b"])
    assert len(open_rows) <= 2 * np.prod(sorted(map(len, options.values()))[-2:])
    few = [rows[number] for number in table.each_value_once(seed)]
    assert all({row[name] for row in few if row["a"] != "empty"} == set(options[name]) for name in options)
    assert any(row["a"] == "empty" for row in few)


def test_every_operator_with_numeric_inputs_has_a_sweep():
    def takes_numbers(schema):
        return any("string" not in one for x in schema.inputs for one in schema.allowed(x.name))

    newest = [schemas.history(domain, op)[-1] for domain, op in schemas.operators() if domain == ONNX]
    known = [schema.op for schema in newest if takes_numbers(schema) and schema.version <= 29]
    without = {op for op in known if not opinfo_of(op).sweep and not opinfo_of(op).hard_sweep}
    assert without <= {"DequantizePacked", "ImageDecoder"}


def test_an_operator_that_opgap_has_a_kernel_for_gets_its_hard_sweep_too():
    assert "Sign" in catalog.operators()
    assert hard_cases("Sign", 13)


def test_a_search_keeps_the_default_cases_and_adds_others():
    default, longer = ({c.name: c.model for c in hard_cases("Trilu", 14, search=rounds)} for rounds in (0, 1))
    assert len(longer) == 2 * len(default)
    assert all(longer[name] == model for name, model in default.items())


def test_narrowed_rows_come_after_the_table_and_leave_it_as_it_was():
    sweep = HardSweep(lambda draw, **row: row, {"a": (1, 2, 3), "b": (4, 5)})
    schema = schemas.schema_at(ONNX, "Neg", 13)
    plain, more = (
        [one.sample(HardDraw("", schema, {}, number)) for number in one.numbers(1)]
        for one in (sweep, sweep.also_with(b=(9,)))
    )
    assert more[:6] == plain
    assert sorted((row["a"], row["b"]) for row in more[6:]) == [(1, 9), (2, 9), (3, 9)]


def drawn(info, schema, number):
    name = f"sweep_{info.op.lower()}_hard{number}"
    try:
        sample = info.hard_sweep.sample(HardDraw(name, schema, retyping.usual_binding(schema), number))
    except UndefinedError:
        return None
    return case_at(name, oracle.answer(sample), schema)


@pytest.fixture(scope="module")
def cpu():
    with closing(open_target("ort-cpu", [], None, 60)) as target:
        yield target


def agrees_with_onnx(case):
    with suppress(ValueError), np.errstate(all="ignore"):
        return case.mismatch(oracle._onnx_reference(replace(case.sample, outputs=None))) is None
    return False


@pytest.mark.parametrize("info", [info for info in HARD if not info.check_random], ids=lambda info: info.op)
def test_a_second_implementation_confirms_the_answers(cpu, info):
    """ONNX Runtime or ONNX's reference must give each answer that the runtime has a result for."""
    served = [schema for schema in cpu.history(info.op) if serving(cpu.kernels(info.op), schema)]
    schema = (served or cpu.history(info.op) or schemas.history(ONNX, info.op))[-1]
    cases = list(islice(filter(None, (drawn(info, schema, number) for number in range(0, 20, 2))), 3))
    confirmed = 0
    for case, result in zip(cases, judge(cases, cpu), strict=True):
        is_confirmed = result.status is Status.PASS or agrees_with_onnx(case)
        assert is_confirmed or result.outcome is not Outcome.WRONG, result
        confirmed += is_confirmed
    assert confirmed


QUICK = "Conv ConvTranspose DeformConv GRU LRN LSTM NonMaxSuppression RoiAlign Slice Softmax TfIdfVectorizer TopK"


@pytest.mark.parametrize("op", QUICK.split())
def test_a_reference_gives_the_answers_of_the_node_cases(op):
    assert [sample.name for sample in node_cases(op) if not oracle.recomputed(oracle.answer(sample))] == []


def layer_norm(sample, variance):
    (x, scale, bias), axes = sample.operands, tuple(range(sample.operands[0].ndim))[sample.settings["axis"] :]
    mean = x.mean(axes, keepdims=True)
    y = (x - mean) / np.sqrt(variance(x, mean, axes) + np.float32(sample.settings["epsilon"])) * scale
    return y if bias is None else y + bias


def test_a_stable_variance_passes_and_one_that_cancels_fails():
    def two_passes(x, mean, axes):
        return ((x - mean) ** 2).mean(axes, keepdims=True)

    def one_pass(x, mean, axes):
        return (x**2).mean(axes, keepdims=True) - mean**2

    cases = [case for case in hard_cases("LayerNormalization", 17) if len(case.expected) == 1]
    assert not finds(cases, lambda sample: layer_norm(sample, two_passes))
    assert finds(cases, lambda sample: layer_norm(sample, one_pass))


def test_inputs_that_cancel_widen_the_tolerance_even_with_one_element_each():
    x, mean, one = floats([[2047.9]]), floats([2048.3]), floats([1])
    sample = make_sample("BatchNormalization", "sweep_batchnormalization_hard0", 15, [x, one, one, mean, one])
    case = case_at(sample.name, oracle.answer(sample), sample.schema)
    assert case.mismatch([case.expected[0] + np.spacing(mean)]) is None
    assert case.mismatch([case.expected[0] + 0.1])


def test_a_long_sum_fails_in_float16_and_passes_in_float():
    def total(kind, sample):
        x = sample.operands[0]
        sums = x.reshape(*x.shape[:2], -1).cumsum(-1, kind)[..., -1].astype(np.float32)
        return (sums / np.prod(x.shape[2:])).reshape(*x.shape[:2], *[1] * (x.ndim - 2))

    cases = [case for case in hard_cases("GlobalAveragePool", 22, "float16", search=1) if case.expected[0].size]
    assert not finds(cases, lambda sample: total(np.float32, sample))
    assert finds([case for case in cases if case.sample.operands[0].shape[-1] > 4000], lambda s: total(np.float16, s))


def test_integer_arithmetic_that_goes_through_a_double_fails():
    cases = hard_cases("Add", 14, "int64")
    assert not finds(cases, lambda sample: np.add(*sample.operands))
    assert finds(cases, lambda sample: np.add(*sample.operands, dtype=np.float64))


def test_an_average_that_ignores_end_pads_fails():
    def without_pads(sample):
        answer = oracle.answer(sample.with_attributes(count_include_pad=0))
        return (answer.sample if answer else sample).expected[0]

    cases = [case for case in hard_cases("AveragePool", 19) if (pads := case.sample.settings["pads"]) and not pads[0]]
    assert finds(cases, without_pads)


def test_an_optional_input_is_given_omitted_and_named_empty():
    forms = {tuple(map(bool, case.sample.node.input)) for case in hard_cases("Conv", 22)}
    assert forms == {(True, True), (True, True, True), (True, True, False)}


def test_an_unsorted_top_k_may_come_in_any_order():
    sample = make_sample("TopK", "unsorted", 11, [floats([3, 1, 2]), int64s([2])], 2, sorted=0)
    case = case_at(sample.name, oracle.answer(sample), sample.schema)
    assert case.mismatch([floats([2, 3]), int64s([2, 0])]) is None
    assert case.mismatch([floats([3, 2]), int64s([2, 0])])


@pytest.mark.parametrize(
    ("op", "version", "rank"),
    [("BatchNormalization", 15, 1), ("NonZero", 13, 0), ("Squeeze", 13, 0), ("Unsqueeze", 13, 0), ("Einsum", 12, 0)],
)
def test_a_sweep_reaches_the_least_rank(op, version, rank):
    samples = [case.sample for case in hard_cases(op, version)]
    data = [x for one in samples for x in (one.expected if op == "Squeeze" else one.input_arrays)]
    assert min(x.ndim for x in data if x.dtype == np.float32) == rank


@pytest.mark.parametrize(("op", "name"), [("RNN", "sequence_lens"), ("Attention", "nonpad_kv_seqlen")])
def test_a_sweep_has_a_sequence_of_no_length(op, name):
    assert any(0 in lengths for case in hard_cases(op, 24) if (lengths := case.sample.argument(name)) is not None)


def outputs_for_ones(op, x, gates, sides=1, **attributes):
    weights = np.ones((sides, gates, 1), np.float32)
    sample = make_sample(op, "ones", 14, [floats([[[x]]]), weights, weights], hidden_size=1, **attributes)
    return oracle.answer(sample).sample.expected[0].ravel()


def test_only_an_activation_with_a_parameter_consumes_one_and_the_others_have_defaults():
    both = {"sides": 2, "direction": "bidirectional", "activations": ["Relu", "LeakyRelu"]}
    assert outputs_for_ones("RNN", -1, 1, activation_alpha=[0.5], **both) == pytest.approx([0, -0.5])
    assert outputs_for_ones("RNN", -1, 1, **both) == pytest.approx([0, -0.01])


def test_an_lstm_clips_the_input_of_its_third_activation():
    """Each gate is 2 after clipping, so the cell is 4."""
    assert outputs_for_ones("LSTM", 5, 4, clip=2.0, activations=["Relu"] * 3) == pytest.approx([2 * 2])


def test_a_transform_that_does_not_cut_its_signal_fails():
    def wrapped_around(sample):
        x, length = sample.operands[:2]
        axis = sample.settings["axis"]
        phases = np.outer(np.arange(x.shape[axis]), np.arange(length))
        numbers = x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)
        y = np.tensordot(numbers, np.exp(-2j * np.pi * phases / length), (axis % x.ndim, 0))
        y = np.moveaxis(y, -1, axis % x.ndim)
        return np.stack([y.real, y.imag], -1)

    cases = hard_cases("DFT", 17)
    forward = [case for case in cases if len(case.sample.inputs) == 2 and set(case.sample.attributes) <= {"axis"}]
    padded = [one for one in forward if one.sample.operands[0].size <= one.expected[0].size // 2]
    assert padded
    assert not finds(padded, wrapped_around)
    assert finds(forward, wrapped_around)


@pytest.mark.parametrize("exponents", [0.5, [0.5], [0.5, 0.5]])
def test_a_power_does_not_depend_on_the_shape_of_its_exponent(exponents):
    sample = make_sample("Pow", "root", 15, [floats([-np.inf, 4]), floats(exponents)])
    assert oracle.answer(sample).sample.expected[0].tolist() == [np.inf, 2]
