"""A write that is killed, repaired around the user's edits; and journals that opgap did not write."""

import json
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgap import locks
from opgap.edits import write_all
from opgap.errors import OpgapError
from opgap.journal import FOLDER, EditedFile, require_whole
from opgap.merging import merge
from opgap.rewrite.handover.recovery import recover

posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals and links")

OLD, NEW = "1\n2\n3\n4\n", "1\ntwo\n3\n4\n"
BEFORE, AFTER = {"a": OLD, "b": OLD}, {"a": NEW, "new": NEW, "b": NEW}
WRITER = f"""
import os, pathlib, sys
from opgap.edits import write_all
from opgap.journal import EditedFile
root, number, step, events = pathlib.Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], []

def hook(event, arguments):
    if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"):
        events.append(event)
        if step == str(len(events)) or (event == "os.rename" and str(arguments[1]) == str(root / step)):
            os.kill(os.getpid(), number)

sys.addaudithook(hook)
write_all(root, {{name: EditedFile({BEFORE}.get(name), text) for name, text in {AFTER}.items()}})
"""


def contents(root):
    return {path.name: path.is_file() and path.read_text() for path in root.iterdir()}


def signalled_write(root, number, step):
    """The signal comes before the write's `step`-th use of the disk, or before the file of that name is replaced."""
    root.mkdir(exist_ok=True)
    for name, text in BEFORE.items():
        (root / name).write_text(text)
    return subprocess.run([sys.executable, "-c", WRITER, root, str(int(number)), str(step)]).returncode


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_at_any_step_leaves_all_or_nothing(tmp_path, name):
    step = 1
    while status := signalled_write(root := tmp_path / str(step), signal.Signals[name], step):
        assert status == -signal.Signals[name]
        if name == "SIGKILL":
            if {name: text for name, text in contents(root).items() if text} not in (BEFORE, AFTER):
                with pytest.raises(OpgapError, match="half patched"):
                    require_whole(root)
            recover(root)
        assert contents(root) in (BEFORE, AFTER), step
        step += 1
    assert step > 10 and contents(root) == AFTER


@posix
@pytest.mark.parametrize(
    ("edits", "repaired"),
    [
        ({"a": f"{NEW}mine\n", "b": f"mine\n{OLD}"}, {"a": f"{OLD}mine\n", "b": f"mine\n{OLD}"}),
        ({"a": f"{OLD}mine\n"}, {"a": f"{OLD}mine\n", "b": OLD}),
        ({"a": "1\nmine\n3\n4\n", "b": f"{OLD}mine\n"}, {"a": "1\nmine\n3\n4\n", "new": NEW, "b": f"{NEW}mine\n"}),
        ({"new": "mine\n", "a": OLD}, {**AFTER, "new": "mine\n"}),
    ],
    ids=["undone around edits", "undone by hand", "finished", "finished for the new file"],
)
def test_edits_made_after_the_kill_stay(tmp_path, edits, repaired):
    signalled_write(tmp_path, signal.SIGKILL, "b")
    for name, text in edits.items():
        (tmp_path / name).write_text(text)
    recover(tmp_path)
    assert contents(tmp_path) == repaired


@posix
def test_edits_in_the_way_of_both_repairs_are_left_to_the_user(tmp_path):
    signalled_write(tmp_path, signal.SIGKILL, "b")
    for name in BEFORE:
        (tmp_path / name).write_text("mine\n")
    before = contents(tmp_path)
    with pytest.raises(OpgapError, match="a, new, b"):
        recover(tmp_path)
    assert contents(tmp_path) == before


def test_a_second_writer_is_refused_once_it_has_waited(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_WAIT_SECONDS", 0)
    with locks.locked(tmp_path), pytest.raises(OpgapError, match="another opgap"):
        write_all(tmp_path, {"new": EditedFile(None, "text")})
    assert contents(tmp_path) == {}


@posix
@pytest.mark.parametrize("path", ["../file", "out/file", "link", ".git/file", "git/file", ".venv/file", "\0"])
def test_a_journal_cannot_write_outside_the_sources(tmp_path, path):
    root = tmp_path / "checkout"
    files = [tmp_path / "file", *(root / name for name in (".git/file", "git/file", "git/HEAD", ".venv/file"))]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    (root / "out").symlink_to(tmp_path)
    (root / "link").symlink_to(".git/file")
    (root / FOLDER).mkdir()
    (root / FOLDER / "record.json").write_text(json.dumps({path: ["theirs", "mine"]}))
    with pytest.raises(OpgapError, match="not a journal that opgap wrote"):
        recover(root)
    assert {file.read_text() for file in files} == {"mine"}


@posix
def test_links_in_a_journal_are_not_followed(tmp_path):
    root, outside = tmp_path / "checkout", tmp_path / "outside"
    root.mkdir()
    outside.mkdir()
    (root / FOLDER).symlink_to(outside)
    with pytest.raises(OpgapError, match="not a journal that opgap wrote"):
        recover(root)
    (root / FOLDER).unlink()
    (root / FOLDER).mkdir()
    (root / "a").write_text(NEW)
    (root / FOLDER / "record.json").write_text(json.dumps({"a": [OLD, NEW]}))
    for name in ("staged", "0.new"):
        (root / FOLDER / name).symlink_to(outside / name)
    recover(root)
    assert (contents(root), contents(outside)) == ({"a": OLD}, {})


@pytest.mark.parametrize(
    "text", ["", "[]", '{"a": 1}', '{"a": [1, 2]}', '{"a": [null, null]}', '{"a": ["\\u20ac", ""]}']
)
def test_a_broken_journal_is_one_error(tmp_path, text):
    (tmp_path / FOLDER).mkdir()
    (tmp_path / FOLDER / "record.json").write_text(text)
    with pytest.raises(OpgapError, match="not a journal that opgap wrote"):
        recover(tmp_path)


@given(st.lists(st.tuples(st.sampled_from(["ours", "theirs", "both"]), st.integers(0, 3), st.booleans())))
def test_a_merge_has_the_changes_of_both_sides(places):
    def text(*sides):
        parts = []
        for number, (side, added, is_kept) in enumerate(places):
            changed = f"old {number}\n" * is_kept + f"new {number}\n" * added
            parts += [changed if side in sides else f"old {number}\n", f"between {number}\n"]
        return "".join(parts)

    assert merge(text(), text("ours", "both"), text("theirs", "both")) == text("ours", "theirs", "both")
