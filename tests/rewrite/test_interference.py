"""`register` and `lint --fix` while the user edits, another run writes, or a signal arrives."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from test_handover import BRANCH, SOURCE, git, own_git, patch_for, repo, state  # noqa: F401 (two are fixtures)
from trees import CUDA_TABLE, PROVIDERS, drop_lines

from opgap import api
from opgap.edits import unified_diff
from opgap.errors import OpgapError
from opgap.journal import EditedFile
from opgap.registry.checkout.reader import Checkout
from opgap.rewrite.handover import hand_over, repository

# ruff: noqa: F811 (a fixture that is imported is also an argument)
pytestmark = pytest.mark.skipif(os.name != "posix" or not shutil.which("git"), reason="it needs POSIX and git")

SIGNALLED = """
import os, sys
from opgap import cli
number, step = int(sys.argv.pop(1)), sys.argv.pop(1).split()

def hook(event, arguments):
    words = arguments[1] if event == "subprocess.Popen" else []
    if event in ("os.rename", "os.remove"):
        words = [event, *(os.path.basename(str(path)) for path in arguments[:2])]
    if step and set(step) <= set(words):
        step.clear()
        os.kill(os.getpid(), number)

sys.addaudithook(hook)
cli.main()
"""
MID_WRITE = "os.rename unary_elementwise_ops.cc"
ROUND = ("Round", "--no-tests")


def signalled(name, step, *arguments):
    """Runs the command, which gets the signal before the first git command or change on disk that has these words."""
    number = signal.Signals[name]
    command = [sys.executable, "-c", SIGNALLED, str(int(number)), step, *arguments]
    assert subprocess.run(command, capture_output=True).returncode == -number


def strays(folder):
    return [*folder.glob(".opgap*"), *folder.glob(".git/opgap*"), *folder.glob(".git/**/*.lock")]


@pytest.fixture
def save_meanwhile(monkeypatch):
    """Has a file edited while opgap reads its patch back."""

    def arrange(file):
        patched = Checkout.patched

        def edit_first(self, overlay):
            with file.open("a") as stream:
                stream.write("// mine\n")
            return patched(self, overlay)

        monkeypatch.setattr(Checkout, "patched", edit_first)

    return arrange


def test_register_keeps_an_edit_saved_while_it_runs(checkout, opgap, save_meanwhile):
    save_meanwhile(checkout / SOURCE)
    status, _, err = opgap("register", checkout, *ROUND, "--write")
    assert "// mine" in (checkout / SOURCE).read_text()
    assert status == 2 and "changed while" in err


def test_fix_keeps_an_edit_saved_while_it_runs(checkout, opgap, save_meanwhile):
    table = checkout / PROVIDERS / CUDA_TABLE
    drop_lines(checkout, CUDA_TABLE, "BuildKernelCreateInfo<", "Round")
    (checkout / SOURCE).write_text("".join(x for x in (checkout / SOURCE).open() if "Round" not in x))
    save_meanwhile(table)
    status, _, err = opgap("lint", checkout, "--fix")
    assert "// mine" in table.read_text()
    assert status == 2 and "changed while" in err


def test_a_commit_made_meanwhile_is_not_left_behind(repo):
    patch = patch_for(repo)
    opened, proposals = repository.open_repository(patch), hand_over(patch)
    git(repo, "commit", "--allow-empty", "-m", "Mine")
    before = state(repo)
    with pytest.raises(OpgapError, match="moved while"):
        repository.commit(opened, proposals, switch=True)
    assert state(repo) == before


def test_the_second_of_two_equal_runs_leaves_the_first_one_s_branch(repo, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "2026-01-01T00:00:00Z")
    patch = patch_for(repo)
    opened, proposals = repository.open_repository(patch), hand_over(patch)
    repository.commit(opened, proposals, switch=False)
    with pytest.raises(OpgapError):
        repository.commit(opened, proposals, switch=False)
    assert BRANCH in git(repo, "branch")


@pytest.mark.parametrize(("name", "step"), [("SIGTERM", MID_WRITE), ("SIGHUP", "symbolic-ref -m")])
def test_a_terminated_commit_is_undone(repo, name, step):
    before = state(repo)
    signalled(name, step, "register", repo, *ROUND, "--commit")
    assert (state(repo), strays(repo)) == (before, [])


@pytest.mark.parametrize(
    "step", ["write-tree", "update-ref", MID_WRITE, "reset", "symbolic-ref -m", "os.remove record.json"]
)
def test_the_run_after_a_killed_commit_makes_it(repo, opgap, step):
    (repo / "staged.txt").touch()
    git(repo, "add", "staged.txt")
    signalled("SIGKILL", step, "register", repo, *ROUND, "--commit")
    assert opgap("register", repo, *ROUND, "--commit").status == 0
    assert git(repo, "status", "--short", "--branch") == f"## {BRANCH}\nA  staged.txt"
    assert (git(repo, "rev-list", "--count", "--all"), strays(repo)) == ("2", [])


def test_a_killed_commit_is_undone_in_a_subfolder_and_without_the_checkout_s_hooks(repo, tmp_path):
    (repo / "inner").mkdir()
    git(repo, "mv", *git(repo, "ls-tree", "--name-only", "HEAD").split(), "inner")
    git(repo, "commit", "-m", "Move")
    before = state(repo)
    signalled("SIGKILL", "symbolic-ref -m", "register", repo / "inner", *ROUND, "--commit")
    hook = repo / ".git/hooks/reference-transaction"
    hook.write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'\n")
    hook.chmod(0o755)
    assert api.register(repo / "inner", ["Round"], tests=False).files
    assert (state(repo), (tmp_path / "ran").exists()) == (before, False)


def test_a_half_patched_checkout_is_not_reported_on(checkout, opgap):
    signalled("SIGKILL", MID_WRITE, "register", checkout, *ROUND, "--write")
    for command in ("audit", "lint", "registry"):
        status, out, err = opgap(command, checkout)
        assert (status, out, "half patched" in err) == (2, "", True)
    assert opgap("register", checkout, *ROUND, "--write").status == 0
    for path, change in patch_for(checkout).files.items():
        assert (checkout / path).read_bytes().decode("latin-1") == change.after
    assert strays(checkout) == []


@pytest.mark.parametrize("name", ["a\nb", 'a"b', "a\tb", "a\\b", "a\x1b1", "a b", "é\r b", "a\x7f"])
def test_git_applies_a_diff_whatever_the_file_s_name(tmp_path, name):
    (tmp_path / name).write_text("old\n")
    diff = unified_diff({name: EditedFile("old\n", "new\n"), f"{name}.h": EditedFile(None, "new\n")})
    subprocess.run(["git", "apply"], cwd=tmp_path, input=diff, check=True)
    assert (tmp_path / name).read_text() == (tmp_path / f"{name}.h").read_text() == "new\n"
