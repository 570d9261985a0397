"""`adapt` and the fault triggers, held against the conformance cases and their right answers."""

import zlib
from contextlib import closing
from itertools import islice

import onnx
import pytest
from adapting import cuda_up_to, runtime

from opgap.adapt import adapt
from opgap.audit.faults import record, triggers
from opgap.audit.gaps import COMMON_TYPES
from opgap.conformance.cases import cases_of
from opgap.conformance.targets import open_target
from opgap.conformance.targets.ort import from_bytes, is_numeric, request_for
from opgap.opinfo.core.samples import is_valid
from opgap.registry import schemas
from opgap.registry.model import ONNX, Registration

TRIGGERED = sorted({op for trigger in triggers._TRIGGERS for op in trigger.ops.split()})
REWRITTEN = "AveragePool Cast Elu Floor GridSample Less MaxPool Pad ReduceMax Reshape Resize Selu Sinh"


def some_of(names, share):
    """The same part of the names in every run."""
    return lambda name: name in names and zlib.crc32(name.encode()) % share == 0


@pytest.mark.parametrize("op", TRIGGERED)
def test_every_recorded_fault_meets_a_trigger(op):
    runs = [record.shipped_run(name, release) for name, releases in record.recorded().items() for release in releases]
    every = [(run, one) for run in runs for one in run.faults_of(op)]
    # Only a session, which runs on CUDA, avoids a wrong last digit.
    faults = [(run, one) for run, one in every if run.provider == "cuda" or one.outcome != "last-digit"]
    typings = {(one.case.version, one.case.types) for _, one in faults}
    kernels = [
        Registration("cuda", ONNX, op, version, version, {name: frozenset([one]) for name, one in types})
        for version, types in typings
    ]
    names = {one.case.name for _, one in faults}
    wanted = some_of(names, len(names) // 60 + 1)
    chosen = cases_of(schemas.history(ONNX, op), kernels, wanted)
    facts = {case.name: case.sample.facts for case in chosen}
    checked = [(run, one) for run, one in faults if one.case.name in facts]
    assert checked or not faults
    for run, one in checked:
        assert triggers.may_trigger(facts[one.case.name], run.provider, run.release, one.outcome), one.case.name


@pytest.fixture(scope="module")
def cpu():
    with closing(open_target("ort-cpu", [], None, 60)) as target:
        yield target


def with_constants(case):
    """The case's model with all but its first input stored, as an exporter stores scales and axes."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    stored = [onnx.numpy_helper.from_array(case.sample.inputs[one.name], one.name) for one in model.graph.input[1:]]
    model.graph.initializer.extend(stored)
    del model.graph.input[1:]
    return model


def outputs_of(model, case, cpu):
    """None if the CPU provider cannot run the model."""
    feeds = dict(list(request_for([case])["feeds"].items())[:1])
    reply = cpu.ask({"model": model.SerializeToString(), "names": [], "feeds": feeds, "as_bytes": True})
    return list(map(from_bytes, reply["outputs"])) if "outputs" in reply else None


@pytest.mark.parametrize("op", REWRITTEN.split())
def test_an_adapted_case_keeps_its_right_answer(cpu, op):
    newest = [schema for schema in schemas.history(ONNX, op) if schema.version <= 25][-1]
    types = {name: allowed & COMMON_TYPES or allowed for name, allowed in newest.constraints.items()}
    runtime_, compared = runtime(cuda_up_to(18)), 0
    for case in islice(filter(is_numeric, cases_of([newest], [Registration("cuda", ONNX, op, 1, 99, types)])), 150):
        if not is_valid(model := with_constants(case)):
            continue
        result = adapt(model, runtime_)
        if result.changes and (outputs := outputs_of(result.model, case, cpu)):
            assert case.dispute(outputs) or case.mismatch(outputs) is None, case.name
            compared += 1
    assert compared
