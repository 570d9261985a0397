"""A plan is plain data that needs no GPU, and its arguments agree with the CUDA sources by name."""

import pickle
import re
import subprocess

import host_cupy
import numpy as np
import pytest
from compiled import needs_compiler
from kernel_samples import DISTINCT_OPS, conformance_cases, mover_cases, product_cases

from opgap.kernels import UnsupportedError, sources
from opgap.kernels.arguments import HostValue
from opgap.kernels.catalog import operators
from opgap.kernels.layout import contiguous_strides
from opgap.kernels.plan import Launch, Slot
from opgap.kernels.planning import Tensor
from opgap.kernels.registrations import registrations
from opgap.kernels.selection import make_plan
from opgap.kernels.structs import Struct, struct
from opgap.registry import dtypes

pytestmark = pytest.mark.usefixtures("no_cupy")

PLAIN_TYPES = (int, str, bytes, type(None), np.dtype, np.generic)
IN_FLOAT = re.compile(r"^test_[^-]*$|^sweep_.*-float(-|$)")


def tensor(position, dtype, shape, step=1):
    strides = contiguous_strides(shape, step * np.dtype(dtype).itemsize)
    return Tensor(Slot("input", position), np.dtype(dtype), shape, strides, 0, dtypes.of(np.dtype(dtype)).is_packed)


def integers(*values):
    return HostValue(np.dtype(np.int64), (len(values),), np.int64(values).tobytes())


def plan_of(case):
    sample, inputs = case.sample, []
    on_host = {name for name, one in sample.parameters(sample.schema) if one.name in operators()[case.op].host_inputs}
    for position, name in enumerate(sample.node.input):
        x = sample.inputs.get(name)
        if name in on_host:
            inputs.append(HostValue(x.dtype, x.shape, x.tobytes()))
        else:
            inputs.append(None if x is None else tensor(position, x.dtype, x.shape))
    return make_plan(case.op, case.opset, inputs, sample.attributes, len(sample.node.output))


def plans_of(op, wanted=lambda name: True):
    """Yields each case with its plan. The only cases that the provider refuses are those with strings."""
    for case in conformance_cases(op, wanted):
        if "tensor(string)" in case.types.values():
            with pytest.raises(UnsupportedError):
                plan_of(case)
        else:
            yield case, plan_of(case)


def is_plain(value):
    return all(map(is_plain, value)) if isinstance(value, tuple) else isinstance(value, PLAIN_TYPES)


@pytest.mark.parametrize("op", DISTINCT_OPS)
def test_every_conformance_case_has_a_plan_of_plain_data(op):
    for case, plan in plans_of(op):
        assert is_plain((plan.outputs, plan.scratch, plan.steps)), case.name
        outputs = [
            y if y.open_axis is None else y.with_length(wanted.shape[y.open_axis])
            for y, wanted in zip(plan.outputs, case.expected, strict=True)
        ]
        assert [(y.shape, y.dtype) for y in outputs] == [(y.shape, y.dtype) for y in case.expected], case.name


def test_a_plan_survives_pickling():
    plan = make_plan("CumProd", 26, [tensor(0, "f4", (10**6,), step=2), integers(0)], {})
    assert [type(step).__name__ for step in plan.steps] == ["Launch", "Memset", "Launch"]
    assert pickle.loads(pickle.dumps(plan)) == plan
    assert not is_plain((plan.steps, len))


def test_an_input_keeps_its_place_after_one_on_the_host():
    pads = integers(1, 1)
    given, omitted = (make_plan("Pad", 25, [tensor(0, "f4", (3,)), pads, v], {}) for v in (tensor(2, "f4", ()), None))
    assert [dict(plan.steps[0].arguments)["value"] for plan in (given, omitted)] == [Slot("input", 2), None]


def test_the_host_inputs_are_registered():
    on_host = {(kernel.op, kernel.since): kernel.cpu_memory.inputs for kernel in registrations()}
    assert (on_host["Pad", 2], on_host["Pad", 18], on_host["Resize", 10]) == (set(), {1, 3}, {1})


def member_checks(value, path, offset):
    """Yields C++ conditions on the place, the size and the kind of each member of the struct `P`."""
    for name, start, member in value.members:
        own = f"{path}[{name}]" if isinstance(name, int) else f"{path}.{name}".lstrip(".")
        size = 8 if isinstance(member, int) else memoryview(getattr(member, "data", member)).nbytes
        yield f"offsetof(P, {own}) == {offset + start} && sizeof(std::declval<P>().{own}) == {size}"
        if isinstance(member, Struct):
            yield from member_checks(member, own, offset + start)
        else:
            is_float = isinstance(member, np.floating)
            yield f"std::is_floating_point_v<std::decay_t<decltype(std::declval<P>().{own})>> == {is_float:d}"


def complaints(launch):
    """Returns what the compiler says when it holds the arguments of a launch against its kernel."""
    code, options = sources.program(launch.module)
    code += "\n#include <stddef.h>\n#include <tuple>\n"
    code += "template <class... A> std::tuple<A...> Parameters(void (*)(A...));"
    for position, (name, value) in enumerate(launch.arguments):
        if isinstance(value, Struct):
            checks = [f"sizeof(P) == {len(value.data)}", *member_checks(value, "", 0)]
        else:
            checks = ["sizeof(P) == 8" if value in (Slot("seed"), Slot("runs")) else "std::is_pointer_v<P>"]
        code += f"\nnamespace check_{name} {{\n"
        code += f"using P = std::tuple_element_t<{position}, decltype(Parameters(&{launch.kernel}))>;\n"
        code += "".join(f"static_assert({check});\n" for check in checks) + "}"
    command = ["g++", "-fsyntax-only", "-w", f"-I{host_cupy.HEADERS}", *options, "-include", "cuda_on_host.h"]
    return subprocess.run([*command, "-xc++", "-"], input=code, text=True, capture_output=True).stderr


def kernel_parameters():
    """Returns the names of the parameters of each kernel in the sources."""
    code = "".join(path.read_text() for path in sources.ROOT.rglob("*.cu*"))
    kernels = re.findall(r"__global__ void.*?(\w+Kernel)\((.*?)\) {", code, re.DOTALL)
    return {name: re.findall(r"(\w+)(?:,|$)", re.sub(r"<.*?>", "", listed)) for name, listed in kernels}


def rare_plans():
    """These reach the kernels that only a long, strided or packed tensor needs."""
    x, channel = tensor(0, "f4", (1, 1, 10**6), step=2), tensor(1, "f4", (1,))
    yield make_plan("QuantizeLinear", 21, [x, channel], {})
    yield make_plan("Pad", 21, [tensor(0, dtypes.BY_NAME["int4"].dtype, (3,)), integers(1, 1)], {})
    yield make_plan("MeanVarianceNormalization", 13, [x], {"axes": [2]})
    yield make_plan("MeanVarianceNormalization", 13, [tensor(0, "f4", (8, 8))], {"axes": [0]})
    yield make_plan("Cast", 21, [x], {"to": dtypes.BY_NAME["int4"].number})
    yield from map(plan_of, mover_cases())
    yield make_plan("MeanVarianceNormalization", 13, [tensor(0, "f4", (8, 3))], {"axes": [1]})
    yield make_plan("CumProd", 26, [tensor(0, "f4", (999, 1024)), integers(0)], {})
    yield make_plan("Hardmax", 13, [x], {})
    yield make_plan("Resize", 19, [tensor(0, "f4", (16, 4, 4)), None, None, integers(16, 7, 7)], {"mode": "linear"})
    yield make_plan("MatMul", 13, [tensor(0, "i4", (256, 8)), tensor(1, "i4", (8, 256))], {})
    yield from map(plan_of, product_cases())
    yield make_plan("InstanceNormalization", 22, [x, channel, channel], {})
    yield make_plan("InstanceNormalization", 22, [tensor(0, "f4", (1, 1, 10**7)), channel, channel], {})
    yield make_plan("CumProd", 26, [tensor(0, "f4", (10**6, 2)), integers(0)], {})


@needs_compiler
def test_the_arguments_of_every_kernel_agree_with_its_source():
    plans = [*rare_plans(), *(plan for op in DISTINCT_OPS for _, plan in plans_of(op, IN_FLOAT.search))]
    steps = [step for plan in plans for step in plan.steps if isinstance(step, Launch)]
    # A kernel's struct may depend on the file that instantiates it, and on a device function.
    launches = {(step.module.file, step.module.prelude, step.kernel.partition("<")[0]): step for step in steps}
    parameters = kernel_parameters()
    assert {name for _, _, name in launches} == set(parameters)
    for (_, _, name), launch in launches.items():
        assert [given for given, _ in launch.arguments] == parameters[name]
        assert complaints(launch) == ""


@needs_compiler
@pytest.mark.parametrize(
    "wrong",
    [
        {"count": 1, "end": 1, "start": 1, "one": 1},
        {"count": 1, "begin": 1, "end": 1, "one": 1},
        {"count": np.uint32(1), "start": 1, "end": 1, "one": 1},
        {"count": np.float64(1), "start": 1, "end": 1, "one": 1},
    ],
)
def test_a_member_out_of_place_or_of_another_name_or_type_is_noticed(wrong):
    (launch,) = make_plan("EyeLike", 22, [tensor(0, "f4", (2, 2))], {}).steps
    params = struct(**wrong, step=struct(size=1, magic=1, shift=1))
    assert complaints(launch._replace(arguments=(launch.arguments[0], ("params", params))))
