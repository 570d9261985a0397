"""Range edits, and writing all files or none."""

from pathlib import Path

import pytest

from opgap.edits import Edit, apply, unified_diff, write_all
from opgap.errors import OpgapError
from opgap.journal import EditedFile

CHANGES = {"a": EditedFile("1", "one"), "new": EditedFile(None, "text"), "b": EditedFile("2", "two")}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "a").write_text("1")
    (tmp_path / "b").write_text("2")
    return tmp_path


def contents(root):
    return {path.name: path.read_text() for path in root.iterdir()}


def test_equal_edits_count_once_and_insertions_keep_their_order():
    edits = [Edit("f", 1, 1, "y"), Edit("f", 1, 1, "x"), Edit("f", 1, 1, "y"), Edit("f", 0, 1, "A")]
    assert apply("ab", edits) == "Ayxb"


def test_overlapping_edits_are_an_error():
    with pytest.raises(OpgapError, match="overlap"):
        apply("abc", [Edit("f", 0, 2, ""), Edit("f", 1, 3, "")])


def test_a_diff_marks_a_missing_last_line_end():
    assert unified_diff({"f": EditedFile("a", "b\n")}).endswith(b"-a\n\\ No newline at end of file\n+b\n")


def test_all_files_are_written_with_their_modes(root):
    (root / "a").chmod(0o755)
    mode = (root / "a").stat().st_mode
    write_all(root, CHANGES)
    assert contents(root) == {"a": "one", "b": "two", "new": "text"}
    assert (root / "a").stat().st_mode == mode


@pytest.mark.parametrize(
    ("step", "failure"), [("write_bytes", OSError("no space left")), ("replace", KeyboardInterrupt())]
)
@pytest.mark.parametrize("failing_call", [1, 2, 3])
def test_a_full_disk_or_an_interrupt_leaves_every_file_as_it_was(root, monkeypatch, step, failure, failing_call):
    calls = []
    real = getattr(Path, step)

    def sometimes(self, argument):
        calls.append(self)
        if len(calls) == failing_call:
            raise failure
        return real(self, argument)

    monkeypatch.setattr(Path, step, sometimes)
    with pytest.raises(type(failure)):
        write_all(root, CHANGES)
    assert contents(root) == {"a": "1", "b": "2"}


def test_a_file_that_changed_meanwhile_stops_the_write(root):
    (root / "b").write_text("edited")
    with pytest.raises(OpgapError, match="changed while"):
        write_all(root, CHANGES)
    assert contents(root) == {"a": "1", "b": "edited"}
