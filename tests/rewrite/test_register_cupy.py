"""The CuPy provider's own registrations are extended by the same plan."""

import re
import runpy
import shutil

import pytest
from own_functions import own_folder

from opgap import api
from opgap.kernels import sources
from opgap.kernels.catalog import operators
from opgap.kernels.registrations import registrations
from opgap.rewrite import cupy_table
from opgap.tree import Tree

__all__ = ["own_folder"]


@pytest.fixture
def shipped(tmp_path):
    """This is a copy of kernels/ops/, in a source tree at `tmp_path`."""
    return shutil.copytree(sources.ROOT / "ops", tmp_path / "kernels/ops", ignore=shutil.ignore_patterns("*.pyc"))


def module(op, *ranges):
    head = "from opgap.kernels.operators import Operator, versions\n"
    return f'{head}OPERATORS = [Operator("{op}", None, [{", ".join(ranges)}])]\n'


def source_tree(root, text):
    (file := root / "kernels/ops/family/planner.py").parent.mkdir(parents=True)
    file.write_text(text)
    return file


def ranges_in(kernels):
    return sorted((kernel.op, kernel.since, kernel.until) for kernel in kernels)


def test_parsing_the_sources_gives_what_running_them_gives(tmp_path, shipped):
    parsed = sorted(cupy_table.read(Tree(tmp_path)).kernels, key=lambda kernel: (kernel.op, kernel.since))
    assert [(one.op, one.versions, one.types) for one in parsed] == [
        (one.op, one.versions, one.types) for one in registrations()
    ]


def test_every_operator_can_be_extended(tmp_path, shipped):
    """Each operator with several versions forgets its newest one, and gets it back."""
    before_newest = {}
    for op in operators().keys() - {"Upsample"}:  # A deprecated operator is not extended.
        if older := [kernel.since for kernel in registrations() if kernel.op == op][-2:-1]:
            before_newest[op] = older[0]
    for file in shipped.rglob("*.py"):
        text = file.read_text()
        for op, since in before_newest.items():
            earlier = [kernel for kernel in registrations() if kernel.op == op and kernel.since < since]
            capped = rf"versions({earlier[0].since}, {since - 1}\2), " if earlier else ""
            listed = r'\[\s*versions\([\d, ]+?(, T="[^"]*")?\)[^\]]*\]'
            text = re.sub(rf'(Operator\(\s*"{op}",\s+.+?,\s+){listed}', rf"\1[{capped}versions({since}\2)]", text)
        file.write_text(text)
    for op, since in before_newest.items():
        for file in shipped.rglob(f"{op}.cuh"):
            file.write_text(re.sub(r"schema version \d+", f"schema version {since}", file.read_text()))
    assert len(cupy_table.read(Tree(tmp_path)).kernels) == len(registrations()) - len(before_newest)

    patch = api.register(tmp_path, provider="cupy", opset="latest", accept_review=True)
    patch.write()
    assert ({plan.op for plan in patch.plans}, patch.declined) == (set(before_newest), ())
    assert ranges_in(cupy_table.read(Tree(tmp_path)).kernels) == ranges_in(registrations())
    if before_newest["GatherND"] == 13:  # The next version gives the indices a constraint, which also allows int32.
        assert 'versions(29, Tind="int64")' in (shipped / "movement/gather.py").read_text()
    assert "up to schema version 22, without bfloat16." in (shipped / "elementwise/functions/Atan.cuh").read_text()


def test_capped_and_open_ranges_are_written(tmp_path):
    file = source_tree(tmp_path, module("Squeeze", 'versions(23, T="double float")'))
    api.register(tmp_path, provider="cupy", opset=25).write()
    ranges = (f'versions({numbers}, T="double float")' for numbers in ("23, 23", "24, 24", "25"))
    assert file.read_text() == module("Squeeze", *ranges)


def test_constraints_are_renamed_and_forbidden_types_dropped(tmp_path):
    file = source_tree(tmp_path, module("QuantizeLinear", 'versions(21, T1="double float float16", T2="int8")'))
    api.register(tmp_path, provider="cupy", opset=23, accept_review=True).write()
    floats, (operator,) = {"tensor(float)", "tensor(float16)"}, runpy.run_path(file)["OPERATORS"]
    assert operator.ranges[-1].types == {"T1": floats, "T2": floats, "T3": {"tensor(int8)"}}


@pytest.mark.parametrize(
    "text",
    ["OPERATORS = [", *(module("Round", one) for one in ("make()", "versions(11, T=f())", 'versions(11, T="x")'))],
)
def test_ranges_that_cannot_be_read_are_an_error(tmp_path, text):
    source_tree(tmp_path, text)
    with pytest.raises(api.OpgapError, match=r"planner\.py"):
        api.register(tmp_path, provider="cupy")


def test_a_function_outside_the_tree_says_what_to_edit(tmp_path, shipped, opgap, own_folder):
    current = opgap("register", tmp_path, "Atan", "Mean", "-p", "cupy", "--opset", "22")
    assert (current.status, current.out) == (0, "")
    (tmp_path / "kernels/ops/elementwise/arithmetic.py").unlink()  # The tree then lacks Mod.
    behind = opgap("register", tmp_path, "Mod", "-p", "cupy", "--opset", "22", "--kernels", own_folder)
    assert behind.status == 1
    assert "Once the kernel handles version 13" in behind.err and "Mod.cuh" in behind.err
