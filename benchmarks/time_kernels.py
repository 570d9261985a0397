"""Time opgap's kernels beside the memory floor, PyTorch and ONNX Runtime's CUDA provider, and print Markdown.

Needs a GPU, CuPy, PyTorch and onnxruntime-gpu. Every output is checked before it is timed.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cupy
import numpy as np
import onnx
import onnxruntime
import torch

from opgap.kernels import run

OPSET = 22
REPEATS = 30
FLUSH_BYTES = 2**30
COPY_BYTES = 2**31


@dataclass(frozen=True)
class Workload:
    op: str
    dtype: str
    shapes: Sequence[tuple[int, ...]]
    scale: float | None = None
    """Resize's factor for every axis after the first two."""
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        shapes = " and ".join(str(list(shape)).replace(" ", "") for shape in self.shapes)
        return f"{self.op} {self.dtype} {shapes}" + (f" x{self.scale}" if self.scale else "")

    @property
    def shape_inputs(self) -> list[np.ndarray | None]:
        if self.scale is None:
            return []
        return [None, np.array([1, 1] + [self.scale] * (len(self.shapes[0]) - 2), np.float32)]


def nearest(dtype: str, shape: tuple[int, ...], scale: float) -> Workload:
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return Workload("Resize", dtype, [shape], scale, modes)


WORKLOADS = (
    nearest("float32", (1, 128, 48, 48, 48), 2),
    nearest("float16", (1, 128, 48, 48, 48), 2),
    nearest("float32", (1, 256, 24, 24, 24), 2),
    nearest("float32", (1, 128, 48, 48, 48), 1.5),
    nearest("float32", (1, 128, 96, 96, 96), 0.5),
    nearest("float16", (8, 256, 128, 128), 2),
    nearest("float32", (1, 125, 47, 49, 51), 1.75),
    nearest("float16", (7, 251, 113, 127), 2.25),
    nearest("float32", (1, 1, 255, 255, 255), 2),
    nearest("float32", (1, 3, 1081, 1921), 3),
    nearest("uint8", (32, 3, 720, 1280), 2),
    Workload("Round", "float16", [(8192, 8192)]),
    Workload("Round", "float32", [(8191, 8193)]),
    Workload("Equal", "float32", [(8192, 8192), (8192, 8192)]),
    Workload("Equal", "float32", [(8192, 8192), (8192, 1)]),
    Workload("Equal", "float16", [(8191, 8193), (8191, 1)]),
    Workload("Equal", "int32", [(8191, 8193), (8193,)]),
)


def random_inputs(workload: Workload) -> list[cupy.ndarray]:
    """Multiples of a quarter, so that there are ties to round and pairs that are equal."""
    rng = cupy.random.default_rng(0)
    return [(rng.integers(0, 400, shape, np.int32) / 4).astype(workload.dtype) for shape in workload.shapes]


def expected_and_traffic(workload: Workload, inputs: Sequence[cupy.ndarray]) -> tuple[cupy.ndarray, float]:
    """The right output, and the bytes that any kernel must read and write."""
    read = sum(array.nbytes for array in inputs)
    if workload.scale is None:
        output = {"Round": cupy.rint, "Equal": cupy.equal}[workload.op](*inputs)
        return output, read + output.nbytes
    (output,) = inputs
    for axis, length in list(enumerate(output.shape))[2:]:
        indices = np.floor(np.arange(math.floor(length * workload.scale)) / workload.scale).astype(np.int64)
        output = output.take(cupy.asarray(indices), axis)
        # Skipped rows need not be read, but the elements skipped within a row come with their neighbours.
        if axis < output.ndim - 1:
            read *= len(set(indices)) / length
    return output, read + output.nbytes


Runner = Callable[[], cupy.ndarray | torch.Tensor]


def with_opgap(workload: Workload, inputs: Sequence[cupy.ndarray], _like: cupy.ndarray) -> Runner:
    arguments = [*inputs, *workload.shape_inputs]
    return lambda: run(workload.op, *arguments, opset=OPSET, **workload.attributes)


def with_pytorch(workload: Workload, inputs: Sequence[cupy.ndarray], _like: cupy.ndarray) -> Runner:
    tensors = [torch.from_dlpack(array) for array in inputs]
    if workload.scale is None:
        return lambda: {"Round": torch.round, "Equal": torch.eq}[workload.op](*tensors)
    return lambda: torch.nn.functional.interpolate(*tensors, scale_factor=workload.scale, mode="nearest")


def with_onnxruntime(workload: Workload, inputs: Sequence[cupy.ndarray], like: cupy.ndarray) -> Runner:
    feeds, output = {f"x{number}": array for number, array in enumerate(inputs)}, cupy.empty_like(like)
    options = onnxruntime.SessionOptions()
    # A node that the CUDA provider does not take is then an error, never a silent run on the CPU.
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provider = "CUDAExecutionProvider", {"user_compute_stream": str(cupy.cuda.get_current_stream().ptr)}
    model = one_node_model(workload, feeds, output).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, [provider], enable_fallback=False)
    if session.get_providers()[0] != provider[0]:
        raise SystemExit("onnxruntime has no CUDA provider")
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_input(name, "cuda", 0, array.dtype, array.shape, array.data.ptr)
    binding.bind_output("y", "cuda", 0, output.dtype, output.shape, output.data.ptr)
    no_wait = onnxruntime.RunOptions()
    no_wait.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def call() -> cupy.ndarray:
        session.run_with_iobinding(binding, no_wait)
        return output

    return call


def one_node_model(workload: Workload, feeds: dict[str, cupy.ndarray], output: cupy.ndarray) -> onnx.ModelProto:
    *inputs, result = (
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in {**feeds, "y": output}.items()
    )
    names = ["" if value is None else "scales" for value in workload.shape_inputs]
    constants = [onnx.numpy_helper.from_array(value, "scales") for value in workload.shape_inputs if value is not None]
    node = onnx.helper.make_node(workload.op, [*feeds, *names], ["y"], **workload.attributes)
    graph = onnx.helper.make_graph([node], workload.name, inputs, [result], constants)
    return onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)])


CONTENDERS = {"opgap": with_opgap, "ONNX Runtime": with_onnxruntime, "PyTorch": with_pytorch}


def microseconds(call: Callable[[], object]) -> float:
    """The median GPU time between two events."""
    flush = cupy.empty(FLUSH_BYTES, np.uint8)
    events = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in range(REPEATS)]
    for start, end in events:
        # This evicts L2, and keeps the GPU busy while the host enqueues the call.
        flush.data.memset_async(1, FLUSH_BYTES, cupy.cuda.get_current_stream())
        start.record()
        call()
        end.record()
    cupy.cuda.get_current_stream().synchronize()
    return 1000 * statistics.median(cupy.cuda.get_elapsed_time(*pair) for pair in events)


def copy_bandwidth() -> float:
    """Bytes read and written per microsecond by a large device-to-device copy."""
    source = cupy.random.default_rng(0).random(COPY_BYTES // 4, np.float32)
    target = cupy.empty_like(source)
    return 2 * COPY_BYTES / microseconds(lambda: cupy.copyto(target, source))


def row(workload: Workload, bandwidth: float) -> list[str]:
    inputs = random_inputs(workload)
    expected, traffic = expected_and_traffic(workload, inputs)
    floor = traffic / bandwidth
    cells = [workload.name, f"{floor:.0f}"]
    for name, prepare in CONTENDERS.items():
        call = prepare(workload, inputs, expected)
        if cupy.array_equal(cupy.from_dlpack(call()), expected):
            taken = microseconds(call)
            cells.append(f"{taken:.0f} ({taken / floor:.2f})")
        elif name == "opgap":
            raise SystemExit(f"{workload.name}: wrong output")
        else:
            cells.append("other output")
    return cells


def overheads(workload: Workload, calls: int = 2000) -> str:
    """What a call costs when there is next to nothing to do."""
    inputs = random_inputs(workload)
    call = with_opgap(workload, inputs, inputs[0])
    on_gpu = microseconds(call)
    start = time.perf_counter()
    for _ in range(calls):
        call()
    on_host = (time.perf_counter() - start) / calls * 1e6
    return f"{workload.name}: {on_gpu:.1f} microseconds between the events, {on_host:.0f} on the host"


def main() -> None:
    onnxruntime.preload_dlls()
    with cupy.cuda.Stream() as stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        bandwidth = copy_bandwidth()
        versions = f"ONNX Runtime {onnxruntime.__version__}, PyTorch {torch.__version__}, CuPy {cupy.__version__}"
        print(f"{torch.cuda.get_device_name()}, copying {bandwidth / 1e6:.2f} TB/s; {versions}\n")
        header = ["workload", "floor", *CONTENDERS]
        for cells in (header, ["---"] * len(header), *(row(workload, bandwidth) for workload in WORKLOADS)):
            print(f"| {' | '.join(cells)} |")
        for small in Workload("Round", "float32", [(16,)]), nearest("float32", (1, 1, 4, 4), 2):
            print(f"\n{overheads(small)}")


if __name__ == "__main__":
    main()
