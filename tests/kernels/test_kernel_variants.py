"""Every kernel that a registration can reach compiles with NVRTC, and runs on the host harness."""

import ctypes
import re
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, files
from types import SimpleNamespace

import host_cupy
import ml_dtypes
import numpy as np
import onnx
import pytest
from kernel_arrays import assert_same_bits, strided
from kernel_samples import SWEPT_OPS, conformance_cases, every_sample, mover_cases, product_cases

from opgap.kernels import UnsupportedError, backend, device, output, run, sources
from opgap.kernels.executors import libraries

SOME_TYPES = re.compile(r"^sweep_.*-v\d+-(float|bfloat16)(-|$)")
CUPY_OPTIONS = "-ftz=true", "--device-as-default-execution-space"
"""CuPy adds these options to every compile, in cupy/cuda/compiler.py."""
QUICKLY = "-Ofc=max"
"""Every stage of the compiler still runs, but most optimizations do not, which saves three quarters of the time."""

# Between them these reach all the inline PTX.
QUANTIZATIONS = [
    (np.float16, np.float16, ml_dtypes.uint4),
    (np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn),
    (np.float32, np.int32, ml_dtypes.float8_e5m2),
]


@pytest.fixture(scope="module")
def nvrtc():
    try:
        libraries = {file.name: str(file.locate()) for file in files("nvidia-cuda-nvrtc") if ".so" in file.name}
    except PackageNotFoundError:
        pytest.skip("NVRTC is not installed; the `test` extra brings it on Linux")
    # NVRTC opens its builtins by name, which succeeds once they are loaded.
    loaded = {name: ctypes.CDLL(path) for name, path in sorted(libraries.items()) if ".alt." not in name}
    return next(library for name, library in loaded.items() if name.startswith("libnvrtc.so"))


@pytest.fixture
def modules(fresh_device, monkeypatch):
    """The compile requests that the sample calls make. Nothing is compiled or launched."""
    requests = []

    def record(**request):
        requests.append(request)
        return SimpleNamespace(get_function=lambda name: lambda *launch, **options: None)

    monkeypatch.setitem(sys.modules, "cupy", host_cupy)
    monkeypatch.setattr(host_cupy, "RawModule", record)
    monkeypatch.setattr(libraries, "load", host_cupy.load_library)
    monkeypatch.setattr(host_cupy, "POISON", 0)  # A length that no kernel has written is then 0.
    for registration, _, inputs, attributes in every_sample(device.upload):
        run(registration.op, *inputs, opset=registration.since, **attributes)
    for x, scale, zero in QUANTIZATIONS:
        x, scale, zero = (device.upload(np.ones((), dtype)) for dtype in (x, scale, zero))
        y = run("QuantizeLinear", x, scale, zero, opset=23)
        run("DequantizeLinear", y, scale if scale.dtype != np.int32 else x, opset=23)
    run("Pad", device.upload(np.ones(1, ml_dtypes.int4)), [1, 1], opset=21)
    run("Cast", device.upload(np.ones(1, np.float64)), opset=21, to=onnx.TensorProto.INT4)
    for word in "u1", "u2", "u4", "u8":
        output.contiguous_copy(strided((2,), word, device.upload(np.ones(3, word)), 0, (2 * int(word[1]),)))
    for op in SWEPT_OPS:
        for case in conformance_cases(op, SOME_TYPES.search, newest_only=True):
            with suppress(UnsupportedError):
                backend.run_model(case.model, case.sample.inputs)
    for case in *mover_cases(), *product_cases():
        backend.run_model(case.model, case.sample.inputs)
    return requests


def compile_log(nvrtc, code, options, name_expressions, architecture="sm_75"):
    """NVRTC's errors and warnings, by default for the oldest architecture that CUDA 13 has."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), code.encode(), b"kernel.cu", 0, None, None) == 0
    for name in name_expressions:
        assert nvrtc.nvrtcAddNameExpression(program, name.encode()) == 0
    flags = [flag.encode() for flag in (*options, *CUPY_OPTIONS, QUICKLY, f"-arch={architecture}")]
    status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, log.value.decode()


def test_every_variant_compiles_with_nvrtc(nvrtc, modules):
    assert modules
    for module in modules:
        assert compile_log(nvrtc, **module) == (0, ""), module["name_expressions"]


def test_the_conversions_of_newer_gpus_compile(nvrtc, modules):
    chosen = [module for module in modules if "Float8E4M3FN" in module["name_expressions"][0]]
    assert {compile_log(nvrtc, **module, architecture="sm_90") for module in chosen} == {(0, "")}


def test_the_tensor_core_instructions_of_newer_gpus_compile(nvrtc, modules):
    chosen = next(module for module in modules if "TensorCoreKernel" in module["name_expressions"][0])
    assert compile_log(nvrtc, **chosen, architecture="sm_80") == (0, "")


def test_the_samples_reach_every_kernel_in_the_sources(modules):
    code = "".join(path.read_text() for path in sources.ROOT.rglob("*.cu*"))
    reached = {name.partition("<")[0] for module in modules for name in module["name_expressions"]}
    defined = set(re.findall(r"__global__ void (?:__launch_bounds__\(.*?\)\s*)?(\w+)", code))
    assert reached == defined


def test_every_registered_type_runs_at_every_version(xp):
    for registration, x, inputs, attributes in every_sample(device.upload):
        result = run(registration.op, *inputs, opset=registration.until or registration.since, **attributes)
        expected = np.ones(x.shape, bool) if registration.op == "Equal" else x
        assert_same_bits(result.get().ravel(), expected.ravel(), registration)


def test_a_new_shape_compiles_nothing(xp):
    for shape in [(), (5,), (3, 4), (2, 3, 4, 5, 6)]:
        x = device.upload(np.ones(shape, np.float32))
        run("Round", x, opset=22)
        run("Equal", x, device.upload(np.ones(shape[-1:], np.float32)), opset=19)
        run("Resize", x, None, [1.5] * len(shape), opset=19)
    assert device.load.cache_info().misses == 3


def test_a_new_granularity_compiles_nothing(xp):
    x = device.upload(np.ones((4, 6), np.float16))
    for shape, axis, block in [((), 0, 0), ((4,), 0, 0), ((6,), 1, 0), ((2, 6), 0, 2), ((4, 2), 1, 3)]:
        scale = device.upload(np.ones(shape, np.float16))
        for each in x, strided(x.shape, x.dtype, x, 0, (2, 8)):
            run("QuantizeLinear", each, scale, opset=21, axis=axis, block_size=block, output_dtype=3)
    assert device.load.cache_info().misses == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("__stwb(y + 4, __ldg(x));", "probe made an access out of bounds"),
        ("__stwb(y, __ldg(x - 1));", "probe made an access out of bounds"),
        ("__stwb(y, __ldg((const int*)((const char*)x + 1)));", "probe made a misaligned access"),
        ("if (threadIdx.x) __syncthreads();", "probe made a barrier that not every thread reaches"),
        ("if (!threadIdx.x) __syncthreads();", "probe made a barrier that not every thread reaches"),
        ("shared_memory[0].x = 0;", "probe made a write beyond its shared memory"),
        ("if (threadIdx.x) __shfl_xor_sync(~0u, 1, 1);", "probe made a barrier that not every thread reaches"),
        ("__stwb(const_cast<int*>(x), 1);", "probe made an access out of bounds"),
    ],
)
def test_the_harness_reports_a_faulty_kernel(host, body, message):
    code = f"__global__ void probe(int* y, const int* x) {{ {body} }}"
    arrays = host.ndarray((4,), np.int32), host.ndarray((4,), np.int32)
    with pytest.raises(host.KernelFault, match=message):
        module = host.RawModule(code=code, options=("--std=c++17",), name_expressions=("probe",))
        module.get_function("probe")((1,), (2,), arrays)
