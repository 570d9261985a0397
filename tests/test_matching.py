"""ONNX Runtime's matching rule, and the sets of nodes that follow from it."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from trees import kernel, tensors

from opgap.audit import coverage
from opgap.registry import schemas
from opgap.registry.matching import Node, admitted, bind, serves
from opgap.registry.model import ONNX

EQUAL = schemas.schema_at(ONNX, "Equal", 18)
FLOATS = bind(EQUAL, ["tensor(float)", "tensor(float)"], ["tensor(bool)"])


@pytest.mark.parametrize(("versions", "served"), [("13+", [13]), ("13", [13]), ("11-19", [11, 13, 19]), ("14+", [])])
def test_an_open_range_serves_its_first_version_only(versions, served):
    one = kernel("cuda", "Equal", versions)
    assert [v for v in (7, 11, 13, 19) if serves(one, Node(ONNX, "Equal", v))] == served


def test_a_node_has_the_newest_schema_at_or_below_its_opset():
    assert FLOATS.version == 13
    assert schemas.schema_at(ONNX, "Round", 10) is None


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ({}, True),
        ({"T": "float double"}, True),
        ({"T": "double"}, False),
        ({"T": "float", "T1": "int8"}, False),
        ({"A": "float"}, True),
        ({"B": "double"}, False),
        ({"T": "", "unresolved": ["T"]}, None),
        ({"unresolved": ["*"]}, None),
        ({"T": "", "T1": "int8", "unresolved": ["T"]}, False),
    ],
)
def test_every_named_constraint_must_admit_the_node(types, expected):
    assert serves(kernel("cuda", "Equal", "13+", **types), FLOATS) is expected


def test_operator_and_domain_must_be_the_same():
    assert not serves(kernel("cuda", "Less", "13+"), FLOATS)
    assert not serves(kernel("cuda", "Equal", "13+", domain="com.microsoft"), FLOATS)


def test_an_omitted_input_is_not_checked():
    resize = schemas.schema_at(ONNX, "Resize", 13)
    one = kernel("cuda", "Resize", "13+", T1="float", T2="float")
    assert serves(one, bind(resize, ["tensor(float)", None, "tensor(float)"]))
    assert not serves(one, bind(resize, ["tensor(float)", "tensor(double)"]))


def test_a_kernel_admits_what_it_and_the_schema_both_allow():
    assert admitted(kernel("cuda", "Equal", "13+", A="float string"), EQUAL) == {
        "T": tensors("float"),
        "T1": tensors("bool"),
    }


def points(boxes):
    return [point for box in boxes for point in product(*(box[name] for name in "TUV"))]


BOXES = st.fixed_dictionaries({name: st.frozensets(st.sampled_from("abcd"), min_size=1) for name in "TUV"})


@given(BOXES, st.lists(BOXES, max_size=4))
def test_subtraction_equals_brute_force_and_counts_nothing_twice(box, others):
    assert sorted(points(coverage.subtract([box], others))) == sorted(set(points([box])) - set(points(others)))


@given(st.lists(BOXES, max_size=6))
def test_merging_keeps_the_same_nodes(boxes):
    assert set(points(coverage.merged(boxes))) == set(points(boxes))
