"""Repairs a checkout after a write or a commit that was cut short."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from opgap import outputs
from opgap.journal import Journal, writing
from opgap.rewrite.handover import programs

_RECORD = "opgap-commit.json"
"""The record is in git's folder, where no commit can put a file, because it names branches to delete."""


def recover(root: Path) -> None:
    if os.path.lexists(Journal(root).folder):
        with writing(root, repair):
            pass


def begin_commit(journal: Journal, git_folder: Path, commits: Mapping[str, str], switch: bool) -> None:
    """Record the branches that are about to be made, by their refs, and whether HEAD will move to the first."""
    (git_folder / _RECORD).unlink(missing_ok=True)
    journal.commit_mark.touch()
    outputs.create(git_folder / _RECORD, json.dumps({"commits": commits, "switch": switch}).encode())


def end_commit(journal: Journal, git_folder: Path) -> None:
    journal.keep()
    (git_folder / _RECORD).unlink(missing_ok=True)


def repair(journal: Journal) -> None:
    """A commit is undone unless HEAD is on its branch. What the user has staged or committed since then stays."""
    git_folder = journal.commit_mark.exists() and _git(journal, "rev-parse", "--absolute-git-dir", check=False)
    if not git_folder:
        journal.repair()
        return
    commits, switch = _recorded(Path(git_folder, _RECORD))
    is_on_branch = _git(journal, "symbolic-ref", "HEAD", check=False) in commits
    journal.repair(finish=is_on_branch)
    if not is_on_branch:
        for ref, commit in commits.items():
            if switch:
                _unstage(journal, commit)
            if _git(journal, "rev-parse", "--verify", ref, check=False) == commit:
                _git(journal, "update-ref", "--no-deref", "-d", ref, commit)
    end_commit(journal, Path(git_folder))


def _recorded(file: Path) -> tuple[dict[str, str], bool]:
    """A record that is missing or cut short means that no branch was made yet."""
    try:
        record = json.loads(file.read_bytes())
        commits = record["commits"].items()
        valid = {ref: sha for ref, sha in commits if re.fullmatch(r"refs/heads/[^\0 ]+ [0-9a-f]+", f"{ref} {sha}")}
        return valid, bool(record["switch"])
    except (AttributeError, FileNotFoundError, KeyError, TypeError, ValueError):
        return {}, False


def _unstage(journal: Journal, commit: str) -> None:
    def paths(*command: str) -> set[str]:
        return set(_git(journal, *command, "--name-only", "-z", check=False).split("\0"))

    patched = paths("diff-tree", "-r", "--no-commit-id", commit)
    staged = paths("diff-index", "--cached", "HEAD")
    restaged = paths("diff-index", "--cached", commit)
    if own := patched & staged - restaged:
        _git(journal, "--literal-pathspecs", "reset", "--quiet", "HEAD", "--", *own)


def _git(journal: Journal, *arguments: str, check: bool = True) -> str:
    """The user may not have asked for git, so it runs nothing that the checkout names.

    It has no hook, no monitor, no remote, and no file to put through a filter. Nor does it take sources that are laid
    out like a bare repository for one.
    """
    settings = [f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "safe.bareRepository=explicit"]
    with tempfile.TemporaryDirectory(dir=journal.folder) as empty:
        env = {"GIT_ALLOW_PROTOCOL": "", "GIT_WORK_TREE": empty}
        return programs.git(journal.root, *arguments, settings=settings, env=env, check=check, interactive=False)
