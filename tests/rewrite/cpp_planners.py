"""Compiles the files of new kernels for the host, and gives their plans and Python's in one form."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opgap.kernels.arguments import HostValue
from opgap.kernels.plan import Copy, Fft, Launch, Memset, Slot
from opgap.kernels.structs import Struct

HERE = Path(__file__).parent
_KINDS = {"input": 1, "output": 2, "scratch": 3}


class Node(NamedTuple):
    op: str
    version: int
    element: object
    """This is the type for which the kernel is registered."""
    inputs: list
    attributes: dict
    output_offset: int = 0


def build(folder, patch, nodes, plans):
    """Returns a function that plans nodes in C++, and the numbers by which its plans name the kernels of `plans`."""
    code, numbers = [], {}
    for change in patch.plans:
        own = [(node, plan) for node, plan in zip(nodes, plans, strict=True) if node.op == change.op]
        steps = [step for _, plan in own if plan for step in plan.steps]
        kernels = sorted({step.kernel for step in steps if isinstance(step, Launch)})
        numbers |= {(change.op, kernel): number for number, kernel in enumerate(kernels, 1)}
        files = [patch.files[change.stem + suffix].after for suffix in ("_impl.h", ".h", ".cc", "_impl.cu")]
        text = _for_the_host(
            "".join(files), {name for node, _ in own for name in (node.element.cpp, node.element.cuda)}
        )
        listed = ", ".join(f"(void*)&{kernel}" for kernel in kernels)
        code.append(f"namespace of_{change.op} {{\nRUNTIME_NAMES\n{text}\nint listed = list_kernels({{{listed}}});\n}}")
    (folder / "all.cc").write_text("\n".join(code), "latin-1")
    headers = [f"-I{HERE.parent / 'kernels/host'}", "-include", HERE / "planners_on_host.h"]
    built = subprocess.run(["g++", "-std=c++20", "-w", *headers, "all.cc"], cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr[:6000]

    def plan_in_cpp(given):
        text = "\n".join(" ".join(map(str, _words(node))) for node in given)
        printed = subprocess.run([folder / "a.out"], input=text, capture_output=True, text=True, check=True).stdout
        ends = re.findall(r"(.*?)^(done|refused)\n", printed, re.DOTALL | re.MULTILINE)
        return [[line.split() for line in lines.splitlines()] if end == "done" else None for lines, end in ends]

    return plan_in_cpp, numbers


def _for_the_host(code, types):
    """Only these types are compiled. The body of a kernel is parsed, but not instantiated, which would take minutes."""
    code = re.sub(r"#include .*|#pragma once|(?<=asm) volatile", "", code)
    code = re.sub(r"(?m)^(?:REGISTER|SPECIALIZED)_.*?(\w+)\)$", lambda line: line[0] if line[1] in types else "", code)
    code = re.sub(r"(?ms)^(__global__.*?\{)$(.*?)^\}", r"\1 if constexpr (false) {\2}}", code)
    return re.sub(r"kernel<<<(.*?)>>>\(", r"record(kernel, \1, ", code)


def _words(node):
    yield from (f"{node.op}-{node.version}-{node.element.cpp}", node.version, len(node.attributes))
    for name, value in node.attributes.items():
        yield from (name, np.size(value), *np.ravel(value).tolist())
    yield from (node.output_offset, len(node.inputs))
    for x in node.inputs:
        if x is None:
            yield from (0, 0, 0, 0)
        elif isinstance(x, HostValue):
            yield from (x.dtype.itemsize, 0, len(x.shape), *x.shape, len(x.data), *x.data)
        else:
            yield from (x.dtype.itemsize, x.misalignment, len(x.shape), *x.shape, 0)


def address(slot, node):
    offset = node.inputs[slot.number].misalignment if slot.kind == "input" else 0
    return (_KINDS[slot.kind] << 60 | slot.number << 48) + offset


def comparable(node, plan, printed, numbers):
    """Returns Python's plan and what C++ printed, each as a list of outputs, scratch buffers and steps."""
    ours = [["output", index, *y.shape] for index, y in enumerate(plan.outputs)]
    ours += [["scratch", size] for size in plan.scratch]
    lines = sorted(printed, key=lambda line: {"output": 0, "scratch": 1}.get(line[0], 2))
    theirs = [[kind, *map(int, words[:4] if kind == "launch" else words)] for kind, *words in lines]
    for step in plan.steps:
        if isinstance(step, Memset):
            ours.append(["memset", address(step.target, node), step.byte, step.size])
        elif isinstance(step, Copy):
            ours.append(["copy", address(step.target, node), address(step.source, node), step.size])
        elif isinstance(step, Fft):
            ours.append(["fft", address(step.source.slot, node), address(step.target.slot, node), *_fft_numbers(step)])
        else:
            at, leaves = len(ours), [list(_leaves(name, value, node)) for name, value in step.arguments]
            ours.append(["launch", numbers[node.op, step.kernel], step.blocks, step.threads, step.shared_bytes])
            ours[at].append({name: data for own in leaves for name, _, data in own})
            if at < len(lines) and lines[at][0] == "launch":
                given = zip(leaves, map(bytes.fromhex, lines[at][5:]), strict=False)
                theirs[at].append({name: got[k : k + len(data)] for own, got in given for name, k, data in own})
    return ours, theirs


def _fft_numbers(step):
    """Yields what cuFFT is told: the direction, the length, the batch, and the type and the layout of each side."""
    yield from (1 if step.is_inverse and step.kind != "R2C" else -1, step.length, step.batch)
    for side, own, other in (step.source, *step.kind[::2]), (step.target, *step.kind[::-2]):
        held = step.length // 2 + 1 if other == "R" else step.length
        yield from (2 * step.is_double + 1 + (own == "C"), held, side.stride, side.distance)


def _leaves(name, value, node, offset=0):
    """Yields the name, the offset and the bytes of each number in an argument, so that padding is not compared."""
    if isinstance(value, Struct):
        for member, start, inner in value.members:
            yield from _leaves(f"{name}.{member}", inner, node, offset + start)
    elif isinstance(value, np.generic | bytes):
        yield name, offset, bytes(value) if isinstance(value, bytes) else value.tobytes()
    elif value != Slot("seed"):
        number = value if isinstance(value, int) else 0 if value in (None, Slot("runs")) else address(value, node)
        yield name, offset, (number % 2**64).to_bytes(8, "little")
