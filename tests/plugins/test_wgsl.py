"""WGSL's accuracy, and what conformance makes of it. These tests need no device."""

import numpy as np
import pytest

from opgap.conformance import shaders
from opgap.conformance.cases import case_at
from opgap.conformance.judging import status_of
from opgap.conformance.targets.base import Response
from opgap.opinfo.core import oracle, wgsl
from opgap.opinfo.core.samples import make_sample

INF, NAN = np.inf, np.nan


def case_of(op, *inputs, kind="float32", **attributes):
    sample = make_sample(op, "test", 13, [np.array(values, kind) for values in inputs], **attributes)
    return case_at("test", oracle.answer(sample), sample.schema)


def judged(case, kernel):
    """The response that a kernel gets, given as a function of the case's inputs."""

    def run(one):
        with np.errstate(all="ignore"):
            return Response(outputs=[np.asarray(kernel(*one.sample.input_arrays), one.expected[0].dtype)])

    return shaders.judged(case, run(case), run)


@pytest.mark.parametrize(
    ("op", "x", "kind", "error"),
    [
        ("Sin", 0.001, "float32", 2**-11),
        ("Cos", 1.5, "float16", 2**-7),
        ("Atan", 1, "float32", 4096 * 2**-24),
        ("Asin", 0.01, "float32", 6.81e-5),
        ("Log", 1.001, "float32", 2**-21),
        ("Exp", 20, "float32", 43 * 2**5),
        ("Tanh", 0.001, "float32", 1e-5),
    ],
)
def test_the_bounds_are_those_of_the_specifications_table(op, x, kind, error):
    assert wgsl.allowed_error(case_of(op, [x], kind=kind).sample) == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("op", ["Acos", "Asinh", "Atanh", "Cosh", "Reciprocal", "Sigmoid", "Sinh", "Sqrt", "Tan"])
def test_an_inherited_bound_has_room_for_rounding_and_none_for_a_wrong_formula(op):
    case = case_of(op, np.random.RandomState(0).uniform(0.1, 0.9, 100))
    error, want = wgsl.allowed_error(case.sample), case.expected[0]
    assert (error >= np.spacing(want)).all()
    assert (error < 0.01 * want).all()


@pytest.mark.parametrize(
    ("case", "kernel", "expected"),
    [
        (case_of("Sin", [0.001, 1]), lambda x: np.sin(x) + 4e-4, "pass"),
        (case_of("Sin", [0.001, 1]), lambda x: np.sin(x) + 6e-4, "fail"),
        (case_of("Sin", [100, 1]), lambda x: np.sin(x) * (x < 4), "disputed"),
        (case_of("Sin", [100, 1]), lambda x: 0 * x, "fail"),
        (case_of("Round", [-0.2]), lambda x: abs(np.rint(x)), "pass"),
        (case_of("Cast", [1.0001], to=10), lambda x: x + 2**-10, "pass"),
        (case_of("Cast", [1], to=10), lambda x: x + 2**-10, "fail"),
        (case_of("Max", [NAN, 1], [2, 3]), np.fmax, "disputed"),
        (case_of("Max", [NAN, 1], [2, 3]), np.fmin, "fail"),
        (case_of("Less", [-INF, 1], [2, 3]), lambda a, b: np.isfinite(a) & (a < b), "disputed"),
        (case_of("Less", [-INF, 1], [2, 3]), np.greater, "fail"),
        (case_of("Less", [2**32], [2], kind="int64"), lambda a, b: a.astype("int32") < b, "disputed"),
        (case_of("IsNaN", [NAN]), lambda x: [False], "fail"),
        (case_of("Softplus", [100]), lambda x: np.log(np.exp(x) + 1), "fail"),
        (case_of("Pow", [-2], [3]), lambda x, y: abs(x) ** y, "fail"),
    ],
    ids=lambda value: getattr(value, "op", None),
)
def test_a_result_is_excused_only_where_wgsl_promises_nothing(case, kernel, expected):
    assert status_of(case, judged(case, kernel))[0] == expected


@pytest.mark.parametrize(
    ("case", "kernel", "is_harmful"),
    [
        (case_of("Asinh", [1e30, 1]), lambda x: np.log(x + np.sqrt(x * x + 1)), True),
        (case_of("Asinh", [1e30, 1e-40]), lambda x: np.log(x + np.sqrt(x * x + 1)), True),
        (case_of("Ceil", [1e-40, 1.5]), lambda x: np.ceil(x * (abs(x) > 1e-38)), False),
        (case_of("Max", [NAN, 1], [2, 3]), np.fmax, False),
        (case_of("Less", [-INF, 1], [2, 3]), lambda a, b: np.isfinite(a) & (a < b), False),
    ],
)
def test_an_excused_result_is_harmful_if_a_finite_float_is_wrong(case, kernel, is_harmful):
    response = judged(case, kernel)
    assert (response.status, response.is_harmful) == ("disputed", is_harmful)
