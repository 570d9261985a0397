"""A patch plans in C++ and CuPy in Python. Both must launch the same kernels with the same parameters."""

import random
import re
from collections import Counter, namedtuple

import cpp_planners
import pytest
from compiled import CHECKOUT, needs_compiler
from own_functions import OWN
from planner_nodes import DRAWS, nodes_of

from opgap import api
from opgap.errors import OpgapError
from opgap.kernels import catalog, use_folder
from opgap.kernels.plan import Launch, Slot
from opgap.kernels.selection import make_plan

pytestmark = needs_compiler

NODES_FOR_EACH = 250
Planned = namedtuple("Planned", "nodes plans plan_in_cpp numbers patch")


def plan_in_python(node):
    try:
        return make_plan(node.op, node.version, node.inputs, node.attributes)
    except OpgapError as error:
        # Only the allocator stops C++ here.
        return ... if "too large" in str(error) else None


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planners")
    (folder / "Mod.cuh").write_text(OWN["Mod"], "utf-8")
    use_folder(folder)
    try:
        patch, pairs = api.register(CHECKOUT, DRAWS, accept_review=True, tests=False, opset="latest"), []
        for change in patch.plans:
            drawn = nodes_of(change.op, [new.since for new in change.ranges], random.Random(change.op), NODES_FOR_EACH)
            pairs += [(node, plan) for node in drawn if (plan := plan_in_python(node)) is not ...]
    finally:
        use_folder(None)
    nodes, plans = zip(*pairs, strict=True)
    return Planned(nodes, plans, *cpp_planners.build(folder, patch, nodes, plans), patch)


def test_every_planner_is_drawn_for():
    backed = {op: one.backing for op, one in catalog.operators().items() if one.backing and one.backing.files}
    assert {backing.form for backing in backed.values()} == {backed[op].form for op in DRAWS if op in backed}


def test_the_planners_agree(planned):
    for node, plan, printed in zip(planned.nodes, planned.plans, planned.plan_in_cpp(planned.nodes), strict=True):
        assert (plan is None) == (printed is None), node
        if plan:
            ours, theirs = cpp_planners.comparable(node, plan, printed, planned.numbers)
            assert theirs == ours, node


def test_the_nodes_reach_every_kernel_that_a_patch_holds(planned):
    steps = [step for plan in planned.plans if plan for step in plan.steps if isinstance(step, Launch)]
    code = "".join(change.after for path, change in planned.patch.files.items() if path.endswith(".cu"))
    assert set(re.findall(r"(\w+Kernel)\(", code)) == {step.kernel.partition("<")[0] for step in steps}
    valid = Counter(node.op for node, plan in zip(planned.nodes, planned.plans, strict=True) if plan)
    assert min(valid[op] for op in DRAWS) > NODES_FOR_EACH / 4


def test_a_misaligned_output_is_written_through_scratch(planned):
    pairs = zip(planned.nodes, planned.plans, strict=True)
    node = next(node for node, plan in pairs if node.op == "Selu" and plan and plan.steps)
    ((_, (_, size), launch, copy),) = planned.plan_in_cpp([node._replace(output_offset=4)])
    scratch, output = (cpp_planners.address(Slot(kind), node) for kind in ("scratch", "output"))
    assert int.from_bytes(bytes.fromhex(launch[5]), "little") == scratch
    assert copy == ["copy", str(output + 4), str(scratch), size]
