"""The folders of saved failures: their names, and the user's files among them."""

from pathlib import Path

import pytest

from opgap.conformance import conform

pytest.importorskip("onnxruntime", reason="needs the onnxruntime wheel")

NAME = "test_cos_example"


@pytest.fixture(autouse=True)
def faulty(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("faulty")))


def saved(root):
    return Path(conform(["Cos"], target="ort-cuda", names=[NAME], save=root).cases[0].saved)


def replayed(folder):
    return [case.name for case in conform(target="ort-cuda", replay=folder).cases]


def test_a_folder_is_not_named_as_an_onnx_test_is_and_replays_under_the_case_s_name(tmp_path):
    folder = saved(tmp_path)
    assert folder.name != NAME
    assert replayed(folder) == replayed(folder.rename(tmp_path / NAME)) == [NAME]


def test_a_folder_is_used_again_until_the_user_changes_it(tmp_path):
    first = saved(tmp_path)
    assert saved(tmp_path) == first
    (first / "README.txt").write_text("my notes")
    second = saved(tmp_path)
    (second / "test_data_set_0" / "input_9.pb").write_text("my input")
    third = saved(tmp_path)
    assert (first / "README.txt").read_text() == "my notes"
    assert (second / "test_data_set_0" / "input_9.pb").read_text() == "my input"
    assert len({first, second, third}) == 3 and replayed(third) == [NAME]
