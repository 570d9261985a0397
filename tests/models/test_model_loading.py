"""Whether a model loads, and what each provider lacks if it does not."""

import pytest
from model_text import parse, save, unary

from opgap import api

PRODUCT = "({0}[2, 2] x) => ({0}[2, 2] y) {{ y = MatMul(x, x) }}"


@pytest.mark.parametrize(("element", "placement"), [("float", "cpu"), ("float16", "cpu"), ("bfloat16", "none")])
def test_the_cpu_alone_says_whether_a_model_loads(opgap, tmp_path, element, placement):
    file = save(parse(PRODUCT.format(element)), tmp_path / "m.onnx")
    (found,) = api.model(file, provider="cpu").models
    assert ({node.placement for node in found.nodes}, found.copies) == ({placement}, 0)
    done = opgap("model", file, "-p", "cpu", "--fail-on", "fallback")
    if placement == "none":
        assert (done.status, "cpu has no kernel for MatMul-13 on T = bfloat16" in done.out) == (1, True)
    else:
        assert (done.status, "It loads." in done.out, found.causes) == (0, True, ())


def test_a_model_that_will_not_load_is_told_what_each_provider_lacks(tmp_path):
    (found,) = api.model(save(unary("Acos", "bfloat16", 22), tmp_path / "m.onnx")).models
    assert found.causes[0].cause.text == "cuda has no kernel for Acos; cpu has no kernel for Acos-22 on T = bfloat16"
