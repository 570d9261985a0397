"""The generated launchers, which CuPy never runs: compiled for the host harness, and held to NumPy."""

import ctypes
import re
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from compiled import CHECKOUT, needs_compiler
from own_functions import own_folder

from opgap import api
from opgap.kernels import use_folder

__all__ = ["own_folder"]
pytestmark = needs_compiler

HERE = Path(__file__).parent
DIMS = "using Dims = gsl::span<const int64_t>;"
BROADCASTS = [((), ()), ((0, 3), (3,)), ((7, 1, 33), (5, 1)), ((130, 37), (37,)), ((2, 1, 3, 1, 2, 1), (2, 1, 3, 1, 5))]


def build(folder, op, entry):
    """`entry` is C++ that defines `run`. The result calls it with arrays, of which it may write the first two."""
    files = api.register(CHECKOUT, [op], accept_review=True, tests=False).files
    header, source = (next(c.after for p, c in files.items() if p.endswith(end)) for end in ("_impl.h", "_impl.cu"))
    code = re.sub(r'#include ".*|#pragma once|extern __shared__.*', "", header + source)
    code = re.sub(r"(?s)(\w+(?:<T, Index>)?)<<<(.*?)>>>(\(.*?\));", r"run_grid({\2}, [&] { \1\3; });", code)
    (folder / "all.cc").write_text(f'{code}\nusing namespace onnxruntime::cuda;\n{DIMS}\nextern "C" {entry}', "latin-1")
    options = ["-std=c++20", "-fno-strict-aliasing", "-shared", "-fPIC", f"-I{HERE.parent / 'kernels/host'}"]
    command = ["g++", *options, "-include", HERE / "launchers_on_host.h", "all.cc", "-o", "all.so"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr[:4000]
    library = ctypes.CDLL(str(folder / "all.so"))
    library.last_fault.restype = ctypes.c_char_p

    def run(*arrays):
        spans = np.array([(0, 0, x.ctypes.data, x.ctypes.data + x.nbytes) for x in arrays], np.uint64)
        library.allow(ctypes.c_void_p(spans.ctypes.data), len(arrays))
        shapes = [np.array(x.shape, np.int64) for x in arrays]
        data = np.array([x.ctypes.data for x in arrays], np.uint64)
        dims = np.array([(shape.ctypes.data, len(shape)) for shape in shapes], np.uint64)
        result = library.run(ctypes.c_void_p(data.ctypes.data), ctypes.c_void_p(dims.ctypes.data), len(arrays))
        assert library.last_fault() is None
        return result

    return run


def floats(shape, offset=0):
    """`offset` elements past an aligned address."""
    size = int(np.prod(shape))
    return np.random.default_rng(size).integers(1, 999, size + offset).astype(np.float32)[offset:].reshape(shape)


def test_mean(tmp_path):
    entry = """int run(float** x, Dims* dims, int count) {
      std::vector<MeanInput<float>> inputs;
      for (int i = 2; i < count; ++i) inputs.push_back({x[i], dims[i]});
      if (dims[1][0] == 0) return MeanScratchBytes<float>(inputs.size(), dims[0][0] * dims[0][1]);
      return MeanImpl<float>(nullptr, inputs, x[0], dims[0], x[1]).ok;
    }"""
    run = build(tmp_path, "Mean", entry)
    for offset in 0, 1:
        for shapes in [*BROADCASTS, [(5000,)], [(33, 1), (65,)] * 9]:
            inputs, y = [floats(shape, offset) for shape in shapes], floats(np.broadcast_shapes(*shapes), offset)
            scratch = run(y.reshape(1, -1), floats(0), *inputs)
            assert bool(scratch) == (len(inputs) > 8)
            assert run(y, np.empty(max(scratch, 1), np.uint8), *inputs)
            np.testing.assert_allclose(y, sum(inputs) / len(inputs), 1e-6)
    assert not run(floats((2,) * 10), floats(1), floats((2, 1) * 5), floats((1, 2) * 5))


def test_hardmax(tmp_path):
    entry = """int run(float** x, Dims* dims, int) {
      const Dims d = dims[0];
      if (dims[1][0] == 0) return HardmaxScratchCount(x[2], x[0], d[0], d[1], d[2]);
      return HardmaxImpl(nullptr, x[2], x[0], d[0], d[1], d[2], reinterpret_cast<int64_t*>(x[1])), 0;
    }"""
    run, cut = build(tmp_path, "Hardmax", entry), 0
    for offset in 0, 1:
        for shape in (1, 1, 1), (300, 2, 1), (5, 1001, 1), (2, 40001, 1), (2, 5, 3), (2, 21, 512), (1, 1100, 24):
            x, y = floats(shape, offset), floats(shape, offset)
            cut += bool(scratch := run(y, floats(0), x))
            run(y, np.empty(max(scratch, 1), np.int64), x)
            np.testing.assert_array_equal(y, np.arange(shape[1])[:, None] == x.argmax(1, keepdims=True))
    assert cut == 4


@pytest.mark.parametrize("fmod", [0, 1])
def test_a_function_of_two_inputs_with_an_attribute(tmp_path, own_folder, fmod):
    use_folder(own_folder)
    call = f"ModImpl<float>(nullptr, x[1], dims[1], x[2], dims[2], x[0], dims[0], {fmod})"
    run = build(tmp_path, "Mod", f"int run(float** x, Dims* dims, int) {{ return {call}.ok; }}")
    for (first, second), offset in product([*BROADCASTS, *(pair[::-1] for pair in BROADCASTS)], (0, 1)):
        a, b = np.asarray(-floats(first)), floats(second, offset)
        y = floats(np.broadcast_shapes(first, second), offset)
        assert run(y, a, b)
        np.testing.assert_array_equal(y, (np.fmod if fmod else np.mod)(a, b))


def test_attributes_reach_their_members(tmp_path):
    entry = "int run(float** x, Dims*, int) { return SeluImpl<float>(nullptr, x[1], x[0], 2, 0.5f, 3.0f), 0; }"
    y = floats(2)
    build(tmp_path, "Selu", entry)(y, np.array([-1, 2], np.float32))
    np.testing.assert_allclose(y, [1.5 * np.expm1(-1), 6], 1e-6)
