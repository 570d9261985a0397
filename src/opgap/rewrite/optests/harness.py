"""Reads what a checkout's test support offers. Its age decides how a test can insist on one provider."""

import re

from opgap.cpp.source import blank_comments
from opgap.errors import OpgapError
from opgap.optester import Harness
from opgap.registry.checkout.reader import Checkout
from opgap.registry.model import ONNX

TESTS_FOLDER = "onnxruntime/test/providers/cpu"
"""Every build compiles these, and runs them on all its providers."""
_TESTER_FILE = "onnxruntime/test/providers/provider_test_utils.h"
_FACTORIES_FILE = "onnxruntime/test/util/include/default_providers.h"
_OPTIONS_FILE = "include/onnxruntime/core/session/onnxruntime_session_options_config_keys.h"
_REGISTRY_FILE = "include/onnxruntime/core/framework/kernel_registry.h"
_USUAL_FACTORIES = ("Cpu", "Cuda", "WebGpu", "Cann")
"""These are assumed in a partial checkout that lacks the file which declares them."""
_FIRST_OPSET_WITH_PARSER = 15


def read_harness(checkout: Checkout, provider: str) -> Harness:
    """Raises OpgapError if OpTester cannot run this provider here."""
    tester, factories, options, registry = (
        blank_comments(checkout.tree.read(path) or "")
        for path in (_TESTER_FILE, _FACTORIES_FILE, _OPTIONS_FILE, _REGISTRY_FILE)
    )
    if not (checkout.tree.has(_TESTER_FILE) and checkout.tree.walk(TESTS_FOLDER)):
        raise OpgapError(f"the checkout has no OpTester tests in {TESTS_FOLDER}")
    names = re.findall(r"\bDefault(\w+)ExecutionProvider\s*\(", factories, re.ASCII) or _USUAL_FACTORIES
    name = next((name for name in names if name.lower() == provider.replace("_", "")), None)
    if name is None:
        raise OpgapError(f"OpTester cannot run {provider}, which has no Default...ExecutionProvider()")
    return Harness(
        provider=name,
        forbids_fallback="kOrtSessionOptionsDisableCPUEPFallback" in options,
        lists_kernels=not re.search(r"#\s*if.*PYBIND.*\n[^#;]*GetKernelCreateMap", registry),
        has_edges="AddMissingOptionalInput" not in tester,
        parses_graphs=checkout.ceiling[0][ONNX] >= _FIRST_OPSET_WITH_PARSER,
        takes_options=f"{name}ExecutionProviderWithOptions(const ConfigOptions" in factories or not factories,
    )
