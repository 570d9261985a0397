"""Reading the source gives what compiling and running it gives."""

import pytest
from compiled import CHECKOUT, comparable, compiled_registry

from opgap import api

BUILDS = [
    ("cpu", ()),
    ("cpu", ("MLAS_F16VEC_INTRINSICS_SUPPORTED", "DISABLE_ML_OPS")),
    ("cuda", ()),
    ("cuda", ("DISABLE_FLOAT8_TYPES", "DISABLE_CONTRIB_OPS", "BUILD_CUDA_EP_AS_PLUGIN")),
    ("cuda", ("USE_CUDA_MINIMAL",)),
    ("webgpu", ()),
    ("acme", ()),
]


@pytest.mark.parametrize(("provider", "flags"), BUILDS)
def test_the_source_reads_as_it_compiles(provider, flags):
    read = api.registry(CHECKOUT, providers=[provider], flags=dict.fromkeys(flags, "1"))
    assert read.unresolved == ()
    assert comparable(read.kernels) == compiled_registry(CHECKOUT, provider, flags)
