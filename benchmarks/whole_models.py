"""Times whole models as stock, with their gaps closed, and in PyTorch. It writes a table and a chart to a folder.

It needs a GPU, onnxruntime-gpu, torch, torchvision and onnxscript. Usage: python benchmarks/whole_models.py FOLDER
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import torch
from networks import NETWORKS
from torch.utils.benchmark import Timer

from opgap.bench import chart
from opgap.page import Table, markdown
from opgap.run import outputs
from opgap.run.results import Agreement
from opgap.run.server import Job, Server
from opgap.runtime import cuda

RUNNERS = {"opgap": "gaps closed", "ort": "stock", "older": "stock, opset 20", "torch": "PyTorch eager"}
SECONDS = 0.5
CHAIN_LENGTH = 100


def network_and_input(name: str, batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    """The seed gives every process the same weights."""
    torch.manual_seed(0)
    return NETWORKS[name].make().eval(), torch.rand(batch, *NETWORKS[name].sample_shape)


def export(name: str, batch: int, opset: int, folder: Path) -> Path:
    module, x = network_and_input(name, batch)
    file, names = folder / f"{name} {batch} {opset}.onnx", {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(module, (x,), file, opset_version=opset, verbose=False, **names)
    return file


def time_network(server: Server, name: str, batch: int, older: Path, newer: Path) -> dict[str, float]:
    """Returns each runner's milliseconds, once the closed session has given PyTorch's output."""
    module, x = network_and_input(name, batch)
    closed = Job("closed", newer, {"x": x.numpy()}, {}, (), None, SECONDS)
    with torch.no_grad():
        wanted = [{"y": [module(x).numpy()]}] * 2
        check = outputs.check("y", server.outputs(closed)["runs_of_outputs"], wanted, [])
        if check.agreement is not Agreement.SAME:
            sys.exit(f"the closed session differs from PyTorch by {check.difference}")
        timer = Timer("module(x)", globals={"module": module.to(cuda.DEVICE), "x": x.to(cuda.DEVICE)})
        eager = 1e3 * timer.blocked_autorange(min_run_time=SECONDS).median
    stock = replace(closed, session="stock")
    jobs = {"opgap": closed, "ort": stock, "older": replace(stock, model=older)}
    return {runner: server.timing(job)["milliseconds"] for runner, job in jobs.items()} | {"torch": eager}


def time_chain(server: Server, op: str, options: dict[str, str], folder: Path) -> float:
    """The provider has Elu at opset 21, and no Atan. A Neg stands between each two."""
    nodes = " ".join(f"n{i} = Neg(v{i}) v{i + 1} = {op}(n{i})" for i in range(CHAIN_LENGTH))
    graph = f"chain (float[1024] v0) => (float[1024] v{CHAIN_LENGTH}) {{ {nodes} }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}'), folder / "chain.onnx")
    job = Job("closed", folder / "chain.onnx", {"v0": np.ones(1024, np.float32)}, options, (), None, SECONDS)
    return server.timing(job)["milliseconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=NETWORKS, action="append", help="Time only this model. Repeatable.")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    chosen = [(name, batch) for name in arguments.only or NETWORKS for batch in NETWORKS[name].batches]
    times, chains = {}, []
    with tempfile.TemporaryDirectory() as scratch:
        # An export takes longer than its timing, so they are made side by side. CUDA does not survive a fork.
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            files = {one: [pool.submit(export, *one, opset, Path(scratch)) for opset in (20, 22)] for one in chosen}
        server = Server(is_profiling=False)
        for (name, batch), (older, newer) in files.items():
            row = f"{name}, batch {batch}"
            times[row] = time_network(server, name, batch, older.result(), newer.result())
            print(row, times[row], file=sys.stderr)
        for name, options in {"plain": {}, "CUDA graph": {"enable_cuda_graph": "1"}}.items():
            chains.append([name, *(f"{time_chain(server, op, options, Path(scratch)):.3f}" for op in ("Atan", "Elu"))])

    setting = f"{cuda.gpu_name(0)}; {server.name}, PyTorch {torch.__version__}; float32."
    rows = [[name, *(f"{row[runner]:.2f}" for runner in RUNNERS)] for name, row in times.items()]
    page = [
        f"Milliseconds for a run, at opset 22 unless another is named. {setting}",
        Table(["model", *RUNNERS.values()], rows),
        Table([f"a chain of {CHAIN_LENGTH}", "opgap's Atan", "the provider's Elu"], chains),
    ]
    (arguments.folder / "models.md").write_text(markdown(page), "utf-8")
    ratios = {name: {runner: row[runner] / row["torch"] for runner in RUNNERS} for name, row in times.items()}
    lines = [chart.Line(name, row, f"{row['opgap']:.2f}") for name, row in ratios.items()]
    drawn = chart.draw({"Whole models": lines}, RUNNERS, "Time over PyTorch's", "1", setting)
    (arguments.folder / "models.svg").write_text(drawn, "utf-8")


if __name__ == "__main__":
    main()
