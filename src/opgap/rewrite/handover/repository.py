"""Commits and branches. Commits are built apart from the user's index and files, which change last."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from opgap.errors import OpgapError
from opgap.journal import EditedFile, Journal, writing
from opgap.rewrite.handover import programs, recovery
from opgap.rewrite.handover.proposal import Proposal
from opgap.rewrite.patch import Patch
from opgap.tree import ENCODING

_UNFINISHED = {
    "MERGE_HEAD": "a merge",
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase or `git am`",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "BISECT_LOG": "a bisection",
}
_NOT_FOR_SCRATCH = ("fsmonitor", "ignoreStat", "sparseCheckout", "splitIndex")


class _Git(Protocol):
    def __call__(self, *arguments: str) -> str: ...


@dataclass(frozen=True)
class Repository:
    top: Path
    git_folder: Path
    start: str
    """The commit that every new branch starts from."""
    head: str
    """The ref of the branch that the user is on; empty on a detached HEAD."""

    @property
    def branch(self) -> str:
        return self.head.removeprefix("refs/heads/")

    def git(self, *arguments: str, text: str = "", check: bool = True) -> str:
        return programs.run(self.top, ["git", *arguments], text=text, check=check)

    def change(self, *arguments: str) -> None:
        """Run a command that takes one of git's locks, which a killed git would leave behind."""
        programs.run(self.top, ["git", *arguments], interactive=False)

    def setting(self, name: str) -> str:
        return self.git("config", "--get", name, check=False)


def open_repository(patch: Patch) -> Repository:
    """The repository around the patch's checkout, if the patch can be committed there."""

    def ask(*arguments: str, check: bool = False) -> str:
        return programs.run(patch.root, ["git", *arguments], check=check)

    try:
        top = ask("rev-parse", "--show-toplevel", check=True)
    except programs.ProgramError as error:
        raise OpgapError(f"{patch.root} is not in a git work tree; --write needs none ({error})") from error
    git_folder = Path(ask("rev-parse", "--absolute-git-dir", check=True))
    found = Repository(Path(top).resolve(), git_folder, *_position(patch.root))
    if not found.start:
        raise OpgapError(f"{found.top} has no commit to start a branch from")
    for name, work in _UNFINISHED.items():
        if (found.git_folder / name).exists():
            raise OpgapError(f"{found.top} is in the middle of {work}; finish or abort it first")
    # Left to itself, git makes an address up from the host's name.
    no_guess = f"user.useConfigOnly={not os.environ.get('EMAIL')}"
    if not all(ask("-c", no_guess, "var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")):
        raise OpgapError("git has no identity to commit with; set user.name and user.email with `git config`")
    with writing(patch.root, recovery.repair) as journal:
        _require_committed(found, _files(found, patch), journal)
    return found


def require_new_branch(repository: Repository, name: str, remote: str | None) -> None:
    if name[:1] in ("", "-") or repository.git("check-ref-format", "--branch", name, check=False) != name:
        raise OpgapError(f"{name!r} is not a valid branch name")
    places = ["refs/heads", *[f"refs/remotes/{remote}"] * bool(remote)]
    if taken := repository.git(
        "for-each-ref", "--count=1", "--format=%(refname:short)", *(f"{p}/{name}" for p in places)
    ):
        raise OpgapError(f"the branch {taken} exists already; delete it, or choose another name with --branch")


def commit(repository: Repository, proposals: Sequence[Proposal], switch: bool) -> None:
    """Make every branch, or none. With `switch`, end on the first one."""
    with writing(proposals[0].patch.root, recovery.repair) as journal:
        commits = {f"refs/heads/{one.branch}": _make_commit(repository, one, journal) for one in proposals}
        # The checks of the syntax can take minutes, in which the user or another run may have used git.
        if _position(repository.top) != (repository.start, repository.head):
            raise OpgapError(f"HEAD of {repository.top} moved while opgap was working; nothing was changed")
        for proposal in proposals:
            require_new_branch(repository, proposal.branch, None)
        recovery.begin_commit(journal, repository.git_folder, commits, switch)
        for ref, made in commits.items():
            repository.change("update-ref", "-m", "opgap register", ref, made, "")
        if switch:
            _switch(repository, proposals[0], journal)
        recovery.end_commit(journal, repository.git_folder)


def _switch(repository: Repository, proposal: Proposal, journal: Journal) -> None:
    """Not `git switch`, which may stop half-way and may rewrite the files' line ends."""
    ref = f"refs/heads/{proposal.branch}"
    journal.write(proposal.patch.files)
    repository.change("--literal-pathspecs", "reset", "--quiet", ref, "--", *_files(repository, proposal.patch))
    # `git switch -` looks for this wording in the reflog.
    reason = f"checkout: moving from {repository.branch or repository.start} to {proposal.branch}"
    try:
        repository.change("symbolic-ref", "-m", reason, "HEAD", ref)
    except KeyboardInterrupt:
        if repository.head:
            repository.change("symbolic-ref", "HEAD", repository.head)
        else:
            repository.change("update-ref", "--no-deref", "HEAD", repository.start)
        raise


def _position(folder: Path) -> tuple[str, str]:
    """The commit and the ref of HEAD. Either may be empty."""
    start = programs.run(folder, ["git", "rev-parse", "--verify", "HEAD^{commit}"], check=False)
    return start, programs.run(folder, ["git", "symbolic-ref", "HEAD"], check=False)


def _files(repository: Repository, patch: Patch) -> dict[str, EditedFile]:
    """The patch's files, by the paths that git knows them by."""
    return {
        (patch.root / path).resolve().relative_to(repository.top).as_posix(): change
        for path, change in patch.files.items()
    }


def _require_committed(repository: Repository, files: Mapping[str, EditedFile], journal: Journal) -> None:
    """Compares the texts that were patched: `git status` overlooks ignored and assume-unchanged files."""
    compare = ("diff-index", "--cached", "--name-status", "-z", repository.start)
    with _staged(repository, journal, {path: change.before for path, change in files.items()}, "--info-only") as git:
        fields = (git(*compare) + repository.git(*compare)).split("\0")
    states = {path: state for state, path in zip(fields[::2], fields[1::2], strict=False) if path in files}
    if states:
        lines = [f"  {path}{' (not in the last commit)' * (state == 'A')}" for path, state in sorted(states.items())]
        advice = "commit or stash them, or use --write"
        raise OpgapError("\n".join([f"files that the patch touches have uncommitted changes; {advice}:", *lines]))


def _make_commit(repository: Repository, proposal: Proposal, journal: Journal) -> str:
    files = _files(repository, proposal.patch)
    with _staged(repository, journal, {path: change.after for path, change in files.items()}) as git:
        tree = git("write-tree")
    sign = ["-S"] * (repository.git("config", "--type=bool", "commit.gpgSign", check=False) == "true")
    return repository.git("commit-tree", *sign, "-p", repository.start, tree, text=proposal.message)


@contextmanager
def _staged(repository: Repository, journal: Journal, texts: Mapping[str, str | None], *options: str) -> Iterator[_Git]:
    """git, on a scratch index that holds the starting commit with `texts` added as `git add` would convert them."""
    with tempfile.TemporaryDirectory(dir=journal.folder) as folder:
        work = Path(folder, "work")
        for path, text in texts.items():
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            if text is not None:
                (work / path).write_bytes(text.encode(ENCODING))
                if (repository.top / path).exists():
                    shutil.copymode(repository.top / path, work / path)
        env = {"GIT_DIR": repository.git_folder, "GIT_WORK_TREE": work, "GIT_INDEX_FILE": Path(folder, "index")}
        settings = [part for name in _NOT_FOR_SCRATCH for part in ("-c", f"core.{name}=false")]

        def git(*arguments: str) -> str:
            return programs.run(work, ["git", *settings, *arguments], env={k: str(v) for k, v in env.items()})

        git("read-tree", repository.start)
        git("update-index", "--add", "--remove", *options, "--", *texts)
        yield git
