"""Commits, pushes and pull requests, against a local bare repository and a stand-in gh."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest
from compiled import CHECKOUT

from opgap import api
from opgap.errors import OpgapError
from opgap.journal import EditedFile
from opgap.rewrite.handover import hand_over, programs

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")

SOURCE = "onnxruntime/core/providers/cuda/math/unary_elementwise_ops.cc"
BRANCH = "opgap/cuda-round-22"
GH = """
import json, os, pathlib, sys
if sys.argv[1:3] == ["repo", "view"]:
    is_about_fork = sys.argv[3].startswith("github.example/")
    print(json.dumps("/acme/" in sys.argv[3]) if is_about_fork else "https://github.example/up/onnxruntime trunk")
    sys.exit()
options = dict(argument[2:].partition("=")[::2] for argument in sys.argv[3:])
if sys.argv[1] == "api":
    options = dict(argument.split("=", 2)[1:] for argument in sys.argv[3:] if "field=" in argument)
    options["body-file"] = options.pop("body").removeprefix("@")
elif options["head"].startswith("acme:"):
    sys.exit("an organization is not supported in --head")
log = pathlib.Path(os.environ["GH_LOG"])
number = len(log.read_text().splitlines()) + 1
if str(number) == os.environ.get("GH_FAIL_AT"):
    sys.exit("HTTP 401: Bad credentials")
body = pathlib.Path(options.pop("body-file")).read_text("utf-8")
with log.open("a") as file:
    print(json.dumps({"command": sys.argv[1:3], "body": body, **options}), file=file)
print(f"https://github.example/pull/{number}")
"""


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def initialise(folder, *settings):
    git(folder, "init", "-b", "main")
    for setting in settings:
        git(folder, "config", *setting.split("="))
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
    return folder


def state(folder):
    """Everything that a refusal must leave alone."""
    files = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and ".git" not in file.parts}
    asked = (["for-each-ref"], ["ls-files", "--stage"], ["status", "--porcelain=v2", "--branch"])
    return files, [git(folder, *arguments) for arguments in asked]


@cache
def _patch(ops):
    return api.register(CHECKOUT, ops, accept_review=True, tests=False)


def patch_for(root, *ops):
    """The fixture tree is read once, for all of its copies."""
    return replace(_patch(ops or ("Round",)), root=root)


def committed(folder, ref="HEAD"):
    return git(folder, "diff", "--name-only", f"{ref}~", ref).splitlines()


@pytest.fixture(autouse=True)
def own_git(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "EMAIL"]:
        monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text("[user]\nname = Ada Tester\nemail = ada@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def repo(checkout):
    return initialise(checkout)


@pytest.fixture
def remote(repo, tmp_path):
    git(tmp_path, "init", "--bare", "origin.git")
    git(repo, "remote", "add", "origin", tmp_path / "origin.git")
    git(repo, "push", "origin", "main")
    return tmp_path / "origin.git"


@pytest.fixture
def gh(tmp_path, monkeypatch):
    """Puts a stand-in on PATH, and gives a function that lists the pull requests that it has opened."""
    folder, log = tmp_path / "bin", tmp_path / "gh.log"
    folder.mkdir()
    log.touch()
    (folder / "stand_in.py").write_text(GH)
    (folder / "gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{folder}/stand_in.py" "$@"\n')
    (folder / "gh.bat").write_text(f'@"{sys.executable}" "{folder}/stand_in.py" %*\n')
    (folder / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("GH_LOG", str(log))
    return lambda: list(map(json.loads, log.read_text().splitlines()))


def test_commit_holds_only_the_patch_and_pushes_nothing(repo, remote, gh, opgap):
    (repo / "staged.txt").write_text("staged\n")
    git(repo, "add", "staged.txt")
    (repo / "staged.txt").write_text("and then edited\n")
    (repo / "VERSION_NUMBER").write_text("9.9.9\n")
    (repo / "untracked.txt").touch()
    status, patch = git(repo, "status", "--porcelain=v2"), patch_for(repo)

    done = opgap("register", repo, "Round", "--no-tests", "--commit")

    assert (done.status, done.out) == (0, f"{BRANCH}\n")
    assert git(repo, "branch", "--show-current") == BRANCH
    assert git(repo, "rev-parse", "HEAD~") == git(repo, "rev-parse", "@{-1}") == git(repo, "rev-parse", "main")
    assert committed(repo) == sorted(patch.files)
    assert git(repo, "status", "--porcelain=v2") == status
    assert (repo / SOURCE).read_bytes().decode("latin-1") == patch.files[SOURCE].after
    author, message = git(repo, "log", "-1", "--format=%an <%ae>%n%B").split("\n", 1)
    assert author == "Ada Tester <ada@example.com>"
    assert message.startswith("[CUDA] Register Round for opset 22\n\n")
    assert "- Round: 11+ becomes 11-21, 22+" in message
    assert (git(remote, "branch", "--format=%(refname:short)"), gh()) == ("main", [])

    again = opgap("register", repo, "Round", "--no-tests", "--commit")
    assert (again.status, again.out, git(repo, "rev-list", "--count", "--all")) == (0, "", "2")


def test_commit_in_a_subfolder_of_a_detached_linked_worktree(checkout, tmp_path):
    outer = tmp_path / "outer"
    shutil.move(checkout, outer / "third party" / "[ort]")
    git(initialise(outer), "worktree", "add", "--detach", tmp_path / "linked tree")
    patch = patch_for(tmp_path / "linked tree" / "third party" / "[ort]")

    hand_over(patch, "commit", branch="mine")

    assert committed(outer, "mine") == [f"third party/[ort]/{path}" for path in sorted(patch.files)]
    assert git(patch.root, "status", "--short", "--branch") == "## mine"
    assert git(outer, "status", "--short", "--branch") == "## main"


@pytest.mark.parametrize("stored_with", ["true", "false"], ids=["LF in git", "CRLF in git"])
def test_commit_with_autocrlf_changes_no_line_end(checkout, stored_with):
    plain = patch_for(checkout)
    crlf = {p: EditedFile(*(t.replace("\n", "\r\n") for t in (c.before, c.after))) for p, c in plain.files.items()}
    for path, change in crlf.items():
        (checkout / path).write_bytes(change.before.encode("latin-1"))
    git(initialise(checkout, f"core.autocrlf={stored_with}"), "config", "core.autocrlf", "true")

    hand_over(replace(plain, files=crlf), "commit")

    blob = subprocess.check_output(["git", "cat-file", "blob", f"HEAD:{SOURCE}"], cwd=checkout).decode("latin-1")
    assert blob == (plain.files if stored_with == "true" else crlf)[SOURCE].after
    assert (checkout / SOURCE).read_bytes().decode("latin-1") == crlf[SOURCE].after
    assert git(checkout, "status", "--short") == ""


def edit(repo):
    with (repo / SOURCE).open("a") as file:
        file.write("// mine\n")


def edit_unseen(repo):
    git(repo, "update-index", "--assume-unchanged", SOURCE)
    edit(repo)


def stage_only(repo):
    original = (repo / SOURCE).read_bytes()
    edit(repo)
    git(repo, "add", SOURCE)
    (repo / SOURCE).write_bytes(original)


def untrack(repo):
    git(repo, "rm", "--cached", SOURCE)
    git(repo, "commit", "-m", "Untrack")
    (repo / ".gitignore").write_text("*.cc\n")


def start_merge(repo):
    git(repo, "merge", "--no-commit", "--no-ff", git(repo, "commit-tree", "-p", "HEAD", "-m", "Other", "HEAD^{tree}"))


@pytest.mark.parametrize(
    ("prepare", "options", "message"),
    [
        (edit, {}, f"uncommitted changes.*\n  {SOURCE}$"),
        (edit_unseen, {}, "uncommitted changes"),
        (stage_only, {}, "uncommitted changes"),
        (untrack, {}, "not in the last commit"),
        (start_merge, {}, "middle of a merge"),
        (lambda repo: git(repo, "config", "--global", "--unset", "user.email"), {}, "no identity"),
        (lambda repo: git(repo, "checkout", "--orphan", "empty"), {}, "no commit"),
        (lambda repo: git(repo, "branch", BRANCH), {}, f"{BRANCH} exists already"),
        (lambda repo: git(repo, "branch", "opgap"), {}, "refs/heads/opgap"),
        (lambda repo: (repo / ".git/index.lock").touch(), {}, "index.lock"),
        *((str, {"branch": name}, "not a valid branch name") for name in ("--force", "a b", "", "HEAD")),
        (str, {"remote": "origin"}, "--remote goes with --pr"),
    ],
)
def test_a_refusal_changes_nothing(repo, prepare, options, message):
    prepare(repo)
    patch = patch_for(repo)
    on_disk = patch.files[SOURCE]._replace(before=(repo / SOURCE).read_bytes().decode("latin-1"))
    before = state(repo)
    with pytest.raises(OpgapError, match=message):
        hand_over(replace(patch, files={**patch.files, SOURCE: on_disk}), "commit", **options)
    assert state(repo) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--commit"], "not in a git work tree"),
        (["--write", "--pr"], "exclude each other"),
        (["--write", "--split"], "--split goes with --commit or --pr"),
    ],
)
def test_the_command_exits_2(checkout, opgap, options, message):
    done = opgap("register", checkout, "Round", "--no-tests", *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert (checkout / SOURCE).read_bytes() == (CHECKOUT / SOURCE).read_bytes()


@pytest.mark.parametrize("start", ["main", "--detach"])
def test_an_interruption_after_any_step_is_undone(repo, monkeypatch, start):
    git(repo, "checkout", start)
    patch = patch_for(repo)
    patch = replace(patch, files={**patch.files, "docs/new.md": EditedFile(None, "new\n")})
    before, run, pending = state(repo), programs.run, []

    def interrupted(folder, command, **options):
        output = run(folder, command, **options)
        if pending and set(pending[0]) <= set(command):
            pending.clear()
            raise KeyboardInterrupt
        return output

    monkeypatch.setattr(programs, "run", interrupted)
    for step in (["commit-tree"], ["update-ref"], ["reset"], ["symbolic-ref", "-m"]):
        pending.append(step)
        with pytest.raises(KeyboardInterrupt):
            hand_over(patch, "commit")
        assert state(repo) == before, step


def test_split_makes_a_branch_for_each_group_and_stays(repo, opgap):
    files, _ = state(repo)
    ops = ["Round", "Sin", "Squeeze", "Resize", "MaxPool", "GlobalAveragePool", "--accept-review", "--no-tests"]
    groups = {
        "opgap/cuda-math-22": "Round, Sin",
        "opgap/cuda-nn-review-22": "GlobalAveragePool, MaxPool",  # The safe one shares its file with the other.
        "opgap/cuda-tensor-25": "Squeeze",
        "opgap/cuda-tensor-review-19": "Resize",
    }
    listed = opgap("register", repo, *ops, "--split")
    assert dict(line.split(": ") for line in listed.out.splitlines()) == groups
    assert git(repo, "branch") == "* main"

    assert opgap("register", repo, *ops, "--split", "--commit").out.splitlines() == list(groups)

    assert (state(repo)[0], git(repo, "status", "--short", "--branch")) == (files, "## main")
    assert {git(repo, "rev-parse", f"{name}~") for name in groups} == {git(repo, "rev-parse", "main")}
    git(repo, "switch", "opgap/cuda-math-22")
    for path, change in patch_for(repo, "Round", "Sin").files.items():
        assert (repo / path).read_bytes().decode("latin-1") == change.after
    assert committed(repo) == sorted(patch_for(repo, "Round", "Sin").files)


def test_pr_pushes_and_opens_a_draft(repo, remote, gh, opgap, tmp_path):
    git(repo, "commit", "--allow-empty", "-m", "Not pushed yet")
    saved = tmp_path / "description.md"

    done = opgap("register", repo, "Round", "--no-tests", "--pr", "--base", "rel-1", "--description", saved)

    assert (done.status, done.out) == (0, "https://github.example/pull/1\n")
    assert "also carries 1 earlier commit" in done.err
    assert git(remote, "rev-parse", BRANCH) == git(repo, "rev-parse", "HEAD") == git(repo, "rev-parse", "@{upstream}")
    title, body = "[CUDA] Register Round for opset 22", saved.read_text("utf-8")
    assert gh() == [
        {"command": ["pr", "create"], "draft": "", "title": title, "body": body, "head": BRANCH, "base": "rel-1"}
    ]
    assert not list(repo.glob(".git/opgap-*"))


def test_pr_follows_the_push_configuration_to_a_fork(repo, remote, gh, tmp_path):
    git(tmp_path, "init", "--bare", "fork.git")
    address = "git@github.example:ada/onnxruntime.git"
    git(repo, "config", f"url.{tmp_path / 'fork.git'}.insteadOf", address)
    git(repo, "remote", "add", "fork", address)
    git(repo, "config", "remote.pushDefault", "fork")

    hand_over(patch_for(repo), "pr")

    assert [git(one, "branch", "--format=%(refname:short)") for one in (remote, tmp_path / "fork.git")] == [
        "main",
        BRANCH,
    ]
    assert [opened["head"] for opened in gh()] == [f"ada:{BRANCH}"]


def test_pr_from_an_organization_s_fork(repo, remote, gh):
    address = "https://github.example/acme/ort-fork.git"
    git(repo, "config", f"url.{remote}.insteadOf", address)
    git(repo, "remote", "set-url", "origin", address)

    (proposal,) = hand_over(patch_for(repo), "pr")

    assert proposal.url == "https://github.example/pull/1"
    assert gh() == [
        {
            "command": ["api", "repos/up/onnxruntime/pulls"],
            "title": proposal.title,
            "body": proposal.description,
            "head": f"acme:{BRANCH}",
            "head_repo": "acme/ort-fork",
            "base": "trunk",
            "draft": "true",
            "maintainer_can_modify": "false",
        }
    ]


def test_pr_checks_what_it_needs_first(repo, remote, gh, monkeypatch, tmp_path):
    git(repo, "push", "origin", "main:taken")
    (tmp_path / "own/pull_request").mkdir(parents=True)
    (tmp_path / "own/pull_request/description.md.j2").write_text("{{ 'x' * 70000 }}")
    before, which = state(repo), shutil.which
    for options, message in [
        ({"remote": "--mirror"}, "unknown remote"),
        ({"branch": "taken"}, "origin/taken exists"),
        ({"templates": tmp_path / "own"}, "exceeds GitHub's"),
    ]:
        with pytest.raises(OpgapError, match=message):
            hand_over(patch_for(repo), "pr", **options)
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "gh" else which(name))
    with pytest.raises(OpgapError, match="gh is needed"):
        hand_over(patch_for(repo), "pr")
    assert (state(repo), gh()) == (before, [])


@pytest.mark.skipif(os.name == "nt", reason="reads the printed commands as a POSIX shell does")
@pytest.mark.parametrize("failing", ["push", "second gh"])
def test_the_printed_commands_finish_a_failed_pr(repo, remote, gh, monkeypatch, failing):
    away = remote.rename(remote.with_name("away")) if failing == "push" else remote
    monkeypatch.setenv("GH_FAIL_AT", "2")
    with pytest.raises(OpgapError, match="and kept: x-math, x-tensor") as failure:
        hand_over(api.register(repo, ["Round", "Squeeze"], tests=False), "pr", split=True, branch="x")
    said, commands = str(failure.value).split(f"To finish, run in {repo}:\n")
    assert all((text in said) == (failing != "push") for text in ("pushed to origin", "pull/1", "Bad credentials"))

    away.rename(remote)
    monkeypatch.delenv("GH_FAIL_AT")
    for command in commands.splitlines():
        subprocess.run(shlex.split(command), cwd=repo, check=True, capture_output=True)

    assert [(one["head"], "| Round |" in one["body"]) for one in gh()] == [("x-math", True), ("x-tensor", False)]
    assert git(remote, "rev-parse", "x-math", "x-tensor") == git(repo, "rev-parse", "x-math", "x-tensor")
