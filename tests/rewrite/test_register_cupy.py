"""The CuPy provider's own table, extended by the same plan."""

import runpy
from importlib.resources import files

import pytest
from own_functions import own_folder

from opgap import api
from opgap.rewrite import cupy_table
from opgap.tree import Tree

__all__ = ["own_folder"]

SHIPPED = (files("opgap.kernels") / "registrations.py").read_text()


def source_tree(root, text):
    (root / "kernels").mkdir()
    (root / "kernels/registrations.py").write_text(text)
    return root / "kernels/registrations.py"


def with_table(*entries):
    return f"{SHIPPED}\n_TABLE = (\n" + "".join(f"    {entry},\n" for entry in entries) + ")\n"


def test_parsing_the_table_gives_what_running_it_gives(tmp_path):
    source_tree(tmp_path, SHIPPED)
    assert cupy_table.read(Tree(tmp_path)).kernels == runpy.run_path(tmp_path / "kernels/registrations.py")["_TABLE"]


def test_versioned_and_unversioned_entries_are_written(tmp_path):
    file = source_tree(tmp_path, with_table('_unversioned("Squeeze", 23, T=FLOATS)'))
    api.register(tmp_path, provider="cupy", opset=25).write()
    entries = '_versioned("Squeeze", 23, 23, T=FLOATS)', '_versioned("Squeeze", 24, 24, T=FLOATS)'
    assert file.read_text() == with_table(*entries, '_unversioned("Squeeze", 25, T=FLOATS)')


def test_constraints_are_renamed_and_forbidden_types_dropped(tmp_path):
    file = source_tree(tmp_path, with_table('_unversioned("QuantizeLinear", 21, T1=FLOATS, T2=_tensors("int8"))'))
    api.register(tmp_path, provider="cupy", opset=23, accept_review=True).write()
    floats = {"tensor(float)", "tensor(float16)"}
    assert runpy.run_path(file)["_TABLE"][-1].types == {"T1": floats, "T2": floats, "T3": {"tensor(int8)"}}


@pytest.mark.parametrize("text", ["_TABLE = (", with_table("make()"), with_table('_unversioned("Round", 11, T=f())')])
def test_a_table_that_cannot_be_read_is_an_error(tmp_path, text):
    source_tree(tmp_path, text)
    with pytest.raises(api.OpgapError, match=r"registrations\.py"):
        api.register(tmp_path, provider="cupy")


def test_generated_ranges_say_what_to_edit(tmp_path, opgap, own_folder):
    source_tree(tmp_path, SHIPPED)
    current = opgap("register", tmp_path, "Atan", "Mean", "-p", "cupy", "--opset", "22")
    assert (current.status, current.out) == (0, "")
    assert "kernels/cuda/functions/Atan.cuh" in current.err and "`versions`" in current.err
    behind = opgap("register", tmp_path, "Mod", "-p", "cupy", "--opset", "22", "--kernels", own_folder)
    assert behind.status == 1
    assert "Once the kernel handles version 13" in behind.err and "Mod.cuh" in behind.err
