"""Device functions of a maintainer's own, in the forms that no shipped one has."""

import pytest

from opgap.kernels import catalog, use_folder

OWN = {
    "BitwiseXor": """// BitwiseXor, up to schema version 18. Not a Latin letter: \N{CIRCLED PLUS}
struct BitwiseXorFunction {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a ^ b;
  }
};
""",
    "Mod": """// Mod, up to schema version 10.
struct ModFunction {
  int fmod;

  template <typename T>
  __device__ T operator()(T a, T b) const {
    const double quotient = static_cast<double>(a) / b;
    return a - b * (fmod ? trunc(quotient) : floor(quotient));
  }
};
""",
}


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """It is not in use yet, and is out of use afterwards."""
    (folder := tmp_path / "own").mkdir()
    for op, text in OWN.items():
        (folder / f"{op}.cuh").write_text(text, encoding="utf-8")
    monkeypatch.setenv(catalog.FOLDER_VARIABLE, "")
    yield folder
    use_folder(None)
