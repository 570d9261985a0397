"""Small helpers for tests that change a copy of the fixture checkout, or make registries by hand."""

import shutil
from pathlib import Path

from opgap.registry.model import ONNX, ONNX_ML, Registration, Registry

PROVIDERS = "onnxruntime/core/providers"
CUDA_TABLE = "cuda/cuda_execution_provider.cc"
ACME_TABLE = "acme/acme_execution_provider.cc"
ACME_KERNELS = "acme/ops/activations.cc"
WEBGPU_TABLE = "webgpu/webgpu_execution_provider.cc"


def edit(checkout, path, old, new):
    """Replace every `old` in a file, whose path starts at the providers' folder."""
    file = checkout / PROVIDERS / path
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def write(checkout, path, text):
    file = checkout / PROVIDERS / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode("latin-1"))


def drop_lines(checkout, path, *words):
    """Remove each line that holds all of `words`."""
    file = checkout / PROVIDERS / path
    lines = file.read_text().splitlines(keepends=True)
    kept = [line for line in lines if not all(word in line for word in words)]
    assert kept != lines
    file.write_text("".join(kept))


def add_kernel(checkout, op, versions, builder, before="", file=None):
    """Define, declare and list a kernel of the vendor's provider. `versions` is "13" or "6, 12"."""
    capped = "VERSIONED_" * ("," in versions)
    definition = (
        f"ONNX_OPERATOR_{capped}KERNEL_EX({op}, kOnnxDomain, {versions}, kAcmeExecutionProvider, {builder}, OpKernel);"
    )
    includes = '#include "core/framework/op_kernel.h"\n#include "core/framework/element_type_lists.h"'
    text = f"{includes}\nnamespace onnxruntime::acme {{\n{definition}\n}}\n"
    write(checkout, file or f"acme/ops/{op}_{versions}.cc", text.replace(definition, f"{before}\n{definition}"))
    list_kernel(checkout, op, versions)


def list_kernel(checkout, op, versions):
    capped = "VERSIONED_" * ("," in versions)
    name = f"ONNX_OPERATOR_{capped}KERNEL_CLASS_NAME(kAcmeExecutionProvider, kOnnxDomain, {versions}, {op})"
    edit(checkout, ACME_TABLE, "namespace acme {\n", f"namespace acme {{\nclass {name};\n")
    edit(checkout, ACME_TABLE, "function_table[] = {\n", f"function_table[] = {{\nBuildKernelCreateInfo<{name}>,\n")


def constrained(types="BuildKernelDefConstraints<float>()", name="T"):
    return f'KernelDefBuilder().TypeConstraint("{name}", {types})'


def tensors(names):
    return frozenset(f"tensor({name})" for name in names.split())


def kernel(provider, op, versions, domain=ONNX, unresolved=(), **types):
    """`kernel("cuda", "Abs", "6-12", T="float double")`; an open range is "13+"."""
    since, _, until = versions.rstrip("+").partition("-")
    end = None if versions.endswith("+") else int(until or since)
    listed = {name: tensors(names) for name, names in types.items()}
    return Registration(provider, domain, op, int(since), end, listed, frozenset(unresolved))


def registry(*kernels, providers=("cpu", "cuda"), opset=25):
    return Registry("by hand", providers, kernels, {ONNX: opset, ONNX_ML: 5})


def with_functions(checkout):
    """Give WebGPU provider options, and kernels in each style in which upstream's functions register them."""
    folder = checkout / PROVIDERS / "webgpu"
    shutil.copytree(Path(__file__).parent / "fixtures/webgpu_functions", folder, dirs_exist_ok=True)
    return checkout


def with_device_code(checkout):
    """Replace the CUDA provider with one whose kernels have instantiations, dispatchers and device functions."""
    shutil.rmtree(checkout / "onnxruntime/contrib_ops/cuda")
    shutil.rmtree(checkout / PROVIDERS / "cuda")
    shutil.copytree(Path(__file__).parent / "fixtures/cuda_types", checkout / PROVIDERS / "cuda")
    (checkout / "docs/OperatorKernels.md").unlink()
    return checkout
