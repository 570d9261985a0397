"""A patch holds only the definitions that its planner reaches."""

import pytest

from opgap.rewrite.pruning import pruned

DEFINITIONS = {
    "kB": "constexpr int kA = 1, kB = 2;",
    "Alias": "template <typename T>\nusing Alias = typename T::Type;",
    "Box": "// This has a comment.\ntemplate <typename T, int N = 1>\nstruct Box {\n  T Member() { return {}; }\n};",
    "kWide": "template <>\nconstexpr bool kWide<double> = true;",
    "kTwo": "enum Kind {\n  kOne,\n  kTwo,\n};",
    "SomeKernel": "template <typename T>\n__global__ void __launch_bounds__(4 * 8)\n    SomeKernel(T* y) {\n}",
    "BLOCKS": "#if __CUDA_ARCH__ >= 800\n#define BLOCKS 12\n#else\n#define BLOCKS 8\n#endif",
    "Add": '__device__ float Add(float a) {\n  asm("{ add; }");  // }\n  return a;\n}',
    "shared_memory": "extern __shared__ uint4 shared_memory[];",
}
SOURCE = "\n\n".join(DEFINITIONS.values())


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_definition_is_kept_whole_and_alone(name):
    assert pruned(SOURCE, f"{name}  // A comment names Box in vain.") == DEFINITIONS[name]


def test_what_a_definition_uses_is_kept_in_order():
    user = "int Use() { return kA + BLOCKS; }"
    assert pruned(f"{SOURCE}\n{user}", "Use") == f"{DEFINITIONS['kB']}\n\n{DEFINITIONS['BLOCKS']}\n\n{user}"
