"""Makes commits and branches. A commit is built apart from the user's index and files, which change last."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
_SCRATCH_SETTINGS = [f"core.{name}=false" for name in ("fsmonitor", "ignoreStat", "sparseCheckout", "splitIndex")]
_Git = Callable[..., str]


@dataclass(frozen=True)
class Repository:
    top: Path
    git_folder: Path
    start: str
    """Every new branch starts from this commit."""
    head: str
    """This is the ref of the branch that the user is on. It is empty on a detached HEAD."""

    @property
    def branch(self) -> str:
        return self.head.removeprefix("refs/heads/")

    def git(self, *arguments: str, text: str = "", check: bool = True) -> str:
        return programs.git(self.top, *arguments, text=text, check=check)

    def update(self, *arguments: str) -> None:
        """Run a command that takes one of git's locks, which a killed git would leave behind."""
        programs.git(self.top, *arguments, interactive=False)

    def setting(self, name: str) -> str:
        return self.git("config", "--get", name, check=False)


def open_repository(patch: Patch) -> Repository:
    """Return the repository around the patch's checkout, if the patch can be committed there."""
    git = partial(programs.git, patch.root)
    try:
        top = git("rev-parse", "--show-toplevel")
    except programs.ProgramError as error:
        raise OpgapError(f"{patch.root} is not in a git work tree; --write needs none ({error})") from error
    found = Repository(Path(top).resolve(), Path(git("rev-parse", "--absolute-git-dir")), *_head_of(patch.root))
    if not found.start:
        raise OpgapError(f"{found.top} has no commit to start a branch from")
    for name, work in _UNFINISHED.items():
        if (found.git_folder / name).exists():
            raise OpgapError(f"{found.top} is in the middle of {work}; finish or abort it first")
    # Left to itself, git makes an address up from the host's name.
    no_guess = f"user.useConfigOnly={not os.environ.get('EMAIL')}"
    if not all(git("-c", no_guess, "var", f"GIT_{role}_IDENT", check=False) for role in ("AUTHOR", "COMMITTER")):
        raise OpgapError("git has no identity to commit with; set user.name and user.email with `git config`")
    with writing(patch.root, recovery.repair) as journal:
        _require_committed(found, _files(found, patch), journal)
    return found


def require_new_branch(repository: Repository, name: str, remote: str | None) -> None:
    if name[:1] in ("", "-") or repository.git("check-ref-format", "--branch", name, check=False) != name:
        raise OpgapError(f"{name!r} is not a valid branch name")
    refs = [f"refs/heads/{name}", f"refs/remotes/{remote}/{name}"] if remote else [f"refs/heads/{name}"]
    if taken := repository.git("for-each-ref", "--count=1", "--format=%(refname:short)", *refs):
        raise OpgapError(f"the branch {taken} exists already; delete it, or choose another name with --branch")


def commit(repository: Repository, proposals: Sequence[Proposal], switch: bool) -> None:
    """Make every branch, or none. With `switch`, end on the first one."""
    with writing(proposals[0].patch.root, recovery.repair) as journal:
        commits = {f"refs/heads/{one.branch}": _make_commit(repository, one, journal) for one in proposals}
        # The checks of the syntax can take minutes, in which the user or another run may have used git.
        if _head_of(repository.top) != (repository.start, repository.head):
            raise OpgapError(f"HEAD of {repository.top} moved while opgap was working; nothing was changed")
        for proposal in proposals:
            require_new_branch(repository, proposal.branch, None)
        recovery.begin_commit(journal, repository.git_folder, commits, switch)
        for ref, made in commits.items():
            repository.update("update-ref", "-m", "opgap register", ref, made, "")
        if switch:
            _switch(repository, proposals[0], journal)
        recovery.end_commit(journal, repository.git_folder)


def _switch(repository: Repository, proposal: Proposal, journal: Journal) -> None:
    """This avoids `git switch`, which may stop half-way and may rewrite the files' line ends."""
    ref = f"refs/heads/{proposal.branch}"
    journal.write(proposal.patch.files)
    repository.update("--literal-pathspecs", "reset", "--quiet", ref, "--", *_files(repository, proposal.patch))
    # `git switch -` looks for this wording in the reflog.
    reason = f"checkout: moving from {repository.branch or repository.start} to {proposal.branch}"
    try:
        repository.update("symbolic-ref", "-m", reason, "HEAD", ref)
    except KeyboardInterrupt:
        if repository.head:
            repository.update("symbolic-ref", "HEAD", repository.head)
        else:
            repository.update("update-ref", "--no-deref", "HEAD", repository.start)
        raise


def _head_of(folder: Path) -> tuple[str, str]:
    """Return the commit and the ref of HEAD. Either may be empty."""
    start = programs.git(folder, "rev-parse", "--verify", "HEAD^{commit}", check=False)
    return start, programs.git(folder, "symbolic-ref", "HEAD", check=False)


def _files(repository: Repository, patch: Patch) -> dict[str, EditedFile]:
    """Return the patch's files, by the paths that git knows them by."""
    root, top = patch.root, repository.top
    return {(root / path).resolve().relative_to(top).as_posix(): file for path, file in patch.files.items()}


def _require_committed(repository: Repository, files: Mapping[str, EditedFile], journal: Journal) -> None:
    """Compare the texts that were patched, because `git status` overlooks ignored and assume-unchanged files."""
    compare = ("diff-index", "--cached", "--name-status", "-z", repository.start)
    with _staged(repository, journal, {path: file.before for path, file in files.items()}, "--info-only") as git:
        fields = (git(*compare) + repository.git(*compare)).split("\0")
    states = {path: state for state, path in zip(fields[::2], fields[1::2], strict=False) if path in files}
    if states:
        lines = [f"  {one} (not in the last commit)" if states[one] == "A" else f"  {one}" for one in sorted(states)]
        advice = "commit or stash them, or use --write"
        raise OpgapError("\n".join([f"files that the patch touches have uncommitted changes; {advice}:", *lines]))


def _make_commit(repository: Repository, proposal: Proposal, journal: Journal) -> str:
    files = _files(repository, proposal.patch)
    with _staged(repository, journal, {path: file.after for path, file in files.items()}) as git:
        tree = git("write-tree")
    sign = ["-S"] if repository.git("config", "--type=bool", "commit.gpgSign", check=False) == "true" else []
    return repository.git("commit-tree", *sign, "-p", repository.start, tree, text=proposal.message)


@contextmanager
def _staged(repository: Repository, journal: Journal, texts: Mapping[str, str | None], *options: str) -> Iterator[_Git]:
    """Yield a git whose scratch index holds the starting commit, with `texts` added as `git add` would add them."""
    with tempfile.TemporaryDirectory(dir=journal.folder) as folder:
        work = Path(folder, "work")
        for path, text in texts.items():
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            if text is not None:
                (work / path).write_bytes(text.encode(ENCODING))
                if (repository.top / path).exists():
                    shutil.copymode(repository.top / path, work / path)
        env = {"GIT_DIR": repository.git_folder, "GIT_WORK_TREE": work, "GIT_INDEX_FILE": Path(folder, "index")}
        git = partial(programs.git, work, settings=_SCRATCH_SETTINGS, env=env)
        git("read-tree", repository.start)
        git("update-index", "--add", "--remove", *options, "--", *texts)
        yield git
