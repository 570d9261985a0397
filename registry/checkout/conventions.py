"""How ONNX Runtime lays out and spells its registrations. Any provider that follows this is read."""

import re
from dataclasses import dataclass
from functools import cache

from opgap.cpp.conditions import Guard
from opgap.registry import dtypes
from opgap.registry.model import NHWC, ONNX, ONNX_ML

PROVIDERS_FOLDER = "onnxruntime/core/providers"
CONTRIB_FOLDER = "onnxruntime/contrib_ops"
TRAINING_FOLDER = "orttraining/orttraining/training_ops"
PLUGIN_FOLDER = "/cuda/plugin/"
"""A class that is defined here takes the place of its namesake, whose file the plugin build leaves out."""
INCLUDE_DIRS = ("onnxruntime", "include/onnxruntime", "orttraining")
CONSTANTS_FILE = "include/onnxruntime/core/graph/constants.h"
DATA_TYPES_FILE = "onnxruntime/core/framework/data_types.cc"
NHWC_SCHEMAS_FILE = "onnxruntime/core/graph/contrib_ops/internal_nhwc_onnx_schemas.cc"
KERNEL_TABLE_FILE = "docs/OperatorKernels.md"
DEPENDENCIES_FILE = "cmake/deps.txt"
VERSION_FILE = "VERSION_NUMBER"
DOCUMENTED_PROVIDERS = ("dml",)
"""These have a table of another kind, so they are read from OperatorKernels.md."""

DEFAULT_FLAGS = {
    "ENABLE_CUDA_NHWC_OPS": "1",
    "USE_CUDA": "1",
    "USE_FP8_KV_CACHE": "1",
    "CUDA_VERSION": "12080",
    "CUDNN_MAJOR": "9",
}
"""A release build for x64, like the one that OperatorKernels.md is generated from."""

_FOLDER_CONDITIONS = {
    "/contrib_ops/": "!defined(DISABLE_CONTRIB_OPS)",
    "/training_ops/": "defined(ENABLE_TRAINING_OPS)",
    "/cpu/ml/": "!defined(DISABLE_ML_OPS)",
    "/aten_ops/": "defined(ENABLE_ATEN)",
    "/cuda/collective/": "defined(ORT_USE_NCCL)",
    PLUGIN_FOLDER: "defined(BUILD_CUDA_EP_AS_PLUGIN)",
}
"""Folders that CMake compiles in some builds only."""

DOMAINS = {
    "kOnnxDomain": ONNX,
    "kMLDomain": ONNX_ML,
    "kMSDomain": "com.microsoft",
    "kMSNchwcDomain": "com.microsoft.nchwc",
    "kMSInternalNHWCDomain": NHWC,
}
"""The usual domain constants. Any other is looked up in the checkout."""

_ELEMENT_TYPES = {one.cpp.removeprefix("std::"): one.name for one in dtypes.ALL if one.cpp}
_ELEMENT_TYPES |= {"int": "int32", "float_t": "float", "double_t": "double"}
_NARROW_TYPE = re.compile(r"(U?Int\d|Float\dE\dM\d[A-Z]*)(?:x\d)?")


def element_type(name: str) -> str | None:
    """ONNX's name for a C++ element type. Narrow types are read by their pattern, so a new one is read too."""
    narrow = _NARROW_TYPE.fullmatch(name)
    return narrow[1].lower() if narrow else _ELEMENT_TYPES.get(name)


def folder_guard(path: str) -> Guard:
    return tuple(condition for folder, condition in _FOLDER_CONDITIONS.items() if folder in path)


@dataclass(frozen=True)
class Form:
    """A macro of op_kernel.h that defines a kernel or names its class, and the meaning of its arguments."""

    name: str
    arguments: tuple[str, ...]
    """Each argument is op, domain, since, until, tag, provider or builder. The kernel's class follows the builder."""
    implied: tuple[tuple[str, str], ...] = ()

    @property
    def defines(self) -> bool:
        return "builder" in self.arguments

    @property
    def versioned_name(self) -> str:
        return self.name if "until" in self.arguments else self.name.replace("OPERATOR_", "OPERATOR_VERSIONED_")


_FORM = re.compile(
    r"ONNX_(?P<cpu>CPU_)?OPERATOR_(?P<capped>VERSIONED_)?(?P<tags>(?:TWO_|THREE_|FOUR_)?TYPED_)?(?P<domain>ML_|MS_)?"
    r"KERNEL(?(cpu)|_(?:EX|(?P<class_name>CLASS_NAME)))"
)
_TAG_COUNTS = {None: 0, "TYPED_": 1, "TWO_TYPED_": 2, "THREE_TYPED_": 3, "FOUR_TYPED_": 4}
_CPU_DOMAINS = {None: "kOnnxDomain", "ML_": "kMLDomain", "MS_": "kMSDomain"}


@cache
def form(name: str) -> Form | None:
    match = _FORM.fullmatch(name)
    if not match:
        return None
    versions = ("since", "until") if match["capped"] else ("since",)
    middle = (*versions, *["tag"] * _TAG_COUNTS[match["tags"]])
    if match["class_name"]:
        return Form(name, ("provider", "domain", *middle, "op"))
    if match["cpu"]:
        implied = ("provider", "kCpuExecutionProvider"), ("domain", _CPU_DOMAINS[match["domain"]])
        return Form(name, ("op", *middle, "builder"), implied)
    return Form(name, ("op", "domain", *middle, "provider", "builder"))


TYPE_CONTROL = re.compile(
    r"ORT_(?P<specify>SPECIFY_)?OP_KERNEL_ARG_(?P<kind>DEFAULT|SUPPORTED|ENABLED|REQUIRED)_TYPE(?P<list>_LIST|S)"
    r"(?P<all_opsets>_ALL_OPSETS)?"
)
"""The macros of op_kernel_type_control.h. A full build enables exactly the default types."""

ENTRY_TEMPLATE = "BuildKernelCreateInfo"

_STATUS_CHECK = re.compile(
    r"[A-Z_]+_(?:IF_ERROR|OK)|ORT_(?:ENFORCE|IGNORE_RETURN_VALUE|RETURN_IF_NOT|UNUSED_PARAMETER)"
)


@cache
def checks_status(name: str) -> bool:
    """Whether a macro runs its first argument and goes on if that succeeds, as ORT_RETURN_IF_ERROR does."""
    return bool(_STATUS_CHECK.fullmatch(name))


def is_kept_in_function(name: str) -> bool:
    """A check of a status is easier to see through than its expansion."""
    return is_kept(name) or checks_status(name)


KEPT_HINT = "KERNEL"


@cache
def is_kept(name: str) -> bool:
    """Whether a macro is understood by its name, so that it need not be expanded."""
    return KEPT_HINT in name and bool(_FORM.fullmatch(name) or TYPE_CONTROL.fullmatch(name))
