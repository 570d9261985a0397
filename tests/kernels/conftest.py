"""Fixtures that choose where kernels run: on the host harness, and on the GPU when there is one."""

import shutil
import sys
from functools import cache

import host_cupy
import host_runtime
import pytest

from opgap.kernels import UnavailableError, device, dispatch, output, planning
from opgap.kernels.executors import libraries


def forget_device():
    for cached in (device.cupy, device.load, dispatch._prepare, output._prepared_copy):
        cached.cache_clear()


@cache
def _why_no_gpu():
    try:
        device.cupy()
    except UnavailableError as error:
        return str(error)
    return None


@pytest.fixture
def fresh_device():
    forget_device()
    yield
    forget_device()


@pytest.fixture
def host(fresh_device, monkeypatch):
    if shutil.which("g++") is None or sys.platform == "win32":
        pytest.skip("the host harness needs g++ on Linux or macOS")
    monkeypatch.setitem(sys.modules, "cupy", host_cupy)
    monkeypatch.setattr(libraries, "load", host_cupy.load_library)
    return host_cupy


@pytest.fixture
def gpu(fresh_device):
    if reason := _why_no_gpu():
        pytest.skip(reason)
    return device.cupy()


@pytest.fixture
def no_cupy(fresh_device, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture(params=["host", "gpu"])
def xp(request):
    """The array library that the provider uses in this test."""
    return request.getfixturevalue(request.param)


@cache
def _use_wheel_as(role):
    """The operators hold the provider's name and the driver, so they are made anew when the role changes."""
    from opgap.runtime import cuda, wheel
    from opgap.runtime.native import nodes

    _use_wheel_as.cache_clear()
    for cached in (wheel.operators, wheel.prove_operators, wheel.learn_numbering, cuda.context, nodes._planned):
        cached.cache_clear()


@pytest.fixture
def on_host(host, monkeypatch):
    """Sessions are closed in the CPU wheel, with the kernels on the host harness."""
    pytest.importorskip("onnxruntime")
    host_runtime.install(monkeypatch.setattr)
    _use_wheel_as("host")


@pytest.fixture
def on_cuda(gpu):
    if "CUDAExecutionProvider" not in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("the installed onnxruntime has no CUDA provider")
    _use_wheel_as("cuda")


@pytest.fixture(params=["on_host", "on_cuda"])
def anywhere(request):
    request.getfixturevalue(request.param)


@pytest.fixture(params=["i32", "i64"])
def either_index(request, xp, monkeypatch):
    """Also run small tensors through the kernels that are meant for huge ones."""
    if request.param == "i64":
        monkeypatch.setattr(planning, "INT32_LIMIT", 0)
